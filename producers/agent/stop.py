"""Ends a command that the watch has given up on, with every process that it started."""

import ctypes
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from firstfault.core.stops import DETAIL, DONE, REASONS, STOPPED, STOPPING
from firstfault.producers.agent.relay import write_all
from firstfault.producers.agent.stacks import stacks
from firstfault.producers.agent.tap import CAUGHT_UP, OWN_WORDS, Frames, OutputTap

GRACE_SECONDS = 15.0
KILL_SECONDS = 10.0  # a process that is stuck in a driver may never go
_POLL_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER = 36


class Stopper:
    """Make it after the wrapper's other helpers, and before the command is released."""

    def __init__(self, watch: Callable[[Frames], str | None], hang_after: float, command: int) -> None:
        self._tap, self._hang_after = OutputTap(watch), hang_after
        self._command = psutil.Process(command)
        # Our helpers, and what we were started with, such as the `tee` of `> >(tee log)`.
        self._spared = set(psutil.Process().children()) - {self._command}
        self._heard_at = time.monotonic()
        self._lock = threading.Lock()  # held for as long as a stop takes
        self._is_over = False
        self._reason = ""

    def start(self, record: Callable[[int, bytes], None], cancelled: Callable[[], bool]) -> None:
        self._record, self._cancelled = record, cancelled
        # Workers have sessions of their own, and outlive their launcher. This keeps them our descendants.
        with suppress(AttributeError):  # Linux only
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._tap.start()
        threading.Thread(target=self._run, daemon=True).start()

    def copy(self, channel: int, data: bytes) -> None:
        self._heard_at = time.monotonic()
        self._tap.copy(channel, data)

    def finish(self) -> int | None:
        """Call it once the command has ended. If that was our doing, return the wait status to end with."""
        with self._lock:
            self._is_over = True
        self._tap.dismiss()
        return STOPPED << 8 if self._reason else None

    def conclude(self) -> None:
        self._say([DONE.format(reason=self._reason, status=STOPPED)])

    def _run(self) -> None:
        with suppress(Exception):  # the command then goes on, as it would have without us
            reason, _, why = self._tap.answer().partition(" ")
            if reason not in REASONS:
                return
            details = [DETAIL.format(text=text) for text in stacks(self._tree())] if reason == "hang" else []
            with self._lock:
                has_spoken = reason == "hang" and time.monotonic() - self._heard_at < self._hang_after
                if self._is_over or has_spoken or self._cancelled() or not _is_alive(self._command):
                    return
                self._reason = reason
                self._say([STOPPING.format(reason=reason, why=" ".join(why.split())), *details])
                if left := self._end_all():
                    self._say([DETAIL.format(text=f"process {one.pid} could not be ended") for one in left])

    def _end_all(self) -> list[psutil.Process]:
        known = self._tree()
        _send(known, signal.SIGTERM)
        _send(known, signal.SIGCONT)
        kill_at = time.monotonic() + GRACE_SECONDS
        while known := list(filter(_is_alive, {*known, *self._tree()})):
            if time.monotonic() > kill_at + KILL_SECONDS:
                break
            if time.monotonic() > kill_at:
                _send(known, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
        return known

    def _tree(self) -> list[psutil.Process]:
        """The command shares its process group with the CI's shell, so no signal may go to the group."""
        found = []
        for child in set(psutil.Process().children()) - self._spared:
            with suppress(psutil.Error):
                found += [child, *child.children(recursive=True)]
        return sorted(filter(_is_alive, found), key=lambda process: process.pid)

    def _say(self, lines: Sequence[str]) -> None:
        """To both logs. The command may be in the middle of a line."""
        text = "".join(f"{line}\n" for line in lines).encode(errors="replace")
        self._record(OWN_WORDS, text)
        self._record(OWN_WORDS, CAUGHT_UP)
        with suppress(OSError):
            write_all(2, b"\n" + text)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _send(processes: Sequence[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil makes sure that the id is not a stranger's by now
            process.send_signal(number)
