"""Bytes from outside become text here, at the edge. Everything after it sees UTF-8."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

from firstfault.core.errors import InputError
from firstfault.core.text.regexes import lazy_regex

_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Each further candidate would take some short texts from these. Others have to be named.
_LEGACY = ("gb18030", "cp1252")
_SAMPLE_BYTES = 64 * 1024
_ASCII = bytes(range(128))
_PHRASE = lazy_regex(rb"[ -~]{0,8}(?:[\x80-\xff][ -~]{0,8})++")


def decode_file(data: bytes) -> str:
    """Return a saved file's text with no byte order mark and with `\\n` for `\\r\\n`."""
    return "".join(decode_blocks([data])).lstrip("\ufeff").replace("\r\n", "\n")


def decode_blocks(blocks: Iterable[bytes], encoding: str | None = None, declared: str = "") -> Iterator[str]:
    """Decode a saved file. `encoding` is what the user says, and `declared` what the file says of itself."""
    rest = iter(blocks)
    sample: list[bytes] = []
    for block in rest:
        if not (sample or encoding) and block.isascii() and b"\0" not in block:
            yield block.decode()  # it reads the same in any encoding, and says nothing about the rest
            continue
        sample.append(block)
        if sum(map(len, sample[1:])) >= _SAMPLE_BYTES:
            break
    if sample:
        encoding = encoding or _detect(b"".join(sample), declared)
        yield from codecs.iterdecode(chain(sample, rest), encoding, errors="replace")


def checked_encoding(name: str) -> str:
    try:
        b"a".decode(name, errors="replace")
    except (LookupError, ValueError):
        raise InputError(f"{name!r} is no text encoding; try utf-8, gb18030, cp1252 or utf-16-le") from None
    return name


def encodable(name: str) -> str:
    """A name, an argument or an error's message may hold bytes that are not UTF-8. No event takes those."""
    return name.encode(errors="replace").decode()


def printable(text: str) -> str:
    """Names come from CI, and must not drive the terminal."""
    return "".join(filter(str.isprintable, text))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _detect(sample: bytes, declared: str) -> str:
    if b"\0" not in sample and _is_utf8(sample):
        return "utf-8"
    import chardet  # slow to load
    from chardet.registry import lookup_encoding

    # A declaration stays as it was when a file is saved again, so it is only a candidate.
    named = lookup_encoding(declared)
    legacy = (named,) if named and not named.startswith("utf") else _LEGACY
    found = chardet.detect(
        _evidence(sample),
        include_encodings=_UNICODE + legacy,
        no_match_encoding="utf-8",
        max_bytes=_SAMPLE_BYTES,
    )
    return found["encoding"] or "utf-8"


def _is_utf8(sample: bytes) -> bool:
    """For chardet, one cut line rules it out. But a few characters of GB18030 are valid by chance."""
    valid = sample.decode(errors="ignore").encode()
    return valid == sample or _count_others(valid) > 8 + 4 * (len(sample) - len(valid))


def _evidence(sample: bytes) -> bytes:
    """The line with most other bytes, which all the ASCII would drown. UTF-16 has NULs, and no lines yet."""
    if b"\0" in sample:
        return sample.replace(b"\x1b", b" ")  # or colours pass for binary data
    return b" ".join(_PHRASE.findall(max(sample.splitlines(), key=_count_others)))


def _count_others(data: bytes) -> int:
    return len(data.translate(None, _ASCII))
