"""The sections of firstfault.toml."""
