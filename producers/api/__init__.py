"""The HTTP ingest API, and who may use the server."""
