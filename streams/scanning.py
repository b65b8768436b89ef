"""Finds the few interesting lines of a large text in one pass, with hyperscan."""

import hashlib
import threading
from collections.abc import Sequence
from typing import Protocol

import hyperscan


class PatternCache(Protocol):
    """Keeps compiled patterns between processes. It may forget, but never returns damaged bytes."""

    def load(self, key: str) -> bytes | None: ...

    def store(self, key: str, compiled: bytes) -> None: ...


_cache: PatternCache | None = None


def use_cache(cache: PatternCache | None) -> None:
    """Make scanners that are not compiled yet look in `cache` first."""
    global _cache
    _cache = cache


class LineScanner:
    """Patterns over bytes, in which `^` and `$` match at lines. Safe across threads.

    A pattern must not match across a newline (`\\s` and `[^x]` can), or what it finds would depend on
    where chunks were cut.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [pattern.encode() for pattern in patterns]
        self._database: hyperscan.Database | None = None
        self._compiling = threading.Lock()
        self._thread = threading.local()

    def scan(self, text: bytes) -> list[tuple[int, int, int]]:
        """Return (pattern index, line start, line end), once per pattern and line.

        They come in order of line, then of pattern. `text[start:end]` is the line without its newline.
        """
        if not text or not self._patterns:
            return []
        found: set[tuple[int, int, int]] = set()
        start, end = 0, -1

        def on_match(pattern: int, _from: int, to: int, _flags: int, _context: object) -> None:
            nonlocal start, end
            if not start < to <= end + 1:
                start = text.rfind(b"\n", 0, to - 1) + 1
                end = text.find(b"\n", to - 1)
                if end < 0:
                    end = len(text)
            found.add((start, pattern, end))

        database = self._database or self._compiled()
        database.scan(text, match_event_handler=on_match, scratch=self._scratch(database))
        return [(pattern, start, end) for start, pattern, end in sorted(found)]

    def _scratch(self, database: hyperscan.Database) -> hyperscan.Scratch:
        scratch: hyperscan.Scratch | None = getattr(self._thread, "scratch", None)
        if scratch is None:
            scratch = self._thread.scratch = hyperscan.Scratch(database)
        return scratch

    def _compiled(self) -> hyperscan.Database:
        with self._compiling:
            if self._database is None:
                self._database = _load_or_compile(self._patterns)
            return self._database


def _load_or_compile(patterns: list[bytes]) -> hyperscan.Database:
    if _cache is None:
        return _compile(patterns)
    key = hashlib.sha256(repr(patterns).encode()).hexdigest()
    if compiled := _cache.load(key):
        try:
            return hyperscan.loadb(compiled, hyperscan.HS_MODE_BLOCK)
        except hyperscan.error:
            pass  # compiled by another version, or for another machine that shares the home folder
    database = _compile(patterns)
    _cache.store(key, hyperscan.dumpb(database))
    return database


def _compile(patterns: list[bytes]) -> hyperscan.Database:
    database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
    database.compile(expressions=patterns, ids=list(range(len(patterns))), flags=hyperscan.HS_FLAG_MULTILINE)
    return database
