"""The code that a log quotes for a frame or a diagnostic."""

import re
from collections.abc import Sequence

from firstfault.core.findings import SourcePlace

_UNDERLINE = re.compile(r"\s*~*\^[~^]*\s*")
_PYTEST_ENTRY = re.compile(r"\S+\.py:\d+: ?\w*")
_NEARBY = 12


def quoted_code(place: SourcePlace, excerpt: Sequence[str]) -> str:
    """Return nothing if the excerpt quotes none."""
    names_it = re.compile(rf'{re.escape(place.file)}(?:", line |:|\(){place.line}(?!\d)')
    named = (at for at, text in enumerate(excerpt) if names_it.search(text.replace("\\", "/")))
    return next(filter(None, (_code(excerpt, at, place.line).strip() for at in named)), "")


def _code(lines: Sequence[str], at: int, number: int) -> str:
    text, following, third, *_ = (*lines[at : at + 3], "", "")
    if 'File "' in text or f":{number}: in " in text:
        below = following[max(0, text.find('File "')) :]  # a launcher's prefix is as wide on both lines
        return below if below.startswith(" ") else ""
    if _PYTEST_ENTRY.fullmatch(text):
        return next((line[1:] for line in reversed(lines[:at]) if line.startswith(">")), "")
    if _UNDERLINE.fullmatch(third):
        return following
    rows = (line.partition(" | ") for line in lines[at + 1 : at + _NEARBY])  # as compilers and linters do
    return next((code for margin, _, code in rows if margin.strip(" >") == str(number)), "")
