"""The event log of a single process, in SQLite."""
