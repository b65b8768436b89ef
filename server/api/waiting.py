"""A route answers a change only once the pipeline has applied it, so that its caller can read it at once."""

import time
from collections.abc import Callable
from typing import TypeVar

import anyio

from firstfault.core.errors import Unavailable

T = TypeVar("T")

PATIENCE_SECONDS = 60.0
POLL_SECONDS = 0.02
QUEUED = "the change is queued and not yet applied; look at the {} before repeating it"


async def wait_for(read: Callable[[], T | None], problem: str, patience: float = PATIENCE_SECONDS) -> T:
    with anyio.move_on_after(patience):
        while (found := read()) is None:
            await anyio.sleep(POLL_SECONDS)
        return found
    raise Unavailable(problem)


def block_for(read: Callable[[], T | None], problem: str) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := read()) is None:
        if time.monotonic() > deadline:
            raise Unavailable(problem)
        time.sleep(POLL_SECONDS)
    return found
