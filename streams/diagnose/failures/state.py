"""What has been read of a stream's failures, and the steps by which that grows."""

from msgspec import Struct, field

from firstfault.core.failures import Failure, FailureKind
from firstfault.streams.diagnose.failures import formats
from firstfault.streams.diagnose.failures.collection import Collection
from firstfault.streams.diagnose.failures.messages import gist, values_of
from firstfault.streams.diagnose.failures.tracebacks import MAX_TEXT, Traceback

MAX_BYTES = 160 * 1024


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


def tool_finished(state: Failures, line: str, number: int) -> None:
    end_traceback(state, number - 1)
    if formats.MAKE_FAILED.match(line):
        # make goes on with other targets, in any order, and names each that fails.
        if formats.MAKE_FAILED.match(state.finished):
            state.output, state.current.output_cut = {}, False
        add_failure(state, of_line("output", line, number))
    _keep_output(state)
    state.finished, state.listing, state.current.last_read = line[:MAX_TEXT], "", number


def tool_failed(state: Failures) -> None:
    own = state.current
    if not own.tool_failed:
        own.tool_failed, own.output_cut, own.output_lines, state.output = True, False, 0, {}
    if not formats.MAKE_FAILED.match(state.finished):
        state.finished = ""


def begin_traceback(state: Failures, kind: FailureKind, test: str, number: int) -> Traceback:
    end_traceback(state, number - 1)
    if kind == "test":
        tool_failed(state)
    state.traceback = Traceback(kind=kind, test=test.strip()[:400], first_line=number)
    return state.traceback


def end_traceback(state: Failures, last_line: int, counted: bool = True) -> None:
    if traceback := state.traceback:
        state.traceback = None
        state.current.tracebacks += counted and traceback.kind == "test"
        if traceback.text:
            add_failure(state, traceback.failure(last_line))


def _keep_output(state: Failures) -> None:
    for failure in state.output.values():
        add_failure(state, failure)
    state.output = {}


def end_section(state: Failures) -> None:
    end_traceback(state, state.next_line - 1)
    _keep_output(state)
    state.listing = state.finished = ""
    if (own := state.sections.get(state.section)) and own.found.recent:
        own.found.compress()
        _make_room(state)


def add_failure(state: Failures, failure: Failure) -> None:
    own = state.current
    own.last_read = max(own.last_read, failure.line)
    own.found.add(failure)
    if len(own.found.recent) == 1:
        _make_room(state)


def _make_room(state: Failures) -> None:
    collections = [section.found for section in state.sections.values()]
    while sum(found.size for found in collections) > MAX_BYTES:
        max(collections, key=lambda found: found.size).leave_out()


def of_line(kind: FailureKind, line: str, number: int) -> Failure:
    line = line.strip()
    text, values = line[:MAX_TEXT], values_of(line) if kind == "error" else ()
    return Failure(kind=kind, error=gist(text), values=values, text=text, line=number, lines=(number, number))
