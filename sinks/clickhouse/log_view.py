"""What the log viewer reads. None of it grows with the length of a log, but for the time of a search."""

from typing import NamedTuple

from firstfault.core.identity import Run
from firstfault.sinks.clickhouse.columns import OF_ATTEMPT, run_columns
from firstfault.sinks.clickhouse.matching import UNCOLOURED, holds, parameters, position_ignoring_case
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore

LINE_BYTES = 2_000
CHOSEN_LINE_BYTES = 200_000
MATCHES = 50  # listed on either side of the chosen one
MATCH_CHARACTERS = 240

_LINES = f"log_line_rows WHERE {OF_ATTEMPT} AND stream = {{stream:String}}"

# A line that redraws itself, as a progress bar does, matters at its end.
_WINDOW = f"""
WITH if(line = {{chosen:UInt64}}, {CHOSEN_LINE_BYTES}, {LINE_BYTES}) AS room
SELECT line,
    if(position(substring(text, 1, room), '\\r') > 0, right(text, room), substring(text, 1, room)) AS shown,
    length(text) > room
FROM {_LINES} AND line BETWEEN {{first:UInt64}} AND {{last:UInt64}}
ORDER BY line LIMIT 1 BY line
"""
_MATCHES = f"""
WITH line < {{chosen:UInt64}} AS earlier
SELECT count(), countIf(earlier), min(line), max(line), arrayConcat(
    arrayMap(back -> toUInt64(-back), groupArraySortedIf({MATCHES})(-toInt64(line), earlier)),
    groupArraySortedIf({MATCHES})(toUInt64(line), NOT earlier))
FROM (SELECT DISTINCT line FROM {_LINES} AND HOLDS)
"""
_SURROUNDINGS = f"""
WITH toValidUTF8({UNCOLOURED}) AS plain, positionCaseInsensitiveUTF8(plain, {{text:String}}) AS found
SELECT line, substringUTF8(plain, greatest(1, found - 60), {MATCH_CHARACTERS} + lengthUTF8({{text:String}}))
FROM {_LINES} AND line IN {{lines:Array(UInt64)}}
ORDER BY line LIMIT 1 BY line
"""


class Matches(NamedTuple):
    total: int
    earlier: int  # how many come before the chosen line
    first: int
    last: int
    lines: dict[int, str]  # those near the chosen line, each with the text around its match

    def after(self, line: int) -> int:
        """The next match, and after the last the first again."""
        return next((match for match in self.lines if match > line), self.first)

    def before(self, line: int) -> int:
        return next((match for match in reversed(self.lines) if match < line), self.last)


class StoredLog:
    def __init__(self, store: ReadOnlyStore, run: Run, stream: str) -> None:
        self._store, self._key = store, {**run_columns(run), "stream": stream}

    def last_line(self) -> int:
        """It is 0 if nothing is stored."""
        rows = self._store.query(f"SELECT line FROM {_LINES} ORDER BY line DESC LIMIT 1", self._key)
        return int(rows[0][0]) if rows else 0

    def window(self, first: int, last: int, chosen: int) -> list[tuple[int, bytes, bool]]:
        """Return each line's number, its bytes, and whether they were cut. The chosen one has more room."""
        bounds = {"first": first, "last": last, "chosen": chosen}
        return self._store.query(_WINDOW, self._key | bounds, binary=["shown"])

    def search(self, text: str, chosen: int = 0) -> Matches:
        """Find the lines that hold the text, in either case."""
        values = {**self._key, **parameters(text), "chosen": chosen}
        sql = _MATCHES.replace("HOLDS", holds(text, position_ignoring_case(text)))
        _, ((total, earlier, first, last, lines),) = self._store.select(sql, values)
        found = self._store.select(_SURROUNDINGS, values | {"lines": lines})[1] if lines else []
        return Matches(total, earlier, first, last, dict(found))
