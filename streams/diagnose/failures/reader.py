"""Collects every failure that a stream prints: tests, diagnostics, other errors, and how each step ended."""

import re
from collections.abc import Iterator, Sequence

from msgspec import msgpack
from msgspec.structs import replace

from firstfault.core.failures import Failure
from firstfault.core.identity import FAILED, Stream, short_hash
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.failures import formats
from firstfault.streams.diagnose.failures.messages import gist, steady
from firstfault.streams.diagnose.failures.runners import read_report, read_traceback
from firstfault.streams.diagnose.failures.state import (
    Failures,
    SectionFailures,
    add_failure,
    end_section,
    of_line,
    tool_failed,
    tool_finished,
)
from firstfault.streams.diagnose.failures.tracebacks import MAX_TEXT, Traceback
from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.scanning import count_lines

MAX_OUTPUT_LINES = 100  # different ones, after a tool has finished
MAX_OUTPUT_READ = 2_000
_MAX_LINE_BYTES = 2_000
# Runners keep the checkout in different places, so an absolute path counts from its last folder.
_CHECKOUT = lazy_regex(r"^(?:(?:[A-Za-z]:)?/(?:.*/)?(?=[^/]+/[^/]+$)|(?:\.\.?/)+)")


def feed(state: Failures, passage: Passage) -> None:
    if passage.section != state.section:
        end_section(state)
        state.section = passage.section
    text, position, number = passage.text, 0, passage.line
    triggers: dict[int, list[int]] = {}  # by the start of their line
    for trigger, start, _ in formats.SCANNER.scan(text):
        triggers.setdefault(start, []).append(trigger)
    for start in [*triggers, len(text)]:
        while position <= start and position < len(text):
            if position < start and not state.wants_every_line:
                end = start
            elif not (end := _read_indented(state, text, position, number)):
                end = text.index(b"\n", position) + 1
                _read(state, text, position, end - 1, number, triggers.get(position, ()))
            position, number = end, number + count_lines(text[position:end])
    if state.traceback:
        state.traceback.hash_pending()
    state.next_line, state.previous = number, _line_before(state, text, len(text))
    _note_last_line(state, text)


def failures(state: Failures, sections: Sequence[Section], stream: Stream) -> list[Failure]:
    state = msgpack.decode(msgpack.encode(state), type=Failures)  # a copy, far cheaper than `deepcopy`
    end_section(state)
    return [
        replace(failure, stream=stream.id, step=sections[index].step)
        for index, section in enumerate(sections)
        for failure in _of_section(state.sections.get(index) or SectionFailures(), section, stream)
    ]


def is_whole(state: Failures, sections: Sequence[Section], failed_tests: int) -> bool:
    """Whether all that the failed steps printed after their tools was read, and every failed test named."""
    own = (state.sections.get(index) for index, section in enumerate(sections) if section.result != "success")
    return not any(
        (one.tool_failed and one.output_cut) or one.stated > max(failed_tests, one.tracebacks)
        for one in own
        if one
    )


def _of_section(own: SectionFailures, section: Section, stream: Stream) -> Iterator[Failure]:
    failed = section.result in FAILED
    # Where no tool has failed, what followed one is simply the step's work.
    yield from (f for f in own.found.failures() if f.kind != "output" or own.tool_failed or not failed)
    if stream.kind == "rank" or section.result in ("success", "skip", "running"):
        return
    if own.last[0] > own.last_read and not formats.FINISHED.match(own.last[1]):
        yield of_line("output", own.last[1], own.last[0])
    if section.exit_code not in (None, 0, 1):
        status = str(section.exit_code)
        yield replace(
            of_line("status", own.last[1], own.last[0] or section.last_line), subject=status, error="-"
        )


def _read_indented(state: Failures, text: bytes, start: int, number: int) -> int:
    """Read a traceback's indented lines in one step. Return where they end, or 0."""
    traceback = state.traceback
    if not (traceback and traceback.takes_indented and (indented := formats.INDENTED.match(text, start))):
        return 0
    if lines := indented[0].decode(errors="ignore").rstrip():
        traceback.read_indented(lines, number)
    return indented.end()


