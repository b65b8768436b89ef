"""Reads the report that pytest prints for each failed test, under `____ name ____`."""

from collections.abc import Mapping
from typing import NamedTuple

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.ranking.line_table import LineTable
from firstfault.streams.diagnose.ranking.tracebacks import Chain

_MAX_LINES = 400  # pytest prints the source of every frame, and not all of it is kept
_HEADER = lazy_regex(rb"_+ [^ _].* _+$")  # a long name leaves room for only one at each end
_END = lazy_regex(rb"_+ [^ _].* _+$|===+ |---+ .* ---|!!!")
_PLACE = lazy_regex(rb"\S+:\d+: \w+$")
_BARE = lazy_regex(rb"E +[\w.]+Error: *$")
_EXCEPTION = lazy_regex(rb"E +[\w.]+(?:Error|Exception)\b")


class PytestReport(NamedTuple):
    first: int
    last: int
    head: int


def pytest_reports(table: LineTable, chains: Mapping[int, Chain]) -> dict[int, PytestReport]:
    """Return the reports by each of their rows. Captured output is no part of a report."""
    found: dict[int, PytestReport] = {}
    for row in table.rows_with("failed_test"):
        if _HEADER.match(table.bodies[row]) and (report := _read(table, row, chains)):
            found |= dict.fromkeys(range(report.first, report.last + 1), report)
    return found


def _read(table: LineTable, header: int, chains: Mapping[int, Chain]) -> PytestReport | None:
    """The head starts the last run of `E` lines: the runs before it were handled.

    Where that run quotes a traceback, its exception says more.
    """
    bodies, head, last = table.bodies, header, header
    stop = int(table.numbers.searchsorted(table.numbers[header] + _MAX_LINES))
    for row in range(header + 1, min(stop, table.span(header)[1])):
        body = bodies[row]
        if body.startswith((b"E  ", b"[XPASS(strict)]")) or body == b"E":
            if last != row - 1 or head == header or _says_more(body, bodies[head]):
                head = row
            last = row
        elif head == header and row in chains:  # --tb=native
            return PytestReport(header, chains[row].last, chains[row].head)
        elif head != header and row - last <= 2 and _PLACE.match(body):
            last = row
        elif _END.match(body) or (head != header and row == table.run(row)[0]):
            break
    if head == header:
        return None
    quoted = (chains[row] for row in range(head, last + 1) if row in chains)
    return PytestReport(
        header,
        last,
        next((c.head for c in quoted if c.head <= last and b'File "' not in bodies[c.head]), head),
    )


def _says_more(later: bytes, first: bytes) -> bool:
    """A syntax error's run starts with the file and the code, and some with a bare exception."""
    if _BARE.match(first):
        return bool(later[1:].strip())
    return b'File "' in first and _EXCEPTION.match(later) is not None
