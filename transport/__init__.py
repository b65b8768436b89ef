"""Event logs, the hosts that run processors on them, and clients of other services."""
