"""Gathers spooled chatter. A chunk costs the pipeline about the same whatever its size."""

import math
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from firstfault.core.events.jobs import ALARMING_WORDS, LogChunk
from firstfault.core.messages import Event

ROUTINE_SECONDS = 3.0
ALARMING_SECONDS = 0.1
ALARM_BURST = 8  # a job that is alarming all the time then gets one early sending per routine one
ENOUGH_BYTES = 64 * 1024
_ALARMING = re.compile(ALARMING_WORDS.encode())


class SendTimer:
    """Times count from the last sending, so the first text after a quiet spell does not wait."""

    def __init__(self) -> None:
        self._sent_at = self._alarms_paid_until = -math.inf
        self._interval = ROUTINE_SECONDS

    def note(self, events: Sequence[Event], now: float) -> None:
        for event in events:
            if not isinstance(event, LogChunk) or len(event.data) >= ENOUGH_BYTES:
                self._interval = 0.0
            elif self._may_hurry(now) and _ALARMING.search(event.data.lower()):
                self._interval = ALARMING_SECONDS
                self._alarms_paid_until = max(self._alarms_paid_until, now) + ROUTINE_SECONDS

    def wait(self, backlog_bytes: int, now: float) -> float:
        """Return for how much longer to gather."""
        return max(0.0, self._sent_at + self._interval - now) if backlog_bytes < ENOUGH_BYTES else 0.0

    def sending(self, now: float) -> None:
        self._sent_at, self._interval = now, ROUTINE_SECONDS

    def _may_hurry(self, now: float) -> bool:
        in_credit = self._alarms_paid_until < now + ALARM_BURST * ROUTINE_SECONDS
        return in_credit and self._interval > ALARMING_SECONDS


def gathered(events: Iterable[Event]) -> list[Event]:
    """Join each stream's small chunks where they follow one another. No text passes another kind of event."""
    joined: list[Event] = []
    ends: dict[tuple[str, int], tuple[int, LogChunk]] = {}  # by stream and offset: the chunk that ends there
    for event in events:
        if not isinstance(event, LogChunk):
            ends.clear()
            joined.append(event)
            continue
        known = ends.pop((event.stream.id, event.offset), None) if len(event.data) < ENOUGH_BYTES else None
        if known:
            place, before = known
            joined[place] = chunk = replace(before, at=event.at, data=before.data + event.data)
        else:
            place, chunk = len(joined), event
            joined.append(chunk)
        if len(chunk.data) < ENOUGH_BYTES:
            ends[chunk.stream.id, chunk.offset + len(chunk.data)] = place, chunk
    return joined
