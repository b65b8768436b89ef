"""CSV with a heading, as training scripts write it and logs repeat it."""

import csv
import re

from msgspec import Struct, structs

from firstfault.core.rounding import as_printed
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses.formats import LossRecord
from firstfault.streams.diagnose.losses.names import (
    CHOSEN,
    NUMBER_CELL,
    best_losses,
    claim_of,
    plain,
    step_name,
)

_WHOLE = lazy_regex(r"(\d{1,15})(?:\.0*)?", re.ASCII)


class Columns(Struct, frozen=True):
    separator: str
    width: int
    metric: str
    chosen: bool
    loss: int
    step: int
    epoch: int | None
    rank: int | None
    others: tuple[str, ...] = ()  # columns that could as well be the loss


def cells(line: str, separator: str) -> list[str]:
    """Split a row. A space stands for any run of white space."""
    if separator == " ":
        line = " ".join(line.split())
    try:
        return [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:
        return [line]


def columns_of(heading: list[str], separator: str, loss: str, step: str, chosen: bool) -> Columns:
    names = [plain(name) for name in heading]
    epoch, rank = (names.index(name) if name in names else None for name in ("epoch", "rank"))
    if epoch == heading.index(step):
        epoch = None
    return Columns(
        separator, len(heading), plain(loss), chosen, heading.index(loss), heading.index(step), epoch, rank
    )


def find_columns(line: str, metric: str) -> Columns | None:
    for separator in ",\t;":
        heading = cells(line, separator)
        step, losses = step_name(heading), best_losses(heading, metric)
        if step and losses:
            columns = columns_of(heading, separator, losses[0], step, bool(metric))
            return structs.replace(columns, others=tuple(map(plain, losses[1:])))
    return None


def read_row(columns: Columns, line: str) -> tuple[bool, LossRecord | None]:
    """Say whether the line is a row, and return its record unless its loss is empty."""
    row = cells(line, columns.separator)
    if len(row) != columns.width or not (step := _WHOLE.fullmatch(row[columns.step])):
        return False, None
    if not NUMBER_CELL.fullmatch(row[columns.loss]):
        return True, None
    number = row[columns.loss]
    record = row_record(columns, row, int(step[1]), float(number))
    return True, structs.replace(record, rounding=as_printed(number), others=columns.others)


def row_record(columns: Columns, row: list[str], step: int, value: float) -> LossRecord:
    def whole(column: int | None) -> int | None:
        match = _WHOLE.match(row[column]) if column is not None and column < len(row) else None
        return int(match[1]) if match else None

    claim = CHOSEN if columns.chosen else claim_of(columns.metric) or CHOSEN
    return LossRecord(value, columns.metric, claim, step, whole(columns.epoch), rank=whole(columns.rank))
