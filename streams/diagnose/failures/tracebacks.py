"""Reads the error of one failed test from the lines that its runner prints for it."""

from msgspec import Struct, field

from firstfault.core.failures import Failure, FailureKind
from firstfault.streams.diagnose.failures import formats
from firstfault.streams.diagnose.failures.messages import Message

MAX_TEXT = 240
MAX_FILES = 16


class Traceback(Struct, kw_only=True, omit_defaults=True):
    kind: FailureKind
    test: str
    first_line: int
    message: Message = field(default_factory=Message)
    text: str = ""
    line: int = 0
    files: list[str] = []
    source: str = ""  # the line of code above the error, which tells one assertion of a test from another
    marked: bool = False  # pytest puts an E before the error's lines, unless it prints Python's own format
    ended: bool = False  # what follows is the test's own output

    def read(self, line: str, number: int) -> None:
        is_marked = line.startswith("E ") or line == "E"
        if is_marked and not self.marked:
            self.marked, self.message, self.text = True, Message(), ""
        if formats.END_OF_TRACEBACK.match(line):
            self.ended = True
        elif is_marked:
            self.add(line[1:], number)
        elif frame := formats.FRAME.match(line):
            file = (frame[1] or frame[2])[-MAX_TEXT:]
            # Libraries give way to the project's own files, which a change may have touched.
            files = sorted(dict.fromkeys([*self.files, file]), key=lambda name: "-packages" in name)
            self.files, self.source = files[:MAX_FILES], "?"
        elif not line or formats.NOT_THE_ERROR.match(line):
            return
        elif line[0] in " >" and (self.marked or self.source or not self.text or line[0] == ">"):
            self.source = line[1:MAX_TEXT].strip()
        elif not self.marked:
            self.add(line, number)

    def add(self, line: str, number: int) -> None:
        if self.source or not self.text:  # a new exception: the last of a chain is what the test died of
            self.text, self.line = line.strip()[:MAX_TEXT], number
            self.message.add(self.source)
        self.source = ""
        self.message.add(line)

    def failure(self, last_line: int) -> Failure:
        return Failure(
            kind=self.kind,
            subject=self.test,
            error=self.message.wording,
            values=tuple(self.message.values),
            text=self.text,
            line=self.line or self.first_line,
            lines=(self.first_line, last_line),
            files=tuple(self.files),
        )
