"""A line's shape: a hash that stays equal when numbers, times, ids and temporary names change."""

import zlib
from functools import lru_cache

_MAX_BYTES = 300
_PLAIN = bytes(
    ord("0") if chr(byte) in "0123456789" else byte if byte > 127 or chr(byte).isidentifier() else ord(" ")
    for byte in range(256)
)


def shape(line: bytes) -> int:
    return _hash_words(line[:_MAX_BYTES].translate(_PLAIN))


@lru_cache(maxsize=4096)
def _hash_words(plain: bytes) -> int:
    words = [word for word in plain.split() if b"0" not in word and not word.startswith(b"tmp")]
    return zlib.crc32(b" ".join(words))
