"""Jenkins: one section for each stage of a pipeline, or each build step of a freestyle job.

A stage prints no result. A declarative pipeline skips every stage after a failure, so the last one that ran
is the one that failed; a scripted pipeline may run stages in a `finally`, so its results stay unknown.
"""

import re

from firstfault.core.identity import Result
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing.outline import Dialect, Line, Outline, title_of, worse

_STAMP = r"(?:\[\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\] |\d\d:\d\d:\d\d  ?)"
_STAGE = lazy_regex(rb"\[Pipeline\] \{ \((.*)\)$")
_BUILD_STEP = lazy_regex(rb"\[[^\]]+\] \$ (\S+)")
_EXIT_CODE = lazy_regex(rb"script returned exit code (-?\d{1,10})$")
_TIMEOUTS = (b"Timeout has been exceeded", b"Cancelling nested steps due to timeout", b"Build timed out")
_RESULTS: dict[bytes, Result] = {
    b"Finished: SUCCESS": "success",
    b"Finished: FAILURE": "failure",
    b"Finished: UNSTABLE": "failure",
    b"Finished: ABORTED": "cancellation",
    b"Finished: NOT_BUILT": "skip",
}


class Jenkins(Dialect, tag="Jenkins"):
    stamp = lazy_regex(rf"\n{_STAMP}".encode())
    signs = (
        r"^\[\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\] ",
        rf"^{_STAMP}?Started by (user|timer|an SCM change|upstream project|remote host|GitHub|GitLab)",
        rf"^{_STAMP}?(Running as SYSTEM$|Building (remotely on|in workspace|on master) |\[Pipeline\] )",
        rf"^{_STAMP}?Build step '.*' marked build as",
        rf"^{_STAMP}?Finished: (SUCCESS|FAILURE|UNSTABLE|ABORTED|NOT_BUILT)$",
    )
    markers = (
        r"^\[Pipeline\] ",
        r"^\[[^\]\n]+\] \$ ",
        r"^Build step '.*' marked build as failure",
        r'^Stage ".*" skipped due to ',
        r"script returned exit code -?\d+$",
        *(f"^{start.decode()}" for start in (*_TIMEOUTS, *_RESULTS)),
    )

    pipeline: bool = False
    declarative: bool = False
    ended: bool = False  # the pipeline has; an error that nothing caught is printed next
    parallel: int = 0  # depth; the branches' output is interleaved, so they share a section
    ran: list[int] = []  # the sections of stages that were not skipped
    caught: list[int] = []  # those of them that printed an error and carried on
    timed_out: bool = False

    def read(self, outline: Outline, line: Line) -> bytes:
        text = line.text[:1000]
        if text.startswith(b"[Pipeline] "):
            self._pipeline(outline, text, line.number)
            return b""
        if (step := _BUILD_STEP.match(text)) and not self.pipeline:
            outline.open(_build_step_name(step[1]), line.number)
            return b""
        if text.startswith(b"Build step '"):
            if outline.result == "unknown":
                outline.passed(0, outline.index)
                outline.stopped("timeout" if self.timed_out else "failure")
        elif text.startswith(b'Stage "'):
            self._skipped(outline, after_failure=b"earlier failure" in text)
        elif code := _EXIT_CODE.search(text):
            self._exited(outline, int(code[1]))
        elif text.startswith(_TIMEOUTS):
            self.timed_out = True
        elif text in _RESULTS:
            self._finished(outline, _RESULTS[text])
        return line.text

    def _pipeline(self, outline: Outline, text: bytes, line: int) -> None:
        self.pipeline = True
        if text == b"[Pipeline] parallel":
            self.parallel += 1
        elif text == b"[Pipeline] // parallel":
            self.parallel = max(0, self.parallel - 1)
        elif text == b"[Pipeline] End of Pipeline":
            self.ended = True
            # The error that is printed next must not lie in a stage that was skipped.
            if outline.current.result == "skip":
                outline.open("End of Pipeline", line)
        elif (stage := _STAGE.match(text)) and not self.parallel:
            self.declarative |= stage[1].startswith(b"Declarative: ")
            outline.open(title_of(stage[1]), line)
            if stage[1] != b"Declarative: Post Actions" and outline.index not in self.ran:
                self.ran.append(outline.index)

    def _skipped(self, outline: Outline, after_failure: bool) -> None:
        self.declarative = True
        if not self.parallel and self.ran[-1:] == [outline.index] and outline.current.result == "unknown":
            self.ran.pop()
            outline.current.result = "skip"
            if after_failure:
                self._last_stage_failed(outline)

    def _exited(self, outline: Outline, code: int) -> None:
        if self.ended:
            self._last_stage_failed(outline, code)
        elif outline.index not in self.caught:
            self.caught.append(outline.index)

    def _last_stage_failed(self, outline: Outline, code: int | None = None) -> None:
        if self.ran and (self.declarative or len(self.ran) == 1):
            outline.passed(0, self.ran[0])
            for index in self.ran[:-1]:
                if index not in self.caught:
                    outline.passed(index)
            outline.stopped("timeout" if self.timed_out else "failure", code, self.ran[-1])

    def _finished(self, outline: Outline, result: Result) -> None:
        if result == "success":
            outline.result = result
            outline.passed(0, len(outline.sections))
            return
        if result == "cancellation" and self.timed_out:
            result = "timeout"
        if result in ("cancellation", "timeout"):
            outline.stopped(result, index=self.ran[-1] if self.ran else -1)
        outline.result = worse(outline.result, result)


def _build_step_name(program: bytes) -> str:
    """The command line holds a temporary file's name, which differs in every run."""
    name = title_of(re.split(rb"[/\\]", program)[-1])
    if name in ("sh", "bash", "zsh"):
        return "Execute shell"
    return "Execute Windows batch command" if name == "cmd" else name
