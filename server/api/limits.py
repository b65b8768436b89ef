"""Keeps one caller from taking the server's time or memory."""

import asyncio
import math
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import zstandard
from litestar.types import ASGIApp, Receive, ReceiveMessage, Scope, Send

from firstfault.core.errors import InputError, Unavailable
from firstfault.server.errors import HttpError, retry_after
from firstfault.transport.ingest import MAX_BODY_BYTES, MAX_DECOMPRESSED_BYTES

REQUEST_BYTES = 16_000  # what any request counts for, besides its content
BURST_SECONDS = 5.0
TURNS_PER_SECOND = 40  # so 120 live jobs keep their agents' own pace
LONGEST_TURN_SECONDS = 15.0  # past the next heartbeat, which then takes the text along
BODY_SECONDS = 60.0
MAX_HELD_BYTES = 256 * 1024 * 1024  # of all bodies that are arriving or waiting


class Rates:
    """A token bucket for each caller. A size is known only after the work, so a bucket may go into debt."""

    def __init__(self, bytes_per_second: float, clock: Callable[[], float]) -> None:
        self._rate, self._clock = bytes_per_second, clock
        self._paid_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def admit(self, caller: str) -> None:
        now = self._clock()
        if (wait := self._paid_until.get(caller, now) - now - BURST_SECONDS) > 0:
            reason = f"over the limit of {self._rate / 1e6:g} MB/s (server.ingest_mb_per_second)"
            raise HttpError(429, reason, retry_after(wait))
        self.charge(caller, REQUEST_BYTES)

    def charge(self, caller: str, size: int) -> None:
        with self._lock:
            now = self._clock()
            self._paid_until[caller] = max(self._paid_until.get(caller, now), now) + size / self._rate


class RequestSpacing:
    """Spaces out routine requests, which cost about the same whatever they hold. Errors wait for no turn."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._last = clock, -math.inf

    def seconds_to_next(self) -> int:
        now = self._clock()
        self._last = min(max(self._last + 1 / TURNS_PER_SECOND, now), now + LONGEST_TURN_SECONDS)
        return int(self._last - now)


class BodyLimits:
    """Middleware that limits how long a body may take, and how much all of a route's bodies hold together."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._held: Counter[str] = Counter()  # bytes, by route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size, deadline = 0, asyncio.get_running_loop().time() + BODY_SECONDS

        async def next_part() -> ReceiveMessage:
            nonlocal size
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    message = await receive()
                if message["type"] == "http.request":
                    size += len(message["body"])
                    self._held[scope["path_template"]] += len(message["body"])
                    if self._held[scope["path_template"]] > MAX_HELD_BYTES:
                        raise Unavailable("the server is busy")
                    return message
            raise HttpError(408, f"the body did not arrive within {BODY_SECONDS:g} seconds")

        try:
            await self._app(scope, next_part, send)
        finally:
            if size:
                self._held[scope["path_template"]] -= size


def new_decompressor() -> zstandard.ZstdDecompressor:
    return zstandard.ZstdDecompressor(max_window_size=MAX_DECOMPRESSED_BYTES)


def decompress(body: bytes) -> bytes:
    content = decompress_start(new_decompressor(), body, MAX_DECOMPRESSED_BYTES + 1)
    if len(content) > MAX_DECOMPRESSED_BYTES:
        raise HttpError(413, f"the body expands to over {MAX_DECOMPRESSED_BYTES:,} bytes")
    return content


def decompress_start(decompressor: zstandard.ZstdDecompressor, body: bytes, size: int) -> bytes:
    try:
        with decompressor.stream_reader(body, read_size=MAX_BODY_BYTES, read_across_frames=True) as reader:
            return reader.read(size)
    except zstandard.ZstdError as error:
        raise InputError(f"the body is not valid zstd: {error}") from error
