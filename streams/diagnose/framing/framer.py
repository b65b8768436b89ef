"""Turns chunks of a log into passages, and keeps the outline of its sections.

A log is raw until a line gives its CI away, and of that dialect from there on. Every decision is made at a
line, from the lines before it, so it cannot matter where chunks were cut.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.identity import Result, Stream
from firstfault.core.variants import union_of, variants
from firstfault.streams.diagnose.framing.cleaning import MARKER_LINES, clean, without_markers, without_stamps
from firstfault.streams.diagnose.framing.outline import Dialect, Line, Outline
from firstfault.streams.diagnose.framing.raw import Raw
from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.scanning import LineScanner, count_lines

# By their tags. If a line has the signs of two, the earlier wins.
DETECTED = ("GitHub", "GitLab", "Travis", "Buildkite", "TeamCity", "Jenkins")

_DIALECTS = variants(Dialect, __package__)
if TYPE_CHECKING:
    AnyDialect = Dialect
else:
    AnyDialect = union_of(_DIALECTS)
_SIGNS = [(sign, _DIALECTS[tag]) for tag in DETECTED for sign in _DIALECTS[tag].signs]
_DETECTOR = LineScanner([sign for sign, _ in _SIGNS])
# Each also finds any CI's section markers: tools print them wherever they run.
_SCANNERS = {dialect: LineScanner([*MARKER_LINES, *dialect.markers]) for dialect in _DIALECTS.values()}


class Framing(Struct, omit_defaults=True):
    outline: Outline
    dialect: AnyDialect
    live: bool = False  # what it prints about results is some other job's
    next_line: int = 1
    held: int = 0  # how many lines before `next_line` wait for their section to be known


def begin(stream: Stream) -> Framing:
    live = stream.kind != "finished"
    whole = live or stream.step is not None
    first = Section(step=stream.step, first_line=1, last_line=1)
    return Framing(Outline([first], whole=whole, steps=() if whole else stream.steps), Raw(), live=live)


def feed(state: Framing, line: int, data: bytes) -> list[Passage]:
    """Read whole lines, of which the first has the number `line`."""
    if not data:
        return []
    if line > state.next_line:
        _skip_to(state, line)
    text = clean(data if data.endswith(b"\n") else data + b"\n")
    walk = _Walk(state)
    if isinstance(state.dialect, Raw):
        start, end, dialect = _detect(text)
        state.dialect.remember_end(text[:start])
        walk.read(text[:start])
        if dialect is None:
            return walk.passages()
        state.dialect = dialect
        sign = text[start:end]
        dialect.start(state.outline, Line(state.next_line, sign, lambda: sign))
        text = text[start:]
    walk.read(text)
    return walk.passages()


def sections(state: Framing) -> list[Section]:
    """Return the sections so far. Even an empty stream has one."""
    last_line = max(1, state.next_line - 1)
    outline = state.outline
    if outline.whole:
        # One command that passed, in output that was not split, says nothing of the whole.
        ended = _concluded(state).current
        if state.live or ended.result in ("success", "skip"):
            ended = replace(ended, result="unknown", exit_code=None)
        return [replace(ended, last_line=last_line)]
    found = [section for section in _concluded(state).sections if section.first_line <= last_line]
    found[-1].last_line = last_line
    return found


def job_result(state: Framing) -> Result:
    return "unknown" if state.live else _concluded(state).result


def _concluded(state: Framing) -> Outline:
    outline = replace(state.outline, sections=[replace(section) for section in state.outline.sections])
    state.dialect.conclude(outline)
    return outline


def _skip_to(state: Framing, line: int) -> None:
    outline = state.outline
    if outline.index not in outline.holed:
        outline.holed.append(outline.index)
    outline.echo_until = state.held = 0
    state.dialect.skip(outline)
    state.next_line = line


def _detect(text: bytes) -> tuple[int, int, Dialect | None]:
    """Find the first line that only one CI prints: its start, its end and the dialect."""
    # Timestamps match on every line, so a look at the first spares a call for each of the others.
    found = _DETECTOR.scan(text[: text.find(b"\n") + 1]) or _DETECTOR.scan(text)
    if not found:
        return len(text), len(text), None
    sign, start, end = found[0]
    _, dialect = _SIGNS[sign]
    return start, end, dialect()


class _Walk:
    """Goes through a chunk from one marked line to the next, and gathers the text by section."""

    def __init__(self, state: Framing) -> None:
        self._state = state
        self._runs: list[tuple[int, str | None, int, list[bytes]]] = []  # a passage, its text in pieces

    def passages(self) -> list[Passage]:
        return [Passage(index, step, line, b"".join(pieces)) for index, step, line, pieces in self._runs]

    def read(self, stamped: bytes) -> None:
        state = self._state
        # Few dialects ever ask for a line's timestamp, so the chunk is split only then.
        first = state.next_line
        lines: list[bytes] = []

        def current() -> bytes:
            if not lines:
                lines.extend(stamped.split(b"\n"))
            return lines[state.next_line - first]

        text = without_stamps(stamped, state.dialect.stamp)
        position = 0
        for _, start, end in [*_SCANNERS[type(state.dialect)].scan(text), (0, len(text), len(text))]:
            while state.held and position < start:
                following = text.index(b"\n", position)
                self._marked(text[position:following], current)
                position = following + 1
            if position < start:
                self._unmarked(text[position:start])
            if position <= start < len(text):
                self._marked(text[start:end], current)
                position = end + 1

    def _unmarked(self, text: bytes) -> None:
        state = self._state
        count = count_lines(text)
        echoed = min(count, state.outline.echo_until - state.next_line)
        if echoed > 0:
            rest = text.split(b"\n", echoed)[-1]
            state.outline.echoed(text[: len(text) - len(rest)])
            text = b"\n" * echoed + rest
        self._add(state.next_line, text)
        state.next_line += count

    def _marked(self, text: bytes, stamped: Callable[[], bytes]) -> None:
        state = self._state
        number = state.next_line
        kept = state.dialect.read(state.outline, Line(number, text, stamped))
        state.next_line += 1
        if kept is None:
            state.held += 1
            return
        for held in range(number - state.held, number):
            self._add(held, b"\n")
        state.held = 0
        self._add(number, without_markers(kept) + b"\n" if kept else b"\n")

    def _add(self, line: int, text: bytes) -> None:
        found = self._state.outline.sections
        index = len(found) - 1
        while found[index].first_line > line:
            index -= 1
        step = found[index].step
        if self._runs and self._runs[-1][:2] == (index, step):
            self._runs[-1][3].append(text)
        else:
            self._runs.append((index, step, line, [text]))
