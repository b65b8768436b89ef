"""A stored line as a terminal would have shown it: text in pieces, each with its colour."""

import re
from typing import NamedTuple

from rich.ansi import AnsiDecoder
from rich.color import ColorSystem
from rich.console import Console

from firstfault.core.text.decoding import decode_file
from firstfault.streams.diagnose.framing.cleaning import clean
from firstfault.streams.report.comment.markdown import publishable

MAX_COLOURS = 200  # changes in one line; with more it is shown plain

_STAMP = re.compile(r"\d{4}-\d\d-\d\dT(\d\d:\d\d:\d\d)\.\d+Z ?")
_COLOUR = re.compile(rb"\x1b(?=\[[0-9;]{0,64}m)")
_CONCEALED = b"\x1b[8m"
_KEPT_ESCAPE = b"\x01"  # stands in for a colour's escape while all the others are removed
_CONSOLE = Console()


class ShownLine(NamedTuple):
    stamp: str  # the time that GitHub put before it
    pieces: list[tuple[str, str]]  # text, and the CSS classes of its style
    redrawn: bool  # it overwrote itself, and only its last state is here


def read_line(data: bytes, *, whole: bool = False) -> ShownLine:
    """With `whole`, each state of a line that overwrote itself gets a row."""
    # 0.1.0 stored lines undecoded.
    data = decode_file(data.translate(None, b"\0" + _KEPT_ESCAPE)).encode()
    if _CONCEALED not in data and data.count(b"\x1b") <= MAX_COLOURS:
        data = _COLOUR.sub(_KEPT_ESCAPE, data)
    text = clean(data + b"\n")[:-1].decode()
    stamp = _STAMP.match(text)
    states = text[stamp.end() if stamp else 0 :].split("\r")
    drawn = [state for state in states if re.sub(r"\x01\[[0-9;]*m", "", state).strip()] or states
    shown = "\n".join(drawn if whole else drawn[-1:])
    return ShownLine(stamp[1] if stamp else "", _pieces(shown), len(drawn) > 1 and not whole)


def _pieces(text: str) -> list[tuple[str, str]]:
    if "\x01" not in text:
        return [(publishable(text), "")]
    styled = AnsiDecoder().decode_line(text.replace("\x01", "\x1b"))
    pieces = []
    for piece, style, _ in styled.render(_CONSOLE):
        classes = ["bold"] if style and style.bold else []
        if style and style.color and (colour := style.color.downgrade(ColorSystem.STANDARD).number):
            classes.append(f"ansi-{colour % 8}")
        pieces.append((publishable(piece), " ".join(classes)))
    return pieces


def around_match(text: str, wanted: str) -> tuple[str, str, str]:
    """Return what comes before the match, the match, and what follows."""
    found = re.search(re.escape(wanted), text, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    before = text[stamp.end() if (stamp := _STAMP.match(text[:start])) else 0 : start]
    return publishable(before), publishable(text[start:end]), publishable(text[end:])
