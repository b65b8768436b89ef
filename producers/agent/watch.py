"""Decides that a command is lost. It runs in a process of its own, so that a fault here stops nothing."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import closing
from typing import Protocol

import psutil

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.identity import Job, Stream
from firstfault.core.stops import StopAnswer
from firstfault.core.text.decoding import printable
from firstfault.producers.agent.follow import READ_BYTES, Follower
from firstfault.producers.agent.tap import CAUGHT_UP, Frames

TICK_SECONDS = 0.5
ASK_SECONDS = 3.0
# Output that has waited this long is skipped, since a slow watch would hold the command up.
MAX_LAG_SECONDS = 10.0


class LossWatch(Protocol):
    def feed(self, source: Hashable, data: bytes) -> None: ...

    def forget(self) -> None: ...

    def lost(self) -> str:
        """Say how the losses have stayed non-finite, if they have."""
        ...


def watch(
    frames: Frames,
    follower: Follower,
    hang_after: float | None,
    losses: LossWatch | None,
    diverged: Callable[[], str] | None,
) -> str | None:
    """Return `REASON why` as soon as there is one."""
    answers = _keep_asking(diverged) if diverged else []
    wrapper, unread = psutil.Process().parent(), set[int]()
    heard_at = due = time.monotonic()
    while not frames.closed:
        lag = 0.0
        for frame in frames.read(max(due - time.monotonic(), 0)):
            heard_at, lag = time.monotonic(), time.time() - frame.at
            (unread.discard if frame.data == CAUGHT_UP else unread.add)(frame.channel)
            if losses and lag > MAX_LAG_SECONDS:
                losses.forget()
            elif losses:
                losses.feed(frame.channel, frame.data)
        # What has yet to be read may show that the training has recovered.
        if time.monotonic() < due or lag > TICK_SECONDS:
            continue
        behind = False
        for serial, _, data in follower.poll():
            heard_at, behind = time.monotonic(), behind or len(data) == READ_BYTES
            if losses:
                losses.feed(("file", serial), data)
        due = time.monotonic() + TICK_SECONDS
        # A command is not silent while it waits for its reader, or is suspended.
        if unread or (wrapper and wrapper.status() == psutil.STATUS_STOPPED):
            heard_at = time.monotonic()
        if losses and not behind and (why := losses.lost()):
            return f"nan {why}"
        if answers:
            return f"diverged {answers[0]}"
        if hang_after and time.monotonic() - heard_at >= hang_after:
            return f"hang it has printed nothing for {hang_after:g} s"
    return None


def divergence_asker(server: str, token: str | None, job: Job, console: Stream) -> Callable[[], str]:
    """Only the server has the baseline and the settings. Anything but its clear yes is a no."""
    from firstfault.transport.ingest import STOP_PATH, ServerClient

    run = job.run
    query = {"host": run.repo.host, "repo": run.repo.name, "run": run.id, "stream": console.id}
    query |= {"pr": str(run.pr)} if run.pr else {}

    def ask() -> str:
        try:
            with closing(ServerClient(server, token)) as client:
                answer = client.read(client.request(STOP_PATH, None, {}, query), StopAnswer)
        except (InputError, Refused, Unavailable):
            return ""
        return printable(answer.diverged) if answer.stream == console.id else ""

    return ask


def _keep_asking(ask: Callable[[], str]) -> list[str]:
    answers: list[str] = []

    def run() -> None:
        while not (answer := ask()):
            time.sleep(ASK_SECONDS)
        answers.append(answer)

    threading.Thread(target=run, daemon=True).start()
    return answers
