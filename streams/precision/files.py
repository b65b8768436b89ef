"""Reads a series from a whole file, whatever its form."""

from collections.abc import Iterator

from msgspec import Struct, structs

from firstfault.core.errors import InputError
from firstfault.core.identity import Stream
from firstfault.core.losses import Series
from firstfault.core.settings.precision import LossPattern
from firstfault.core.text import decode_file, wide_encoding
from firstfault.streams.framing import framer
from firstfault.streams.passages import Passage
from firstfault.streams.precision import json_files, log, table_files
from firstfault.streams.precision.names import Standing, plain

_HEAD = 64 * 1024  # decides whether a file is a table
_CHUNK = 512 * 1024
_SCANNER = log.scanner()


class _Training(Struct):
    metric: str
    counted: bool
    evaluation: bool
    values: dict[int, float]


def parse_series(
    data: bytes, *, metric: str = "", training: int | None = None, patterns: tuple[LossPattern, ...] = ()
) -> Series:
    """Read a table, a JSON document or a log.

    `training` picks one of a log's, from 1; the default is its last.
    The message of an `InputError` does not name the file.
    """
    metric = plain(metric)
    head = decode_file(data if len(data) <= _HEAD else _whole_lines(data))
    if not head.strip():
        raise InputError("it is empty")
    document = json_files.parse_document(decode_file(data)) if json_files.may_be_document(head) else None
    if document is not None:
        return json_files.read_document(document, metric)
    if table_files.is_table(head, metric):
        text = decode_file(data)
        series = table_files.read_table(text, metric)
        exportable = not wide_encoding(data) and table_files.is_step_loss_text(text)
        return structs.replace(series, text=data) if exportable else series
    if wide_encoding(data):
        data = decode_file(data).encode()
    return _chosen(_trainings(data, metric, patterns), training, metric)


def _whole_lines(data: bytes) -> bytes:
    end = _HEAD if wide_encoding(data) else data.rfind(b"\n", 0, _HEAD) + 1
    return data[: end or _HEAD]


def _passages(data: bytes) -> Iterator[Passage]:
    framing = framer.begin(Stream("file", "finished"))
    start, line = 0, 1
    while start < len(data):
        end = data.find(b"\n", start + _CHUNK) + 1 or len(data)
        chunk = data[start:end]
        yield from framer.feed(framing, line, chunk if chunk.endswith(b"\n") else chunk + b"\n")
        start, line = end, line + chunk.count(b"\n")


def _trainings(data: bytes, metric: str, patterns: tuple[LossPattern, ...]) -> list[_Training]:
    found: dict[tuple[int, int], _Training] = {}
    state, section = log.Log(), 0

    def following() -> bool:
        return state.columns is not None

    for passage in _passages(data):
        if passage.section != section:
            state, section = log.Log(), passage.section
        for line in log.lines(passage.text, passage.line, _SCANNER, patterns, [metric], following):
            for point in log.read(state, line, patterns, metric):
                source = point.source
                if (key := (section, point.training)) not in found:
                    found.pop((section, point.replaces), None)
                    evaluation = source.standing[0] is Standing.EVALUATION
                    found[key] = _Training(source.metric, source.step is None, evaluation, {})
                found[key].values[point.step] = point.value
    return list(found.values())


def _chosen(trainings: list[_Training], number: int | None, metric: str) -> Series:
    trainings = [one for one in trainings if not one.evaluation] or trainings
    if not trainings:
        raise InputError(
            f"it holds no per-step {metric or 'losses'}; expected `step loss` rows, CSV, JSON or a "
            "training log. For another line format, add a pattern under [[precision.patterns]]"
        )
    if number is not None and not 1 <= number <= len(trainings):
        raise InputError(f"there is no training {number}; it holds {len(trainings)}")
    chosen = trainings[-1 if number is None else number - 1]
    notes = []
    if len(trainings) > 1 and number is None:
        notes.append(f"it holds {len(trainings)} trainings, and the last is used; --training picks another")
    if chosen.evaluation:
        notes.append(f"it prints no training loss, so {chosen.metric} is used")
    steps = tuple(sorted(chosen.values))
    return Series(
        steps=steps,
        values=tuple(map(chosen.values.__getitem__, steps)),
        metric=chosen.metric,
        counted=chosen.counted,
        notes=tuple(notes),
    )
