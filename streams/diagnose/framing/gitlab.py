"""GitLab CI: one section for each of the runner's stages. A script's own sections stay inside it.

The verdict comes last, after `after_script` and the uploads, which do not decide the job.
"""

from firstfault.core.identity import Result
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing.outline import Dialect, Line, Outline, title_of

_STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z [0-9a-f]{2}[OE][ +]"
_START = lazy_regex(rb"section_start:\d+:([\w.-]+)")
_DECIDING = lazy_regex(
    rb"resolve_secrets|prepare_(?:executor|script)|get_sources|restore_cache|download_artifacts"
    rb"|(?:step|build)_script|step_(?:release|run)|upload_artifacts_on_success"
)
_AFTER_SUCCESS = (b"archive_cache",)
_AFTER_FAILURE = (b"archive_cache_on_failure", b"upload_artifacts_on_failure")
_FAILED = lazy_regex(rb"(?:ERROR|WARNING): Job failed( \(system failure\))?:(.*)")
_EXIT_CODE = lazy_regex(rb"exit (?:code|status):? (\d{1,10})\b")


class GitLab(Dialect, tag="GitLab"):
    stamp = lazy_regex(rf"\n{_STAMP}".encode())
    signs = (
        rf"^{_STAMP}",
        r"^Running with gitlab-(ci-multi-)?runner ",
        r"section_(start|end):\d+:",
        r"^ERROR: Job failed( \(system failure\))?: ",
    )
    markers = (r"^\$ ", r"(^|\r)((ERROR|WARNING): Job failed|Job succeeded$)")

    stage: bytes = b""
    deciding: int = 0  # the last section that could fail the job

    def read(self, outline: Outline, line: Line) -> bytes:
        if line.text.startswith(b"$ "):
            outline.runs(line.text[2:] + b"\n")
            return b""
        for name in _START.findall(line.text):
            # Output that lacked its final newline belongs to the stage before.
            self._stage(outline, name, line.number + (not line.text.startswith(b"section_")))
        shown = line.text[line.text.rfind(b"\r") + 1 :][:2000]
        if shown == b"Job succeeded":
            outline.result = "success"
            outline.passed(self.deciding)
        elif failed := _FAILED.match(shown):
            code = _EXIT_CODE.search(failed[2])
            outline.stopped(_result(bool(failed[1]), failed[2]), code and int(code[1]), self.deciding)
        return line.text

    def _stage(self, outline: Outline, name: bytes, line: int) -> None:
        deciding = _DECIDING.fullmatch(name)
        if name == self.stage:  # tried again
            return
        if deciding or name in _AFTER_SUCCESS:
            outline.passed(self.deciding)
        elif name in _AFTER_FAILURE:
            outline.stopped("failure", index=self.deciding)
        elif name != b"after_script":
            return
        self.stage = name
        outline.open(title_of(name), line)
        if deciding:
            self.deciding = outline.index


def _result(system_failure: bool, reason: bytes) -> Result:
    if b"execution took longer than" in reason:
        return "timeout"
    if reason.strip() in (b"canceled", b"context canceled"):
        return "cancellation"
    return "error" if system_failure else "failure"
