"""The channels that carry pages to people."""
