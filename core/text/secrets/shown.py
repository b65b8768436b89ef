"""Text as a terminal, a page or a comment shows it: without the bytes that could split a secret unseen."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import lru_cache

from firstfault.core.text import escapes
from firstfault.core.text.regexes import lazy_regex
from firstfault.core.text.scanning import Scanner, Span

# No class of characters: `re` skips ahead quickly only if each choice starts with a plain one.
_INVISIBLE = b"|".join(rb"\x%02x" % byte for byte in (*range(9), 11, 12, *range(14, 32), 127)) + (
    rb"|\xc2[\x80-\x9f\xad]|\xef\xbb\xbf"
    rb"|\xe2\x80[\x8b-\x8f\xaa-\xae]|\xe2\x81[\xa0-\xa9]"  # of no width, or a change of direction
)
# `repr` and JSON spell colours out too.
_SPELLED = rb"%b|\\(?:x1b|u001b|033)\[[0-9;]*[mK]" % escapes.SPELLED_COLOUR.encode()
# Progress bars print backspaces by the thousand, so a run of them is one match.
_OTHERS = rb"\xc2\x9b%b|\r|\x08\x08*+|%b|%b" % (escapes.PARAMETERS.encode(), _SPELLED, _INVISIBLE)
_STYLE = lazy_regex(escapes.STYLE.encode())
_CONTROL = lazy_regex(rb"%b|%b" % (escapes.TEXTLESS.encode(), _OTHERS))
# Links, titles and Jenkins's notes hold text of their own, which is stored but not shown.
_HIDDEN = lazy_regex(rb"%b|%b" % (escapes.ESCAPE.encode(), _OTHERS))
_HIDING = Scanner([rb"(?:%b|%b).*\n" % (_INVISIBLE, _SPELLED)])

Finder = Callable[[bytes], Iterable[Span]]


@lru_cache(maxsize=4)
def shown(line: bytes) -> bytes:
    """Carriage returns go too, which joins what a terminal wrapped."""
    return _HIDDEN.sub(b"", line)


def views(lines: bytes) -> list[bytes]:
    """Quickly return texts that together hold all that is stored or shown, each line in its place."""
    text = lines.replace(b"\r", b"").replace(b"\b", b"")
    text = _STYLE.sub(b"", text) if b"\x1b" in text else text
    parts, done = [], 0
    for end in sorted(_HIDING.matches(text)[1]):
        start = text.rfind(b"\n", 0, end - 1) + 1
        parts += [b"\n" * text.count(b"\n", done, start), shown(text[start:end])]
        done = end
    return [text, b"".join(parts)]


def spans_as_shown(line: bytes, find: Finder) -> list[Span]:
    """Search the line as it is shown. Return places in the line as it is."""
    if not (spans := list(find(shown(line)))):
        return []
    places, hidden = [0], [0]
    for found in _HIDDEN.finditer(line):
        places.append(found.start() - hidden[-1])
        hidden.append(hidden[-1] + len(found[0]))
    return [
        (start + hidden[bisect_right(places, start) - 1], end + hidden[bisect_right(places, end - 1) - 1])
        for start, end in spans
    ]


def spans_in_any_view(line: bytes, find: Finder) -> list[Span]:
    """A control may also be all that parts a secret from the word before it, or may hide one."""
    if shown(line) == line.rstrip(b"\r"):
        return list(find(line))
    apart = _CONTROL.sub(lambda found: b"\r" * len(found[0]), line)
    return [*find(apart), *spans_as_shown(line, find)]
