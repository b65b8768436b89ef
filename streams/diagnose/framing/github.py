"""GitHub Actions: one section for each step.

The runner prints an error for every script that fails, so a step passed if the next begins without one.
The CI's list of steps, where there is one, gives the names and overrules the results.
"""

import re
from datetime import datetime

from firstfault.core.identity import FAILED, Result
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing import github_steps
from firstfault.streams.diagnose.framing.github_steps import ACTION, POST, SET_UP_JOB, Opener
from firstfault.streams.diagnose.framing.outline import Dialect, Line, Outline, title_of

_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z"
# `gh run view --log` puts the job's and the step's name before each line.
_NAMES = r"[^\t\n]*\t[^\t\n]*\t"
_STAMPS = lazy_regex(rb"\n\d\d\d\d-..-..T..:..:..\........Z ?")
_NAMED_STAMPS = lazy_regex(rf"\n{_NAMES}(?:{_TIME} ?)?".encode())
_PREFIX = lazy_regex(rf"(?:[^\t]*\t([^\t]*)\t)?({_TIME})".encode())
_HEAD = lazy_regex(rb"Current runner version|Requested labels|Self-hosted runners|Waiting for a runner")
_COMPLETE_JOB = "Complete job"
_OPENERS = {
    b"Post job cleanup.": POST,
    b"Cleaning up orphan processes": _COMPLETE_JOB,
    b"##[group]Checking docker version": "Initialize containers",
    b"Print service container logs: ": "Stop containers",
    b"Stop and remove container: ": "Stop containers",
    b"A job started hook has been configured": "Set up runner",
    b"A job completed hook has been configured": "Complete runner",
}
_MAX_ECHO_LINES = 3000
_MAX_BLANKS_BEFORE_SCRIPT = 3
_EXIT_CODE = lazy_regex(rb"Process completed with exit code (-?\d{1,10})")
_ENDINGS: tuple[tuple[re.Pattern[bytes], Result], ...] = (
    (lazy_regex(rb"The runner has received a shutdown|The .*runner.* lost communication"), "error"),
    (lazy_regex(rb"The (?:action|job) .*has (?:timed out|exceeded the maximum execution time)"), "timeout"),
    (lazy_regex(rb"The (?:operation|run) was cancell?ed|Canceling since a higher priority"), "cancellation"),
    (
        # The runner's own complaints, some about a step that it could not even open.
        lazy_regex(
            rb"Process completed with exit code|The template is not valid|Can't find 'action\.yml'"
            rb"|Unable to (?:process|resolve action)|An error occurred trying to start process"
            rb"|System\.[\w.]+Exception|\S+ \(Line: \d+, Col: \d+\)|Docker \w+ failed|No space left on device"
            rb"|Executing the custom container implementation failed|\w+(?:\.exe)? exited with code"
        ),
        "failure",
    ),
)


