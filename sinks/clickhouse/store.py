"""One ClickHouse database, embedded or on a server, for any number of threads."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, StreamCompleteException
from urllib3.exceptions import HTTPError

from firstfault.core.errors import InputError, Unavailable
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.sinks.clickhouse import schema
from firstfault.sinks.clickhouse.connection import UNKNOWN_DATABASE, classify, connector, error_code, explain
from firstfault.sinks.clickhouse.embedded import WriteGuard, require_room

Row = Mapping[str, object]
Rows = Iterator[tuple[str, Row]]  # each with the name of its table

_FAILURES = (ClickHouseError, StreamCompleteException, HTTPError, OSError)


class Store:
    """Connects on first use. A process can have only one embedded folder open at a time."""

    def __init__(self, settings: ClickHouseSettings, folder: Path, environ: Mapping[str, str]) -> None:
        self._settings = settings
        self._connect = connector(settings, folder, environ)
        self._folder = folder
        self._guard = None if settings.url else WriteGuard(self._lines)
        self._migrating = threading.Lock()
        self._migrated = False
        self._column_types: dict[str, dict[str, str]] = {}
        # A connection runs one query at a time, so each caller borrows its own.
        self._pool = threading.Condition()
        self._idle: list[Client] = []
        self._borrowed = 0
        self._closed = False

    def migrate(self) -> None:
        """Bring the tables up to date, once. Reads and writes do this themselves when it is still to do.

        Raise `Unavailable` if that fails for now, and `InputError` if the versions do not fit.
        """
        if self._migrated:
            return
        try:
            # Connecting comes first, so that threads do not queue for time-outs while the server is down.
            with self._borrow() as client, self._migrating:
                if not self._migrated:
                    if self._guard:
                        self._guard.start()
                    schema.upgrade(client, self._settings, self._before_change)
                    self._migrated = True
        except _FAILURES as error:
            raise Unavailable(explain(error)) from error

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        """Store rows that all have the same columns. Raise `Unavailable`, or `Refused` for bad rows."""
        if not rows:
            return
        names = list(rows[0])
        types = self._types(table)
        columns = [[row[name] for row in rows] for name in names]
        try:
            with self._guard.confirmed() if self._guard else nullcontext(), self._session() as client:
                client.insert(
                    table,
                    columns,
                    column_names=names,
                    column_type_names=[types[name] for name in names],
                    column_oriented=True,
                )
        finally:
            # The client keeps this list in a reference cycle, so dozens of batches would pile up.
            columns.clear()

    def query(
        self, sql: str, parameters: Mapping[str, object] | None = None, *, binary: Sequence[str] = ()
    ) -> list[tuple[Any, ...]]:
        """Run SQL whose values are written `{name:Type}`. The `binary` columns come back as bytes."""
        formats: dict[str, str | dict[str, str]] = dict.fromkeys(binary, "bytes")
        with self._session() as client:
            result = client.query(sql, dict(parameters or {}), column_formats=formats)
            return [tuple(row) for row in result.result_rows]

    def close(self) -> None:
        """Wait for the calls under way. Later ones raise `Unavailable`."""
        if self._guard:
            self._guard.close()
        with self._pool:
            self._closed = True
            self._pool.wait_for(lambda: self._borrowed == 0)
            while self._idle:
                self._idle.pop().close()

    def _before_change(self) -> None:
        if self._guard:
            require_room(self._folder)

    def _lines(self, sql: str) -> list[str]:
        """For the guard, which works whether or not the tables are up to date."""
        try:
            with self._borrow() as client:
                return client.raw_query(sql).decode().splitlines()
        except _FAILURES as error:
            raise Unavailable(explain(error)) from error

    def _types(self, table: str) -> dict[str, str]:
        if table not in self._column_types:
            columns = self.query("DESCRIBE TABLE {table:Identifier}", {"table": table})
            self._column_types[table] = {name: kind for name, kind, *_ in columns}
        return self._column_types[table]

    @contextmanager
    def _session(self) -> Iterator[Client]:
        try:
            self.migrate()
        except InputError as error:
            # The events are not at fault. They wait for a version that can store them.
            raise Unavailable(str(error)) from error
        try:
            with self._borrow() as client:
                client.database = self._settings.database
                yield client
        except _FAILURES as error:
            if error_code(error) == UNKNOWN_DATABASE:  # the server came back empty
                self._migrated = False
            raise classify(error) from error

    @contextmanager
    def _borrow(self) -> Iterator[Client]:
        with self._pool:
            if self._closed:
                raise Unavailable("ClickHouse: the store is closed")
            self._borrowed += 1
            client = self._idle.pop() if self._idle else None
        try:
            client = client or self._connect()
            yield client
        finally:
            with self._pool:
                if client:
                    self._idle.append(client)
                self._borrowed -= 1
                self._pool.notify_all()
