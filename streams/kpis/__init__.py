"""KPIs: reading them, judging pull requests by them, and watching their series."""
