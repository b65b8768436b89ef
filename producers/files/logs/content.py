"""Reads a file whatever its compression, and tells what it holds. Content decides, not the file's name."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Literal

import zstandard

from firstfault.core.errors import InputError
from firstfault.core.events.jobs import MAX_CHUNK_BYTES
from firstfault.core.text.decoding import decode_blocks
from firstfault.core.text.regexes import lazy_regex

Opener = Callable[[], IO[bytes]]
Kind = Literal["log", "junit", "binary"]

SAMPLE_BYTES = 64 * 1024
# With the part of a line that the last block left over, a block still makes a single chunk.
_BLOCK_BYTES = MAX_CHUNK_BYTES - 16 * 1024
# zstd can expand 32,768 times, and gives all that its input holds at once.
_ZSTD_INPUT_BYTES = 512
_GZIP = b"\x1f\x8b"
_ZSTD = lazy_regex(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_CONTROLS = bytes((*range(0x01, 0x07), *range(0x10, 0x1B), *range(0x1C, 0x20), 0x7F))
_JUNIT = lazy_regex(r"\s*(?:(?:<!--(?s:.*?)-->|<\?[^>]*+>|<![^>]*+>|\]>)\s*+)*+<(?:\w+:)?testsuites?[\s>/]")
_FORMATS = {
    "a tar archive": rb"(?s).{257}ustar(\x0000|  \x00)",
    "an archive inside another": rb"PK\x03\x04|\x1f\x8b|\x28\xb5\x2f\xfd",
    "packed in a format other than gzip, zstd and zip": rb"\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a",
    "binary data": rb"\x7fELF|\x89PNG|%PDF-|\xff\xd8\xff|GIF8[79]a|\x93NUMPY|SQLite format 3\x00",
}


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn every way in which reading can fail into an error that names the file."""
    try:
        yield
    except EOFError as error:
        raise InputError(f"{source} is cut short; download or copy it again") from error
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, zstandard.ZstdError, UnicodeError) as error:
        raise InputError(f"{source} is damaged: {error}") from error
    except (OSError, NotImplementedError) as error:
        raise InputError(f"cannot read {source}: {getattr(error, 'strerror', None) or error}") from error


def is_compressed(magic: bytes) -> bool:
    return magic.startswith(_GZIP) or bool(_ZSTD.match(magic))


def blocks(opener: Opener, source: str) -> Iterator[bytes]:
    """Yield the uncompressed content in blocks of bounded size."""
    with reading(source), opener() as file:
        magic = file.read(4)
        file.seek(0)
        if magic.startswith(_GZIP):
            with gzip.GzipFile(fileobj=file, mode="rb") as unpacked:
                yield from iter(partial(unpacked.read, _BLOCK_BYTES), b"")
        elif _ZSTD.match(magic):
            yield from _even(_unzstd(file))
        else:
            yield from iter(partial(file.read, _BLOCK_BYTES), b"")


def kind_of(sample: bytes) -> Kind:
    if any(re.match(magic, sample) for magic in _FORMATS.values()):
        return "binary"
    # A crash or a rotation leaves runs of NULs in real logs, so those count for neither side.
    text = "".join(decode_blocks([sample])).lstrip("\ufeff").replace("\0", "")
    encoded = text.encode()
    controls = len(encoded) - len(encoded.translate(None, _CONTROLS))
    if (sample and not sample.strip(b"\0")) or controls > max(2, len(text) * 0.04):
        return "binary"
    return "junit" if _JUNIT.match(text) else "log"


def describe_binary(sample: bytes) -> str:
    return next((name for name, magic in _FORMATS.items() if re.match(magic, sample)), "binary data")


def _unzstd(file: IO[bytes]) -> Iterator[bytes]:
    """The library's own reader takes a file that is cut short for a whole one."""
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    data = b""
    while data := data or file.read(_ZSTD_INPUT_BYTES):
        if frame.eof:
            frame = decompressor.decompressobj()
        yield frame.decompress(data)
        data = frame.unused_data
    if not frame.eof:
        raise EOFError


def _even(pieces: Iterator[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= _BLOCK_BYTES:
            yield bytes(held[:_BLOCK_BYTES])
            del held[:_BLOCK_BYTES]
    if held:
        yield bytes(held)
