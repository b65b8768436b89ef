"""Drains the spool into the pipeline."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from firstfault.core.backoff import Backoff
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.jobs import Heartbeat
from firstfault.core.identity import Run
from firstfault.core.messages import Event
from firstfault.core.processing import Publisher
from firstfault.producers.agent.backlog import BATCH_BYTES
from firstfault.producers.agent.pace import SendTimer
from firstfault.producers.agent.spool import Spool, belongs_to
from firstfault.producers.agent.uploader import BAD_EVENT, Uploader

FINISH_SECONDS = 3.0
BACKOFF = Backoff(0.2, 5.0)
LAST_TRIES = 3
LEFTOVER_RETRY_SECONDS = 30.0


class Shipper:
    """Spools one invocation's events and delivers them from a thread, so that `send` never waits.

    What earlier steps of the same run left goes first, or the job could end before they arrive. What other
    runs of the repository left goes once ours flow and there is nothing else to do.
    """

    def __init__(self, spool: Spool, run: Run, connect: Callable[[], Publisher]) -> None:
        self._spool, self._connect = spool, connect
        spool.trim()
        leftovers = spool.leftovers(run.repo)
        self._earlier = deque(folder for folder in leftovers if belongs_to(folder, run))
        self._others = deque(folder for folder in leftovers if not belongs_to(folder, run))
        self._others_due = 0.0
        self._backlog = spool.begin(run)
        self._untrimmed = 0
        self._pace = SendTimer()
        self._heartbeats: deque[Heartbeat] = deque(maxlen=1)
        self._uploader: Uploader | None = None
        self._problem = "the pipeline did not answer in time"
        self._news, self._finishing = threading.Event(), threading.Event()
        self._deadline = float("inf")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, events: Sequence[Event]) -> None:
        if events:
            self._untrimmed += self._backlog.append(events)
            self._pace.note(events, time.monotonic())
            self._news.set()
            if self._untrimmed >= self._spool.slack:
                self._untrimmed = 0
                self._spool.trim()

    def beat(self, heartbeat: Heartbeat) -> None:
        """Only the newest matters, and only now, so it is not spooled."""
        self._heartbeats.append(heartbeat)
        self._pace.note([heartbeat], time.monotonic())
        self._news.set()

    def finish(self, seconds: float = FINISH_SECONDS) -> str | None:
        """Deliver for that long at most. Return what the user should be warned of."""
        self._deadline = time.monotonic() + seconds
        self._finishing.set()
        self._news.set()
        self._thread.join(seconds)
        self._backlog.close()
        if self._backlog and self._backlog.on_disk:
            return f"{self._problem}; the next run or `firstfault flush` will send the rest of this log"
        if self._backlog:
            return f"{self._problem}, and the spool cannot be written; part of this log is lost"
        if self._backlog.overflowed:
            return "the spool was full, so part of this log was dropped"
        return self._uploader.losses if self._uploader else None

    def _run(self) -> None:
        failures, tries_left = 0, LAST_TRIES
        while time.monotonic() < self._deadline:
            self._news.clear()
            finishing = self._finishing.is_set()
            try:
                if not self._step():
                    if finishing:
                        return
                    self._news.wait(self._gathering() if self._has_news() else LEFTOVER_RETRY_SECONDS)
                failures, self._problem = 0, "the pipeline did not keep up"
            except Exception as error:
                self._pace = SendTimer()  # what was due stays so
                known = isinstance(error, InputError | Refused | Unavailable)
                self._problem = str(error) if known else f"sending failed: {error!r}"
                if isinstance(error, Unavailable) and error.retry_after:
                    if time.monotonic() + error.retry_after > self._deadline:
                        return
                    time.sleep(min(error.retry_after, BACKOFF.longest))
                elif not finishing:
                    failures += 1
                    self._finishing.wait(BACKOFF.after(failures, random.random()))
                elif isinstance(error, Unavailable) and tries_left > 1:
                    tries_left -= 1
                    time.sleep(BACKOFF.first)
                else:
                    return

    def _has_news(self) -> bool:
        return bool(self._heartbeats or self._backlog)

    def _gathering(self) -> float:
        return 0.0 if self._finishing.is_set() else self._pace.wait(self._backlog.size, time.monotonic())

    def _step(self) -> bool:
        """Send one batch. Return False if none is due."""
        uploader = self._uploader = self._uploader or Uploader(self._connect())
        if self._earlier:
            try:
                if not uploader.send_leftover(self._earlier[0]):
                    self._earlier.popleft()
            except Refused as error:
                # A job's own token is forbidden to send what the run's other jobs left.
                if error.status not in (*BAD_EVENT, 403):
                    raise
                self._others.append(self._earlier.popleft())
        elif self._has_news() and not self._gathering():
            if self._backlog.size < BATCH_BYTES:  # or else its end, which may be an error, is still due
                self._pace.sending(time.monotonic())
            beats = [self._heartbeats.pop()] if self._heartbeats else []
            uploader.send_next(self._backlog, [] if self._finishing.is_set() else beats)
            self._pace.asked_to_gather(uploader.gather_seconds)
        elif self._others and uploader.delivered and time.monotonic() >= self._others_due:
            try:
                if not uploader.send_leftover(self._others[0]):
                    self._others.popleft()
            except (Refused, Unavailable, OSError):
                self._others.rotate(-1)
                self._others_due = time.monotonic() + LEFTOVER_RETRY_SECONDS
        else:
            return False
        return True
