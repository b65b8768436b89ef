"""The SQLite file: its schema, one writer at a time, and any number of readers."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from firstfault.core.errors import InputError, Unavailable

# `PRAGMA user_version` counts the steps that have been applied. Only ever append one.
MIGRATIONS = (
    (
        # AUTOINCREMENT, since an offset must not come round again once its event is pruned.
        """CREATE TABLE events (
            offset INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, received_at REAL NOT NULL,
            size INTEGER NOT NULL, payload BLOB NOT NULL)""",
        "CREATE INDEX events_by_topic ON events (topic, offset, size, received_at)",
        """CREATE TABLE positions (
            consumer TEXT PRIMARY KEY, topic TEXT NOT NULL, offset INTEGER NOT NULL,
            seen_at REAL NOT NULL)""",
        """CREATE TABLE states (
            consumer TEXT NOT NULL, processor TEXT NOT NULL, key TEXT NOT NULL,
            offset INTEGER NOT NULL, deadline REAL, format INTEGER NOT NULL, state BLOB NOT NULL,
            PRIMARY KEY (consumer, processor, key))""",
        "CREATE INDEX states_by_deadline ON states (consumer, deadline) WHERE deadline IS NOT NULL",
        """CREATE TABLE facts (
            name TEXT NOT NULL, key TEXT NOT NULL, version INTEGER NOT NULL, payload BLOB NOT NULL,
            PRIMARY KEY (name, key))""",
    ),
)
_BUSY_SECONDS = 10.0
_WAL_BYTES = 16 << 20
_ROWS_PER_INSERT = 64


def insert_all(writer: sqlite3.Connection, insert: str, rows: Sequence[Sequence[object]]) -> None:
    """`executemany` gives up the GIL for each row, and getting it back is slow under load."""
    for first in range(0, len(rows), _ROWS_PER_INSERT):
        some = rows[first : first + _ROWS_PER_INSERT]
        marks = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        writer.execute(f"{insert} VALUES {marks}", [value for row in some for value in row])


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._readers: list[sqlite3.Connection] = []
        self._closed = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = self._connect()
            self._migrate()
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open the event log {path}: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on disk when the block ends."""
        with self._lock, self._available(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._available():
            try:
                reader = self._readers.pop()
            except IndexError:
                reader = self._connect()
            try:
                return reader.execute(sql, parameters).fetchall()
            finally:
                self._readers.append(reader)

    def shrink(self, pages: int) -> None:
        """Give some free pages back to the file system."""
        with self._lock, self._available():
            self._writer.executescript(f"PRAGMA incremental_vacuum({pages})")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._readers:
                self._readers.pop().close()
            self._writer.close()

    @contextmanager
    def _available(self) -> Iterator[None]:
        if self._closed:
            raise Unavailable("the event log is closed")
        try:
            yield
        except sqlite3.DatabaseError as error:  # a full or failing disk, or another writer
            raise Unavailable(f"the event log {self._path} cannot be used: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)

    def _migrate(self) -> None:
        if self._version() == 0:
            self._writer.execute("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", f"journal_size_limit = {_WAL_BYTES}"):
            self._writer.execute(f"PRAGMA {pragma}")
        if self._version() == len(MIGRATIONS):
            return
        with self.transaction() as writer:
            for step in MIGRATIONS[self._version() :]:
                for statement in step:
                    writer.execute(statement)
            writer.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _version(self) -> int:
        version: int = self._writer.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise InputError(
                f"{self._path} has format {version}, from a newer firstfault; this reads {len(MIGRATIONS)}"
            )
        return version
