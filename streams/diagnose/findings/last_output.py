"""What a job printed just before GitHub stopped it. These lines are no errors, but show where it stood."""

from msgspec import Struct

STOP = "##[error]The operation was canceled."
MAX_LINES = 4
_MAX_LINE_BYTES = 300


class LastOutput(Struct, omit_defaults=True):
    lines: list[str] = []
    stopped: bool = False


def listen(state: LastOutput, text: bytes, *, stops: bool) -> None:
    """`stops` says whether the text holds `STOP`."""
    if state.stopped:
        return
    lines: list[str] = []
    end = text.index(STOP.encode()) if stops else len(text)
    while end > 0 and len(lines) < MAX_LINES:
        start = text.rfind(b"\n", 0, end - 1) + 1
        if shown := text[start:end].rstrip().rpartition(b"\r")[2]:
            lines.insert(0, shown[:_MAX_LINE_BYTES].decode(errors="ignore"))
        end = start
    state.lines, state.stopped = [*state.lines, *lines][-MAX_LINES:], stops