def _read(state: Failures, text: bytes, start: int, end: int, number: int, triggers: Sequence[int]) -> None:
    line, flagged = _line(text, start, end)
    if formats.REPORT.match(line) and read_report(state, line, number):
        state.current.last_read = number
    elif read_traceback(state, line, number) or formats.ROUTINE.match(line):
        pass
    elif triggers and _read_diagnostic(state, line, number, text, start):
        state.current.last_read = number
    elif formats.MESSAGE_TRIGGER in triggers and formats.MESSAGE_BELOW.search(line):
        state.traceback = Traceback(kind="error", test="", first_line=number)
        state.traceback.add(re.sub(r"(?<=\w):\d+(:\d+)?|\(\d+\) ", "", line), number)
    elif formats.FINISHED.match(line):
        tool_finished(state, line, number)
    elif flagged or (formats.ERROR_TRIGGER in triggers and formats.ERROR.search(line)):
        add_failure(state, of_line("error", line, number))
    elif line.startswith("    assert ") and _line_before(state, text, start).startswith('  File "'):
        add_failure(state, of_line("error", line, number))  # a bare AssertionError does not say which
    elif state.wants_every_line:
        _read_output(state, line, number)


def _read_diagnostic(state: Failures, line: str, number: int, text: bytes, start: int) -> bool:
    first = number
    if found := next(filter(None, (pattern.match(line) for pattern in formats.DIAGNOSTICS)), None):
        file, message = found["file"], found["message"]
    elif found := formats.PLACE.match(line):
        first, file, message = number - 1, found["file"], _line_before(state, text, start)
        if not formats.PLACES_MESSAGE.match(message):
            return True
        state.current.found.recent.pop(of_line("error", message, first).id.hex(), None)
        state.output.pop(gist(message), None)
        line = f"{file}:{found['at']}: {message}"
    elif found := formats.LISTED.match(line):
        above = _line_before(state, text, start)
        file = state.listed_file = state.listed_file if above.startswith(" ") else above[-MAX_TEXT:]
        if found["level"] == "warning":
            return True
        message = found["message"]
        line = f"{file}:{found['at']}: {steady(message)}"
    else:
        return False
    tool_failed(state)
    if state.listing == "FAILURES":  # pytest's --tb=line
        add_failure(state, of_line("error", message, number))
        return True
    add_failure(
        state,
        Failure(
            kind="diagnostic",
            subject=_CHECKOUT.sub("", file.replace("\\", "/"))[-MAX_TEXT:],
            error=short_hash(steady(message), length=10),
            text=line.strip()[:MAX_TEXT],
            line=first,
            lines=(first, number),
        ),
    )
    return True


def _read_output(state: Failures, line: str, number: int) -> None:
    own = state.current
    own.output_lines += 1
    if formats.PROGRESS.match(line):
        state.finished = ""
    elif own.output_lines > MAX_OUTPUT_READ or len(state.output) >= MAX_OUTPUT_LINES:
        own.output_cut = True
    elif (key := gist(line)) not in state.output:
        state.output[key] = of_line("output", line, number)


def _note_last_line(state: Failures, text: bytes) -> None:
    end, number = len(text) - 1, state.next_line - 1
    while end >= 0:
        start = text.rfind(b"\n", 0, end) + 1
        line, _ = _line(text, start, end)
        if not (formats.ROUTINE.match(line) or formats.PROGRESS.match(line)):
            state.current.last = number, line[:MAX_TEXT]
            return
        end, number = start - 1, number - 1


def _line_before(state: Failures, text: bytes, start: int) -> str:
    return _line(text, text.rfind(b"\n", 0, start - 1) + 1, start - 1)[0] if start else state.previous


def _line(text: bytes, start: int, end: int) -> tuple[str, bool]:
    """Return what a terminal would show of it, with no prefix, and whether it was flagged as an error."""
    line = text[start:end].rpartition(b"\r")[2][:_MAX_LINE_BYTES].decode(errors="ignore").rstrip()
    prefix = formats.PREFIX.match(line)
    assert prefix
    return line[prefix.end() :], bool(prefix["flagged"])
