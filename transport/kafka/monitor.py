"""Looks at the topics and the groups as the brokers see them, since a worker knows only its own partitions.

It records damage, and puts back a topic or partitions that are missing.
"""

import logging
import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from firstfault.core.errors import InputError, Unavailable
from firstfault.core.messages import Topic
from firstfault.core.processing import Stage
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.transport.kafka.admin import Admin, Description
from firstfault.transport.kafka.connection import full_name
from firstfault.transport.kafka.damage import DamageRecord, recorded_partitions
from firstfault.transport.kafka.global_tables import TablesTail
from firstfault.transport.kafka.topics import wanted_topics
from firstfault.transport.threads import spawn
from firstfault.transport.worker import Worker

CREATE_SECONDS = 30.0
LOOK_SECONDS = 2.0
LOOKS_PER_GROUP = 3  # a group takes four requests, so one that is whole is looked at less often
# Whoever deleted a topic may be about to create it again.
MISSING_SECONDS = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConsumerGroup:
    lags: dict[int, int] = field(default_factory=dict)  # by partition: the events after the committed offset
    unheld: frozenset[int] = frozenset()
    unheld_since: float = math.inf


class Monitor:
    def __init__(
        self, settings: KafkaSettings, workers: Sequence[Worker], tail: TablesTail, damage: DamageRecord
    ) -> None:
        self.damage = damage
        self.groups = {worker.name: ConsumerGroup() for worker in workers}
        self.deleted_ids: dict[str, str] = {}  # each with the id of the topic that took its place
        self._topics: dict[str, Description] = {}
        self.looked_at = time.monotonic()
        self.error = "Kafka does not answer"
        self._settings = settings
        self._workers = workers
        self._tail = tail
        self._wanted = wanted_topics(settings, [w.consumer for w in workers if isinstance(w.consumer, Stage)])
        self._missing_since = math.inf
        self._looks = 0
        self._stopping = threading.Event()

    def start(self) -> None:
        """Return once the topics exist and the global tables are loaded."""
        with closing(Admin(self._settings, CREATE_SECONDS)) as admin:
            admin.create({Topic.TABLES: self._wanted[Topic.TABLES]})
            self._tail.start()
            for name, found in admin.describe(self._wanted).items():
                self._check_setting(name, recorded_partitions(self._tail.tables, name) or found.partitions)
            admin.create(self._wanted)
            self._compare(admin.describe(self._wanted))
        self.looked_at = time.monotonic()
        spawn("monitor", self._run)

    def close(self) -> None:
        self._stopping.set()

    def _check_setting(self, name: str, partitions: int) -> None:
        if partitions != (expected := self._wanted[name]["num_partitions"]):
            raise InputError(
                f"the topic {full_name(self._settings, name)} has {partitions} partitions, not {expected}, "
                "that state is kept by. Set kafka.partitions back, or start afresh with another kafka.prefix"
            )

    def _run(self) -> None:
        while not self._stopping.wait(LOOK_SECONDS / 4):
            try:
                with closing(Admin(self._settings)) as admin:
                    while not self._stopping.is_set():
                        self._look(admin)
                        self._stopping.wait(LOOK_SECONDS)
            except Exception as error:
                if str(error) != self.error:
                    log.info("cannot look at the topics and groups: %s", error)
                self.error = str(error)

    def _look(self, admin: Admin) -> None:
        found = admin.describe(self._wanted)
        self._compare(found)
        self._put_back(admin, found)
        self._looks += 1
        for worker in self._workers:
            if self._looks % LOOKS_PER_GROUP == 1 or self.groups[worker.name].unheld:
                self.groups[worker.name] = self._group(admin, worker)
        self.looked_at = time.monotonic()

    def _compare(self, found: dict[str, Description]) -> None:
        for name, topic in found.items():
            if (before := self._topics.get(name, topic)).id != topic.id:
                self.deleted_ids[before.id] = topic.id
                if name == Topic.TABLES:
                    self._tail.write_back()
            self._topics[name] = topic
        for name, topic in found.items():
            self.damage.compare(name, topic, self._wanted[name]["num_partitions"])

    def _put_back(self, admin: Admin, found: dict[str, Description]) -> None:
        for name, topic in found.items():
            if topic.partitions < (wanted := self._wanted[name]["num_partitions"]):
                admin.grow(name, wanted)
        if missing := self._wanted.keys() - found.keys():
            self._missing_since = min(self._missing_since, time.monotonic())
            if time.monotonic() - self._missing_since > MISSING_SECONDS:
                admin.create(self._wanted)
            raise Unavailable(f"the topic {full_name(self._settings, min(missing))} is missing")
        self._missing_since = math.inf

    def _group(self, admin: Admin, worker: Worker) -> ConsumerGroup:
        topic = worker.consumer.topic
        partitions = range(self._topics[topic].partitions)
        unheld = frozenset(partitions) - admin.held(worker.name)
        committed = {p: commit.offset for p, commit in admin.commits(worker.name, topic).items()}
        spans = admin.spans(topic, partitions)
        lags = {p: len(range(max(span.start, committed.get(p, 0)), span.stop)) for p, span in spans.items()}
        since = min(self.groups[worker.name].unheld_since, time.monotonic()) if unheld else math.inf
        return ConsumerGroup(lags, unheld, since)
