"""The escape sequences that programs write for a terminal. The patterns suit both `re` and ClickHouse.

None spans lines.
"""

from firstfault.core.text.regexes import lazy_regex

_NOTE = r"\[8mha:[^\x1b\n]*\x1b\[0m"  # Jenkins hides a payload in these
_STRING = r"[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links, Buildkite's timestamps
_SHORT = r"[ -/]*[0-~]?"  # character sets, and the rest

PARAMETERS = r"[0-?]*[ -/]*[@-~]?"  # of a colour or a cursor movement
STYLE = rf"\x1b(?:{_NOTE}|\[{PARAMETERS})"
TEXTLESS = rf"\x1b(?:\[{PARAMETERS}|{_SHORT})"  # leaves the text inside a note or a string
ESCAPE = rf"\x1b(?:{_NOTE}|\[{PARAMETERS}|{_STRING}|{_SHORT})"
SPELLED_COLOUR = r"\^\[\[[0-9;]*[mK]"  # as `gh run view --log` and `cat -v` print one

_ESCAPE = lazy_regex(ESCAPE.encode())
_SPELLED_COLOUR = lazy_regex(SPELLED_COLOUR.encode())


def without_escapes(text: bytes) -> bytes:
    # Looking for one byte is many times faster than the search that it spares.
    if b"\x1b" in text:
        text = _ESCAPE.sub(b"", text)
    return _SPELLED_COLOUR.sub(b"", text) if b"^" in text else text
