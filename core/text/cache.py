"""Compiled patterns and parsed rule files, kept between processes since they are slow to make."""

import hashlib
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import msgspec

T = TypeVar("T")


class PatternCache(Protocol):
    """Keeps compiled patterns between processes. It may forget, but never returns damaged bytes."""

    def load(self, key: str) -> bytes | None: ...

    def store(self, key: str, compiled: bytes) -> None: ...


_cache: PatternCache | None = None


def use_cache(cache: PatternCache | None) -> None:
    global _cache
    _cache = cache


def cached(source: str, make: Callable[[], T], dump: Callable[[T], bytes], load: Callable[[bytes], T]) -> T:
    """`source` is all that the result depends on. `load` may refuse what was stored, with ValueError."""
    if _cache is None:
        return make()
    key = hashlib.sha256(source.encode()).hexdigest()
    if stored := _cache.load(key):
        with suppress(ValueError):
            return load(stored)
    made = make()
    _cache.store(key, dump(made))
    return made


def shipped_toml(text: str) -> dict[str, Any]:
    """Parse one of our own files. A user's may hold secrets, which must not reach the disk."""
    return cached(text, lambda: tomllib.loads(text), msgspec.msgpack.encode, msgspec.msgpack.decode)
