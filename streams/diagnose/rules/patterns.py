"""Rule patterns are RE2, which takes time linear in the text whatever the pattern."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import re2  # type: ignore[import-untyped]

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.scanning import line_end

# RE2's worst case is the size of the program times the length of the text, so the size is capped.
MAX_PROGRAM = 1_000

_GROUP_NAME = lazy_regex(r"(?<!\\)\(\?P?<\w+>")
_BEYOND_THE_LINE = lazy_regex(r"(?<!\\)(?:\\\\)*(?:\\[AzC]|\(\?[a-zA-Z]*-[a-zA-Z]*m)")
_OPEN_ENDING = lazy_regex(r"(?<!\\)\+(?=\)?$)")


def _options(*, capture: bool) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_nl = True
    options.never_capture = not capture
    options.max_mem = 32 << 20
    return options


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Any:
    return re2.compile(f"(?m){pattern}".encode(), _options(capture=True))


def check_pattern(pattern: str) -> None:
    """Raise ValueError, with the reason, for a pattern that no rule may have."""
    try:
        compiled = _compiled(pattern)
        _finder(f"(?:{pattern})")
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ValueError(f"is not valid RE2, which has no look-around or back-references: {reason}") from None
    if compiled.programsize > MAX_PROGRAM:
        raise ValueError("is too complex; split it, or write * or + for a counted repeat such as {500}")
    if _BEYOND_THE_LINE.search(pattern):
        raise ValueError("looks beyond its line; write ^ and $ for the line's ends")
    if compiled.search(b""):
        raise ValueError("matches an empty line")


def capture_names(pattern: str) -> set[str]:
    return {name.decode() for name in _compiled(pattern).groupindex}


def captures(pattern: str, line: str) -> dict[str, str] | None:
    """Return the named groups that caught something, or None if the line does not match."""
    found = _compiled(pattern).search(line.encode(errors="replace"))
    if found is None:
        return None
    groups = {name.decode(): value for name, value in found.groupdict().items() if value}
    return {name: value.decode(errors="replace").strip() for name, value in groups.items()}


def for_hyperscan(pattern: str) -> str:
    """Rewrite a pattern to find the same lines. A final `.+` would report a match at every byte."""
    return _GROUP_NAME.sub("(?:", _OPEN_ENDING.sub("", pattern))


class Re2Scanner:
    """Finds lines as `LineScanner` does, for patterns that nobody has vetted.

    Hyperscan scans faster, but some short patterns take it minutes to compile or match across lines.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        self._each = [_finder(pattern) for pattern in patterns]
        self._any = _finder("|".join(f"(?:{pattern})" for pattern in patterns))

    def scan(self, text: bytes) -> list[tuple[int, int, int]]:
        """Report only the first pattern that matches each line."""
        hits: list[tuple[int, int, int]] = []
        position = 0
        while self._each and position < len(text) and (found := self._any.search(text, position)):
            start, end = text.rfind(b"\n", 0, found.start()) + 1, line_end(text, found.start())
            line = text[start:end]
            hits += islice(((i, start, end) for i, each in enumerate(self._each) if each.search(line)), 1)
            position = end + 1
        return hits


def _finder(pattern: str) -> Any:
    return re2.compile(f"(?m){_GROUP_NAME.sub('(?:', pattern)}".encode(), _options(capture=False))
