"""What both hosts do around a batch: its size, retries, the cap on dead letters, and the counts.

A host calls `process` or `write`, makes the batch durable and calls `confirm`. If anything raises, it
waits for as long as `setback` says and tries again. One thread at a time does so; any may read `progress`.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from firstfault.core.backoff import Backoff
from firstfault.core.errors import Unavailable
from firstfault.core.global_tables import GlobalTables
from firstfault.core.messages import Message
from firstfault.core.processing import Progress, Sink, Stage
from firstfault.transport.engine import Batch, run_batch
from firstfault.transport.records import Allowance, Record
from firstfault.transport.sink_batches import WritePace, write_batch
from firstfault.transport.workspace import StateRows

# Each run or repository with dead letters uses one of the allowance and each good event earns one back, so it
# runs out only when most fail. It is renewed after a halt, so that a burst cannot block for ever.
DEAD_LETTER_ALLOWANCE = 100
SOURCES_REMEMBERED = 1_000
HALT_SECONDS = 600.0
STALL_SECONDS = 20.0
BACKOFF = Backoff(0.1, 5.0)

log = logging.getLogger(__name__)


class Halted(Exception):
    """Too many events have failed for the fault to be theirs."""


class Worker:
    def __init__(self, consumer: Stage | Sink, clock: Callable[[], float] = time.time) -> None:
        self.consumer = consumer
        self.name = f"{consumer.role}.{consumer.topic}"
        # A stage's outputs wait for the end of its batch, so its batches are smaller.
        self.max_records, self.max_bytes = (
            (1_000, 2 << 20) if isinstance(consumer, Stage) else (10_000, 16 << 20)
        )
        self._clock = clock
        self._counts = Progress(consumer.role, consumer.topic)
        self._allowance = Allowance(DEAD_LETTER_ALLOWANCE, [])
        self._halted_at: float | None = None
        self._waiting_since: float | None = None
        self._batch_at = math.inf  # when the first record of the last batch entered the log
        self._pace = WritePace()
        self._failures = 0
        self._error: str | None = None
        self._death: str | None = None

    @property
    def failing(self) -> bool:
        return self._error is not None or self._death is not None

    def has_room(self, records: Sequence[Record]) -> bool:
        """Say whether a batch is too small to be a sign of a backlog."""
        size = sum(len(record.payload) for record in records)
        return len(records) < self.max_records and size < self.max_bytes // 2

    def linger(self) -> float:
        """Say how long to let the next batch grow, after one that had room."""
        return self._pace.wait(time.monotonic())

    def process(
        self, partition: int, records: Sequence[Record], rows: StateRows, tables: GlobalTables
    ) -> Batch:
        assert isinstance(self.consumer, Stage)
        allowance = self._begin(records[0])
        return self._checked(run_batch(self.consumer, partition, records, rows, tables, allowance=allowance))

    def write(self, records: Sequence[tuple[int, Record]]) -> Batch:
        assert isinstance(self.consumer, Sink)
        allowance = self._begin(records[0][1])
        self._pace.writing(time.monotonic())
        return self._checked(write_batch(self.consumer, records, allowance))

    def confirm(self, batch: Batch, records: Sequence[Record]) -> None:
        """Call once the batch is durable."""
        if self._error:
            log.warning("%s is working again", self.name)
        earned = batch.handled - batch.failed
        self._allowance.left = min(DEAD_LETTER_ALLOWANCE, self._allowance.left + earned)
        del self._allowance.charged[:-SOURCES_REMEMBERED]
        self._error, self._waiting_since, self._failures = None, None, 0
        self._counts = replace(
            self._counts,
            events=self._counts.events + batch.handled,
            bytes=self._counts.bytes + sum(len(record.payload) for record in records[: batch.handled]),
            dead_letters=self._counts.dead_letters + batch.failed,
        )
        self.dispatch(batch.handed_on)

    def dispatch(self, messages: Sequence[Message]) -> None:
        """A call that raises is only counted. Its deadline makes up for it."""
        if isinstance(self.consumer, Stage) and self.consumer.dispatch:
            for message in messages:
                try:
                    self.consumer.dispatch(message)
                except Exception:
                    log.exception("%s could not dispatch %s", self.name, type(message).__name__)
                    self._counts = replace(self._counts, errors=self._counts.errors + 1)

    def setback(self, error: Exception) -> float:
        """Note a failed attempt, and return the seconds to wait before the next."""
        if str(error) != self._error:
            expected = isinstance(error, Unavailable | Halted)
            log.warning("%s is waiting: %s", self.name, error, exc_info=None if expected else error)
        self._error = str(error) or repr(error)
        if not self._counts.events and self._waiting_since is not None:
            # It has never worked since its start. A restart must not make a stalled role look well.
            self._waiting_since = min(self._waiting_since, self._batch_at)
        if isinstance(error, Halted):
            return 1.0
        self._counts = replace(self._counts, errors=self._counts.errors + 1)
        self._failures += 1
        delay = BACKOFF.after(self._failures)
        return max(delay, error.retry_after or 0.0) if isinstance(error, Unavailable) else delay

    def died(self, error: BaseException) -> None:
        log.error("%s has stopped", self.name, exc_info=error)
        self._death = f"it has stopped: {error!r}"

    def progress(self, lag: int) -> Progress:
        now, since = self._clock(), self._waiting_since
        if not lag:
            self._waiting_since = since = None
        elif since is None:
            self._waiting_since = since = now
        problem = self._death or (self._error if lag and self._halted_at is not None else None)
        if not problem and since is not None and now - since >= STALL_SECONDS:
            problem = f"no progress for {now - since:.0f} s with {lag} events waiting"
            problem += f": {self._error}" if self._error else ""
        return replace(self._counts, lag=lag, problem=problem)

    def _begin(self, first: Record) -> Allowance:
        self._batch_at = first.received_at
        if self._waiting_since is None:
            self._waiting_since = self._clock()
        if self._halted_at is not None:
            if self._clock() - self._halted_at < HALT_SECONDS:
                raise self._halted()
            self._halted_at, self._allowance.left = None, DEAD_LETTER_ALLOWANCE
        return self._allowance

    def _checked(self, batch: Batch) -> Batch:
        if not batch.handled:
            self._halted_at = self._clock()
            raise self._halted()
        return batch

    def _halted(self) -> Halted:
        return Halted("halted, because most events are failing; see `firstfault dead-letters list`")


def workers_for(consumers: Sequence[Stage | Sink], clock: Callable[[], float] = time.time) -> list[Worker]:
    workers = [Worker(consumer, clock) for consumer in consumers]
    names = [worker.name for worker in workers]
    if len(set(names)) < len(names):
        raise ValueError(f"consumers with the same role and topic would share their offsets: {names}")
    return workers
