"""Runs one stage or sink on the records that its feed delivers, in a thread, away from the event loop."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events import codec
from firstfault.core.messages import Event, Message
from firstfault.core.processing import Progress, Stage
from firstfault.transport.engine import Batch
from firstfault.transport.kafka.assignment import Assignment, HeldPartition
from firstfault.transport.kafka.global_tables import TablesTail
from firstfault.transport.kafka.monitor import Monitor
from firstfault.transport.kafka.publisher import KafkaPublisher, Outgoing
from firstfault.transport.kafka.state import MARKER_SECONDS, PartitionState
from firstfault.transport.kafka.topics import TICK_KEY
from firstfault.transport.records import Record
from firstfault.transport.ticks import LONGEST_GAP_SECONDS
from firstfault.transport.worker import STALL_SECONDS, Worker

SWEEP_SECONDS = 10.0
# A worker that wakes after so long writes nothing more, since markers no longer fence it for certain.
LEASE_SECONDS = MARKER_SECONDS / 2


class _Revoked(Exception):
    """The partition has gone to another worker, which will handle the batch again."""


class _Share(NamedTuple):
    """One partition's part of a batch."""

    claim: HeldPartition
    state: PartitionState
    records: list[Record]
    batch: Batch


class _Held(NamedTuple):
    """A message that is dispatched once its offset is committed."""

    assignment: Assignment
    claim: HeldPartition
    offset: int
    message: Message


