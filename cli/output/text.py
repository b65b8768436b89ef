"""Values as the commands and routes write them."""

from datetime import UTC, datetime


def printable(text: str) -> str:
    """Names come from CI, and must not drive the terminal."""
    return "".join(filter(str.isprintable, text))


def utc_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
