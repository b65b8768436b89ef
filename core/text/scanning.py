"""Finds many patterns in one pass of hyperscan, so that Python looks only at the places that matter."""

import threading
from collections.abc import Callable, Sequence

import hyperscan

from firstfault.core.text.cache import cached

Span = tuple[int, int]


class Scanner:
    """Patterns in which `^` and `$` match at lines. They are compiled on first use. Safe across threads."""

    def __init__(self, patterns: Sequence[bytes], *, secret: bool = False) -> None:
        self._patterns = list(patterns)
        self._load = _compile if secret else _load_or_compile  # the cache is on disk
        self._database: hyperscan.Database | None = None
        self._compiling = threading.Lock()
        self._thread = threading.local()

    def matches(self, text: bytes) -> tuple[list[int], list[int]]:
        """Return the pattern and the end of every match. Matches may overlap, and come in no fixed order."""
        patterns: list[int] = []
        ends: list[int] = []

        def on_match(pattern: int, _from: int, to: int, _flags: int, _context: object) -> None:
            patterns.append(pattern)
            ends.append(to)

        self._run(text, on_match)
        return patterns, ends

    def _run(self, text: bytes, on_match: Callable[[int, int, int, int, object], None]) -> None:
        if text and self._patterns:
            database = self._database or self._compiled()
            if not hasattr(self._thread, "scratch"):
                self._thread.scratch = hyperscan.Scratch(database)
            database.scan(text, on_match, scratch=self._thread.scratch)

    def _compiled(self) -> hyperscan.Database:
        with self._compiling:
            if self._database is None:
                self._database = self._load(self._patterns)
            return self._database


def _load_or_compile(patterns: list[bytes]) -> hyperscan.Database:
    return cached(repr(patterns), lambda: _compile(patterns), hyperscan.dumpb, _load)


def _load(compiled: bytes) -> hyperscan.Database:
    try:
        return hyperscan.loadb(compiled, hyperscan.HS_MODE_BLOCK)
    except hyperscan.error as error:
        raise ValueError("compiled by another version, or for another machine with this home") from error


def _compile(patterns: list[bytes]) -> hyperscan.Database:
    database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
    database.compile(expressions=patterns, ids=list(range(len(patterns))), flags=hyperscan.HS_FLAG_MULTILINE)
    return database
