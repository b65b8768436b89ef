"""Brings a database up to date: the numbered migrations, then retention.

There is no lock, so nothing is left held by a worker that dies. Instead, every statement of a migration
must be safe to run twice, even at once, and a migration is recorded only after its last statement.
"""

import re
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import NamedTuple

from clickhouse_connect.driver import Client

from firstfault.core.errors import InputError
from firstfault.core.settings.clickhouse import ClickHouseSettings

OLDEST_SERVER = "25.8"  # `make test-clickhouse` runs on it

_LOG_TABLE = "log_line_rows"

_RECORD = """
CREATE TABLE IF NOT EXISTS migrations (number UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number
"""
_EXPIRING_TABLES = """
SELECT name, engine_full FROM system.tables
WHERE database = currentDatabase() AND engine LIKE '%MergeTree' AND name IN (
    SELECT table FROM system.columns WHERE database = currentDatabase() AND name = 'stored_at'
)
"""


class Migration(NamedTuple):
    number: int
    name: str
    statements: tuple[str, ...]


def migrations() -> list[Migration]:
    """Read migrations/NUMBER_name.sql. A statement ends with a semicolon at the end of a line."""
    found = []
    for file in files("firstfault.sinks.clickhouse").joinpath("migrations").iterdir():
        if match := re.fullmatch(r"(\d+)_(\w+)\.sql", file.name):
            sql = re.sub(r"(?m)(^| )-- .*$", "", file.read_text(encoding="utf-8"))
            statements = (statement.strip() for statement in re.split(r"(?m);\s*$", sql))
            found.append(Migration(int(match[1]), match[2], tuple(filter(None, statements))))
    return sorted(found)


def why_too_old(client: Client) -> str | None:
    if client.min_version(OLDEST_SERVER):
        return None
    return (
        f"firstfault needs ClickHouse {OLDEST_SERVER} or later, and the server runs {client.server_version}"
    )


def upgrade(client: Client, settings: ClickHouseSettings, before_change: Callable[[], None]) -> None:
    """Leave the client using the database. `before_change` may raise to prevent a change.

    Raise `InputError` if the server is too old, or a newer firstfault has been there.
    """
    if reason := why_too_old(client):
        raise InputError(f"{reason}. Upgrade ClickHouse")
    client.database = "system"
    name = {"name": settings.database}
    # Asking first lets a user work who may not create databases.
    if not client.command("EXISTS DATABASE {name:Identifier}", name):
        before_change()
        client.command("CREATE DATABASE IF NOT EXISTS {name:Identifier}", name)
    client.database = settings.database
    _migrate(client, migrations(), before_change)
    _set_retention(client, settings, before_change)


def _migrate(client: Client, known: Sequence[Migration], before_change: Callable[[], None]) -> None:
    client.command(_RECORD)
    applied = {number for (number,) in client.query("SELECT number FROM migrations").result_rows}
    if applied and max(applied) > known[-1].number:
        raise InputError(
            f"the ClickHouse database {client.database} was written by a newer firstfault: it has migration "
            f"{max(applied)}, and this version knows only {known[-1].number}. Upgrade firstfault"
        )
    for number, name, statements in known:
        if number not in applied:
            before_change()
            for statement in statements:
                client.command(statement)
            client.insert("migrations", [(number, name)], column_names=("number", "name"))


def _set_retention(client: Client, settings: ClickHouseSettings, before_change: Callable[[], None]) -> None:
    """Count age from `stored_at`, since an imported log may be older than any retention."""
    for table, definition in client.query(_EXPIRING_TABLES).result_rows:
        seconds = int(settings.keep_logs if table == _LOG_TABLE else settings.keep_results)
        # Written as ClickHouse prints it. A table's definition cannot hold a parameter.
        rule = f"TTL stored_at + toIntervalSecond({seconds})"
        if rule not in definition:
            before_change()
            client.command(f"ALTER TABLE {{table:Identifier}} MODIFY {rule}", {"table": table})
