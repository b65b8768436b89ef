"""Copies a deployment's topics and group offsets out of a real broker, and back in at the same offsets."""

from contextlib import closing, suppress

import msgspec
from kafka import KafkaAdminClient, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    NoError,
    NotCoordinatorError,
)
from kafka.partitioner import murmur2

from firstfault.transport.kafka.connection import client_options, full_name
from firstfault.transport.kafka.reader import TopicReader
from firstfault.transport.records import encode_for_log
from firstfault.transport.workspace import StateRow
from tests.support.commands import eventually

PARTITIONS = 2
# Processors go by a record's time. The broker's clock cannot be set, so here the writers' is used.
CONFIGS = {
    "message.timestamp.type": "CreateTime",
    "message.timestamp.after.max.ms": str(2**63 - 1),
    "retention.ms": "-1",
}


class Cluster:
    def __init__(self, settings):
        self.settings, self.topics = settings, {}
        self._admin = KafkaAdminClient(**client_options(settings, 60))
        self._producer = KafkaProducer(**client_options(settings, 60))

    def close(self):
        self._producer.close()
        self._admin.close()

    def toml(self):
        where = f'servers = "{self.settings.servers}"\nprefix = "{self.settings.prefix}"'
        return f"[kafka]\n{where}\npartitions = {PARTITIONS}\n\n"

    def create(self, topics):
        """Give each topic's number of partitions."""
        self.topics = topics
        wanted = {
            self._full(name): {"num_partitions": count, "replication_factor": 1, "configs": CONFIGS}
            for name, count in topics.items()
        }
        self._admin.create_topics(wanted)
        self._admin.wait_for_topics(list(wanted))

    def publish(self, events, at):
        for topic, key, payload in map(encode_for_log, events):
            self._append(topic, (murmur2(key) & 0x7FFFFFFF) % self.topics[topic], at, key, payload).get(60)

    def read(self, topic):
        with closing(TopicReader(self.settings, topic)) as reader:
            return [tuple(record) for record in reader.catch_up()]

    def ends(self):
        every = [self._partition(name, n) for name, count in self.topics.items() for n in range(count)]
        found = self._admin.list_partition_offsets(dict.fromkeys(every, -1))
        return {partition: end.offset for partition, end in found.items()}

    def commits(self, group):
        def answer():  # a new broker makes its topic of offsets when it is first asked
            with suppress(CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError):
                return self._admin.list_group_offsets(self._full(group))

        [found] = eventually(answer, "the group's coordinator").values()
        return found

    def is_idle(self, groups):
        """A group's name ends in that of its topic."""
        ends = self.ends()
        for group in groups:
            topic, commits = self._full(group.partition(".")[2]), self.commits(group)
            for partition, end in ends.items():
                if (
                    partition.topic == topic
                    and end
                    and (partition not in commits or commits[partition].offset < end)
                ):
                    return False
        return ends == self.ends()

    def deadlines(self):
        """Yield each state's processor and deadline. With one worker, a row's last copy is the best."""
        for topic in (name for name in self.topics if name.startswith("state.")):
            rows = {tuple(msgspec.json.decode(key)[:2]): row for _, _, key, row in self.read(topic) if row}
            for (processor, _), row in rows.items():
                if (deadline := msgspec.msgpack.decode(row, type=StateRow).deadline) is not None:
                    yield processor, deadline

    def dump(self, groups):
        records = {topic: self.read(topic) for topic in self.topics}
        assert sum(map(len, records.values())) == sum(self.ends().values()), "the offsets have gaps"
        offsets = {
            group: [(p.partition, one.offset, one.metadata) for p, one in self.commits(group).items()]
            for group in groups
        }
        return {"topics": self.topics, "ids": self._ids(), "records": records, "offsets": offsets}

    def restore(self, dump):
        """A topic cannot be given its old id, so whatever names that gets the new one, which is as long."""
        self.create(dump["topics"])
        ids = {dump["ids"][topic].encode(): new.encode() for topic, new in self._ids().items()}

        def renamed(data):
            for old, new in ids.items():
                data = data and data.replace(old, new)
            return data

        sent = [
            self._append(topic, partition, at, renamed(key), renamed(value))
            for topic, records in dump["records"].items()
            for partition, at, key, value in records
        ]
        for future in sent:
            future.get(60)
        for group, offsets in dump["offsets"].items():
            assert not self.commits(group)
            commits = {
                self._partition(group.partition(".")[2], partition): OffsetAndMetadata(
                    offset, renamed(note.encode()).decode(), -1
                )
                for partition, offset, note in offsets
            }
            assert set(self._admin.alter_group_offsets(self._full(group), commits).values()) == {NoError}

    def _append(self, topic, partition, at, key, value):
        return self._producer.send(
            self._full(topic), value, key, partition=partition, timestamp_ms=round(at * 1000)
        )

    def _ids(self):
        names = {self._full(name): name for name in self.topics}
        return {names[one["name"]]: str(one["topic_id"]) for one in self._admin.describe_topics(list(names))}

    def _partition(self, topic, number):
        return TopicPartition(self._full(topic), number)

    def _full(self, name):
        return full_name(self.settings, name)
