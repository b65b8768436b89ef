"""The picture that `loss diff --plot` draws: both curves, and their difference below."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from firstfault.cli.output.drawing import XY, Dot, Drawing, Line, Text
from firstfault.core.losses import LossCheck, Series
from firstfault.core.settings.precision import Comparison

_WIDTH, _HEIGHT = 900, 580
_LEFT, _RIGHT = 84, 872
_INK, _FAINT, _GRID = "#1f2328", "#656d76", "#e6e8eb"
_OBSERVED, _BASELINE, _BAD, _GOOD = "#0969da", "#e8a33d", "#cf222e", "#1a7f37"
_FEW = 60  # points that still get a dot each
_HUGE = 1e300  # beyond this, the arithmetic of an axis would overflow


class _Axis(NamedTuple):
    low: float
    high: float
    start: float  # where `low` is drawn
    end: float
    tick: float

    def place(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self) -> Iterator[tuple[float, str]]:
        digits = max(int(math.log10(max(abs(self.low), abs(self.high)) / self.tick)) + 2, 6)
        for index in range(math.ceil(self.low / self.tick), math.floor(self.high / self.tick) + 1):
            yield self.place(index * self.tick), f"{index * self.tick:.{digits}g}"


def write_plot(path: Path, check: LossCheck, observed: Series, baseline: Series, rules: Comparison) -> None:
    ours, theirs = _drawable(observed), _drawable(baseline)
    known = dict(theirs)
    differences = [
        (step, value - known[step])
        for step, value in ours
        if step in known and (not rules.steps or step in rules.steps)
    ]
    x = _axis([*observed.steps, *baseline.steps], _LEFT, _RIGHT, smallest_tick=1)
    losses = _axis([value for _, value in (*ours, *theirs)], 340, 84)
    gaps = _axis([0.0, *(value for _, value in differences)], 530, 390)

    drawing = Drawing(_WIDTH, _HEIGHT)
    drawing.shapes += _heading(check)
    drawing.shapes += _grid(x, losses, observed.metric or "loss")
    drawing.shapes += _grid(x, gaps, "observed - baseline")
    drawing.shapes.append(Text(((_LEFT + _RIGHT) / 2, 564), "step", _FAINT, "middle"))
    drawing.shapes += _curve(theirs, x, losses, _BASELINE, 3.5)
    drawing.shapes += _curve(ours, x, losses, _OBSERVED, 1.5)
    drawing.shapes += _curve(differences, x, gaps, _GOOD if check.passed else _BAD, 1.5)
    drawing.shapes += _marker(x, check.first_mismatch, "first mismatch", 45)
    drawing.shapes += _marker(x, check.first_non_finite, "not finite", 22)
    drawing.save(path)


def _drawable(series: Series) -> list[XY]:
    return [
        (step, value) for step, value in zip(series.steps, series.values, strict=True) if abs(value) < _HUGE
    ]


def _axis(values: Sequence[float], start: float, end: float, smallest_tick: float = 0.0) -> _Axis:
    low, high = min(values, default=0.0), max(values, default=0.0)
    margin = max((high - low) * 0.04, abs(high) * 1e-12, 1 / _HUGE) if high > low else abs(high) * 0.1 or 1.0
    low, high = low - margin, high + margin
    rough = (high - low) / (8 if smallest_tick else 6)
    power = 10.0 ** math.floor(math.log10(rough))
    tick = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    return _Axis(low, high, start, end, max(tick, smallest_tick))


def _heading(check: LossCheck) -> Iterator[Text | Line]:
    yield Text((_LEFT, 22), f"{check.verdict}: {check.case[:55]}", _GOOD if check.passed else _BAD, size=17)
    missing = f", {check.missing} missing" if check.missing else ""
    summary = (
        f"{check.mismatched} of {check.compared} steps mismatched{missing}; "
        f"max abs diff {check.max_abs_diff:.4g}, max rel diff {check.max_rel_diff:.4g}"
    )
    yield Text((_LEFT, 45), summary, _INK, size=13)
    for left, name, colour, width in ((690, "observed", _OBSERVED, 1.5), (790, "baseline", _BASELINE, 3.5)):
        yield Line([(left, 72), (left + 22, 72)], colour, width)
        yield Text((left + 28, 72), name, _INK)


def _grid(x: _Axis, y: _Axis, title: str) -> Iterator[Text | Line]:
    yield Text((_LEFT, y.end - 12), title, _INK)
    for at, label in y.ticks():
        yield Line([(_LEFT, at), (_RIGHT, at)], _GRID)
        yield Text((_LEFT - 8, at), label, _FAINT, "end", 11)
    for at, label in x.ticks():
        yield Line([(at, y.end), (at, y.start)], _GRID)
        yield Text((at, y.start + 13), label, _FAINT, "middle", 11)
    yield Line([(_LEFT, y.end), (_LEFT, y.start), (_RIGHT, y.start)], _FAINT)


def _curve(points: Sequence[XY], x: _Axis, y: _Axis, colour: str, width: float) -> Iterator[Line | Dot]:
    placed = [(x.place(step), y.place(value)) for step, value in points]
    # Keeping each pixel column's extremes draws a million steps quickly, and loses no spike.
    columns = (list(column) for _, column in groupby(placed, lambda point: int(point[0])))
    kept = [point for column in columns for point in _extremes(column)]
    if len(kept) > 1:
        yield Line(kept, colour, width)
    if len(placed) <= _FEW:
        yield from (Dot(point, colour, width + 1) for point in placed)


def _extremes(column: list[XY]) -> list[XY]:
    return sorted({min(column, key=lambda point: point[1]), max(column, key=lambda point: point[1])})


def _marker(x: _Axis, step: int | None, label: str, height: float) -> Iterator[Text | Line]:
    if step is None:
        return
    at = x.place(step)
    yield from (Line([(at, top), (at, top + 4)], _BAD) for top in range(84, 336, 8))
    yield Text((_RIGHT, height), f"{label}: step {step}", _BAD, "end", 13)
