"""MLflow's stores: a file of `time value step` lines for each metric, or one SQLite database."""

import math
import re
import sqlite3
import sys
from collections.abc import Callable, Mapping
from contextlib import closing

from firstfault.core.errors import InputError
from firstfault.core.losses import Series
from firstfault.core.text.decoding import decode_file
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses import trainer_files
from firstfault.streams.diagnose.losses.names import NUMBER
from firstfault.streams.diagnose.losses.series import NoLosses
from firstfault.streams.diagnose.losses.tracked import TrackedMetrics, one_of

SQLITE_MAGIC = b"SQLite format 3\0"

# Milliseconds, value and step, and perhaps a data set's name and digest.
_LINE = lazy_regex(rf"\s*(\d{{13}}) ({NUMBER}) (-?\d{{1,19}})(?: \S.* \S+)?\s*", re.ASCII | re.IGNORECASE)
_RUNS = """
SELECT run_uuid, name FROM runs
WHERE lifecycle_stage = 'active' AND run_uuid IN (SELECT run_uuid FROM metrics) ORDER BY start_time
"""
_VALUES = """
SELECT CAST(key AS TEXT), CAST(step AS INTEGER), CAST(value AS REAL), is_nan FROM metrics
WHERE run_uuid = ? ORDER BY timestamp, step
"""


def is_metric_file(start: bytes) -> bool:
    head = decode_file(start[:1_000])
    return _LINE.fullmatch(next(iter(head.lstrip().splitlines()), "")) is not None


def read_metric_files(files: Mapping[str, Callable[[], bytes]], metric: str, training: int | None) -> Series:
    """Read the files of one run, given by the names of their metrics."""
    metrics = TrackedMetrics(metric)
    for name, content in files.items():
        if metrics.keeps(name):
            for _, step, value in sorted(_lines(decode_file(content()), name), key=lambda line: line[0]):
                metrics.add(name, step, value)
    series = metrics.series(training)
    # Alone, a file does not name its writer. But no unrounded loss keeps to just four decimals.
    if len(files) == 1 and trainer_files.rounded(series, [3]) is series:
        return trainer_files.rounded(series, [4])
    return series


def read_nameless_file(data: bytes, metric: str, training: int | None) -> Series:
    """Read a metric's file that has left its folder."""
    series = read_metric_files({metric or "loss": lambda: data}, metric, training)
    if 0 in series.values:
        raise InputError(
            f"its value at step {series.steps[series.values.index(0)]} is 0, as Trainer writes NaN; "
            "give the file in MLflow's `metrics` folder, where grad_norm tells which it is"
        )
    return series


def _lines(text: str, name: str) -> list[tuple[int, int, float]]:
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        if match := _LINE.fullmatch(line):
            lines.append((int(match[1]), int(match[3]), float(match[2])))
        elif line.strip():
            raise InputError(f"line {number} of {name} is not MLflow's `time value step`: {line[:60]!r}")
    return lines


def read_database(data: bytes, metric: str, training: int | None) -> Series:
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(data)
            runs = _runs(database, metric)
    except (sqlite3.Error, TypeError, UnicodeError) as error:
        raise InputError(f"it is a SQLite database, but damaged or not MLflow's: {error}") from error
    if not runs:
        raise NoLosses("it is an MLflow database without metrics")
    runs = [run for run in runs if run[1].points] or runs
    return one_of([metrics for _, metrics in runs], [name for name, _ in runs], training).series(training)


def _runs(database: sqlite3.Connection, metric: str) -> list[tuple[str, TrackedMetrics]]:
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if not {"runs", "metrics"} <= tables:  # a view by such a name could run for ever
        raise InputError("it is a SQLite database, but not MLflow's")
    runs = []
    for run, name in database.execute(_RUNS).fetchall():
        metrics = TrackedMetrics(metric)
        for key, step, value, is_nan in database.execute(_VALUES, [run]):
            # It stores NaN as zero, and infinity as the largest number.
            stored = value * math.inf if abs(value) == sys.float_info.max else value
            metrics.add(key or "", int(step), math.nan if is_nan else stored)
        runs.append((str(name or run), metrics))
    return runs
