"""Verdicts as people and programs read them: the pull request comment, and JSON."""
