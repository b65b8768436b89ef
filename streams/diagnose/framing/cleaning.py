"""Makes plain UTF-8 of what programs wrote for a terminal.

Everything here keeps the count of lines and treats each line by itself, so chunk boundaries cannot matter.
"""

import codecs
import re

import numpy as np

from firstfault.core.text.escapes import without_escapes
from firstfault.core.text.regexes import lazy_regex

_ESC, _CR, _LF = b"\x1b\r\n"
_TO_LINE_START = lazy_regex(rb"\x1b\[\d?G")  # how some tools write a carriage return
_GITHUB_TIME = lazy_regex(rb"^\d{4}-\d\d-\d\dT[\d:]{8}\.\d+Z ?")
_LONGEST_STAMP = 200
_WORTH_NUMPY = 8192  # bytes
_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_ONE_CHARACTER_CSI = "\x9b".encode()
_SILENT_CONTROLS = b"\x00\x0e\x0f"
_BACKSPACES = lazy_regex(rb"\x08\x08*+")
_SPARE_RETURNS = lazy_regex(rb"\r(?:(?<![^\n]\r)\r*+|(?=[\r\n]))")

# Markers that share a line with output end at a carriage return. Of a group's header, the title stays.
MARKER_LINES = (
    r"travis_(fold|time):(start|end):",
    r"section_(start|end):\d+:",
    r"^(##\[|::)(end)?group(\]|::)",
)
_GROUP_MARKER = lazy_regex(rb"(?:##\[(?:end)?group\]|::(?:end)?group::)\r*")
_MARKER = lazy_regex(rb"travis_(?:fold|time):(?:start|end):[^\r]*|section_(?:start|end):\d+:[^\r]*")


def last_drawn(line: bytes) -> str:
    """What is left of one line on a terminal, without the time that GitHub puts before it."""
    states = _GITHUB_TIME.sub(b"", clean(line + b"\n")[:-1]).split(b"\r")
    return next(filter(bytes.strip, reversed(states)), b"").decode()


def clean(data: bytes) -> bytes:
    """Return whole lines as valid UTF-8 with no escapes, byte order marks or spare carriage returns."""
    # Looking for one byte is many times faster than any of the steps that it spares.
    if any(control in data for control in _SILENT_CONTROLS):
        data = data.translate(None, _SILENT_CONTROLS)
    if not data.isascii():
        data = data.decode(errors="replace").encode()  # not every sender has decoded its chunks
        if codecs.BOM_UTF8[0] in data:
            data = data.replace(codecs.BOM_UTF8, b"")
        if _ONE_CHARACTER_CSI[0] in data:
            data = data.replace(_ONE_CHARACTER_CSI, b"\x1b[")
    data = without_escapes(_TO_LINE_START.sub(b"\r", data) if _ESC in data else data)
    if b"\x07" in data:
        data = data.replace(b"\x07", b"")
    if b"\x08" in data:
        data = _BACKSPACES.sub(b"\r", data)
    return _without_spare_returns(data) if _CR in data else data


def without_stamps(text: bytes, stamp: re.Pattern[bytes] | None) -> bytes:
    """Remove what precedes the output on each line. `stamp` starts with the newline before it."""
    if stamp is None:
        return text
    text = _without_even_stamps(text, stamp) or stamp.sub(b"\n", b"\n" + text)[1:]
    return _without_spare_returns(text) if _CR in text else text


def without_markers(line: bytes) -> bytes:
    if group := _GROUP_MARKER.match(line):
        return line[group.end() :]
    line = _MARKER.sub(b"", line)
    return b"\r".join(filter(None, line.split(b"\r"))) if _CR in line else line


def _without_even_stamps(text: bytes, stamp: re.Pattern[bytes]) -> bytes | None:
    """Where all lines have the same stamp but for its digits, cut them at once, in under half the time."""
    first = stamp.match(b"\n" + text[:_LONGEST_STAMP]) if len(text) >= _WORTH_NUMPY else None
    if first is None or not first[0].endswith(b"Z "):  # any other stamp may go on further in another line
        return None
    width, data = first.end() - 1, np.frombuffer(text, np.uint8)
    stops = np.flatnonzero(data == _LF) + 1
    rests = np.diff(stops, prepend=0) - width
    if rests.min() <= 0:
        return None
    at_any_offset = np.ndarray(len(text) - width + 1, f"V{width}", text, strides=(1,))
    stamps = at_any_offset[stops - rests - width].tobytes().translate(_ZEROS)
    if stamps != stamps[:width] * len(stops):
        return None
    runs = np.column_stack([np.full_like(rests, width), rests]).ravel()
    kept: bytes = data[np.tile([False, True], len(stops)).repeat(runs)].tobytes()
    return kept


def _without_spare_returns(data: bytes) -> bytes:
    """Keep one carriage return of each run that has text on both sides."""
    if len(data) < _WORTH_NUMPY:
        return _SPARE_RETURNS.sub(b"", data)
    text = np.frombuffer(data, np.uint8)
    at = np.flatnonzero(text == _CR)
    firsts, lasts = at[text[at - 1] != _CR], at[text[at + 1] != _CR]
    # Index -1 is the newline that ends the chunk, which stands in for the one before it.
    inner = lasts[(text[firsts - 1] != _LF) & (text[lasts + 1] != _LF)]
    if inner.size == at.size:
        return data
    if not inner.size:
        return data.replace(b"\r", b"")
    text = text.copy()
    text[at] = 0  # the text has no other NUL left
    text[inner] = _CR
    return text.tobytes().replace(b"\0", b"")
