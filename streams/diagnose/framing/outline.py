"""The sections of a log as far as it has been read, and what a dialect needs to add to them."""

import re
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from msgspec import Struct

from firstfault.core.identity import FAILED, Result, Step
from firstfault.streams.diagnose.passages import Section

MAX_SECTIONS = 140
MAX_TITLE_BYTES = 80
MAX_SCRIPT_BYTES = 2_000
_MAX_SCRIPTS = 8
OVERFLOW_TITLE = "(further steps)"
# The last few sections are kept for failures, so that passing steps cannot crowd them out.
_RESERVED_SECTIONS = 20
# A step that is cancelled or killed exits with an error too: the more telling result stays.
_SEVERITY: dict[Result, int] = {"failure": 1, "cancellation": 2, "timeout": 3, "error": 4}


class Outline(Struct, omit_defaults=True):
    sections: list[Section]  # never empty; the last one is open, and its `last_line` is not kept up
    whole: bool = False  # the stream is one step, whatever it prints
    steps: tuple[Step, ...] = ()  # the CI's own list
    result: Result = "unknown"  # the job's
    echo_until: int = 0  # lines before this one are an echoed script
    in_script: bool = False  # the echo has not yet come to the step's settings
    holed: list[int] = []  # the sections that lost lines, which might have shown a failure

    @property
    def current(self) -> Section:
        return self.sections[-1]

    @property
    def index(self) -> int:
        return len(self.sections) - 1

    def open(self, title: str, line: int, *, exact: bool = False) -> None:
        """Start a section at `line`. Unless the title is `exact`, it is shortened and made unique."""
        if self.whole:
            return
        if self.current.first_line >= line:
            self.sections.pop()
        elif len(self.sections) >= MAX_SECTIONS - _RESERVED_SECTIONS:
            overflowing = (self.current.step or "").startswith(OVERFLOW_TITLE)
            if len(self.sections) >= MAX_SECTIONS or (overflowing and self.current.result not in FAILED):
                if self.current.result not in FAILED:
                    self.current.result, self.current.exit_code = "unknown", None
                return
            title, exact = OVERFLOW_TITLE, False
        if self.sections:
            self.current.last_line = line - 1
        self._forget_scripts()
        self.sections.append(
            Section(step=title if exact else self._unique(title), first_line=line, last_line=line)
        )

    def runs(self, script: bytes) -> None:
        """Record what the open section runs next. What it runs after it has failed only cleans up."""
        if self.current.result not in FAILED:
            self.current.script = script[:MAX_SCRIPT_BYTES]

    def echoed(self, lines: bytes) -> None:
        if self.in_script:
            self.runs(self.current.script + lines[:MAX_SCRIPT_BYTES])

    def passed(self, first: int, end: int | None = None) -> None:
        """Record that the job got past `sections[first:end]`, by default just the first of them."""
        for index in range(first, first + 1 if end is None else end):
            if self.sections[index].result == "unknown" and index not in self.holed:
                self.sections[index].result = "success"

    def stopped(self, result: Result, exit_code: int | None = None, index: int = -1) -> None:
        """Record that a section, by default the open one, ended badly, and the job with it."""
        section = self.sections[index]
        section.result = worse(section.result, result)
        if exit_code is not None:
            section.exit_code = exit_code
        self.result = worse(self.result, result)

    def _forget_scripts(self) -> None:
        """Only those of the first few sections that may have failed are of use."""
        room = _MAX_SCRIPTS
        for section in self.sections:
            if section.script and room and section.result != "success":
                room -= 1
            else:
                section.script = b""

    def _unique(self, title: str) -> str:
        title = " ".join(title.split()).encode()[:MAX_TITLE_BYTES].decode(errors="ignore").rstrip()
        taken = {section.step for section in self.sections}
        name, count = title, 1
        while name in taken:
            count += 1
            name = f"{title} ({count})"
        return name


def worse(old: Result, new: Result) -> Result:
    return new if _SEVERITY.get(new, 0) >= _SEVERITY.get(old, 0) else old


class Line(NamedTuple):
    number: int
    text: bytes  # clean and without its timestamp, but with its markers
    stamped: Callable[[], bytes]  # gives it with its timestamp, while it is being read


class Dialect(Struct, tag_field="type", omit_defaults=True):
    """What one CI system's markers mean."""

    signs: ClassVar[tuple[str, ...]]  # patterns of lines that only this CI prints
    markers: ClassVar[tuple[str, ...]] = ()  # and of those that `read` is shown

    @property
    def stamp(self) -> re.Pattern[bytes] | None:
        """Match a newline and the prefix that the CI puts on the next line."""
        return None

    def start(self, outline: Outline, line: Line) -> None:
        """See the line that gave the dialect away, before `read` does."""

    def read(self, outline: Outline, line: Line) -> bytes | None:
        """Update the outline and return what is left of the line.

        None holds the line back, to be passed on empty, and asks for the next line whatever it holds.
        """
        return line.text

    def skip(self, outline: Outline) -> None:
        """Forget what lost lines may have ended."""

    def conclude(self, outline: Outline) -> None:
        """Settle, in a copy of the outline, what holds if the log ends here."""


def title_of(text: bytes) -> str:
    return text[: 4 * MAX_TITLE_BYTES].decode(errors="ignore")
