"""The line from the wrapper to the recorder: copies of the output, then the command's end.

They are two processes so that no crash, hang or greed of the recorder can reach the job.
"""

import fcntl
import os
import select
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from firstfault.core.errors import InputError
from firstfault.producers.agent.process import await_helper, fork_helper, kill_helper

BUFFER_BYTES = 16 * 1024 * 1024
STALL_SECONDS = 3.0

# A frame's channel is the descriptor that the output went to, or one of these.
EXITED, CANCELLED = 3, 4  # the data is the exit code
OWN_WORDS = 5  # lines of the agent's that belong in the log
# The data of an output's frame which says that none of that output waits unread behind a slow reader.
CAUGHT_UP = b""

_HEADER = struct.Struct("=BdI")
_FRAME_COST = 128  # what a small frame takes in memory beside its data
_PIPE_BYTES = 1024 * 1024
_REUSED_BYTES = 5 * 1024 * 1024  # more than a batch takes


class Frame(NamedTuple):
    channel: int
    at: float
    data: bytes


class Frames:
    """The recorder's end."""

    def __init__(self, descriptor: int, leftovers: int) -> None:
        self._descriptor, self._leftovers = descriptor, leftovers
        self._received = 0
        self._waiting = select.poll()
        self._waiting.register(descriptor, select.POLLIN)
        self._rest = b""
        self.closed = False

    def read(self, seconds: float) -> list[Frame]:
        if not self._waiting.poll(seconds * 1000):
            return []
        fresh = os.read(self._descriptor, _PIPE_BYTES) or os.pread(
            self._leftovers, _PIPE_BYTES, self._received
        )
        self._received += len(fresh)
        self.closed = not fresh
        data, start, frames = self._rest + fresh, 0, []
        while (body := start + _HEADER.size) <= len(data):
            channel, at, size = _HEADER.unpack_from(data, start)
            if body + size > len(data):
                break
            start = body + size
            frames.append(Frame(channel, at, data[body:start]))
        self._rest = data[start:]
        return frames


class OutputTap:
    """The wrapper's end. `record` runs in the recorder's process and returns a warning, if it has one."""

    def __init__(self, record: Callable[[Frames], str | None]) -> None:
        frames, self._frames = os.pipe()
        self._answer, answer = os.pipe()
        with suppress(AttributeError, OSError):  # Linux only, and subject to a quota
            fcntl.fcntl(frames, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._leftovers = _memory_file()
        self._pid = fork_helper(
            lambda: _serve(record, Frames(frames, self._leftovers), answer),
            keep=(frames, self._leftovers, answer),
        )
        os.close(frames)
        os.close(answer)
        self._queue: deque[bytes] = deque()
        self._queued = self._sent = 0
        self._changed = threading.Condition()
        self._cut = False

    def start(self) -> None:
        threading.Thread(target=self._send, daemon=True).start()

    def copy(self, channel: int, data: bytes) -> None:
        """Wait for a recorder that is busy, as for `tee`, but only once for one that is stuck.

        Copying never resumes after that: the part left out could have named a secret.
        """
        with self._changed:
            if not self._changed.wait_for(lambda: self._cut or self._queued < BUFFER_BYTES, STALL_SECONDS):
                self._cut = True
            if not self._cut:
                self._put(channel, data)

    def finish(self, exit_code: int, cancelled: bool, seconds: float) -> str | None:
        """Wait that long at most for the recorder. Return what the user should be warned of."""
        with self._changed:
            self._put(CANCELLED if cancelled else EXITED, bytes([exit_code]))
        waiting = select.poll()
        waiting.register(self._answer, select.POLLIN)
        if not waiting.poll(seconds * 1000):
            if self._cut:
                kill_helper(self._pid)
            else:
                self._leave_rest()
            return "recording fell behind the command, so the end of its log may be missing"
        answer = os.read(self._answer, select.PIPE_BUF)
        if not answer:
            return "recording stopped unexpectedly, so the log is incomplete"
        await_helper(self._pid)
        cut = "recording stalled, so the rest of the output was not sent" if self._cut else None
        return answer.decode(errors="replace").strip() or cut

    def answer(self) -> str:
        """Wait for `record` to return while the command still runs."""
        return os.read(self._answer, select.PIPE_BUF).decode(errors="replace").strip()

    def dismiss(self) -> None:
        kill_helper(self._pid)
        await_helper(self._pid)

    def _leave_rest(self) -> None:
        """Each byte keeps its position, so the recorder can read on from wherever the pipe breaks off."""
        with self._changed, suppress(OSError):
            position = self._sent
            for frame in self._queue:
                position += os.pwrite(self._leftovers, frame, position)

    def _put(self, channel: int, data: bytes) -> None:
        frame = _HEADER.pack(channel, time.time(), len(data)) + data
        self._queue.append(frame)
        self._queued += len(frame) + _FRAME_COST
        self._changed.notify_all()

    def _send(self) -> None:
        with suppress(OSError):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue)
                    frame = self._queue[0]
                rest = memoryview(frame)
                while rest:
                    rest = rest[os.write(self._frames, rest) :]
                with self._changed:
                    self._queue.popleft()
                    self._queued -= len(frame) + _FRAME_COST
                    self._sent += len(frame)
                    self._changed.notify_all()
        with self._changed:
            self._cut = True
            self._changed.notify_all()


def _memory_file() -> int:
    """Text that is not yet redacted must stay off the disk, even if that loses it."""
    try:
        return os.memfd_create("firstfault")
    except (AttributeError, OSError):
        return os.open(os.devnull, os.O_RDWR)


def _serve(record: Callable[[Frames], str | None], frames: Frames, answer: int) -> None:
    os.setsid()  # out of the reach of signals to the job, whose last words it must still send
    # Once glibc has freed a block of some size, it reuses smaller ones instead of mapping each afresh.
    # Page faults would otherwise take a fifth of the time under a flood of output.
    bytes(_REUSED_BYTES)
    try:
        warning = record(frames) or ""
    except InputError as error:
        warning = f"this command's output was not sent: {error}"
    except Exception as error:
        warning = f"recording failed, so the log is incomplete: {error!r}"
    os.write(answer, f"{warning}\n".encode(errors="replace")[: select.PIPE_BUF])
