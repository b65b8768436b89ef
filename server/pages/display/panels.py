"""A panel's rows, made ready for its template."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from firstfault.core.errors import Refused
from firstfault.dashboards.macros import interval
from firstfault.dashboards.panel import MAX_ROWS, Annotation, Kind, Panel, Unit
from firstfault.server.pages.display import charts
from firstfault.server.pages.display.charts import Chart, ChartMark, Rows
from firstfault.server.pages.display.formats import instant, is_number, is_own_path, is_web_address, show
from firstfault.server.pages.display.selection import Select, Selection
from firstfault.server.pages.display.states import label_of, tone_of

FIRST_ROWS = 10  # of a table on its dashboard
MAX_MARKS = 50
LONG_TEXT = 30  # characters, beyond which a cell may wrap

# A cell of these columns is a badge, in the tone of its word.
_STATE_COLUMNS = ("Result", "Verdict", "Status")


class Cell(NamedTuple):
    text: str
    url: str
    style: str
    tone: str = ""


class PanelTable(NamedTuple):
    headings: list[Cell]
    rows: list[list[Cell]]
    is_cut: bool


class PanelBar(NamedTuple):
    label: str
    text: str
    share: float  # of the longest


@dataclass(frozen=True)
class Drawn:
    table: PanelTable
    stat: str = ""
    bars: Sequence[PanelBar] = ()
    chart: Chart | None = None
    marks_failed: bool = False


def draw(panel: Panel, selection: Selection, select: Select, most_rows: int = MAX_ROWS) -> Drawn | None:
    """Return None if there is nothing to show."""
    columns, rows = select(selection.sql(panel.sql))
    if not rows or (panel.kind is Kind.STAT and rows[0][0] is None):
        return None
    table = _table(panel, columns, rows, most_rows)
    if panel.kind is Kind.TABLE:
        return Drawn(table)
    if panel.kind is Kind.STAT:
        return Drawn(table, stat=show(rows[0][0], panel.unit))
    if panel.kind is Kind.BARS:
        return Drawn(table, bars=_bars(rows[:MAX_ROWS], panel.unit))
    marks = _marks(panel.annotation, selection, select) if panel.annotation else []
    return Drawn(
        table, chart=_chart(panel, columns, rows, selection, marks or []), marks_failed=marks is None
    )


def _chart(
    panel: Panel, columns: Sequence[str], rows: Rows, selection: Selection, marks: list[ChartMark]
) -> Chart:
    stacked = panel.kind is Kind.STACKS
    links = []
    if panel.links:  # the last column
        links = [f"{row[-1]}&at={instant(row[0]).timestamp() * 1000:.0f}" for row in rows]
        columns = columns[:-1]
    series, left_out = charts.largest(charts.series_of(panel.kind, columns, rows, links), stacked)
    if panel.kind is Kind.CURVES:
        for one in series:
            one.reference = one.name.lower() == "baseline"
        return Chart(panel.title, "lines", series, panel.unit, x_title=columns[0], left_out=left_out)
    period = [charts.on_time_axis(edge) for edge in (selection.start, selection.end)]
    bar = panel.bar_seconds or interval(selection.start, selection.end)
    return Chart(
        panel.title, "stacks" if stacked else "lines", series, panel.unit, "", period, marks, left_out, bar
    )


def _marks(annotation: Annotation, selection: Selection, select: Select) -> list[ChartMark] | None:
    """Return None if they cannot be had: the chart is still worth showing."""
    try:
        _, rows = select(selection.sql(annotation.sql))
    except Refused:
        return None
    return [ChartMark(charts.on_time_axis(at), str(text)) for at, text in rows[-MAX_MARKS:]]


def _bars(rows: Rows, unit: Unit) -> list[PanelBar]:
    sizes = [abs(float(row[1])) if row[1] is not None and math.isfinite(row[1]) else 0.0 for row in rows]
    longest = max(sizes) or 1.0
    return [
        PanelBar(show(r[0]), show(r[1], unit), size / longest) for r, size in zip(rows, sizes, strict=True)
    ]


def _table(panel: Panel, columns: Sequence[str], rows: Rows, most_rows: int) -> PanelTable:
    links = {link.column: link for link in panel.links}
    shown = [column for column in columns if all(column != link.target for link in panel.links)]
    records = [dict(zip(columns, row, strict=True)) for row in rows[:most_rows]]
    # A column of links that has none says nothing.
    shown = [column for column in shown if column not in links or any(r[column] != "" for r in records)]
    styles = {column: _style([record[column] for record in records]) for column in shown}

    def cell(record: dict[str, object], column: str) -> Cell:
        url = ""
        if link := links.get(column):
            target = str(record[link.target])
            url = target if (is_web_address if link.outside else is_own_path)(target) else ""
        text = show(record[column], panel.column_units.get(column, panel.unit))
        if column in _STATE_COLUMNS:
            state = text.replace(" ", "_")
            return Cell(label_of(state), url, styles[column], tone_of(state))
        return Cell(text, url, styles[column])

    cells = [[cell(record, column) for column in shown] for record in records]
    return PanelTable([Cell(column, "", styles[column]) for column in shown], cells, len(rows) > most_rows)


def _style(values: Sequence[object]) -> str:
    if any(map(is_number, values)):
        return "number"
    is_long = any(not isinstance(value, date) and len(show(value)) > LONG_TEXT for value in values)
    return "long" if is_long else "short"
