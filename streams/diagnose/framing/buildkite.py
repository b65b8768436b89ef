"""Buildkite: one section for each of the agent's phases and hooks.

A script's own `---` and `+++` groups stay inside its section: they show no result, and look like lines of a
diff or of Go's tests. A log never says that the job passed.
"""

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing.outline import Dialect, Line, Outline, title_of

_PHASE = r"~~~ (Preparing|Running|Setting up|Uploading|Cleaning up|Stopping) "
_ERROR = r"Error: .*(exited with status -?\d+|was interrupted by a signal)"
_HEADER = lazy_regex(_PHASE.encode())
_COMMAND = lazy_regex(rb"~~~ Running (?:commands?|script|batch script|.* command hook)$")
_AFTERWARDS = lazy_regex(rb"pre-exit hook|post-command hook|artifact|~~~ (?:Cleaning up|Stopping)")
_FAILED = lazy_regex("🚨 Error: |Error: The (?:command|.* hook) (?:exited with|was interrupted)".encode())
_EXIT_CODE = lazy_regex(rb"exited with status (-?\d{1,10})")


class Buildkite(Dialect, tag="Buildkite"):
    stamp = lazy_regex(rb"\n\[\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z\] ")
    signs = (
        r"^~~~ (Preparing (working directory|plugins)|Running (commands?|script|batch script|.* hook))$",
        r"Error: The command exited with status \d",
    )
    markers = (
        f"^{_PHASE}",
        r"^(\$ |\^\^\^ \+\+\+$)",
        f"^🚨 Error: |^{_ERROR}",
        r"^(# Received cancellation signal|Exited with status -1 \(agent lost\))",
    )

    command: int | None = None  # the section of the job's command

    def read(self, outline: Outline, line: Line) -> bytes:
        text = line.text[:1000]
        if _HEADER.match(text):
            if self.command is None and not _AFTERWARDS.search(text):
                outline.passed(outline.index)
            # The command's script may print such a header itself.
            if self.command is None or _AFTERWARDS.search(text):
                outline.open(title_of(text[4:]), line.number)
            if self.command is None and _COMMAND.match(text):
                self.command = outline.index
            return b""
        if text.startswith(b"$ "):
            outline.runs(text[2:] + b"\n")
        if text.startswith((b"$ ", b"^^^ +++")):
            return b""
        if _FAILED.match(text):
            code = _EXIT_CODE.search(text)
            index = self.command if self.command is not None and b"The command" in text else -1
            outline.stopped("failure", code and int(code[1]), index)
        elif text.startswith(b"# Received cancellation signal"):
            outline.stopped("cancellation")
        elif text.startswith(b"Exited with status -1"):
            outline.stopped("error")
        return line.text
