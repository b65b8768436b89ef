"""Everything that failed in a job. Its findings are a sample of this, chosen for people to read."""

import zlib
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Literal

import msgspec
from msgspec import Struct

from firstfault.core.identity import short_hash

ID_BYTES = 6  # among 50,000 tests, two share an id once in 200,000 jobs

FailureKind = Literal[
    "test",
    "diagnostic",  # of a compiler, a linter or a type checker
    "error",  # any other line that reports one
    "output",  # what a step printed after its tool had finished, or else its last line
    "status",  # an exit status other than 1
    "stop",  # the test runner did not run all of its tests
    "retried",  # the error of a test that was then tried again
]


class Failure(Struct, frozen=True, array_like=True, kw_only=True, dict=True):
    kind: FailureKind
    subject: str = ""  # a test's id, or a diagnostic's file
    error: str  # a hash of the message without its values; empty if no message was read
    values: tuple[float, ...] = ()  # the numbers in the message
    text: str
    line: int = 0  # where `text` stands
    lines: tuple[int, int] = (0, 0)
    files: tuple[str, ...] = ()  # of a test's traceback
    stream: str = ""
    step: str | None = None
    count: int = 1  # above 1, `error` is the digest of that many, which found no room

    @cached_property
    def id(self) -> bytes:
        """Equal for the same failure in another run, in any order and on any line."""
        values = [f"{value:.6g}" for value in self.values] if self.kind == "test" else []
        return bytes.fromhex(short_hash(self.kind, self.subject, self.error, *values, length=2 * ID_BYTES))


class FailureSet(Struct, frozen=True, omit_defaults=True):
    packed: bytes = b""
    whole: bool = False  # every failure was read, with its error
    # The findings that only quote a member, and that member's id. The others are failures of their own.
    quoted: dict[str, bytes] = {}

    @property
    def members(self) -> tuple[Failure, ...]:
        return members_of(self.packed)


def each_id(ids: bytes) -> list[bytes]:
    return [ids[at : at + ID_BYTES] for at in range(0, len(ids), ID_BYTES)]


def pack(failures: Iterable[Failure]) -> bytes:
    """Thousands of diagnostics say nearly the same, so they take little room once compressed."""
    listed = list(failures)
    return zlib.compress(msgspec.msgpack.encode(listed)) if listed else b""


def unpack(packed: bytes) -> tuple[Failure, ...]:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=tuple[Failure, ...]) if packed else ()


@lru_cache(maxsize=8)  # each processor asks again, and one set can take 10 MB
def members_of(packed: bytes) -> tuple[Failure, ...]:
    return unpack(packed)
