"""Finds the few interesting lines of a large text in one pass."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import itemgetter

import numpy as np

from firstfault.core.text.regexes import lazy_regex
from firstfault.core.text.scanning import Scanner

_LINE_THEN_PATTERN = itemgetter(1, 0)
# Depending on the line before, Vectorscan 5.4.12 misses patterns such as `^ *ok` on lines indented by one
# space. It does not if they may also start after bytes that UTF-8 never holds. (HS_FLAG_SOM_LEFTMOST
# cures it too, but crashes on `^ *[0-9]+\) `.)
_BEFORE_INDENT = lazy_regex(rb"(?:^|(?<=[|:()]))\^(?=(?: |\\t|\[[^\]]+\])[*+])")
_LINE_START = rb"(?:^|[\\xc0\\xc1\\xf5-\\xff])"


class LineScanner(Scanner):
    """Patterns over UTF-8.

    A pattern must not match across a newline (`\\s` and `[^x]` can), or what it finds would depend on
    where chunks were cut.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        super().__init__([_BEFORE_INDENT.sub(_LINE_START, pattern.encode()) for pattern in patterns])

    def scan(self, text: bytes) -> list[tuple[int, int, int]]:
        """Return (pattern index, line start, line end), once per pattern and line.

        They come in order of line, then of pattern. `text[start:end]` is the line without its newline.
        """
        found: dict[tuple[int, int, int], None] = {}  # unlike a set, it stays nearly sorted
        start, end = 0, -1

        def on_match(pattern: int, _from: int, to: int, _flags: int, _context: object) -> None:
            nonlocal start, end
            if not start < to <= end + 1:
                start, end = text.rfind(b"\n", 0, to - 1) + 1, line_end(text, to - 1)
            found[pattern, start, end] = None

        self._run(text, on_match)
        return sorted(found, key=_LINE_THEN_PATTERN)

    def scan_lines(self, text: bytes, lines: Mapping[int, int]) -> list[tuple[int, int, int]]:
        """Scan only some lines, in the order given. `lines` holds the end of each, by its start."""
        if not lines:
            return []
        parts = [text[start:end] + b"\n" for start, end in lines.items()]
        starts = dict(zip(accumulate(map(len, parts), initial=0), lines, strict=False))
        return [(pattern, starts[at], lines[starts[at]]) for pattern, at, _ in self.scan(b"".join(parts))]


def line_end(text: bytes, at: int) -> int:
    end = text.find(b"\n", at)
    return len(text) if end < 0 else end


def count_lines(text: bytes) -> int:
    """Count newlines. On a long text, numpy is several times faster than `bytes.count`."""
    if len(text) < 8192:
        return text.count(b"\n")
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
