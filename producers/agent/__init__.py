"""The runner agent: wraps a command in CI and ships what it prints."""
