"""Fetching a series of losses from a file, standard input or a URL."""

import gzip
import io
import os
import sys
import zlib
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import zstandard

from firstfault.core.errors import InputError
from firstfault.core.losses import Series
from firstfault.core.settings.precision import Comparison, LossPattern
from firstfault.streams.precision.files import parse_series

MAX_BYTES = 1 << 30  # after unpacking
_BLOCK = 1 << 20
_TIMEOUT = 30.0


def load_series(
    source: str, *, metric: str = "", training: int | None = None, patterns: tuple[LossPattern, ...] = ()
) -> Series:
    """Read `-`, an http(s) URL or a path. Any of them may hold gzip or zstd."""
    try:
        data = _unpacked(_download(source) if is_url(source) else _read(source))
        return parse_series(data, metric=metric, training=training, patterns=patterns)
    except InputError as error:
        raise InputError(f"cannot read {shown(source)}: {error}") from error


def reading_notes(source: str, series: Series, rules: Comparison) -> list[str]:
    notes = list(series.notes)
    if series.counted and not rules.log_every:
        notes.append("no step numbers, so its losses are taken in order; see --log-every")
    return [f"{shown(source)}: {note}" for note in notes]


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def shown(source: str) -> str:
    """Name a source in a message. A URL loses its password and query, which may hold a signature."""
    if not is_url(source):
        return "standard input" if source == "-" else source
    scheme, _, rest = source.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def _read(source: str) -> bytes:
    try:
        if source == "-":
            return _bounded(sys.stdin.buffer)
        with Path(source).open("rb") as file:
            return _bounded(file)
    except OSError as error:
        raise InputError(error.strerror) from error


def _bounded(file: IO[bytes] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while block := file.read(_BLOCK):
        _append(content, block)
    return content.getvalue()


def _append(content: io.BytesIO, block: bytes) -> None:
    content.write(block)
    if content.tell() > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES >> 20} MB")


def _unpacked(data: bytes) -> bytes:
    try:
        if data.startswith(b"\x1f\x8b"):
            return _bounded(gzip.GzipFile(fileobj=io.BytesIO(data)))
        if data.startswith(zstandard.FRAME_HEADER):
            return _unzstd(data)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"it is damaged: {error}") from error
    if data.startswith(b"PK\x03\x04"):
        raise InputError("it is a zip archive or a spreadsheet; unpack it, or save it as CSV")
    return data


def _unzstd(data: bytes) -> bytes:
    """The library's stream reader takes a cut file for a shorter one, and a cut baseline could pass."""
    content, frame = io.BytesIO(), zstandard.ZstdDecompressor().decompressobj()
    for start in range(0, len(data), 1024):  # small steps, since a few bytes can unpack to megabytes
        block = data[start : start + 1024]
        while block:
            if frame.eof:
                frame = zstandard.ZstdDecompressor().decompressobj()
            _append(content, frame.decompress(block))
            block = frame.unused_data
    if not frame.eof:
        raise EOFError("it ends too soon")
    return content.getvalue()


def _download(url: str) -> bytes:
    import httpx

    content = io.BytesIO()
    try:
        # httpx drops the Authorization header when a redirect leaves the origin.
        with (
            httpx.Client(follow_redirects=True, timeout=_TIMEOUT) as client,
            client.stream("GET", url, headers=_credentials(url)) as response,
        ):
            if not response.is_success:
                raise InputError(f"the server answered {response.status_code} {response.reason_phrase}")
            for block in response.iter_bytes():
                _append(content, block)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise InputError(str(error) or type(error).__name__) from error
    return content.getvalue()


def _credentials(url: str) -> dict[str, str]:
    """The token is for our own server only."""
    token, server = (os.environ.get(f"FIRSTFAULT_{name}", "").strip() for name in ("TOKEN", "SERVER"))
    ours = token and server and _origin(url) == _origin(server)
    return {"Authorization": f"Bearer {token}"} if ours else {}


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
