"""Collects every failure that a stream prints: tests, diagnostics, other errors, and how each step ended."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.failures import Failure, FailureKind
from firstfault.core.identity import FAILED, Stream, short_hash
from firstfault.streams.diagnose.failures import formats
from firstfault.streams.diagnose.failures.collection import Collection
from firstfault.streams.diagnose.failures.messages import gist, message_of, steady
from firstfault.streams.diagnose.failures.tracebacks import MAX_TEXT, Traceback
from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.scanning import count_lines

MAX_BYTES = 160 * 1024
MAX_OUTPUT_LINES = 100  # different ones, after a tool has finished
MAX_OUTPUT_READ = 2_000
MAX_MESSAGE_LINES = 12
_MAX_LINE_BYTES = 2_000
_FAILED_COUNT = re.compile(r"(?:^|= |, )(\d{1,9}) failed\b")
# Runners keep the checkout in different places, so an absolute path counts from its last folder.
_CHECKOUT = re.compile(r"^(?:(?:[A-Za-z]:)?/(?:.*/)?(?=[^/]+/[^/]+$)|(?:\.\.?/)+)")


class SectionFailures(Struct, omit_defaults=True):
    found: Collection = field(default_factory=Collection)
    tool_failed: bool = False  # a test failed, or there was a diagnostic
    tracebacks: int = 0
    stated: int = 0  # the most failed tests that a runner has counted
    output_lines: int = 0
    output_cut: bool = False
    last_read: int = 0  # the last line that was part of a failure, or of a runner's report
    last: tuple[int, str] = (0, "")  # the last line that says anything


class Failures(Struct, omit_defaults=True):
    sections: dict[int, SectionFailures] = {}
    section: int = 0
    listing: str = ""  # the title of the part of pytest's report that is being printed
    traceback: Traceback | None = None
    finished: str = ""  # the line with which a tool finished, until another begins
    output: dict[str, Failure] = {}  # since then
    listed_file: str = ""
    previous: str = ""  # the last line of the last passage
    next_line: int = 1

    @property
    def current(self) -> SectionFailures:
        return self.sections.get(self.section) or self.sections.setdefault(self.section, SectionFailures())

    @property
    def wants_every_line(self) -> bool:
        if self.traceback:
            return not self.traceback.ended
        return bool(self.finished) and not self.current.output_cut


def feed(state: Failures, passage: Passage) -> None:
    if passage.section != state.section:
        _end_section(state)
        state.section = passage.section
    text, position, number = passage.text, 0, passage.line
    for start in [*dict.fromkeys(start for _, start, _ in formats.SCANNER.scan(text)), len(text)]:
        while position <= start and position < len(text):
            if not state.wants_every_line and position < start:
                position, number = start, number + count_lines(text[position:start])
                continue
            end = text.index(b"\n", position)
            _read(state, text, position, end, number)
            position, number = end + 1, number + 1
    state.next_line, state.previous = number, _line_before(state, text, len(text))
    _note_last_line(state, text)


def failures(state: Failures, sections: Sequence[Section], stream: Stream) -> list[Failure]:
    state = deepcopy(state)
    _end_section(state)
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
        yield _plain("output", own.last[1], own.last[0])
    if section.exit_code not in (None, 0, 1):
        status = str(section.exit_code)
        yield replace(
            _plain("status", own.last[1], own.last[0] or section.last_line), subject=status, error="-"
        )


def _read(state: Failures, text: bytes, start: int, end: int, number: int) -> None:
    line, flagged = _line(text, start, end)
    if _read_report(state, line, number):
        state.current.last_read = number
    elif _read_traceback(state, line, number) or formats.ROUTINE.match(line):
        pass
    elif _read_diagnostic(state, line, number, text, start):
        state.current.last_read = number
    elif formats.MESSAGE_BELOW.search(line):
        state.traceback = Traceback(kind="error", test="", first_line=number)
        state.traceback.add(re.sub(r"(?<=\w):\d+(:\d+)?|\(\d+\) ", "", line), number)
    elif formats.FINISHED.match(line):
        _finish(state, line, number)
    elif flagged or formats.ERROR.search(line):
        _add(state, _plain("error", line, number))
    elif line.startswith("    assert ") and _line_before(state, text, start).startswith('  File "'):
        _add(state, _plain("error", line, number))  # a bare AssertionError does not say which
    elif state.wants_every_line:
        _read_output(state, line, number)


def _read_report(state: Failures, line: str, number: int) -> bool:
    """Read a line that opens or closes a part of a Python test runner's report."""
    title, is_rerun_list = formats.PYTEST_LIST.match(line), state.listing.startswith("rerun")
    if formats.PYTEST_TOTALS.match(line) or line.startswith("FAILED ("):
        state.current.stated = max(state.current.stated, *map(int, _FAILED_COUNT.findall(line)), 0)
        _finish(state, line, number)
    elif title and (state.listing or title[1].startswith(("FAILURES", "ERRORS", "short test", "rerun test"))):
        _end_traceback(state, number - 1)
        state.listing, state.finished = title[1][:20], ""
    elif heading := formats.PYTEST_HEADING.match(line):
        if state.listing not in ("FAILURES", "ERRORS") and not line.startswith("―"):
            return False
        _begin_traceback(state, "test", heading[1], number)
    elif is_rerun_list and (rerun := formats.PYTEST_RERUN.match(line)):
        _begin_traceback(state, "retried", rerun[1], number)
    elif is_rerun_list and formats.END_OF_RERUN.match(line):
        _end_traceback(state, number - 1)
    elif not state.listing and (heading := formats.UNITTEST_HEADING.match(line)):
        _begin_traceback(state, "test", heading[1], number)
    elif formats.PYTEST_STOP.match(line):
        _add(state, _plain("stop", line.strip("! "), number))
    elif not state.traceback and (summary := formats.PYTEST_SUMMARY.match(line)):
        # It says less than a traceback does, and is cut to the terminal's width.
        if not state.current.tracebacks and summary[2] and not summary[2].endswith("..."):
            _begin_traceback(state, "test", summary[1], number).add(summary[2], number)
            _end_traceback(state, number, counted=False)
        _tool_failed(state)
    else:
        return False
    return True


