"""Output that no CI has marked up. Only its last line can say how it ended."""

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing.outline import Dialect, Outline

_CLOSING = lazy_regex(
    rb"LAUNCH INFO .{0,40} Exit code (-?\d{1,10})$"  # Paddle
    rb"|\[launch\.py:.* exits with return code = (-?\d{1,10})$"  # DeepSpeed
    rb"|^srun: error: .*: Exited with exit code (\d{1,10})$"
)
# The last words of torchrun's report on a failed worker, and of make giving up.
_FAILED = lazy_regex(rb"^ +traceback : (?:To enable traceback see|Signal \d+ )|^g?make: \*\*\* .*Error \d+$")
_LONGEST_CLOSING = 4000
_FILLER = b" \t\r\n="


class Raw(Dialect, tag="Raw"):
    closing: bytes = b""  # the last line that is not blank or a rule

    def remember_end(self, text: bytes) -> None:
        if text := text.rstrip(_FILLER):
            self.closing = text[text.rfind(b"\n") + 1 :][:_LONGEST_CLOSING]

    def conclude(self, outline: Outline) -> None:
        if match := _CLOSING.search(self.closing):
            code = int(match[match.lastindex or 0])
            if code:
                # A launcher reports a signal as a negative code; its own exit status wraps round.
                outline.stopped("failure", code % 256)
            else:
                outline.result = outline.current.result = "success"
                outline.current.exit_code = 0
        elif _FAILED.search(self.closing):
            outline.stopped("failure")
