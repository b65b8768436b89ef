"""`step loss` text and CSV, as scripts, editors and spreadsheets save them."""

import math
import re
import unicodedata
from typing import NamedTuple

from msgspec import structs

from firstfault.core.baselines import noted_rounding
from firstfault.core.errors import InputError
from firstfault.core.losses import Series
from firstfault.core.rounding import Rounding
from firstfault.core.text.decoding import decode_file
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses import columns as csv_columns
from firstfault.streams.diagnose.losses import curve, trainer_files
from firstfault.streams.diagnose.losses.columns import Columns, cells
from firstfault.streams.diagnose.losses.formats import MAX_STEP, read_record
from firstfault.streams.diagnose.losses.names import NUMBER_CELL, best_losses, plain, step_name
from firstfault.streams.diagnose.losses.series import MAX_SERIES_STEPS, NoLosses, check_held, series_from

_SEPARATORS = "\t;|, :="
_SAMPLE = 200  # rows that decide whether a file is a table
_TITLE_ROWS = 20
_HEADING_LINES = 100  # that the longest series may have besides its steps
_TENSORBOARD_EXPORT = ("Wall time", "Step", "Value")
_DECIMAL_COMMA = lazy_regex(r"[-+]?\d*,\d+(?:e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_GROUPED = lazy_regex(r"[1-9]\d{0,2}(?:[,' ]\d{3})+", re.ASCII)
_GROUPED_BY_POINTS = lazy_regex(r"[1-9]\d{0,2}(?:\.\d{3})+", re.ASCII)
_NOT_RECORDED = frozenset({"", "-", "na", "n/a", "#n/a", "null", "none"})
_COMMENT = lazy_regex(r"^\s*(?:#|//).*|\s+(?:#(?!N/A)|//).*")
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\ufeff": None, "\x1a": None})


class TableLine(NamedTuple):
    line: int
    text: str


class Layout(NamedTuple):
    columns: Columns
    first_line: int  # of the data
    has_steps: bool = True
    heading: tuple[str, ...] = ()


def is_table(head: str, metric: str) -> bool:
    return _layout(_rows(head), metric) is not None


def read_table(data: bytes, metric: str) -> Series | None:
    """Return None if it is no table. A head with few rows can pass `is_table` and still be a log's."""
    check_held(len(data), "it is a table")
    text = decode_file(data)
    if max(text.count("\n"), text.count("\r")) > MAX_SERIES_STEPS + _HEADING_LINES:
        raise InputError(f"it is a table of over {MAX_SERIES_STEPS:,} lines")
    rows = _rows(text)
    layout = _layout(rows, metric)
    if layout is None:
        return None
    columns = layout.columns
    table = [(row.line, _cells(row, columns.separator)) for row in rows if row.line >= layout.first_line]
    if not layout.has_steps:
        table = [(line, [str(count), *row]) for count, (line, row) in enumerate(table, 1)]
    points = _unfiltered(_points(table, columns), layout)
    if not points:
        raise NoLosses("its loss column is empty")
    series = series_from(_by_step(points, columns), columns.metric, counted=not layout.has_steps)
    if layout.heading == _TENSORBOARD_EXPORT:
        series = structs.replace(series, metric="", rounding=Rounding(float32=True))
    elif trainer_files.wrote(layout.heading):
        series = trainer_files.restored(series)
    series = structs.replace(series, rounding=noted_rounding(text) or series.rounding)
    exportable = b"\0" not in data and _is_step_loss_text(text)  # no script reads UTF-16
    return structs.replace(series, text=data) if exportable else series


def _is_step_loss_text(text: str) -> bool:
    """Whether a script that splits each line on white space can read it."""
    rows = [line.split() for line in text.split("\n") if not line.lstrip().startswith("#")]
    pairs = [row for row in rows if len(row) > 1]
    return bool(pairs) and all(row[0].isdigit() and NUMBER_CELL.fullmatch(row[1]) for row in pairs)


def _rows(text: str) -> list[TableLine]:
    lines = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).replace("\r", "\n").split("\n")
    rows = (TableLine(number, _uncommented(line)) for number, line in enumerate(lines, 1))
    return [row for row in rows if row.text.strip(' \t,;|"-:')]


def _uncommented(line: str) -> str:
    if "#" not in line and "//" not in line:
        return line
    # numpy and gnuplot write the heading as a comment.
    words = re.split(r"[\s,;]+", line.strip("# "))
    if line.startswith("#") and len(words) > 2 and step_name(words[:2]) and best_losses(words):
        return line.strip("# ") if not any(map(NUMBER_CELL.fullmatch, words)) else ""
    return _COMMENT.sub("", line)


def _cells(row: TableLine, separator: str) -> list[str]:
    # A spreadsheet takes `step loss` for one cell, and may quote it or pad it with empty ones.
    text = row.text.rstrip(",; ").replace('"', "") if separator == " " else row.text
    return [cell.lstrip("'") for cell in cells(text, separator)]  # a spreadsheet's mark for text


def _layout(rows: list[TableLine], metric: str) -> Layout | None:
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        sample = rows[index : index + _SAMPLE]
        for separator in _SEPARATORS:
            heading = _cells(row, separator)
            if layout := _under_heading(heading, separator, sample[1:], metric):
                return layout
        if layout := _without_heading(sample, rows[:index]):
            return layout
        if (record := read_record(row.text, metric)) and record.step is not None and index:
            return None  # a log, whatever numbers follow
    return None


def _under_heading(heading: list[str], separator: str, below: list[TableLine], metric: str) -> Layout | None:
    step = step_name(heading) or next((name for name in heading if plain(name) == "epoch"), None)
    if step is None or len(heading) < 2 or any(NUMBER_CELL.fullmatch(name) for name in heading):
        return None
    at = heading.index(step)
    split = [_cells(row, separator) for row in below]
    if not _mostly(
        [len(row) > max(at, 1) and _step(row[at], decimal_commas=True) is not None for row in split]
    ):
        return None
    others = [name for name in heading if name and name != step]
    # Weights & Biases puts the run's name first, and adds the range of each point.
    named = {name.rpartition(" - ")[2]: name for name in others}
    losses = [name for name in others if name.rpartition(" - ")[2] in best_losses(named, metric)]
    losses = losses or best_losses(others, metric)
    if not losses and not metric:
        losses = others if len(others) == 1 else [name for name in others if plain(name) == "value"]
    if len(losses) != 1:
        problem = "several columns could be the loss" if losses else f"no column is named {metric or 'loss'}"
        error = InputError if losses else NoLosses
        raise error(f"{problem}; choose one of {', '.join(losses or others)} with --metric")
    if separator == " " and len(split[0]) < len(heading):
        return None  # a name with a space in it
    columns = csv_columns.columns_of(heading, separator, losses[0], step, bool(metric))
    return Layout(columns, below[0].line, heading=tuple(heading))


def _without_heading(rows: list[TableLine], above: list[TableLine]) -> Layout | None:
    first = rows[0]
    for separator in _SEPARATORS:
        row = _cells(first, separator)
        filled = [at for at, cell in enumerate(row) if cell]
        if len(filled) < 2 or not all(_is_number(row[at]) for at in filled):
            continue
        split = [_cells(other, separator) for other in rows]
        if not _mostly([len(other) > filled[1] and _is_number(other[filled[0]]) for other in split]):
            continue
        if len(filled) > 2:
            raise InputError(
                f"line {first.line} has {len(filled)} numbers and no heading says which is the loss; "
                "add a heading such as step,loss or keep two columns"
            )
        step, loss = filled
        # A first row whose loss is bad must be reported, not passed over as a title.
        start = next((one for one in above if _starts_with_step(_cells(one, separator), step, loss)), first)
        return Layout(Columns(separator, len(row), "", False, loss, step, None, None), start.line)
    single = all(NUMBER_CELL.fullmatch(row.text.strip()) for row in rows)
    if single and (not above or best_losses([above[-1].text])) and "." in "".join(row.text for row in rows):
        return Layout(Columns(" ", 2, "", False, 1, 0, None, None), first.line, has_steps=False)
    return None


def _starts_with_step(row: list[str], step: int, loss: int) -> bool:
    return len(row) == loss + 1 and row[step].isdigit()


def _mostly(votes: list[bool]) -> bool:
    return 2 * sum(votes) >= len(votes) > 0


def _is_number(cell: str) -> bool:
    return bool(NUMBER_CELL.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell) or _GROUPED.fullmatch(cell))


def _step(cell: str, decimal_commas: bool) -> int | None:
    if _GROUPED.fullmatch(cell) or (decimal_commas and _GROUPED_BY_POINTS.fullmatch(cell)):
        cell = re.sub(r"\D", "", cell)
    if not _is_number(cell):
        return None
    number = float(cell.replace(",", "."))
    return int(number) if 0 <= number < MAX_STEP and number.is_integer() else None


class _Point(NamedTuple):
    line: int
    step: int
    value: float
    row: list[str]


def _points(table: list[tuple[int, list[str]]], columns: Columns) -> list[_Point]:
    needed = max(columns.loss, columns.step)
    losses = [row[columns.loss] for _, row in table if len(row) > needed]
    commas = any("," in cell for cell in losses) and not any("." in cell for cell in losses)
    points: list[_Point] = []
    stray: tuple[int, str] | None = None  # words are fine below the last row, such as a total
    for line, row in table:
        if columns.width == 2 and len(row) == 1 and row[0].isdigit():
            raise InputError(f"line {line} has a step but no loss; the file may have been cut short")
        if len(row) <= needed or step_name([row[columns.step]]):  # a short row, or the heading again
            continue
        step, cell = _step(row[columns.step], commas), row[columns.loss]
        if step is None:
            stray = stray or (line, row[columns.step])
        if stray and (step is not None or stray[1][:1].isdigit() or _is_number(stray[1])):
            raise InputError(f"line {stray[0]}: the step {stray[1][:40]!r} is not a whole number, 0 or more")
        if any(row[columns.width :]):
            raise InputError(f"line {line} has {len(row)} fields, but the table has {columns.width}")
        if step is not None and cell.lower() not in _NOT_RECORDED:
            points.append(_Point(line, step, _loss(cell, commas, line), row))
    return points


def _unfiltered(points: list[_Point], layout: Layout) -> list[_Point]:
    norm = trainer_files.gradient_norm(layout.heading, layout.columns.metric)
    if norm is None:
        return points
    at = layout.heading.index(norm)
    norms = ["".join(point.row[at : at + 1]).lower() for point in points]
    # pandas writes NaN as an empty cell, which other writers leave for a norm that they did not log.
    nan = ("nan", "") if trainer_files.wrote(layout.heading) else ("nan",)
    return [
        point._replace(value=trainer_files.unfiltered(point.value, math.nan if cell in nan else None))
        for point, cell in zip(points, norms, strict=True)
    ]


def _loss(cell: str, decimal_commas: bool, line: int) -> float:
    if decimal_commas and _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(",", ".")
    if not NUMBER_CELL.fullmatch(cell):
        hint = "; other rows use a decimal point" if _DECIMAL_COMMA.fullmatch(cell) else ""
        raise InputError(f"line {line}: the loss {cell[:40]!r} is not a number{hint}")
    return float(cell)


def _by_step(points: list[_Point], columns: Columns) -> dict[int, float]:
    seen: dict[int, _Point] = {}
    for point in points:
        earlier = seen.setdefault(point.step, point)
        if repr(earlier.value) == repr(point.value):
            continue
        if any(
            earlier.row[at : at + 1] != point.row[at : at + 1]
            for at in (columns.epoch, columns.rank)
            if at is not None
        ):
            return _as_logged(points, columns)
        raise InputError(
            f"step {point.step} is {earlier.value} on line {earlier.line} but {point.value} on line "
            f"{point.line}; keep one of them"
        )
    return {step: point.value for step, point in seen.items()}


def _as_logged(points: list[_Point], columns: Columns) -> dict[int, float]:
    """Steps repeat for each epoch or rank, so they are read like those of a log."""
    state = curve.Curve()
    trainings: dict[int, dict[int, float]] = {}
    for point in points:
        record = csv_columns.row_record(columns, point.row, point.step, point.value)
        for taken in curve.take(state, curve.Printed(record, point.line, "")):
            trainings.setdefault(taken.training, {})[taken.step] = taken.value
    return trainings[max(trainings)]
