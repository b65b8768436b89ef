"""Travis CI: one section for each timed command.

Only `script` commands print their exit status. A set-up command that fails ends the job, so it passed if
another follows. What runs after the script cannot fail the job and never shows a result.
"""

from firstfault.core.identity import Result
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing.outline import Dialect, Line, Outline, title_of

_MARKER = lazy_regex(rb"travis_(fold|time):(start|end):([^\r:]*)")
_AFTERWARDS = lazy_regex(
    rb"(?:after_(?:success|failure|script|deploy)|before_(?:cache|deploy)|dpl)(?:[._]\d+)?|cache\.2"
)
_EXIT = lazy_regex(rb'" (failed and )?exited with (\d{1,10})(?:\.| during .{0,30})$')
_DONE = lazy_regex(rb"Done\. Your build exited with (\d+)\.$")
_ENDINGS: dict[bytes, Result] = {
    b"No output has been received in the last": "timeout",
    b"The job exceeded the maximum time limit": "timeout",
    b"The job exceeded the maximum log length": "error",
    b"The log length has exceeded the limit": "error",
    b"An error occurred while generating the build script": "error",
    b"Done: Job Cancelled": "cancellation",
    b"failed to deploy": "failure",
}


class Travis(Dialect, tag="Travis"):
    signs = (
        r"travis_(fold|time):(start|end):",
        r"^Using worker: [\w.-]+travis",
        r'^The command ".*" (failed and )?exited with \d+',
        r"^Done\. Your build exited with \d",
    )
    markers = (
        r"^\$ ",
        r'" (failed and )?exited with \d+(\.| during .*)$',
        r"Done\. Your build exited with",
        *(rf"(^|\r){ending.decode()}" for ending in _ENDINGS),
    )

    timers: int = 0  # how many are running: a command may time its own parts
    timed_at: int = 0  # the line on which the outermost one started
    afterwards: bool = False  # the script is over
    deferred: bool = False  # the command saves its exit status for a later one to act on

    def read(self, outline: Outline, line: Line) -> bytes:
        before, marker, _ = line.text.partition(b"travis_")
        # Output that lacked its final newline belongs to the command before.
        first_line = line.number + bool(marker and before)
        for kind, edge, name in _MARKER.findall(line.text):
            if kind == b"time":
                self._time(edge == b"start", line.number)
            elif edge == b"start":
                self._fold(outline, name, first_line)
        shown = line.text[line.text.rfind(b"\r") + 1 :]
        if shown.startswith(b"$ "):
            # Where a copy has turned carriage returns into newlines, the command is on the next line.
            if self.timers == 1 and line.number - self.timed_at <= 1 and self.timed_at:
                self._command(outline, title_of(shown[2:]), first_line)
                outline.runs(shown[2:] + b"\n")
            elif self.timers:
                return line.text
            return line.text[: -len(shown)]
        if not shown.startswith(b"travis_"):
            self._ending(outline, shown)
        return line.text

    def skip(self, outline: Outline) -> None:
        self.timers = 0

    def _time(self, starts: bool, line: int) -> None:
        if starts and not self.timers:
            self.timed_at = line
        self.timers = self.timers + 1 if starts else max(0, self.timers - 1)

    def _fold(self, outline: Outline, name: bytes, line: int) -> None:
        if not self.timers and _AFTERWARDS.fullmatch(name):
            self.afterwards = True
            if name.startswith((b"cache", b"dpl")):  # these echo no command
                outline.open("store build cache" if name.startswith(b"cache") else "deploy", line)

    def _command(self, outline: Outline, command: str, line: int) -> None:
        self.timed_at = 0
        if not self.afterwards and not self.deferred:
            outline.passed(outline.index)
        self.deferred = "$?" in command
        outline.open(command, line)

    def _ending(self, outline: Outline, text: bytes) -> None:
        if done := _DONE.search(text[-60:]):
            if done[1] == b"0":
                outline.result = "success"
            elif outline.result == "unknown":
                outline.result = "failure"
        elif ended := _EXIT.search(text[-80:]):
            self.timers = 0
            if code := int(ended[2]):
                outline.stopped("failure", code)
            elif outline.current.result == "unknown" and not self.deferred:
                outline.current.result, outline.current.exit_code = "success", 0
        elif result := next((result for start, result in _ENDINGS.items() if text.startswith(start)), None):
            outline.stopped(result)
