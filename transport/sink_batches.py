"""Gives batches of records to a sink at its pace, and narrows a failure down to the events at fault."""

import logging
import math
from collections.abc import Sequence

from firstfault.core.errors import InputError, Unavailable
from firstfault.core.events import codec
from firstfault.core.events.system import Tick
from firstfault.core.messages import Event
from firstfault.core.processing import Sink
from firstfault.transport.engine import Batch
from firstfault.transport.records import Allowance, Record, dead_letter

BURST_WRITES, BURST_INTERVAL_SECONDS = 10, 1.0
STEADY_INTERVAL_SECONDS = 3.0  # that of an agent's routine text

log = logging.getLogger(__name__)


class WritePace:
    """An insert costs as much as a thousand small chunks. The first after a quiet spell does not wait."""

    def __init__(self) -> None:
        self._due = self._paid_until = -math.inf

    def writing(self, now: float) -> None:
        credit = BURST_WRITES * STEADY_INTERVAL_SECONDS
        self._paid_until = min(max(self._paid_until, now), now + credit) + STEADY_INTERVAL_SECONDS
        self._due = max(now + BURST_INTERVAL_SECONDS, self._paid_until - credit)

    def wait(self, now: float) -> float:
        return max(0.0, self._due - now)


def write_batch(sink: Sink, records: Sequence[tuple[int, Record]], allowance: Allowance) -> Batch:
    """Write (partition, record) pairs in order. `Unavailable` passes through: repeat the whole batch.

    The batch ends early, before a dead letter that the allowance does not cover.
    """
    decoded = [_decode(record) for _, record in records]
    batch = Batch(handled=len(records))
    spans = [(0, len(records))]
    while spans:
        start, end = spans.pop()
        error = _try(sink, decoded[start:end])
        if error is None:
            continue
        if end - start > 1:
            middle = (start + end) // 2
            spans += [(middle, end), (start, middle)]
        elif not allowance.spend(*records[start]):
            batch.handled = start
            break
        else:
            partition, record = records[start]
            log.error("%s could not write offset %d", sink.role, record.offset, exc_info=error)
            batch.outputs.append(dead_letter(sink, partition, record, f"{type(error).__name__}: {error}"))
            batch.failed += 1
    return batch


def _decode(record: Record) -> Event | InputError:
    try:
        return codec.decode(record.payload)
    except InputError as error:
        return error


def _try(sink: Sink, items: Sequence[Event | InputError]) -> Exception | None:
    events = []
    for item in items:
        if isinstance(item, InputError):
            return item
        if not isinstance(item, Tick):
            events.append(item)
    try:
        if events:
            sink.write(events)
    except Unavailable:
        raise
    except Exception as error:
        return error
    return None
