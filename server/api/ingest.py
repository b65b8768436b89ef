"""POST /api/v1/events. A request is checked whole, and answered only once its events are durable."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated

import msgspec
from msgspec.structs import replace

from firstfault.core.answers.status import Accepted
from firstfault.core.errors import InputError
from firstfault.core.events.jobs import MAX_CHUNK_BYTES, JobEvent, LogChunk
from firstfault.core.identity import runner_prefix
from firstfault.core.processing import Publisher
from firstfault.core.settings.server import ServerSettings
from firstfault.core.text.redaction import Redactor
from firstfault.producers.chunking import split_lines
from firstfault.producers.files.junit.events import JUnitEvent, redacted
from firstfault.server.api.batching import Batcher
from firstfault.server.api.event_checks import checked_event
from firstfault.server.api.limits import Rates, RequestSpacing, decompress, decompress_start, new_decompressor
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.auth.access import Access, Caller, CallerRequest, media_type
from firstfault.server.auth.job_tokens import confined, renamed_streams
from firstfault.server.errors import HttpError
from firstfault.transport.ingest import BACKGROUND, MAX_DECOMPRESSED_BYTES, MAX_EVENTS, MEDIA_TYPE, PATH

_THREADS = 32
# Checking less than this takes no longer than handing it to a thread.
_SMALL_BYTES = 32 * 1024
_PAYLOADS = msgspec.msgpack.Decoder(Annotated[list[bytes], msgspec.Meta(max_length=MAX_EVENTS)])


def ingest_routes(
    publisher: Publisher,
    access: Access,
    settings: ServerSettings,
    clock: Callable[[], float] = time.monotonic,
) -> Routes:
    rates = Rates(settings.ingest_mb_per_second * 1e6, clock)
    spacing = RequestSpacing(clock)
    # Its own threads: while the event log stalls, the health check must still get one.
    threads = ThreadPoolExecutor(_THREADS, "ingest")
    batcher = Batcher(publisher)
    decompressor = new_decompressor()  # only for the event loop's thread

    def payloads_of(content: bytes, caller: Caller) -> list[bytes]:
        rates.charge(caller.name, len(content))
        try:
            return _PAYLOADS.decode(content)
        except msgspec.DecodeError as error:
            raise InputError(f"the body is not an array of at most {MAX_EVENTS} events: {error}") from error

    def store_large(body: bytes, compressed: bool, caller: Caller) -> int:
        try:
            content = decompress(body) if compressed else body
        except HttpError:
            rates.charge(caller.name, MAX_DECOMPRESSED_BYTES)  # the work was done all the same
            raise
        payloads = payloads_of(content, caller)
        publisher.publish(list(_admitted(payloads, caller)))
        return len(payloads)

    async def store(body: bytes, compressed: bool, routine: bool, caller: Caller) -> int:
        may_be_small = compressed and len(body) < _SMALL_BYTES
        start = decompress_start(decompressor, body, _SMALL_BYTES) if may_be_small else body
        if len(start) >= _SMALL_BYTES:
            return await asyncio.wrap_future(threads.submit(store_large, body, compressed, caller))
        payloads = payloads_of(start, caller)
        await batcher.publish(partial(_admitted, payloads, caller), routine=routine)
        return len(payloads)

    @api_route("POST", PATH, access.guard, raw_body=MEDIA_TYPE)
    async def send_events(request: CallerRequest) -> Accepted:
        """Store an array of events about jobs, either plain or in zstd."""
        encoding = request.headers.get("content-encoding", "identity").strip().lower()
        if media_type(request) != MEDIA_TYPE or encoding not in ("identity", "zstd"):
            raise HttpError(415, f"the body must be {MEDIA_TYPE}, either plain or in zstd")
        rates.admit(request.user.name)
        routine = request.headers.get("priority") == BACKGROUND
        count = await store(await request.body(), encoding == "zstd", routine, request.user)
        return Accepted(count, spacing.seconds_to_next())

    return [send_events]


def _admitted(payloads: list[bytes], caller: Caller) -> Iterator[JobEvent]:
    events = []
    for number, payload in enumerate(payloads, 1):
        try:
            events.append(checked_event(payload))
        except InputError as error:
            raise InputError(f"event {number} of the request: {str(error)[:300]}") from error
    if caller.job:
        events = [confined(event, caller.job) for event in events]
    else:
        for repo in {event.job.run.repo for event in events}:
            caller.require(repo, "write")
    return _redacted(events if caller.admin else [_as_runners(event) for event in events])


def _as_runners(event: JobEvent) -> JobEvent:
    """Lines are stored by their stream's id, so a runner must not be able to name the CI's own log."""
    prefix = runner_prefix()
    return renamed_streams(replace(event, trusted=False), lambda name: prefix + name.removeprefix(prefix))


def _redacted(events: Sequence[JobEvent]) -> Iterator[JobEvent]:
    """Nothing is remembered between requests, since a retry may reach any server in any order."""
    redactors: defaultdict[tuple[str, str], Redactor] = defaultdict(Redactor)
    for event in events:
        if not isinstance(event, LogChunk):
            yield redacted(event) if isinstance(event, JUnitEvent) else event
            continue
        masked = redactors[event.job.run.attempt_key, event.stream.id].redact(event.data)
        offset, line = event.offset, event.line
        # A mask can be longer than what it hides, so the chunk may no longer fit.
        for data in split_lines(masked):
            if len(data) > MAX_CHUNK_BYTES:
                raise InputError(f"line {line} has over {MAX_CHUNK_BYTES} bytes once its secrets are masked")
            yield replace(event, offset=offset, line=line, data=data)
            if len(data) < len(masked):  # most chunks stay whole, and need no count
                offset, line = offset + len(data), line + data.count(b"\n")
