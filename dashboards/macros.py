"""Fills in a query's macros and variables as Grafana's ClickHouse plugin does, for the built-in pages."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

MAX_BUCKETS = 48  # in one chart
_HOUR, _DAY = 3_600, 86_400
_INTERVALS = (300, 900, 1_800, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY, 2 * _DAY, 7 * _DAY, 30 * _DAY)
_LAST_SECOND = 2**32 - 1  # of ClickHouse's DateTime

_CONDITIONAL = re.compile(r"\$__conditionalAll\((.+?), \$(\w+)\)")
_MACRO = re.compile(r"\$__(\w+)(?:\(([\w.]+)\))?")
_VARIABLE = re.compile(r"\$\{(\w+):singlequote\}")
_SPECIAL = re.compile(rb"[^\w ./-]")


def interval(start: datetime, end: datetime) -> int:
    """The seconds in one bucket of `$__timeInterval`."""
    span = (end - start).total_seconds()
    return next((step for step in _INTERVALS if span <= step * MAX_BUCKETS), _INTERVALS[-1])


def expand(sql: str, start: datetime, end: datetime, chosen: Mapping[str, Sequence[str]]) -> str:
    """Return plain SQL for the period, both ends included. Values may hold any text.

    A variable that is missing or has no values means All. Where there is no All, as for `repo`, it
    matches nothing.
    """
    first, last = (min(max(int(moment.timestamp()), 0), _LAST_SECOND) for moment in (start, end))
    macros = {
        "fromTime": f"toDateTime({first})",
        "toTime": f"toDateTime({last})",
        "timeFilter": f"{{0}} >= toDateTime({first}) AND {{0}} <= toDateTime({last})",
        "timeInterval": f"toStartOfInterval(toDateTime({{0}}), INTERVAL {interval(start, end)} second)",
    }
    sql = _CONDITIONAL.sub(lambda found: found[1] if chosen.get(found[2]) else "1=1", sql)
    sql = _MACRO.sub(lambda found: macros[found[1]].format(found[2]), sql)
    # Values go in last, so that nothing in them is taken for a macro.
    return _VARIABLE.sub(lambda found: ",".join(map(_literal, chosen.get(found[1]) or [""])), sql)


def _literal(text: str) -> str:
    """Spell out all but the plainest bytes, since the client library also looks for syntax in a query."""
    escaped = _SPECIAL.sub(lambda found: b"\\x%02x" % found[0][0], text.encode(errors="replace"))
    return f"'{escaped.decode()}'"
