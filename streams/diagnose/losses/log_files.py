"""Reads a series from a whole log."""

import math
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from firstfault.core.errors import InputError
from firstfault.core.identity import Stream
from firstfault.core.losses import Series
from firstfault.core.rounding import EXACT, Rounding, finest
from firstfault.core.settings.precision import LossPattern
from firstfault.core.stops import STOP_LINE
from firstfault.streams.diagnose.framing import framer
from firstfault.streams.diagnose.losses import log
from firstfault.streams.diagnose.losses.curve import Training
from firstfault.streams.diagnose.losses.formats import LossRecord
from firstfault.streams.diagnose.losses.series import NoLosses, check_held, check_step_count, series_from
from firstfault.streams.diagnose.passages import Passage

_CHUNK = 512 * 1024
_SCANNER = log.scanner(STOP_LINE)


class _Training(Struct):
    source: LossRecord
    step_log: log.Log  # of its CI step
    state: Training | None = None
    values: dict[int, float] = {}
    rounding: Rounding | None = None
    stopped: bool = False


def read_log(
    blocks: Iterable[bytes], metric: str, training: int | None, patterns: tuple[LossPattern, ...]
) -> Series:
    trainings, logs = _trainings(blocks, metric, patterns)
    trainings = [one for one in trainings if not one.source.is_evaluation] or trainings
    if not trainings:
        return _without_steps(logs, metric)
    return _chosen(trainings, training)


def _chunks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """No line is shortened, since one progress bar can hold a whole epoch's losses."""
    unfinished = bytearray()
    for piece in (block[at : at + _CHUNK] for block in blocks for at in range(0, len(block), _CHUNK)):
        lines, newline, rest = piece.rpartition(b"\n")
        if newline:
            yield b"".join((unfinished, lines, newline))
            unfinished.clear()
        unfinished += rest
        check_held(len(unfinished), "it has a line")
    if unfinished.startswith(b'{"') and b"}" not in unfinished:
        raise InputError("its last line is unfinished JSON; the file may have been cut short")
    if unfinished:
        yield b"".join((unfinished, b"\n"))


def _passages(blocks: Iterable[bytes]) -> Iterator[Passage]:
    framing = framer.begin(Stream("file", "finished"))
    line = 1
    for chunk in _chunks(blocks):
        yield from framer.feed(framing, line, chunk)
        line += chunk.count(b"\n")


def _trainings(
    blocks: Iterable[bytes], metric: str, patterns: tuple[LossPattern, ...]
) -> tuple[list[_Training], list[log.Log]]:
    found: dict[tuple[int, int], _Training] = {}
    logs: dict[int, log.Log] = {}

    def following() -> bool:
        return state.columns is not None

    for passage in _passages(blocks):
        state = logs.setdefault(passage.section, log.Log())
        for line in log.lines(passage.text, passage.line, _SCANNER, patterns, [metric], following):
            for point in log.read(state, line, patterns, metric):
                if (key := (passage.section, point.training)) not in found:
                    found.pop((passage.section, point.replaces), None)
                    found[key] = _Training(point.source, state)
                training = found[key]
                training.values[point.step] = point.value
                training.rounding = finest(training.rounding, point.rounding)
            if current := found.get((passage.section, state.curve.number)):
                current.state = state.curve.training
                current.stopped |= log.OTHER in line[2]
        check_step_count(sum(len(one.values) for one in found.values()))
    return list(found.values()), list(logs.values())


def _without_steps(logs: list[log.Log], metric: str) -> Series:
    if nan := next(filter(None, (one.curve.non_finite for one in logs)), None):
        note = f"line {nan.line} has a loss that is not finite"
        return Series(steps=(1,), values=(math.nan,), metric=metric, notes=(note,))
    if display := next(filter(None, (one.unreadable for one in logs)), ""):
        raise InputError(
            f"its losses went to {display}, which keeps only the last one; use the file that the trainer "
            "wrote, such as lightning_logs/version_0/metrics.csv"
        )
    raise NoLosses(
        f"it holds no per-step {metric or 'losses'}; expected `step loss` rows, CSV, JSON or a "
        "training log. A short training may need `logging_steps=1`. "
        "For another line format, add a pattern under [[precision.patterns]]"
    )


def _chosen(trainings: list[_Training], number: int | None) -> Series:
    if number is not None and not 1 <= number <= len(trainings):
        raise InputError(f"there is no training {number}; it holds {len(trainings)}")
    chosen = trainings[-1 if number is None else number - 1]
    source, values, notes = chosen.source, chosen.values, []
    if len(trainings) > 1 and number is None:
        notes.append(f"it holds {len(trainings)} trainings, and the last is used; --training picks another")
    if source.is_evaluation:
        notes.append(f"it prints no training loss, so {source.metric} is used")
    finite = all(map(math.isfinite, values.values()))
    if finite and number is None and (nan := chosen.step_log.curve.non_finite):
        notes.append(f"line {nan.line} has a loss that is not finite")
        values[max(values) + 1 if nan.step is None else nan.step] = math.nan
    elif finite and chosen.state and chosen.state.contradicted:
        raise InputError("its exact losses are not those printed before them, and may be an earlier run's")
    elif finite and chosen.state and chosen.state.others:
        names = ", ".join([source.metric, *chosen.state.others])
        raise InputError(f"several numbers could be the loss; choose one of {names} with --metric")
    series = series_from(
        values, source.metric, rounding=chosen.rounding or EXACT, counted=source.step is None
    )
    return structs.replace(
        series, from_bar=source.numbering == "bar", stopped=chosen.stopped, notes=tuple(notes)
    )
