"""Panel definitions, their Grafana export, and the built-in pages."""
