"""Runs one stage or sink on the records that its feed delivers, in a thread, away from the event loop."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events import codec
from firstfault.core.processing import Progress, Stage
from firstfault.transport.engine import Batch
from firstfault.transport.kafka.assignment import Assignment, Claim
from firstfault.transport.kafka.facts import FactsTail
from firstfault.transport.kafka.publisher import KafkaPublisher, Outgoing
from firstfault.transport.records import Record, encode_for_log
from firstfault.transport.watch import LONGEST_GAP_SECONDS
from firstfault.transport.worker import STALL_SECONDS, Worker

SWEEP_SECONDS = 10.0


class _Revoked(Exception):
    """The partition has gone to another worker, which will handle the batch again."""


class Runner:
    def __init__(
        self, worker: Worker, publisher: KafkaPublisher, tail: FactsTail, tick_seconds: float
    ) -> None:
        self.worker = worker
        self.wake = threading.Event()
        self.draining = threading.Event()  # handle what has been delivered, then finish
        self.finished = False
        # What feeds report. It outlives each of them.
        self.assignment: Assignment | None = None
        self.contact_at = time.monotonic()
        self.feed_error = "Kafka does not answer"
        self.gaps: deque[tuple[int, int, int]] = deque(maxlen=100)
        self._publisher = publisher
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
        claims = self.assignment.each() if self.assignment else []
        progress = self.worker.progress(sum(claim.end - claim.position for claim in claims))
        if not progress.problem and (silence := time.monotonic() - self.contact_at) > STALL_SECONDS:
            return replace(progress, problem=f"out of its group for {silence:.0f} s: {self.feed_error}")
        return progress

    def _step(self) -> None:
        self.wake.clear()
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
        self._keep_house(assignment)
        waiting = self._next_batch(assignment, one_partition=True)
        if not waiting:
            return []
        claim, records = waiting[0][0], [record for _, record in waiting]
        assert claim.state
        batch = self.worker.process(claim.partition, records, claim.state.rows, self._tail.facts)
        last = records[batch.handled - 1].offset
        self._publish(assignment, batch)
        for wave in batch.writes:
            self._send(assignment, claim.state.messages(wave, last))
            claim.state.confirm(wave, last, time.time())
        self.worker.confirm(batch, records)
        for record in records[: batch.handled]:
            claim.advance(record)
        return records

    def _write(self, assignment: Assignment) -> list[Record]:
        waiting = self._next_batch(assignment, one_partition=False)
        records = [record for _, record in waiting]
        if records:
            batch = self.worker.write([(claim.partition, record) for claim, record in waiting])
            self._publish(assignment, batch)
            self.worker.confirm(batch, records)
            for claim, record in waiting[: batch.handled]:
                claim.advance(record)
        return records

    def _next_batch(self, assignment: Assignment, *, one_partition: bool) -> list[tuple[Claim, Record]]:
        """Start with the partition whose first record has waited longest."""
        claims = sorted((c for c in assignment.each() if c.waiting), key=lambda c: c.waiting[0].received_at)
        batch: list[tuple[Claim, Record]] = []
        size = 0
        for claim in claims[:1] if one_partition else claims:
            for record in claim.waiting.copy():
                if len(batch) >= self.worker.max_records or size >= self.worker.max_bytes:
                    return batch
                batch.append((claim, record))
                size += len(record.payload)
        return batch

    def _publish(self, assignment: Assignment, batch: Batch) -> None:
        self._send(assignment, [Outgoing(*encode_for_log(event)) for event in batch.outputs])
        self._tail.published(batch.outputs)

    def _send(self, assignment: Assignment, messages: Sequence[Outgoing]) -> None:
        """Repeat the very same messages, since some of them may have been stored."""
        while not assignment.revoked:
            try:
                self._publisher.send(messages)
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
        if now - self._swept_at >= SWEEP_SECONDS:
            self._swept_at = now
            for claim in assignment.each():
                assert claim.state
                self._send(assignment, claim.state.sweep(claim.committed, time.time()))

    def _tick(self, assignment: Assignment) -> None:
        stage, tick = self.worker.consumer, assignment.tick
        assert isinstance(stage, Stage)
        if tick is None or time.time() - tick.at > LONGEST_GAP_SECONDS:
            return
        for claim in assignment.each():
            assert claim.state
            if claim.position <= claim.tick:
                continue
            if any(claim.state.rows.due(processor.name, tick.at) for processor in stage.processors):
                # Never repeated: after a failure, its `since` would hide the outage.
                message = Outgoing(stage.topic, b"tick", codec.encode(tick), claim.partition)
                claim.tick = self._publisher.send([message])
