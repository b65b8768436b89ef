"""Finds the commit that made a difference. `firstfault bisect` and incidents share the search."""
