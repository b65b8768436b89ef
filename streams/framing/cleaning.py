"""Makes plain UTF-8 of what programs wrote for a terminal.

Everything here keeps the count of lines and treats each line by itself, so chunk boundaries cannot matter.
"""

import codecs
import re

_ESCAPE = re.compile(
    rb"""\x1b(?:
        \[(?: 8mha:[^\x1b\n]*+\x1b\[0m          # a Jenkins console note, with its payload
            | [0-?]*+[ -/]*+[@-~]? )            # colours and cursor movement
      | [\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)  # titles, links, Buildkite's timestamps
      | [ -/]*+[0-~]?                           # character sets, and the rest
    )""",
    re.VERBOSE,
)
_TO_FIRST_COLUMN = b"\x1b[1G"
_ONE_CHARACTER_CSI = "\x9b".encode()
_SILENT_CONTROLS = b"\x00\x0e\x0f"
_RETURNS = re.compile(rb"\r\r++")
_BACKSPACES = re.compile(rb"\x08\x08*+")
_DOUBLE_BYTE = re.compile(rb"([\xa1-\xfe][\xa1-\xfe])|[\x81-\xfe].")

# Markers that share a line with output end at a carriage return. Of a group's header, the title stays.
MARKER_LINES = (
    r"travis_(fold|time):(start|end):",
    r"section_(start|end):\d+:",
    r"^(##\[|::)(end)?group(\]|::)",
)
_MARKER = re.compile(
    rb"(?:travis_(?:fold|time):(?:start|end)|section_(?:start|end):\d+):[^\r]*"
    rb"|^(?:\#\#\[|::)(?:end)?group(?:\]|::)"
)


def clean(data: bytes) -> bytes:
    """Return valid UTF-8 with no escapes, byte order marks or carriage returns at the ends of lines."""
    if any(control in data for control in _SILENT_CONTROLS):
        data = data.translate(None, _SILENT_CONTROLS)
    if not data.isascii():
        data = _as_utf8(data).replace(codecs.BOM_UTF8, b"").replace(_ONE_CHARACTER_CSI, b"\x1b[")
    if b"\x1b" in data:
        data = _ESCAPE.sub(b"", data.replace(_TO_FIRST_COLUMN, b"\r"))
    if b"\x07" in data:
        data = data.replace(b"\x07", b"")
    if b"\x08" in data:
        data = _BACKSPACES.sub(b"\r", data)
    if b"\r" in data:
        data = _RETURNS.sub(b"\r", data).replace(b"\r\n", b"\n")
    return data


def without_stamps(text: bytes, stamp: re.Pattern[bytes] | None) -> bytes:
    """Remove what precedes the output on each line. `stamp` starts with the newline before it."""
    if stamp is not None:
        text = stamp.sub(b"\n", b"\n" + text)[1:]
    return text.replace(b"\n\r", b"\n").removeprefix(b"\r") if b"\r" in text else text


def without_markers(line: bytes) -> bytes:
    return b"\r".join(filter(None, _MARKER.sub(b"", line).split(b"\r")))


def _as_utf8(data: bytes) -> bytes:
    try:
        data.decode()
    except UnicodeDecodeError:
        return b"\n".join(line if line.isascii() else _decode(line).encode() for line in data.split(b"\n"))
    return data


def _decode(line: bytes) -> str:
    """Tools of one job disagree about the encoding, so it is decided for each line."""
    line = line.removeprefix(codecs.BOM_UTF8)
    text = line.decode(errors="replace")
    intact = line.decode(errors="ignore")
    damaged = len(text) - len(intact)
    multibyte = len(intact) - len(intact.encode("ascii", errors="ignore"))
    if multibyte >= 2 * damaged:
        return text
    # Almost any bytes are valid GB18030, but real Chinese is mostly pairs of high bytes.
    pairs = _DOUBLE_BYTE.findall(line[:2000])
    chinese = line.decode("gb18030", errors="replace")
    if 2 * sum(map(bool, pairs)) >= len(pairs) > 0 and "\ufffd" not in chinese.rstrip("\ufffd\r"):
        return chinese
    return text if multibyte else line.decode("cp1252", errors="replace")
