"""One partition's state, kept in a compacted topic and fenced against a former owner that is still running.

Invariants:
- A row's Kafka key names its owner, who is new with each assignment. So a frozen worker that wakes
  overwrites nobody's rows, and of a row's copies the one with the highest input offset wins.
- Offsets compare only within an epoch. A new one begins when the input has been created again or has lost
  its end. Its copies win over all earlier ones, and an earlier epoch's row has seen none of its records.
- A copy is deleted only after a better one is durable.
- A forgotten key leaves a marker, an empty row, so that a replay does not bring the key back.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing

import msgspec

from firstfault.core.errors import InputError
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.transport.kafka.publisher import Outgoing
from firstfault.transport.kafka.reader import TopicReader
from firstfault.transport.memory import MemoryRows
from firstfault.transport.workspace import StateRow, Write

# A worker that stays frozen for longer than this could bring a forgotten key back.
MARKER_SECONDS = 3600.0

_Name = tuple[str, str]  # processor and key
_INPUT = "", "input"  # the row that holds the id of the topic that this epoch's offsets refer to
_KEY = msgspec.json.Decoder(tuple[str, str, str])
_ROW = msgspec.msgpack.Decoder(StateRow)


class PartitionState:
    def __init__(self, topic: str, partition: int, epoch: int = 0) -> None:
        self.rows = MemoryRows()
        self.written_at = 0.0  # of the newest row that was restored
        self._topic = topic
        self._partition = partition
        self._epoch = epoch
        self._owner = uuid.uuid4().hex[:12]
        self._keys: dict[_Name, bytes] = {}  # where each row's winning copy is
        self._markers: dict[_Name, tuple[float, int]] = {}  # when, and at which offset
        self._obsolete: list[bytes] = []

    def restore(self, key: bytes, row: StateRow, written_at: float) -> None:
        """Give it the best copy of each row last."""
        processor, name, _ = _KEY.decode(key)
        self.written_at = max(self.written_at, written_at)
        self._keep((processor, name), key, row if _epoch(key) == self._epoch else _unseen(row), written_at)

    def reached(self, topic_id: str) -> int:
        """Return the offset after the last record of that topic that a row has seen."""
        followed = self.rows.get(*_INPUT)
        return 0 if followed and followed.state != topic_id.encode() else self.rows.last_offset() + 1

    def follow(self, topic_id: str, end: int) -> list[Outgoing]:
        """Begin an epoch unless the offsets fit this input. Send what it returns before any other write."""
        followed = self.rows.get(*_INPUT)
        if (followed and followed.state != topic_id.encode()) or self.reached(topic_id) > end:
            self._epoch += 1
            self.rows.apply([write._replace(row=_unseen(_row(write, -1))) for write in self._every_row()])
        elif followed:
            return []
        return self._rewrite([Write(*_INPUT, StateRow(-1, None, topic_id.encode()))])

    def write_back(self) -> list[Outgoing]:
        return self._rewrite(self._every_row())

    def messages(self, wave: Sequence[Write], offset: int) -> list[Outgoing]:
        """Return what stores a wave of writes from a batch that ends at `offset`."""
        return [
            self._message(self._key(write), msgspec.msgpack.encode(_row(write, offset))) for write in wave
        ]

    def confirm(self, wave: Sequence[Write], offset: int, now: float) -> None:
        for write in wave:
            self._keep((write.processor, write.key), self._key(write), _row(write, offset), now)

    def sweep(self, committed: int, now: float) -> list[Outgoing]:
        """Return the deletions of outdone copies, then of old markers. Send them before any other write."""
        for name, (forgotten_at, offset) in tuple(self._markers.items()):
            if offset < committed and now - forgotten_at > MARKER_SECONDS:
                del self._markers[name]
                self.rows.apply([Write(*name, None)])
                self._obsolete.append(self._keys.pop(name))
        obsolete, self._obsolete = self._obsolete, []
        return [self._message(key, None) for key in obsolete]

    def _every_row(self) -> list[Write]:
        return [Write(*name, self.rows.get(*name)) for name in self._keys]

    def _rewrite(self, wave: Sequence[Write]) -> list[Outgoing]:
        self.confirm(wave, -1, time.time())
        return self.messages(wave, -1)

    def _keep(self, name: _Name, key: bytes, row: StateRow, now: float) -> None:
        if self._keys.setdefault(name, key) != key:
            self._obsolete.append(self._keys[name])
            self._keys[name] = key
        self.rows.apply([Write(*name, row)])
        if row.state:
            self._markers.pop(name, None)
        else:
            self._markers[name] = now, row.offset

    def _key(self, write: Write) -> bytes:
        return msgspec.json.encode((write.processor, write.key, f"{self._epoch}-{self._owner}"))

    def _message(self, key: bytes, value: bytes | None) -> Outgoing:
        return Outgoing(self._topic, key, value, self._partition)


def load_states(
    settings: KafkaSettings, topic: str, partitions: Collection[int]
) -> dict[int, PartitionState]:
    copies: defaultdict[int, dict[bytes, tuple[StateRow, float]]] = defaultdict(dict)
    with closing(TopicReader(settings, topic, partitions)) as reader:
        for partition, written_at, key, value in reader.catch_up():
            if value is None:
                copies[partition].pop(key, None)
                continue
            row, held = _decode(topic, value), copies[partition].get(key)
            # A write that timed out may still have landed, after its successors.
            if held is None or held[0].offset <= row.offset:
                copies[partition][key] = row, written_at
    return {partition: _restored(topic, partition, copies[partition]) for partition in partitions}


def _restored(topic: str, partition: int, copies: dict[bytes, tuple[StateRow, float]]) -> PartitionState:
    keys = sorted(copies, key=lambda key: (_epoch(key), copies[key][0].offset))
    state = PartitionState(topic, partition, _epoch(keys[-1]) if keys else 0)
    for key in keys:
        state.restore(key, *copies[key])
    return state


def _epoch(key: bytes) -> int:
    _, _, owner = _KEY.decode(key)
    return int(owner.rpartition("-")[0] or 0)


def _unseen(row: StateRow) -> StateRow:
    return msgspec.structs.replace(row, offset=-1)


def _row(write: Write, offset: int) -> StateRow:
    return write.row or StateRow(offset, None, b"")


def _decode(topic: str, value: bytes) -> StateRow:
    row = _ROW.decode(value)
    if row.format != 1:
        raise InputError(f"{topic} has state of format {row.format}, from a newer firstfault")
    return row
