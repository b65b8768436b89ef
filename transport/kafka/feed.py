"""One run of a Faust app: it takes partitions, passes their records to the runner, and commits offsets.

It trusts Faust for nothing that it can check. Records must arrive without a gap from the committed
offset on. After a gap, a stall or a crash the feed ends, and the next one starts from what was committed.
"""

import asyncio
import logging
import time
from collections.abc import Set
from contextlib import suppress
from typing import Any

from aiokafka.errors import KafkaError

from firstfault.core.errors import Unavailable
from firstfault.core.messages import Topic
from firstfault.core.processing import Stage
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.transport.kafka.app import Offsets, build_app
from firstfault.transport.kafka.assignment import Assignment, HeldPartition
from firstfault.transport.kafka.connection import full_name
from firstfault.transport.kafka.publisher import Outgoing
from firstfault.transport.kafka.runner import StageThread
from firstfault.transport.kafka.takeover import Takeover, has_lost_end, take_over
from firstfault.transport.kafka.topics import TICK_KEY, home_partition, partitions_of
from firstfault.transport.records import Record
from firstfault.transport.ticks import TickSource

ROUND_SECONDS = 0.5
STAGE_FETCH_SECONDS, SINK_FETCH_SECONDS = 0.04, 0.5
HAND_OVER_SECONDS = 3.0
# Faust is known to hang after an outage of the brokers.
SILENCE_SECONDS = 10.0

log = logging.getLogger(__name__)


class _StartAgain(Exception):
    """Faust fetches from the wrong place."""


