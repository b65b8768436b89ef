"""Topics, consumers' positions, state and global tables as rows of the database.

Each topic has one partition. Offsets rise across all topics, and a position is the last one handled.
"""

import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, chain
from pathlib import Path

import zstandard

from firstfault.core.events import codec
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import TableUpdate
from firstfault.core.messages import Event, Topic
from firstfault.transport.embedded.database import Database, insert_all
from firstfault.transport.engine import Batch
from firstfault.transport.memory import HORIZONS, MemoryTables
from firstfault.transport.records import Record, encode_for_log
from firstfault.transport.workspace import StateRow, Write

# How long an event stays once every consumer has handled it. The store has the lasting copy.
KEEP_SECONDS = {Topic.JOBS: 300.0, Topic.RESULTS: 3600.0, Topic.EFFECTS: 3600.0, Topic.TABLES: 3600.0}
# How long events wait for a consumer that is not running.
ABSENCE_SECONDS = 7 * 86400.0
_COMPRESS_FROM_BYTES = 1024
_PRUNE_ROWS = 2_000
_RECENT_ROWS, _RECENT_BYTES = 10_000, 32 << 20
_SHRINK_PAGES = 4_096
_APPEND = "INSERT INTO events (topic, received_at, size, payload)"
_SET_ROW = """INSERT INTO facts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET version = excluded.version, payload = excluded.payload WHERE excluded.version >= version"""
_FORGET_ROW = "DELETE FROM facts WHERE name = ? AND key = ? AND version = ?"


class StoredRows:
    """The rows written last stay in memory too, since a query must then wait to get the GIL back."""

    def __init__(self, database: Database, consumer: str) -> None:
        self._database = database
        self._consumer = consumer
        self._recent: OrderedDict[tuple[str, str], StateRow] = OrderedDict()
        self._recent_bytes = 0

    def remember(self, writes: Iterable[Write]) -> None:
        for processor, key, row in writes:
            self._take(processor, key)
            if row:
                self._recent[processor, key] = row
                self._recent_bytes += len(row.state)
        while self._recent_bytes > _RECENT_BYTES or len(self._recent) > _RECENT_ROWS:
            self._take(*next(iter(self._recent)))

    def _take(self, processor: str, key: str) -> StateRow | None:
        if row := self._recent.pop((processor, key), None):
            self._recent_bytes -= len(row.state)
        return row

    def get(self, processor: str, key: str) -> StateRow | None:
        # Taken out, since a commit that fails may have changed it all the same.
        if row := self._take(processor, key):
            return row
        sql = """SELECT offset, deadline, state, format FROM states
            WHERE consumer = ? AND processor = ? AND key = ?"""
        found = self._database.query(sql, self._consumer, processor, key)
        return StateRow(*found[0]) if found else None

    def due(self, processor: str, now: float) -> list[str]:
        sql = """SELECT key FROM states INDEXED BY states_by_deadline
            WHERE consumer = ? AND deadline <= ? AND processor = ?"""
        return [key for (key,) in self._database.query(sql, self._consumer, now, processor)]


