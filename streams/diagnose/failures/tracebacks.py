"""Reads the error of one failed test from the lines that its runner prints for it."""

from msgspec import Struct, field

from firstfault.core.failures import Failure, FailureKind
from firstfault.core.identity import short_hash
from firstfault.streams.diagnose.failures import formats
from firstfault.streams.diagnose.failures.messages import ErrorMessage, gist, steady

MAX_TEXT = 240
MAX_FILES = 16
MAX_CHILD_ERRORS = 8
_AFTER_FRAME = "?"


class Traceback(Struct, kw_only=True, omit_defaults=True):
    kind: FailureKind
    test: str
    first_line: int
    message: ErrorMessage = field(default_factory=ErrorMessage)
    # Its latest lines. Until an E shows otherwise they may be pytest's listing, which is not worth hashing.
    pending: list[str] = []
    text: str = ""
    line: int = 0
    files: list[str] = []
    # These two lines of code tell one assertion of a test from another.
    source: str = ""  # the one above the error
    call: str = ""  # the test's own
    marked: bool = False  # pytest puts an E before the error's lines, unless it prints Python's own format
    ended: bool = False  # what follows is the test's own output
    # Where a test only says that a process failed, that process's errors are in the test's output.
    child_failed: bool = False
    child_errors: list[str] = []

    @property
    def takes_indented(self) -> bool:
        """Whether the indented lines that follow are all code, or else all part of the message."""
        return self.kind != "error" and not self.ended and self.source != _AFTER_FRAME

    def read_indented(self, lines: str, number: int) -> None:
        if self._expects_code:
            self.source = lines.rpartition("\n")[2][1:MAX_TEXT].strip()
        else:
            self.add(lines, number)

    @property
    def _expects_code(self) -> bool:
        return bool(self.marked or self.source or not self.text)

    def read(self, line: str, number: int) -> None:
        if not self.ended:
            self._read_error(line if self.marked else formats.MARGIN.sub("", line), number)
        elif self.child_failed and formats.ERROR.search(line):
            self.child_errors = sorted({*self.child_errors, gist(line)})[:MAX_CHILD_ERRORS]

    def _read_error(self, line: str, number: int) -> None:
        is_marked = line.startswith("E ") or line == "E"
        if is_marked and not self.marked:
            self._take_pending()
            self.marked, self.message, self.text = True, ErrorMessage(), ""
        if formats.END_OF_TRACEBACK.match(line):
            self.ended = True
            self.hash_pending()
        elif is_marked:
            self.add(line[1:], number)
        elif frame := formats.FRAME.match(line):
            self.source = _AFTER_FRAME
            if (file := (frame[1] or frame[2])[-MAX_TEXT:]) not in self.files:
                # Libraries give way to the project's own files, which a change may have touched.
                self.files = sorted([*self.files, file], key=lambda name: "-packages" in name)[:MAX_FILES]
        elif not line or formats.NOT_THE_ERROR.match(line):
            return
        elif line[0] == ">" or (line[0] == " " and self._expects_code):
            in_project = self.source == _AFTER_FRAME and "-packages" not in self.files[0]
            self.source = line[1:MAX_TEXT].strip()
            if not self.call and (in_project or line[0] == ">"):
                self.call = steady(self.source)
        elif not self.marked:
            self.add(line, number)

    def add(self, line: str, number: int) -> None:
        if self.source or not self.text:  # a new exception: the last of a chain is what the test died of
            self.text, self.line = line.strip()[:MAX_TEXT], number
            self.pending.append(self.source)
        self.source = ""
        self.pending.append(line)

    def hash_pending(self) -> None:
        for line in filter(str.strip, self._take_pending().split("\n")):
            self.message.add(line)

    def _take_pending(self) -> str:
        lines, self.pending = "\n".join(self.pending), []
        self.child_failed |= bool(formats.CHILD_FAILED.scan(lines.encode()))
        return lines

    def failure(self, last_line: int) -> Failure:
        self.hash_pending()
        return Failure(
            kind=self.kind,
            subject=self.test,
            error=short_hash(self.message.wording, self.call, *self.child_errors, length=10),
            values=tuple(self.message.values),
            text=self.text,
            line=self.line or self.first_line,
            lines=(self.first_line, last_line),
            files=tuple(self.files),
        )
