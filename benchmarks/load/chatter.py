"""Hundreds of running jobs from one thread, each on a connection of its own to the ingest API.

The requests are written by hand, since an HTTP client would take more of the machine than the server does.
"""

import asyncio
import random
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from urllib.parse import urlsplit

import msgspec
import zstandard

from benchmarks.load.jobs import next_job
from firstfault.core.answers.status import Accepted
from firstfault.core.events import codec
from firstfault.core.events.jobs import HEARTBEAT_SECONDS, CommandStarted, Heartbeat, LogChunk
from firstfault.core.identity import Stream, short_hash
from firstfault.core.messages import Event
from firstfault.producers.agent.pace import SendTimer, gathered
from firstfault.transport.ingest import PATH, ingest_headers

RAMP_SECONDS = HEARTBEAT_SECONDS


class Chatter:
    def __init__(self, url: str, lines: list[bytes], lines_per_second: int, obeys: bool = True) -> None:
        self._address, self._lines, self._chance = urlsplit(url), lines, random.Random(1)
        self._rate, self._added = lines_per_second, 0
        self._obeys = obeys  # a server that asks for fewer requests
        self.bytes_sent = 0
        self.failures: list[BaseException] = []

    def add_job(self) -> None:
        self._added += 1

    async def run(self, jobs: int, done: threading.Event) -> None:
        tasks = [asyncio.create_task(self._job(n / jobs * RAMP_SECONDS, done)) for n in range(jobs)]
        while not done.is_set():
            if len(tasks) < jobs + self._added:
                tasks.append(asyncio.create_task(self._job(0, done)))
            await asyncio.sleep(0.1)
        self.failures = list(filter(None, await asyncio.gather(*tasks, return_exceptions=True)))

    async def _job(self, delay: float, done: threading.Event) -> None:
        await asyncio.sleep(delay)
        reader, writer = await asyncio.open_connection(self._address.hostname, self._address.port)
        pace, asked = SendTimer(), 0
        with closing(writer):
            for due, events in self._sendings(pace, time.time()):
                await asyncio.sleep(due - time.time())
                if done.is_set():
                    return
                writer.write(self._request(gathered(events), asked > 0))
                head, _, body = (await reader.readuntil(b"}")).partition(b"\r\n\r\n")
                assert head.startswith(b"HTTP/1.1 200"), head
                if self._obeys:
                    pace.asked_to_gather(asked := msgspec.json.decode(body, type=Accepted).gather_seconds)
                self.bytes_sent += sum(len(event.data) for event in events if isinstance(event, LogChunk))

    def _sendings(self, pace: SendTimer, start: float) -> Iterator[tuple[float, list[Event]]]:
        """Yield when the agent's own pace would send, and what."""
        job, size = next_job(), 0
        about = {"job": job, "stream": Stream(short_hash(job.run.id, job.name), "console")}
        first = self._chance.randrange(len(self._lines))
        waiting: list[Event] = [CommandStarted(at=start, **about)]
        beats: list[Event] = []
        for line in count(1):
            now, data = start + line / self._rate, self._lines[(first + line) % len(self._lines)]
            chunk = LogChunk(at=now, offset=size, line=line, data=data, **about)
            if line % (self._rate * HEARTBEAT_SECONDS) == 0:
                beats = [Heartbeat(at=now, **about)]
            pace.note([chunk, *beats], now)
            waiting, size = [*waiting, chunk], size + len(data)
            # Like the agent, it adds all that fell due while it waited for the last answer.
            if not pace.wait(0, now) and now + 1 / self._rate > time.time():
                pace.sending(now)
                yield now, waiting + beats
                waiting, beats = [], []

    def _request(self, events: list[Event], server_is_busy: bool) -> bytes:
        body = zstandard.compress(msgspec.msgpack.encode(list(map(codec.encode, events))), 1)
        headers = ingest_headers(events, server_is_busy=server_is_busy)
        headers |= {"Host": self._address.netloc, "Content-Length": str(len(body))}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {PATH} HTTP/1.1\r\n{head}\r\n".encode() + body
