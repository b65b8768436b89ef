"""Fetching a series of losses from a file, a folder, standard input or a URL."""

import os
import re
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from msgspec.structs import replace

from firstfault.cli import pattern_cache
from firstfault.cli.config import load_settings
from firstfault.core.errors import InputError
from firstfault.core.losses import Series
from firstfault.core.settings.precision import LossPattern
from firstfault.core.text.decoding import printable
from firstfault.producers.files.logs import content
from firstfault.server.run_files import RunFiles
from firstfault.streams.diagnose.losses.files import parse_series

MAX_BYTES = 1 << 30  # after unpacking
_BLOCK = 1 << 20
_TIMEOUT = 30.0
_FILE_ENDING = re.compile(r"(_gt_loss)?(\.(txt|log|csv|tsv|jsonl?))?(\.gz|\.zst)?$", re.IGNORECASE)


def load_series(
    source: str,
    *,
    metric: str = "",
    training: int | None = None,
    patterns: tuple[LossPattern, ...] = (),
    vet: Callable[[str], str] = str,
) -> Series:
    """Read `-`, an http(s) URL or a path. Any file may hold gzip or zstd. `vet` may refuse one."""
    try:
        if source == "-" or is_url(source):
            return parse_series(_blocks(source), metric=metric, training=training, patterns=patterns)
        if not source:
            raise InputError("the path is empty")
        return RunFiles(lambda file: _blocks(vet(file)), metric, training, patterns).read(Path(source))
    except OSError as error:
        raise InputError(f"cannot read {error.filename or source}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"cannot read {shown(source)}: {error}") from error


class LossReader:
    """Reads by the case's settings, with the command's flags laid over them."""

    def __init__(self, args: Namespace, case: str, **flags: object) -> None:
        pattern_cache.install()
        settings = load_settings(args.config).precision
        flags |= {"metric": args.metric, "log_every": args.log_every}
        given = {name: value for name, value in flags.items() if value not in (None, ())}
        self.rules = replace(settings.comparison(case, args.hardware), **given)
        self._training, self._patterns = args.training, settings.patterns

    def read(self, source: str, needs_steps: bool = False) -> Series:
        series = load_series(
            source, metric=self.rules.metric, training=self._training, patterns=self._patterns
        )
        notes = list(series.notes)
        if series.counted and not self.rules.log_every:
            if needs_steps:
                raise InputError(f"{shown(source)} has no step numbers; give their spacing with --log-every")
            notes.append("no step numbers, so its losses are taken in order; see --log-every")
        for note in notes:
            print(printable(f"firstfault: {shown(source)}: {note}"), file=sys.stderr)
        return series


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def shown(source: str) -> str:
    """Name a source in a message. A URL loses its password and query, which may hold a signature."""
    if not is_url(source):
        return "standard input" if source == "-" else source
    scheme, _, rest = source.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def case_name(file_name: str) -> str:
    return _FILE_ENDING.sub("", file_name)


def unpacked(file: IO[bytes]) -> Iterator[bytes]:
    blocks = _bounded(content.blocks(lambda: file, "it"))
    first = next(blocks, b"")
    if first.startswith(b"PK\x03\x04"):
        raise InputError("it is a zip archive or a spreadsheet; unpack it, or save it as CSV")
    return chain([first], blocks)


def _blocks(source: str) -> Iterator[bytes]:
    try:
        with _opened(source) as file:
            yield from unpacked(file)
    except OSError as error:
        raise InputError(error.strerror) from error


@contextmanager
def _opened(source: str) -> Iterator[IO[bytes]]:
    """What can be read only once is copied, since its first bytes are read twice."""
    if source != "-" and not is_url(source) and Path(source).is_file():
        with Path(source).open("rb") as file:
            yield file
    else:
        with tempfile.SpooledTemporaryFile(_BLOCK) as copy:
            for block in _bounded(_download(source) if is_url(source) else _piped(source)):
                copy.write(block)
            copy.seek(0)
            yield copy


def _piped(source: str) -> Iterator[bytes]:
    if source == "-" and sys.stdin is None:
        raise InputError("it is closed")
    with nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as pipe:
        yield from iter(partial(pipe.read, _BLOCK), b"")


def _bounded(blocks: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        if (size := size + len(block)) > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES >> 20:,} MiB")
        yield block


def _download(url: str) -> Iterator[bytes]:
    import httpx

    try:
        # httpx drops the Authorization header when a redirect leaves the origin.
        with (
            httpx.Client(follow_redirects=True, timeout=_TIMEOUT) as client,
            client.stream("GET", url, headers=_credentials(url)) as response,
        ):
            if not response.is_success:
                raise InputError(f"the server answered {response.status_code} {response.reason_phrase}")
            yield from response.iter_bytes()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise InputError(str(error) or type(error).__name__) from error


def _credentials(url: str) -> dict[str, str]:
    """The token is for our own server only."""
    token, server = (os.environ.get(f"FIRSTFAULT_{name}", "").strip() for name in ("TOKEN", "SERVER"))
    ours = token and server and _origin(url) == _origin(server)
    return {"Authorization": f"Bearer {token}"} if ours else {}


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