class StageThread:
    def __init__(
        self,
        worker: Worker,
        publisher: KafkaPublisher,
        tail: TablesTail,
        monitor: Monitor,
        tick_seconds: float,
    ) -> None:
        self.worker = worker
        self.monitor = monitor
        self.publisher = publisher
        self.wake = threading.Event()
        self.draining = threading.Event()  # handle what has been delivered, then finish
        self.finished = False
        # What feeds report. It outlives each of them.
        self.assignment: Assignment | None = None
        self.contact_at = time.monotonic()
        self.feed_error = "Kafka does not answer"
        self.gaps: deque[tuple[int, int, int]] = deque(maxlen=100)
        self._held: list[_Held] = []
        self._tail = tail
        self._tick_seconds = tick_seconds
        self._ticked_at = self._swept_at = time.monotonic()

    def run(self) -> None:
        try:
            while not self.finished:
                try:
                    self._step()
                except _Revoked:
                    continue
                except Exception as error:
                    self.finished |= self.draining.wait(self.worker.setback(error))
        except BaseException as error:
            self.worker.died(error)
            self.finished = True  # so that another worker gets the partitions

    def progress(self) -> Progress:
        """Count our partitions and those that nobody works on, so that the workers' sum misses none."""
        assignment, group = self.assignment, self.monitor.groups[self.worker.name]
        lags = {
            p: group.lags.get(p, 0) for p in group.unheld.union(assignment.partitions if assignment else ())
        }
        if assignment and not assignment.revoked:
            lags |= {claim.partition: claim.end - claim.position for claim in assignment.each()}
        progress = self.worker.progress(sum(lags.values()))
        return replace(progress, problem=self._trouble_with_kafka() or progress.problem)

    def _trouble_with_kafka(self) -> str | None:
        now, group = time.monotonic(), self.monitor.groups[self.worker.name]
        if self.finished:
            return None  # the worker says why
        if (seconds := now - self.monitor.looked_at) > STALL_SECONDS:
            return f"no sight of its topics and group for {seconds:.0f} s: {self.monitor.error}"
        if (seconds := now - self.contact_at) > STALL_SECONDS:
            return f"out of its group for {seconds:.0f} s: {self.feed_error}"
        if (seconds := now - group.unheld_since) > STALL_SECONDS:
            return (
                f"no worker has held partitions {sorted(group.unheld)} for {seconds:.0f} s; restart the role"
            )
        return None

    def _step(self) -> None:
        self.wake.clear()
        self._dispatch_held()
        records: Sequence[Record] = ()
        if assignment := self.assignment:
            with assignment.busy:
                if not assignment.closing:
                    is_stage = isinstance(self.worker.consumer, Stage)
                    records = self._process(assignment) if is_stage else self._write(assignment)
        if records:
            if self.worker.has_room(records):
                self.draining.wait(self.worker.linger())
        elif self.draining.is_set():
            self.finished = True
        else:
            self.wake.wait(self._tick_seconds / 4)

    def _process(self, assignment: Assignment) -> list[Record]:
        """Partitions share their trips to the brokers, and each keeps its own order of writes."""
        self._keep_house(assignment)
        forwarded = self._forward_strays(assignment)
        shares: list[_Share] = []
        for claim, records in self._next_batch(assignment):
            assert claim.state
            batch = self.worker.process(claim.partition, records, claim.state.rows, self._tail.tables)
            shares.append(_Share(claim, claim.state, records[: batch.handled], batch))
            if batch.failed or batch.handled < len(records):
                break  # dead letters count against the allowance only once they are confirmed
        self._publish(assignment, [event for share in shares for event in share.batch.outputs])
        self._store_states(assignment, shares)
        for claim, _, records, batch in shares:
            self._held += [
                _Held(assignment, claim, records[-1].offset, m) for m in batch.handed_on if m.only_once
            ]
            batch.handed_on = [message for message in batch.handed_on if not message.only_once]
            self.worker.confirm(batch, records)
            for record in records:
                claim.advance(record)
        return [*forwarded, *(record for share in shares for record in share.records)]

    def _dispatch_held(self) -> None:
        """Only an owner can commit. So a commit proves that the next owner will find the stored intent."""
        waiting, self._held = self._held, []
        for held in waiting:
            revoked = held.assignment.revoked  # read first, since a hand-over commits before it revokes
            if held.claim.committed > held.offset:
                self.worker.dispatch([held.message])
            elif not revoked:
                self._held.append(held)

    def _forward_strays(self, assignment: Assignment) -> list[Record]:
        """Send the strays at the front of each partition to where their keys' state is."""
        leading = [(c, record) for c in assignment.each() if c.strays for record in c.next_run(strays=True)]
        self._send(assignment, [claim.strays[record.offset] for claim, record in leading])
        records = [record for _, record in leading]
        if records:
            self.worker.confirm(Batch(handled=len(records)), records)
        for claim, record in leading:
            claim.advance(record)
        return records

    def _store_states(self, assignment: Assignment, shares: Sequence[_Share]) -> None:
        for waves in zip_longest(*(share.batch.writes for share in shares), fillvalue=()):
            parts = [(s.state, wave, s.records[-1].offset) for s, wave in zip(shares, waves, strict=True)]
            self._send(assignment, [one for state, wave, last in parts for one in state.messages(wave, last)])
            for state, wave, last in parts:
                state.confirm(wave, last, time.time())

    def _write(self, assignment: Assignment) -> list[Record]:
        waiting = [(claim, record) for claim, some in self._next_batch(assignment) for record in some]
        records = [record for _, record in waiting]
        if records:
            batch = self.worker.write([(claim.partition, record) for claim, record in waiting])
            self._publish(assignment, batch.outputs)
            self.worker.confirm(batch, records)
            for claim, record in waiting[: batch.handled]:
                claim.advance(record)
        return records

    def _next_batch(self, assignment: Assignment) -> list[tuple[HeldPartition, list[Record]]]:
        """Start with the partition whose first record has waited longest."""
        claims = sorted((c for c in assignment.each() if c.waiting), key=lambda c: c.waiting[0].received_at)
        batch: list[tuple[HeldPartition, list[Record]]] = []
        count = size = 0
        for claim in claims:
            records = []
            for record in claim.next_run(strays=False):
                if count >= self.worker.max_records or size >= self.worker.max_bytes:
                    break
                records.append(record)
                count, size = count + 1, size + len(record.payload)
            if records:
                batch.append((claim, records))
        return batch

    def _publish(self, assignment: Assignment, events: Sequence[Event]) -> None:
        self._send(assignment, [self.publisher.addressed(event) for event in events])
        self._tail.published(events)

    def _send(self, assignment: Assignment, messages: Sequence[Outgoing]) -> None:
        """Repeat the very same messages, since some of them may have been stored."""
        while not assignment.revoked:
            if time.monotonic() - self.contact_at > LEASE_SECONDS:
                assignment.closing = True
                break
            try:
                self.publisher.send(messages)
                return
            except (Unavailable, Refused) as error:
                if self.draining.wait(self.worker.setback(error)):
                    assignment.closing = True
                    break
        raise _Revoked

    def _keep_house(self, assignment: Assignment) -> None:
        now = time.monotonic()
        if now - self._ticked_at >= self._tick_seconds and not self.draining.is_set():
            self._ticked_at = now
            self._tick(assignment)
        if assignment.state_deleted:
            assignment.state_deleted = False
            self._send(
                assignment, [one for c in assignment.each() if c.state for one in c.state.write_back()]
            )
        if now - self._swept_at >= SWEEP_SECONDS:
            self._swept_at = now
            for claim in assignment.each():
                if claim.state:
                    self._send(assignment, claim.state.sweep(claim.committed, time.time()))

    def _tick(self, assignment: Assignment) -> None:
        stage, tick = self.worker.consumer, assignment.tick
        assert isinstance(stage, Stage)
        if tick is None or time.time() - tick.at > LONGEST_GAP_SECONDS:
            return
        for claim in assignment.each():
            if not claim.state or claim.position <= claim.tick:
                continue
            if any(claim.state.rows.due(processor.name, tick.at) for processor in stage.processors):
                # Never repeated: after a failure, its `since` would hide the outage.
                message = Outgoing(stage.topic, TICK_KEY, codec.encode(tick), claim.partition)
                claim.tick = self.publisher.send([message])