class GitHub(Dialect, tag="GitHub"):
    signs = (
        rf"^({_NAMES})?{_TIME}( |$)",
        r"^##\[(group\]Run |error\]Process completed with exit code)",
        r"^Current runner version: '",
    )
    markers = (
        r"^##\[(error|command)\]",
        r"^##\[(start|end)-action ",
        r"^shell: ",
        *(f"^{re.escape(start.decode())}" for start in _OPENERS),
    )

    named: bool = False  # lines carry their step's name
    # A group called "Run ..." that is either a step's header or a script's own: the next line tells.
    header: str | None = None
    header_line: int = 0
    header_prefix: bytes = b""
    title: str = ""  # of the last opener
    opened_at: int = 0  # its line, or the last line of its echo
    script: bool = False  # the last opener was a script's, not an action's
    action: bool = False  # the open step is an action, or may be
    depth: int = 0  # of composite actions, where the runner marks them
    annotated_at: int = 0  # the last line on which the open script reported an error
    container: bool = False  # the open step is a Docker action, which fails without a word
    doubts: list[int] = []  # sections whose last words were an error that may or may not have been theirs
    step: int = -1  # the open one's index in the CI's list
    matched: dict[int, int] = {}  # section to index in the CI's list
    errored: list[int] = []  # the listed steps whose errors have been seen
    guessed_at: float | None = None  # the last time at which an opener might have been an inner step's
    cleaning_up: bool = False

    @property
    def stamp(self) -> re.Pattern[bytes]:
        return _NAMED_STAMPS if self.named else _STAMPS

    def start(self, outline: Outline, line: Line) -> None:
        prefix = _PREFIX.match(line.text)
        self.named = bool(prefix and prefix[1] is not None)
        if outline.whole or outline.current.first_line != line.number:
            return
        if _HEAD.search(line.text[:500]):
            self._open(outline, Opener(SET_UP_JOB, None), line.number, line.text[:500])
        elif (step := github_steps.step_at(outline.steps, _time(line.text))) is not None:
            self.action = True
            self._open_listed(outline, step, line.number)
        elif name := self._name(line.text):
            outline.open(name, line.number)

    def read(self, outline: Outline, line: Line) -> bytes | None:
        text = line.text[:1000]
        if self.header is not None:
            if not text.strip() and line.number - self.header_line <= _MAX_BLANKS_BEFORE_SCRIPT:
                return None
            self._settle_header(outline, self.header, title_of(text), line.number)
        if line.number < outline.echo_until:
            if not text.startswith((b"##[endgroup]", b"##[error]", b"##[group]")):
                outline.in_script &= not text.startswith(b"shell: ")
                outline.echoed(line.text + b"\n")
                return b""
            outline.echo_until, self.opened_at = 0, line.number
        if text.startswith(b"##[group]Run "):
            self.header, self.header_line = title_of(text[9:]).strip(), line.number
            self.header_prefix = self._prefix(outline, line)
            return None
        if text.startswith(b"##[error]"):
            self._error(outline, text[9:], line)
        elif text.startswith((b"##[start-action ", b"##[end-action ")):
            self._inner_step(outline, text)
            return b""
        elif text.startswith(b"##[command]"):
            self.container = self.container or (not self.script and b"docker run " in text[:60])
            return b""
        elif title := next((title for start, title in _OPENERS.items() if text.startswith(start)), None):
            self._runners_step(outline, title, line)
        return line.text

    def skip(self, outline: Outline) -> None:
        self.header, self.depth = None, 0
        self.action = True

    def conclude(self, outline: Outline) -> None:
        if self.title == _COMPLETE_JOB:
            outline.passed(outline.index)
        for index, step in self.matched.items():
            section, listed = outline.sections[index], outline.steps[step].result
            # The API calls a step that timed out failed or cancelled, and one that may fail a success.
            vaguer = listed in ("failure", "cancellation") and section.result in ("timeout", "error")
            if listed not in ("unknown", "running") and not vaguer:
                section.result = listed
        results = [section.result for section in outline.sections]
        results += [step.result for step in outline.steps if step.result in FAILED]
        bad = [result for result in results if result in FAILED or result == "cancellation"]
        if bad:
            outline.result = "error" if "error" in bad else bad[0]
        else:
            doubted = any(results[index] == "unknown" for index in (*self.doubts, *outline.holed))
            outline.result = "success" if self.cleaning_up and not doubted else "unknown"

    def _settle_header(self, outline: Outline, title: str, following: str, line: int) -> None:
        self.header = None
        script = following.strip()[:60] == title[4:].strip()[:60] or following.startswith("shell: ")
        action = ACTION.fullmatch(title) and following in ("with:", "env:", "##[endgroup]")
        if not script and not action:
            return
        # A hook's script follows the line that opened its step.
        if not (self.title.endswith(" runner") and self.header_line == self.opened_at + 1):
            silent = self.header_line == self.opened_at + 1 and self.title.startswith("Run ./")
            will_fail = self._is_listed_as_failed(outline) and self.step not in self.errored
            likely = silent or (will_fail and not self.container)
            opener = Opener(title, _time(self.header_prefix), self.action, likely)
            if self._open(outline, opener, self.header_line, self.header_prefix):
                self.action = not script
        self.script, self.title = script, title
        outline.echo_until, outline.in_script = line + _MAX_ECHO_LINES, script
        outline.runs(b"")

    def _runners_step(self, outline: Outline, title: str, line: Line) -> None:
        # A composite action's post step prints the opener again for each action inside it.
        again = title == self.title and (title != POST or line.number == self.opened_at + 1)
        if not again:
            prefix = self._prefix(outline, line)
            self.depth = 0
            opener = Opener(title, _time(prefix), may_be_inner=title == self.title)
            self._open(outline, opener, line.number, prefix)
        self.title, self.opened_at, self.script, self.action = title, line.number, False, False
        self.cleaning_up = self.cleaning_up or title in (POST, _COMPLETE_JOB)

    def _open(self, outline: Outline, opener: Opener, line: int, prefix: bytes) -> bool:
        """Begin a section, unless the opener belongs to the step that is open."""
        name = self._name(prefix)
        step = None
        if outline.steps:
            step = None if self.depth else github_steps.step_opened(outline.steps, self.step, opener)
            if opener.may_be_inner and not self.depth:
                self.guessed_at = opener.at
            if step is None and self.step >= 0 and (opener.title.startswith("Run ") or opener.may_be_inner):
                return False
        elif name and name == outline.current.step and self.action:
            return False
        # An annotation that nothing follows may be about a step that never got to open.
        if self.annotated_at == line - 1 > 0:
            if outline.index not in self.doubts:
                self.doubts.append(outline.index)
        elif not self.container:
            outline.passed(outline.index)
        self.annotated_at, self.container = 0, False
        if step is None:
            outline.open(name or opener.title, line)
        else:
            self._open_listed(outline, step, line)
        return True

    def _open_listed(self, outline: Outline, step: int, line: int) -> None:
        self.step = step
        outline.open(outline.steps[step].name, line, exact=True)
        if outline.current.step == outline.steps[step].name:
            self.matched[outline.index] = step

    def _error(self, outline: Outline, message: bytes, line: Line) -> None:
        ending = next((result for pattern, result in _ENDINGS if pattern.match(message)), None)
        if ending is None and self.script:
            # Problem matchers and `::error::` annotate scripts that go on to pass.
            self.annotated_at = line.number
            return
        code = _EXIT_CODE.match(message)
        outline.stopped(ending or "failure", code and int(code[1]))
        if outline.index in self.matched:
            at = _time(self._prefix(outline, line))
            self._attribute_error(outline, at, opened=code is not None or ending is None)

    def _attribute_error(self, outline: Outline, at: float | None, opened: bool) -> None:
        """An error in a step that is listed as passed is `continue-on-error`, or shows a wrong guess.

        Unless `opened`, it may be the runner's complaint about a step that never printed its opener.
        """
        candidates = [
            step for step in github_steps.failed_steps_at(outline.steps, at) if step not in self.errored
        ]
        if candidates and not self._is_listed_as_failed(outline):
            step = outline.steps[candidates[0]]
            guessed = self.guessed_at is not None and self.guessed_at >= (step.started_at or 0)
            if guessed or not opened:
                self.matched = {
                    index: other for index, other in self.matched.items() if other != candidates[0]
                }
                self.step = self.matched[outline.index] = candidates[0]
                outline.current.step = step.name
        if self.step not in self.errored:
            self.errored.append(self.step)

    def _is_listed_as_failed(self, outline: Outline) -> bool:
        return self.step >= 0 and outline.steps[self.step].result in FAILED

    def _inner_step(self, outline: Outline, marker: bytes) -> None:
        if marker.startswith(b"##[start"):
            self.depth += 1
            return
        self.depth = max(0, self.depth - 1)
        if b"outcome=failure" in marker and b"conclusion=success" in marker:  # continue-on-error
            outline.current.result = "unknown"
        elif b"conclusion=failure" in marker:
            outline.stopped("failure")

    def _prefix(self, outline: Outline, line: Line) -> bytes:
        return line.stamped()[:500] if outline.steps or self.named else b""

    def _name(self, stamped: bytes) -> str | None:
        prefix = _PREFIX.match(stamped)
        return title_of(prefix[1]) if prefix and prefix[1] and prefix[1] != b"UNKNOWN STEP" else None


def _time(stamped: bytes) -> float | None:
    prefix = _PREFIX.match(stamped)
    try:
        return datetime.fromisoformat(prefix[2].decode()).timestamp() if prefix else None
    except ValueError:
        return None
