"""Reads a series from a whole file, whatever its form."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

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
from firstfault.streams.precision.series import MAX_SERIES_STEPS, check_step_count, series_from

MAX_HELD_BYTES = 64 * 1024 * 1024  # of what is read in one piece: a table, a JSON document, a line of a log

_HEAD = 64 * 1024  # decides whether a file is a table
_CHUNK = 512 * 1024
_SCANNER = log.scanner()
# What people get in place of the file that they meant, by how it starts.
_STAND_INS = {
    "version https://git-lfs.": "it is a Git LFS pointer; run `git lfs pull`",
    "<!doctype html": "it is a web page; use the address of the raw file",
}


class _Training(Struct):
    metric: str
    counted: bool
    evaluation: bool
    values: dict[int, float]


def parse_series(
    data: bytes | Iterable[bytes],
    *,
    metric: str = "",
    training: int | None = None,
    patterns: tuple[LossPattern, ...] = (),
) -> Series:
    """Read a table, a JSON document or a log, given whole or in blocks. Only a log may have any size.

    `training` picks one of a log's, from 1; the default is its last.
    The message of an `InputError` does not name the file.
    """
    metric = plain(metric)
    blocks = iter([data] if isinstance(data, bytes) else data)
    start = _gathered(b"", blocks, _HEAD)
    head = decode_file(start if len(start) <= _HEAD else _whole_lines(start))
    if not head.strip():
        raise InputError("it is empty")
    for opening, cause in _STAND_INS.items():
        if head.lstrip().lower().startswith(opening):
            raise InputError(cause)
    if json_files.may_be_document(head):
        start = _gathered(start, blocks, MAX_HELD_BYTES)
        if json_files.is_one_document(head):
            _check_held(len(start), "it is JSON")
        document = json_files.parse_document(decode_file(start)) if len(start) <= MAX_HELD_BYTES else None
        if document is not None:
            return json_files.read_document(document, metric)
    if table_files.is_table(head, metric):
        start = _gathered(start, blocks, MAX_HELD_BYTES)
        if (table := _table(start, metric)) is not None:
            return table
    blocks = chain([start], blocks)
    if encoding := wide_encoding(start):
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, errors="replace"))
    return _chosen(_trainings(blocks, metric, patterns), training, metric)


def _gathered(start: bytes, blocks: Iterator[bytes], most: int) -> bytes:
    """Add blocks until there are over `most` bytes, or no blocks."""
    parts, size = [start], len(start)
    while size <= most and (block := next(blocks, None)) is not None:
        parts.append(block)
        size += len(block)
    return b"".join(parts)


def _check_held(size: int, what: str) -> None:
    if size > MAX_HELD_BYTES:
        raise InputError(f"{what} of over {MAX_HELD_BYTES >> 20} MiB")


def _table(data: bytes, metric: str) -> Series | None:
    _check_held(len(data), "it is a table")
    text = decode_file(data)
    if max(text.count("\n"), text.count("\r")) > MAX_SERIES_STEPS:
        raise InputError(f"it is a table of over {MAX_SERIES_STEPS:,} lines")
    series = table_files.read_table(text, metric)
    if series is None:
        return None
    exportable = not wide_encoding(data) and table_files.is_step_loss_text(text)
    return structs.replace(series, text=data) if exportable else series


def _whole_lines(data: bytes) -> bytes:
    end = _HEAD if wide_encoding(data) else data.rfind(b"\n", 0, _HEAD) + 1
    return data[: end or _HEAD]


def _chunks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """No line is shortened, since one progress bar can hold a whole epoch's losses."""
    unfinished = bytearray()
    for piece in (block[at : at + _CHUNK] for block in blocks for at in range(0, len(block), _CHUNK)):
        lines, newline, rest = piece.rpartition(b"\n")
        if newline:
            yield b"".join((unfinished, lines, newline))
            unfinished.clear()
        unfinished += rest
        _check_held(len(unfinished), "it has a line")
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


def _trainings(blocks: Iterable[bytes], metric: str, patterns: tuple[LossPattern, ...]) -> list[_Training]:
    found: dict[tuple[int, int], _Training] = {}
    state, section = log.Log(), 0

    def following() -> bool:
        return state.columns is not None

    for passage in _passages(blocks):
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
        check_step_count(sum(len(one.values) for one in found.values()))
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
    return series_from(chosen.values, chosen.metric, counted=chosen.counted, notes=notes)