class EventLog:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._database = Database(path)
        self._clock = clock
        self._ordering = threading.Lock()  # updates reach memory in the order of their commits
        self.rows = cache(partial(StoredRows, self._database))  # by consumer
        self.tables = MemoryTables()
        for update in self._stored_updates():
            self.tables.apply(update)

    def append(self, events: Sequence[Event]) -> None:
        self._commit(events, lambda _: None)

    def append_tick(self, topic: Topic, tick: Tick) -> int:
        """Return its offset."""
        with self._database.transaction() as writer:
            row = (topic, tick.at, *_pack(codec.encode(tick)))
            return writer.execute(f"{_APPEND} VALUES (?, ?, ?, ?)", row).lastrowid or 0

    def commit(self, consumer: str, batch: Batch, position: int) -> None:
        """Store a batch's outputs, its state and the consumer's new position in one transaction."""

        def advance(writer: sqlite3.Connection) -> None:
            kept = []
            for processor, key, row in chain.from_iterable(batch.writes):
                if row is None:
                    sql = "DELETE FROM states WHERE consumer = ? AND processor = ? AND key = ?"
                    writer.execute(sql, (consumer, processor, key))
                else:
                    kept.append((consumer, processor, key, row.offset, row.deadline, row.format, row.state))
            insert_all(writer, "INSERT OR REPLACE INTO states", kept)
            writer.execute("UPDATE positions SET offset = ? WHERE consumer = ?", (position, consumer))

        self._commit(batch.outputs, advance)
        self.rows(consumer).remember(chain.from_iterable(batch.writes))

    def attend(self, consumer: str, topic: Topic) -> int:
        """Note that a consumer is running, and return its position. A new one starts at the oldest event."""
        sql = "INSERT INTO positions VALUES (?, ?, 0, ?) ON CONFLICT DO UPDATE SET seen_at = excluded.seen_at"
        with self._database.transaction() as writer:
            writer.execute(sql, (consumer, topic, self._clock()))
        return int(self._database.query("SELECT offset FROM positions WHERE consumer = ?", consumer)[0][0])

    def fetch(self, topic: Topic, position: int, max_records: int, max_bytes: int) -> list[Record]:
        where = "FROM events WHERE topic = ? AND offset > ? ORDER BY offset LIMIT ?"
        # One row for all sizes: each row read gives up the GIL, and getting it back is slow under load.
        [(sizes,)] = self._database.query(
            f"SELECT group_concat(size) FROM (SELECT size {where})", topic, position, max_records
        )
        if sizes is None:
            return []
        count = max(1, sum(total <= max_bytes for total in accumulate(map(int, sizes.split(",")))))
        found = self._database.query(
            f"SELECT offset, received_at, size, payload {where}", topic, position, count
        )
        unpack = zstandard.ZstdDecompressor().decompress
        return [
            Record(offset, at, data if len(data) == size else unpack(data))
            for offset, at, size, data in found
        ]

    def lag(self, topic: Topic, position: int) -> int:
        sql = "SELECT count(*) FROM events WHERE topic = ? AND offset > ?"
        return int(self._database.query(sql, topic, position)[0][0])

    def records(self, topic: Topic) -> Iterator[Record]:
        """Yield what the topic holds now. Of global tables, that is the newest of each row."""
        if topic is Topic.TABLES:
            yield from (Record(0, update.at, codec.encode(update)) for update in self._stored_updates())
            return
        [(end,)] = self._database.query("SELECT coalesce(max(offset), 0) FROM events WHERE topic = ?", topic)
        position = 0
        while position < end and (records := self.fetch(topic, position, 1_000, 4 << 20)):
            yield from (record for record in records if record.offset <= end)
            position = records[-1].offset

    def prune(self) -> bool:
        """Delete a few events that nobody needs, then old deletions. Say whether there may be more."""
        now, more = self._clock(), False
        for topic, keep in KEEP_SECONDS.items():
            sql = "SELECT min(offset) FROM positions WHERE topic = ? AND seen_at > ?"
            [(handled,)] = self._database.query(sql, topic, now - ABSENCE_SECONDS)
            sql = """SELECT max(offset), count(*) FROM (
                SELECT offset, received_at FROM events WHERE topic = ? ORDER BY offset LIMIT ?
            ) WHERE received_at < ? AND offset <= coalesce(?, offset)"""
            before = now - (ABSENCE_SECONDS if handled is None else keep)
            [(last, count)] = self._database.query(sql, topic, _PRUNE_ROWS, before, handled)
            if count:
                with self._database.transaction() as writer:
                    writer.execute("DELETE FROM events WHERE topic = ? AND offset <= ?", (topic, last))
                more = True
        if not more and (horizons := self.tables.new_horizons(now)):
            self.append(horizons)
        if not more and self._database.query("PRAGMA freelist_count")[0][0] > _SHRINK_PAGES // 16:
            self._database.shrink(_SHRINK_PAGES)
            return True
        return more

    def close(self) -> None:
        self._database.close()

    def _commit(self, events: Sequence[Event], also: Callable[[sqlite3.Connection], None]) -> None:
        entries = [encode_for_log(event) for event in events]
        packed = [(entry.topic, *_pack(entry.payload)) for entry in entries]
        tables = [
            (e, entry.payload) for e, entry in zip(events, entries, strict=True) if isinstance(e, TableUpdate)
        ]
        with self._ordering:
            tables = [(update, data) for update, data in tables if not self.tables.is_too_late(update)]
            outdated = [
                (f.table, f.key, f.version) for new, _ in tables for f in self.tables.outdated_by(new)
            ]
            with self._database.transaction() as writer:
                now = self._clock()
                insert_all(writer, _APPEND, [(topic, now, size, data) for topic, size, data in packed])
                if tables:
                    writer.executemany(_FORGET_ROW, outdated)
                    writer.executemany(_SET_ROW, [(f.table, f.key, f.version, data) for f, data in tables])
                also(writer)
            for update, _ in tables:
                self.tables.apply(update)

    def _stored_updates(self) -> Iterator[TableUpdate]:
        for (payload,) in self._database.query(
            "SELECT payload FROM facts ORDER BY name = ?, name, key", HORIZONS
        ):
            update = codec.decode(payload)
            assert isinstance(update, TableUpdate)
            yield update


def _pack(payload: bytes) -> tuple[int, bytes]:
    """Return the true size and what to store. A payload is compressed if it is shorter than its size."""
    if len(payload) < _COMPRESS_FROM_BYTES:
        return len(payload), payload
    return len(payload), min(payload, zstandard.compress(payload, 1), key=len)
