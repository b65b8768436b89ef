"""Reads and publishes small requests together, so that they share one thread and one flush to disk.

Reading them back to back also takes half the time, since the code stays in the processor's cache.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from firstfault.core.errors import Unavailable
from firstfault.core.messages import Event
from firstfault.core.processing import Publisher

# After a shared batch the next may grow for this long. A lone sender never waits.
GATHER_SECONDS = 0.05
# Every batch wakes every role, so routine requests wait this much longer for one that is urgent.
ROUTINE_SECONDS = 0.5

_Read = Callable[[], Iterable[Event]]
_Answer = asyncio.Future[None]


class Batcher:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._waiting: list[tuple[_Read, _Answer]] = []
        self._task: asyncio.Task[None] | None = None
        self._urgent = asyncio.Event()

    async def publish(self, read: _Read, *, routine: bool = False) -> None:
        """Return once the events that `read` gives are durable."""
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append((read, stored))
        if not routine:
            self._urgent.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        await stored

    async def _drain(self) -> None:
        while self._waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout(ROUTINE_SECONDS):
                    await self._urgent.wait()
            self._urgent.clear()
            batch, self._waiting = self._waiting, []
            await self._store(list(_readable(batch)))
            if len(batch) > 1 or self._waiting:
                await asyncio.sleep(GATHER_SECONDS)

    async def _store(self, batch: Sequence[tuple[list[Event], _Answer]]) -> None:
        events = [event for some, _ in batch for event in some]
        try:
            if events:
                await asyncio.to_thread(self._publisher.publish, events)  # no route shares asyncio's threads
        except Unavailable as error:
            # Those who came meanwhile would only wait for the same answer.
            waiting, self._waiting = self._waiting, []
            _answer([*batch, *waiting], error)
        except Exception as error:
            if len(batch) == 1:
                return _answer(batch, error)
            for request in batch:  # one sender's mistake must not fail the others
                await self._store([request])
        else:
            _answer(batch, None)


def _readable(batch: Sequence[tuple[_Read, _Answer]]) -> Iterator[tuple[list[Event], _Answer]]:
    """Answer the others at once."""
    for read, stored in batch:
        try:
            yield list(read()), stored
        except Exception as error:
            _answer([(read, stored)], error)


def _answer(batch: Sequence[tuple[object, _Answer]], error: Exception | None) -> None:
    for _, stored in batch:
        if stored.cancelled():
            continue
        if error:
            stored.set_exception(error)
        else:
            stored.set_result(None)
