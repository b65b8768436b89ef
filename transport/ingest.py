"""Calls to a firstfault server, and the ingest API's wire format."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import TypeVar

import httpx
import msgspec
import zstandard

from firstfault.core.answers.status import Accepted
from firstfault.core.bounds import batched
from firstfault.core.errors import InputError, Unavailable
from firstfault.core.events import codec
from firstfault.core.events.jobs import is_routine
from firstfault.core.messages import Event
from firstfault.core.text.decoding import printable
from firstfault.transport.http import failure

T = TypeVar("T")

PATH = "/api/v1/events"
# The body is a MessagePack array that holds each encoded event as a binary string.
MEDIA_TYPE = "application/vnd.firstfault.events+msgpack"
MAX_BODY_BYTES = 8 * 1024 * 1024
MAX_DECOMPRESSED_BYTES = 16 * 1024 * 1024
MAX_EVENTS = 5_000
BACKGROUND = "u=7"  # the Priority of a request that may wait a moment, as in RFC 9218

COVER_PATH = "/api/v1/quarantine/cover"
COVER_SECONDS = 5.0  # that the agent waits for an answer there
STOP_PATH = "/api/v1/stop"

_BATCH_BYTES = MAX_BODY_BYTES // 2
_TIMEOUT = httpx.Timeout(15.0, connect=3.0)


class _Problem(msgspec.Struct):
    error: str


class ServerClient:
    """It tries nothing twice."""

    bad_input: Collection[int] = ()  # statuses that become `InputError`

    def __init__(self, url: str, token: str | None = None, timeout: float | httpx.Timeout = _TIMEOUT) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"{url!r} is not a server's address: {error}") from error
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("the server's token holds characters that no token has; copy it again")
        self._name = f"{address.scheme}://{address.netloc.decode()}"
        self._client = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            timeout=timeout,
            # Loading the certificates is slow, and plain HTTP has no use for them.
            verify=address.scheme == "https",
            # Runners often have a proxy set, which cannot reach their own loopback.
            trust_env=not is_loopback(address.host),
        )

    def request(
        self, path: str, body: bytes | None, headers: dict[str, str], query: Mapping[str, str] | None = None
    ) -> httpx.Response:
        """Return a success. With a body, even an empty one, this is a POST."""
        method = "GET" if body is None else "POST"
        try:
            response = self._client.request(method, path, content=body, headers=headers, params=query)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"the server's address or a name is not valid: {error}") from error
        except httpx.RequestError as error:
            raise Unavailable(f"no answer from {self._name}: {str(error) or type(error).__name__}") from error
        if response.is_success:
            return response
        reason = response.reason_phrase
        if response.has_redirect_location:
            reason = f"it has moved to {response.headers['Location']}"
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            reason = msgspec.json.decode(response.content, type=_Problem).error
            if response.status_code in self.bad_input:
                raise InputError(printable(reason))
        message = f"{self._name} answered {response.status_code}: {printable(reason[:500])}"
        raise failure(response, message, time.time())

    def read(self, response: httpx.Response, answer: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=answer)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self.stranger() from error

    def stranger(self) -> Unavailable:
        """A proxy's sign-in page says 200 too."""
        return Unavailable(f"{self._name} answered, but not as a firstfault server does")

    def close(self) -> None:
        self._client.close()


class IngestClient(ServerClient):
    """A `Publisher`. After an error some of the events may be stored; repeating is safe."""

    _gather_seconds = 0  # as the server last asked

    def publish(self, events: Sequence[Event]) -> float:
        headers = ingest_headers(events, server_is_busy=self._gather_seconds > 0)
        for batch in batched(map(codec.encode, events), _BATCH_BYTES, MAX_EVENTS, len):
            body = zstandard.compress(msgspec.msgpack.encode(batch), 1)
            answer = self.read(self.request(PATH, body, headers), Accepted)
            if answer.accepted != len(batch):
                raise self.stranger()
            self._gather_seconds = answer.gather_seconds
        return self._gather_seconds


def ingest_headers(events: Sequence[Event], *, server_is_busy: bool) -> dict[str, str]:
    headers = {"Content-Type": MEDIA_TYPE, "Content-Encoding": "zstd"}
    if server_is_busy and all(map(is_routine, events)):
        headers["Priority"] = BACKGROUND
    return headers


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
