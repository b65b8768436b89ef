"""A report's bytes as text that an XML parser accepts, with its lines where they were."""

from collections.abc import Iterable, Iterator
from itertools import chain

from firstfault.core.text.decoding import decode_blocks
from firstfault.core.text.escapes import without_escapes
from firstfault.core.text.regexes import lazy_regex

_DECLARED = lazy_regex(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.-]+)""")
# XML forbids these, even as references, but test runners copy them from a test's output.
_ESCAPE = lazy_regex(r"\x1b|&#(?:0{0,4}27|x0{0,4}1[bB]);")
_FORBIDDEN = lazy_regex(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff\ufffe\uffff]")
_FORBIDDEN_REFERENCE = lazy_regex(
    r"&#(?:0{0,4}(?:[0-8]|1[124-9]|2\d|3[01]|6553[45])"
    r"|x0{0,4}(?i:[0-8bcef]|1[\da-f]|d[89a-f][\da-f]{2}|fff[ef]));"
)
_LONGEST_REFERENCE = 12
_ESCAPE_SIGN = "\u241b"
# The second is how pytest writes an escape, and the third how Surefire does.
_WRITTEN_ESCAPE = lazy_regex(rf"(?:{_ESCAPE_SIGN}|#x1B|&amp#27;)(?=\[)")


def xml_text(blocks: Iterable[bytes]) -> Iterator[str]:
    rest = iter(blocks)
    first = next(rest, b"")
    declared = match[1].decode() if (match := _DECLARED.match(first)) else ""
    held = ""
    for text in decode_blocks(chain([first], rest), declared=declared):
        text = held + text
        cut = text.rfind("&", -_LONGEST_REFERENCE)  # the next block may finish a reference
        text, held = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield _allowed(text)
    yield _allowed(held)


def without_colours(text: str) -> str:
    return without_escapes(_WRITTEN_ESCAPE.sub("\x1b", text).encode()).decode()


def _allowed(text: str) -> str:
    if "\x1b" in text or "&#" in text:
        text = _FORBIDDEN_REFERENCE.sub("", _ESCAPE.sub(_ESCAPE_SIGN, text))
    return _FORBIDDEN.sub("", text)
