"""Quarantined tests: their entries, the errors that those cover, and the commands that they let pass."""