class Feed:
    def __init__(self, settings: KafkaSettings, runner: StageThread, tick_seconds: float) -> None:
        self._settings = settings
        self._runner = runner
        self._worker = runner.worker
        self._topic = full_name(settings, self._worker.consumer.topic)
        self._round_seconds = min(ROUND_SECONDS, tick_seconds)
        self._watch = TickSource(tick_seconds)
        self._assignment: Assignment | None = None
        self._takeover: Takeover | None = None  # of the last assignment that had partitions
        self._assigned = asyncio.Event()
        self._failure: Exception | None = None
        self._missed_round = False  # a broker may come back with less than it had, so take no more yet
        self._contact_at = self._flowed_at = time.monotonic()
        interval = STAGE_FETCH_SECONDS if isinstance(self._worker.consumer, Stage) else SINK_FETCH_SECONDS
        self.app = build_app(settings, full_name(settings, self._worker.name), interval)
        self.app.agent(self.app.topic(self._topic, acks=False, allow_empty=True), name="feed")(self._agent)
        signals: Any = self.app  # Faust types their handlers wrongly
        signals.on_partitions_assigned.connect(self._on_assigned)
        signals.on_partitions_revoked.connect(self._on_revoked)
        self._offsets = Offsets(self.app, self._topic)

    async def run(self) -> None:
        """Return when the runner has finished, or raise the reason to start again. Then stop `app`."""
        starting = asyncio.ensure_future(self.app.start())
        try:
            while not self._runner.finished:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._assigned.wait(), self._round_seconds)
                self._assigned.clear()
                self._check(starting)
                await self._round()
        finally:
            await self._give_up()
            starting.cancel()

    def _check(self, starting: "asyncio.Future[None]") -> None:
        if starting.done():
            starting.result()
        # What was fetched before a gap may be all that is left of it.
        if self._failure and not (self._assignment and any(c.waiting for c in self._assignment.each())):
            raise self._failure
        if self.app.crashed:
            raise Unavailable(f"Faust crashed: {self.app.crash_reason!r}")
        if time.monotonic() - self._contact_at > SILENCE_SECONDS + self._settings.session_timeout:
            raise Unavailable(f"it cannot take part in its group on Kafka at {self._settings.servers}")

    async def _round(self) -> None:
        assignment = self._assignment
        if assignment is None or assignment.closing:
            return
        try:
            if assignment.claims is None:
                await self._take(assignment)
            self._notice_deletions(assignment)
            began = time.monotonic()  # a process that is frozen from here on has had no contact since
            await self._commit(assignment)
            received = {claim.partition: claim.received for claim in assignment.each()}
            ends = await self._offsets.ends(received) if received else {}
            lost_end = any(ends[partition] < offset for partition, offset in received.items())
            if self._missed_round and not lost_end:
                topic = self._worker.consumer.topic
                lost_end = await asyncio.to_thread(has_lost_end, self._settings, topic, assignment.each())
        except (KafkaError, OSError, Unavailable) as error:
            log.info("%s missed a round with Kafka: %r", self._worker.name, error)
            self._watch.interrupt()
            assignment.tick, self._missed_round = None, True
            self._flowed_at = time.monotonic()
            self._runner.feed_error = str(error)
            return
        if lost_end:
            raise _StartAgain(f"{self._topic} has lost records that were read from it")
        self._missed_round = False
        self._contact_at = self._runner.contact_at = began
        assignment.tick = self._watch.round()
        for claim in assignment.each():
            claim.end = max(claim.end, ends[claim.partition])
        if all(claim.received >= claim.end for claim in assignment.each()) or not self._has_room(assignment):
            self._flowed_at = time.monotonic()
        elif time.monotonic() - self._flowed_at > SILENCE_SECONDS:
            raise Unavailable("Faust delivers nothing although events are waiting")

    async def _take(self, assignment: Assignment) -> None:
        claims: dict[int, HeldPartition] = {}
        if assignment.partitions:
            arguments = self._settings, self._worker, assignment.partitions, self._runner.monitor.damage
            takeover = await asyncio.to_thread(take_over, *arguments)
            if assignment.closing:
                return
            self._takeover, claims = takeover, takeover.claims
            asked_at = time.monotonic()
            # This proves that we still own the partitions, so no row just read is a later owner's.
            await self._offsets.commit(
                {number: takeover.commit_of(claim) for number, claim in claims.items()}
            )
            self._runner.contact_at = asked_at
            await asyncio.to_thread(self._runner.publisher.send, takeover.to_store)
            if takeover.rewound:
                raise _StartAgain(f"its offsets did not fit {self._topic}")
        if not assignment.closing:
            log.info("%s has partitions %s", self._worker.name, assignment.partitions)
            if repeated := sum(claim.repeated for claim in claims.values()):
                log.info("%s reads %d events again, which were handled before", self._worker.name, repeated)
            self._watch.interrupt()
            self._flowed_at = time.monotonic()
            assignment.claims = claims

    def _notice_deletions(self, assignment: Assignment) -> None:
        takeover, deleted = self._takeover, self._runner.monitor.deleted_ids
        if takeover and assignment.claims:
            if takeover.topic_id in deleted:
                raise _StartAgain(f"{self._topic} was deleted and created again")
            if takeover.state_id in deleted:
                takeover.state_id = deleted[takeover.state_id]
                assignment.state_deleted = True

    async def _commit(self, assignment: Assignment) -> None:
        moved = [claim for claim in assignment.each() if claim.position > claim.committed]
        if moved and self._takeover and not assignment.revoked:
            commits = {claim.partition: self._takeover.commit_of(claim) for claim in moved}
            await self._offsets.commit(commits)
            for claim in moved:
                claim.committed = commits[claim.partition].offset

    async def _give_up(self) -> None:
        """Let the batch in hand finish, and commit, so that the next owner repeats nothing."""
        assignment, self._assignment = self._assignment, None
        if assignment is None:
            return
        assignment.closing = True
        deadline = time.monotonic() + HAND_OVER_SECONDS
        while assignment.busy.locked() and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        try:
            await self._commit(assignment)
        except Exception as error:
            log.info("%s leaves its last events to be handled again: %r", self._worker.name, error)
        finally:
            assignment.revoked = True

    async def _on_assigned(self, sender: Any, assigned: Set[Any], **_: Any) -> None:
        await self._give_up()
        partitions = sorted(name.partition for name in assigned)
        self._assignment = self._runner.assignment = Assignment(self.app.consumer_generation_id, partitions)
        self._assigned.set()

    async def _on_revoked(self, sender: Any, revoked: Set[Any], **_: Any) -> None:
        await self._give_up()

    async def _agent(self, stream: Any) -> None:
        async for event in stream.noack().events():
            message, assignment = event.message, self._assignment
            if assignment is None or message.generation_id != assignment.generation:
                continue
            while not assignment.closing and not self._has_room(assignment):
                await asyncio.sleep(0.01)
            for key, record in zip(message.keys, message.records, strict=True):
                if not assignment.closing and assignment.claims and not self._failure:
                    self._deliver(assignment.claims[message.partition], key, record)
            self._runner.wake.set()

    def _has_room(self, assignment: Assignment) -> bool:
        """One batch may gather while another is handled."""
        room = assignment.has_room(2 * self._worker.max_records, 2 * self._worker.max_bytes)
        return room and not self._missed_round and not self._runner.draining.is_set()

    def _deliver(self, claim: HeldPartition, key: bytes, record: Record) -> None:
        self._flowed_at = time.monotonic()
        if record.offset > claim.received and self._worker.consumer.topic is not Topic.TABLES:
            gap = claim.partition, claim.received, record.offset
            # One that a fresh start finds again is really in the log, such as a transaction's marker.
            if gap not in self._runner.gaps:
                self._runner.gaps.append(gap)
                self._failure = Unavailable("in partition {}, Faust skipped from {} to {}".format(*gap))
                return
        if record.offset >= claim.received:
            if (home := self._home(claim, key)) != claim.partition:
                claim.strays[record.offset] = Outgoing(self._worker.consumer.topic, key, record.payload, home)
            claim.add(record)

    def _home(self, claim: HeldPartition, key: bytes) -> int:
        """Name the partition whose state the record concerns."""
        consumer = self._worker.consumer
        if not isinstance(consumer, Stage) or (claim.state and key == TICK_KEY):
            return claim.partition
        return home_partition(key, partitions_of(self._settings, consumer.topic))
