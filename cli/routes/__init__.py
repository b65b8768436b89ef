"""The HTTP API, apart from ingest and webhooks."""