def _read_traceback(state: Failures, line: str, number: int) -> bool:
    traceback = state.traceback
    if traceback is None or line.startswith("FAIL Required"):  # pytest-cov's, which follows the last one
        return False
    if traceback.kind != "error":
        if line.startswith("UNEXPECTED SUCCESS") or (line.startswith("ERROR: ") and not traceback.ended):
            return False
        traceback.read(line, number)
        return True
    is_over = number - traceback.first_line > MAX_MESSAGE_LINES or formats.MESSAGE_BELOW.search(line)
    if is_over or formats.END_OF_MESSAGE.match(line) or formats.FINISHED.match(line):
        _end_traceback(state, number - 1)
        return False
    traceback.add(line, number)
    return True


def _read_diagnostic(state: Failures, line: str, number: int, text: bytes, start: int) -> bool:
    first = number
    if found := next(filter(None, (pattern.match(line) for pattern in formats.DIAGNOSTICS)), None):
        file, message = found["file"], found["message"]
    elif found := formats.PLACE.match(line):
        first, file, message = number - 1, found["file"], _line_before(state, text, start)
        if not formats.PLACES_MESSAGE.match(message):
            return True
        state.current.found.recent.pop(_plain("error", message, first).id.hex(), None)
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
    _tool_failed(state)
    if state.listing == "FAILURES":  # pytest's --tb=line
        _add(state, _plain("error", message, number))
        return True
    _add(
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
    else:
        state.output.setdefault(gist(line), _plain("output", line, number))


def _finish(state: Failures, line: str, number: int) -> None:
    _end_traceback(state, number - 1)
    if formats.MAKE_FAILED.match(line):
        # make goes on with other targets, in any order, and names each that fails.
        if formats.MAKE_FAILED.match(state.finished):
            state.output, state.current.output_cut = {}, False
        _add(state, _plain("output", line, number))
    _keep_output(state)
    state.finished, state.listing, state.current.last_read = line[:MAX_TEXT], "", number


def _tool_failed(state: Failures) -> None:
    own = state.current
    if not own.tool_failed:
        own.tool_failed, own.output_cut, own.output_lines, state.output = True, False, 0, {}
    if not formats.MAKE_FAILED.match(state.finished):
        state.finished = ""


def _begin_traceback(state: Failures, kind: FailureKind, test: str, number: int) -> Traceback:
    _end_traceback(state, number - 1)
    if kind == "test":
        _tool_failed(state)
    state.traceback = Traceback(kind=kind, test=test.strip()[:400], first_line=number)
    return state.traceback


def _end_traceback(state: Failures, last_line: int, counted: bool = True) -> None:
    if traceback := state.traceback:
        state.traceback = None
        state.current.tracebacks += counted and traceback.kind == "test"
        if traceback.text:
            _add(state, traceback.failure(last_line))


def _keep_output(state: Failures) -> None:
    for failure in state.output.values():
        _add(state, failure)
    state.output = {}


def _end_section(state: Failures) -> None:
    _end_traceback(state, state.next_line - 1)
    _keep_output(state)
    state.listing = state.finished = ""
    if own := state.sections.get(state.section):
        own.found.compress()
        _make_room(state)


def _add(state: Failures, failure: Failure) -> None:
    own = state.current
    own.last_read = max(own.last_read, failure.line)
    own.found.add(failure)
    if len(own.found.recent) == 1:
        _make_room(state)


def _make_room(state: Failures) -> None:
    collections = [section.found for section in state.sections.values()]
    while sum(found.size for found in collections) > MAX_BYTES:
        max(collections, key=lambda found: found.size).leave_out()


def _plain(kind: FailureKind, line: str, number: int) -> Failure:
    values = tuple(message_of([line]).values) if kind == "error" else ()
    text = line.strip()[:MAX_TEXT]
    return Failure(kind=kind, error=gist(text), values=values, text=text, line=number, lines=(number, number))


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
    start = max(start, text.rfind(b"\r", start, end) + 1)
    line = text[start : min(end, start + _MAX_LINE_BYTES)].decode(errors="ignore").rstrip()
    prefix = formats.PREFIX.match(line)
    assert prefix
    return line[prefix.end() :], bool(prefix["flagged"])
