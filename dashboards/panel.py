"""What a dashboard is made of. Grafana and the built-in pages both draw from these values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

MAX_ROWS = 500  # of a table


class Kind(StrEnum):
    """How a panel is drawn, and so which columns its SQL gives."""

    STAT = "stat"  # one row of one number, which is NULL when there is nothing to measure
    LINES = "lines"  # `time`, at most one text column that names the series, then numbers; in order of time
    STACKS = "stacks"  # the same columns, drawn as stacked bars
    CURVES = "curves"  # "Step" for the x axis, in rising order, then one number for each curve
    BARS = "bars"  # a label and a number, the longest bar first
    TABLE = "table"  # any columns; their names are the headings


class Unit(StrEnum):
    NUMBER = "number"
    RATIO = "ratio"  # from 0 to 1, shown as a percentage
    SECONDS = "seconds"
    EXACT = "exact"  # losses and their differences, where small digits matter


@dataclass(frozen=True)
class Link:
    """Makes a table's cell a link. The column that holds the target is not shown.

    In a chart of lines, `column` names the series and the target comes last. Each point adds its time to
    that as `at`, in milliseconds.
    """

    column: str
    target: str  # the column with a path on the built-in pages, such as `/run?...`
    outside: bool = False  # the target is instead an http(s) address on the CI's own site, or empty


@dataclass(frozen=True)
class Annotation:
    name: str
    sql: str  # `time` and `text`


@dataclass(frozen=True)
class Panel:
    title: str
    kind: Kind
    sql: str  # with the macros and variables of Grafana's ClickHouse plugin
    description: str
    empty: str  # said when there are no rows: what would put something here
    unit: Unit = Unit.NUMBER
    width: int = 12  # of 24
    column_units: Mapping[str, Unit] = field(default_factory=dict)
    links: tuple[Link, ...] = ()
    annotation: Annotation | None = None  # marks on its time axis
    bar_seconds: int = 0  # the time that a bar covers, where that is not `$__timeInterval`


@dataclass(frozen=True)
class Variable:
    name: str
    label: str
    sql: str  # one column of choices; it may use the variables before it
    # With none chosen, all apply, and SQL takes them as `[${name:singlequote}]`.
    multiple: bool = True  # otherwise the first choice is the default


@dataclass(frozen=True)
class Dashboard:
    slug: str
    title: str
    description: str
    variables: tuple[Variable, ...]
    panels: tuple[Panel, ...]
