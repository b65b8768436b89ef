"""Rows as charts. The browser draws each with plotly.js, from the data that the page holds."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from firstfault.core.losses import LossCheck
from firstfault.dashboards.panel import Kind, Unit
from firstfault.server.pages.display.formats import instant

MAX_SERIES = 10  # there are as many colours

Rows = Sequence[tuple[Any, ...]]
X = float | str  # a number, or a time in UTC


@dataclass
class ChartSeries:
    name: str
    x: list[X] = field(default_factory=list)
    y: list[float | None] = field(default_factory=list)
    reference: bool = False  # drawn quietly, behind the others
    # Each is empty, or has one entry for each point:
    links: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # shown on hover
    tones: list[str] = field(default_factory=list)  # such as "good" or "bad"

    def add(self, x: X, y: Any) -> None:
        self.x.append(x)
        self.y.append(float(y) if y is not None and math.isfinite(y) else None)


@dataclass(frozen=True)
class ChartMark:
    x: X
    text: str


@dataclass(frozen=True)
class Chart:
    label: str  # for those who cannot see it
    style: Literal["lines", "stacks"]
    series: Sequence[ChartSeries]
    unit: Unit
    x_title: str = ""  # empty where it is time
    x_range: Sequence[X] = ()
    marks: Sequence[ChartMark] = ()
    left_out: int = 0  # series beyond MAX_SERIES
    bar_seconds: int = 0  # the time that a bar covers, from its x on
    x_labels: Sequence[str] = ()  # what 0, 1, 2 and so on stand for
    chosen: X | None = None

    def json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"), allow_nan=False)


def on_time_axis(at: Any) -> str:
    return instant(at).strftime("%Y-%m-%d %H:%M:%S")


def series_of(kind: Kind, columns: Sequence[str], rows: Rows, links: Sequence[str] = ()) -> list[ChartSeries]:
    """The first column is the x axis. A text column, if there is one, splits the numbers into series.

    `links` is empty, or has an address for each row.
    """
    named = next((n for n in range(1, len(columns)) if any(isinstance(r[n], str) for r in rows)), None)
    numbers = [n for n in range(1, len(columns)) if n != named]
    found: dict[str, ChartSeries] = {}
    for place, row in enumerate(rows):
        x = float(row[0]) if kind is Kind.CURVES else on_time_axis(row[0])
        for n in numbers:
            parts = [row[named] or "(none)"] if named else []
            name = " · ".join([*parts, columns[n]] if len(numbers) > 1 or not parts else parts)
            found.setdefault(name, ChartSeries(name)).add(x, row[n])
            found[name].links += links[place : place + 1]
    return list(found.values())


def largest(series: Sequence[ChartSeries], stacked: bool) -> tuple[list[ChartSeries], int]:
    """Return as many as can be told apart, and how many are left out. A stack keeps its total."""
    if len(series) <= MAX_SERIES:
        return list(series), 0
    ranked = sorted(series, key=lambda one: -sum(abs(y) for y in one.y if y))
    if not stacked:
        return ranked[:MAX_SERIES], len(ranked) - MAX_SERIES
    rest = ranked[MAX_SERIES - 1 :]
    sums: dict[X, float] = defaultdict(float)
    for one in rest:
        for x, y in zip(one.x, one.y, strict=True):
            sums[x] += y or 0
    return [*ranked[: MAX_SERIES - 1], ChartSeries(f"{len(rest)} others", list(sums), list(sums.values()))], 0


def loss_charts(check: LossCheck, points: Sequence[tuple[int, float, float | None]]) -> list[Chart]:
    """The loss over its baseline. A small drift does not show there, so the difference has its own."""
    observed, baseline = ChartSeries("This run"), ChartSeries("Baseline", reference=True)
    difference = ChartSeries("Difference from the baseline")
    for step, value, expected in points:
        observed.add(step, value)
        if expected is not None:
            baseline.add(step, expected)
            difference.add(step, value - expected)
    events = {"First step out of tolerance": check.first_mismatch, "Not finite": check.first_non_finite}
    marks = [ChartMark(step, text) for text, step in events.items() if step is not None]
    charts = [(f"The loss of {check.case}", [observed, baseline] if baseline.x else [observed])]
    if len(difference.y) > 1 and any(difference.y):
        charts.append((f"The difference of {check.case} from its baseline", [difference]))
    return [
        Chart(label, "lines", series, Unit.EXACT, "step", marks=marks) for label, series in charts if points
    ]
