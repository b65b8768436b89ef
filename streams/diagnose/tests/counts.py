"""Counts failed tests exactly where there is no room for their ids."""

from collections.abc import Iterable
from hashlib import blake2b

from msgspec import Struct

from firstfault.core.failures import ID_BYTES


class HashedTests(Struct, frozen=True, array_like=True):
    count: int
    digest: str  # equal for the same tests, in any order
    hashes: bytes = b""  # of each; the first thing to go if there is no room


def hash_of(test: str) -> bytes:
    return blake2b(test.encode(), digest_size=ID_BYTES).digest()


def hashed(hashes: Iterable[bytes]) -> HashedTests:
    joined = b"".join(sorted(set(hashes)))
    return HashedTests(len(joined) // ID_BYTES, blake2b(joined, digest_size=8).hexdigest(), joined)
