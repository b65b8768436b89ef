"""Spans of time, and times as the commands and routes read and write them."""

from contextlib import suppress
from datetime import UTC, datetime

from firstfault.core.errors import InputError
from firstfault.core.settings.section import Duration

HOUR = 3600.0
DAY = 24 * HOUR


def utc_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def lifetime(text: str, of: str) -> float:
    """Read how long a stopgap lasts. `of` names it, for the error."""
    try:
        seconds = Duration.parse(text)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not 0 < seconds <= 366 * DAY:
        raise InputError(f'{of} lasts from "1s" to "366d"')
    return seconds


def start_of(since: str, now: float, name: str) -> float:
    """Read an age or a time, which is in UTC unless it has a zone. `name` is for the error."""
    with suppress(ValueError):
        return max(now - Duration.parse(since), 0)
    try:
        moment = datetime.fromisoformat(since)
    except ValueError:
        raise InputError(f"{name} must be like 7d, 2026-09-01 or 2026-09-01T10:00Z, not {since!r}") from None
    return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0)
