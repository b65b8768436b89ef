"""Gathers spooled chatter. A chunk costs the pipeline about the same whatever its size."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from firstfault.core.events.jobs import HEARTBEAT_SECONDS, ROUTINE_BYTES, Heartbeat, LogChunk, is_routine
from firstfault.core.messages import Event

ROUTINE_SECONDS = 3.0
ALARMING_SECONDS = 0.1
ALARM_BURST = 8  # a job that is alarming all the time then gets one early sending per routine one


class SendTimer:
    """Times count from the last sending, so the first text after a quiet spell does not wait."""

    def __init__(self) -> None:
        self._sent_at = self._alarms_paid_until = -math.inf
        self._routine = ROUTINE_SECONDS
        self._urgency = math.inf  # the longest that what was noted since may wait

    def note(self, events: Sequence[Event], now: float) -> None:
        for event in events:
            self._urgency = min(self._urgency, self._urgency_of(event, now))

    def wait(self, backlog_bytes: int, now: float) -> float:
        """Return for how much longer to gather."""
        due = self._sent_at + min(self._routine, self._urgency)
        return max(0.0, due - now) if backlog_bytes < ROUTINE_BYTES else 0.0

    def sending(self, now: float) -> None:
        self._sent_at, self._urgency = now, math.inf

    def asked_to_gather(self, seconds: float) -> None:
        """Whatever is asked, text goes with the next heartbeat."""
        self._routine = min(max(seconds, ROUTINE_SECONDS), 2 * HEARTBEAT_SECONDS)

    def _urgency_of(self, event: Event, now: float) -> float:
        if not isinstance(event, LogChunk):
            return ROUTINE_SECONDS if isinstance(event, Heartbeat) else 0.0
        if len(event.data) >= ROUTINE_BYTES:
            return 0.0
        if self._urgency <= ALARMING_SECONDS or is_routine(event):
            # The rest of an error need not be alarming.
            return ROUTINE_SECONDS if now < self._alarms_paid_until else math.inf
        if self._alarms_paid_until >= now + ALARM_BURST * ROUTINE_SECONDS:
            return ROUTINE_SECONDS
        self._alarms_paid_until = max(self._alarms_paid_until, now) + ROUTINE_SECONDS
        return ALARMING_SECONDS


def gathered(events: Iterable[Event]) -> list[Event]:
    """Join each stream's small chunks where they follow one another. No text passes another kind of event."""
    joined: list[Event] = []
    ends: dict[tuple[str, int], tuple[int, LogChunk]] = {}  # by stream and offset: the chunk that ends there
    for event in events:
        if not isinstance(event, LogChunk):
            ends.clear()
            joined.append(event)
            continue
        known = ends.pop((event.stream.id, event.offset), None) if len(event.data) < ROUTINE_BYTES else None
        if known:
            place, before = known
            joined[place] = chunk = replace(before, at=event.at, data=before.data + event.data)
        else:
            place, chunk = len(joined), event
            joined.append(chunk)
        if len(chunk.data) < ROUTINE_BYTES:
            ends[chunk.stream.id, chunk.offset + len(chunk.data)] = place, chunk
    return joined
