"""Whatever puts events into the log."""
