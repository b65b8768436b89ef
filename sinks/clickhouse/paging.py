"""Lists that go from the newest to the oldest, a page at a time.

A page starts after a row and not after a count, so what arrives meanwhile shifts nothing.
"""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from firstfault.sinks.clickhouse.store import Store

T = TypeVar("T")

CURSOR = r"\d{14}-[0-9A-F]+"


class Paged(NamedTuple, Generic[T]):
    items: list[T]
    total: int  # on all pages
    skipped: int  # on earlier pages
    next: str | None  # the cursor of the next page


def cursor(at: str, name: str, *more: str) -> str:
    """Return SQL for a text that sorts by the time, then by a name that may be a number, and is unique."""
    milliseconds = f"leftPad(toString(toUnixTimestamp64Milli({at})), 14, '0')"
    number = f"hex(concat(char(least(length({name}), 255)), substring({name}, 1, 20)))"
    return f"concat({milliseconds}, '-', {number}, hex(cityHash64({', '.join((name, *more))})))"


def read_page(
    store: Store, sql: str, values: Mapping[str, object], before: str, limit: int
) -> Paged[tuple[Any, ...]]:
    """The query has a column `cursor`, which the rows that come back lack."""
    paged = f"""
        SELECT * EXCEPT (cursor, total, skipped), cursor, total, skipped FROM (
            SELECT *, count() OVER () AS total, countIf(cursor >= {{before:String}}) OVER () AS skipped
            FROM ({sql})
        ) WHERE cursor < {{before:String}} ORDER BY cursor DESC LIMIT {{limit:UInt32}}"""
    rows = store.query(paged, {**values, "before": before or "~", "limit": limit})
    last, total, skipped = rows[-1][-3:] if rows else (None, 0, 0)
    return Paged([row[:-3] for row in rows], total, skipped, last if skipped + len(rows) < total else None)
