"""GitHub Markdown in which text from logs and names from CI stay text."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import quote

from firstfault.core.text.decoding import shorten
from firstfault.core.text.public import for_the_public

_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SPECIAL = re.compile(r"[\\*_\[\]<>&~$`]")
# Escaping does not stop GitHub from linking these, or from notifying the people they name.
_AUTOLINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|(?<=www)(?=\.)|(?<=GH)(?=-\d)")
WORD_JOINER = "\u2060"
# A comment is written again for each verdict, in several sizes, and nearly all of its words stay the same.
_remembered = lru_cache(maxsize=2048)


def publishable(value: str) -> str:
    """Remove controls, characters that reverse the text after them, and whatever could be a secret."""
    return for_the_public(_INVISIBLE.sub("", value))


@_remembered
def text(value: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", re.sub(r"\s+", " ", publishable(value)))
    return _AUTOLINKED.sub(rf"\g<0>{WORD_JOINER}", escaped)


@_remembered
def code(value: str, limit: int = 160) -> str:
    value = shorten(" ".join(publishable(value).split()), limit)
    if not value:
        return ""
    ticks = "`" * (_longest_run(value) + 1)
    return f"{ticks} {value} {ticks}" if "`" in value else f"{ticks}{value}{ticks}"


@_remembered
def prose(words: str, limit: int = 160) -> str:
    """Render one language of a `Words`, where backticks mark code."""
    parts = publishable(words).split("`")  # whole, since a name may stand outside its value's backticks
    # Without the space, empty code would join the halves of a mention or a link, each harmless alone.
    return "".join(code(part, limit) or " " if index % 2 else text(part) for index, part in enumerate(parts))


def fence(lines: Iterable[str], kind: str = "text") -> str:
    body = publishable("\n".join(lines))
    ticks = "`" * max(3, _longest_run(body) + 1)
    return f"{ticks}{kind}\n{body}\n{ticks}"


@_remembered
def link(label: str, url: str) -> str:
    """`label` is Markdown. A URL that is not a web address gives the label alone."""
    if not url.startswith(("https://", "http://")):
        return label
    return f"[{label}]({quote(url, safe=':/?#&=%+,;@~')})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are Markdown on one line."""
    return "\n".join(map(_row, [header, ["---"] * len(header), *rows]))


def fold(summary: str, body: str) -> str:
    """`summary` is our own words, never text from CI."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _row(cells: Sequence[str]) -> str:
    # A pipe ends a cell even inside code, and a backslash before it could undo its escape.
    escaped = (cell.replace("\\|", f"\\{WORD_JOINER}|").replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"


def _longest_run(value: str) -> int:
    return max(map(len, re.findall("`+", value)), default=0)
