"""Carrying the command's output to where it was going, byte for byte."""

import errno
import fcntl
import os
import select
import signal
import stat
import termios
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from firstfault.producers.agent.process import silence, withhold_descriptors

_READ_BYTES = 256 * 1024
_GONE = select.POLLERR | select.POLLHUP


class Relay:
    """One pipe or pseudo-terminal between the command and one of our own output streams."""

    def __init__(self, targets: tuple[int, ...]) -> None:
        self.targets = targets  # the command's descriptors that lead here
        self.mid_line = False
        self.problem: str | None = None
        self._sink = targets[0]
        self._terminal = os.isatty(self._sink)
        self._source, self.inlet = _terminal() if self._terminal else os.pipe()
        self._stop, self._stopper = os.pipe()
        self._lock = threading.Lock()  # a resize must not meet a closed source
        self._open = True
        self.resize()

    def start(self, copy: Callable[[int, bytes], None]) -> None:
        os.close(self.inlet)
        self._copy = copy
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def resize(self) -> bool:
        """Give the pseudo-terminal the real one's size. Return whether that was a change."""
        with self._lock, suppress(OSError):
            if self._terminal and self._open:
                size, old = (
                    fcntl.ioctl(fd, termios.TIOCGWINSZ, bytes(8)) for fd in (self._sink, self._source)
                )
                fcntl.ioctl(self._source, termios.TIOCSWINSZ, size)
                return size != old
        return False

    def stop(self) -> None:
        """End after what has been written so far, even if a background process could write more."""
        os.write(self._stopper, b"!")

    def wait(self, seconds: float) -> bool:
        self._thread.join(max(seconds, 0))
        return not self._thread.is_alive()

    def _run(self) -> None:
        try:
            if self._carry():
                self._hand_over()
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ECONNRESET, errno.EIO):
                self.problem = f"cannot pass on the command's output: {error.strerror}"
        finally:
            # From here on the command's writes fail, as they would have without us.
            with self._lock:
                self._open = False
                os.close(self._source)
            if self._sink == 1:
                silence(1)  # its reader need not wait for our exit to see the end

    def _carry(self) -> bool:
        """Return whether somebody is still writing."""
        waiting = select.poll()
        waiting.register(self._source, select.POLLIN)
        waiting.register(self._stop, select.POLLIN)
        waiting.register(self._sink, 0)
        while True:
            ready = dict(waiting.poll())
            if self._stop in ready:
                return self._carry_rest()
            if (self._source in ready and not self._pass_on()) or self._sink in ready:
                return False

    def _carry_rest(self) -> bool:
        # A pipe gives all it holds to one read, a terminal 4 KB. The limit is for writers that never pause.
        for _ in range(32 if self._terminal else 4):
            if not _events(self._source, select.POLLIN):
                break
            if not self._pass_on():
                return False
        return True

    def _pass_on(self) -> bool:
        # Where a pipe reads as empty, a pseudo-terminal raises EIO.
        data = os.read(self._source, _READ_BYTES)
        if data:
            self._copy(self._sink, data)
            self.mid_line = not data.endswith(b"\n")
            _write_all(self._sink, data)
        return bool(data)

    def _hand_over(self) -> None:
        """Leave a reader behind for background processes, which SIGPIPE would otherwise kill.

        It does not keep a pipe of ours open, since whoever reads that would wait for them.
        """
        mode = os.fstat(self._sink).st_mode
        has_reader = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        nothing = os.open(os.devnull, os.O_WRONLY)
        streams = (self._source, nothing if has_reader else self._sink, nothing)
        actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)]
        withhold_descriptors()
        os.posix_spawnp(
            "cat",
            ["cat"],
            {},
            file_actions=actions,
            setsid=True,
            setsigmask=(),
            setsigdef=[signal.SIGPIPE],
        )


def open_relays(closed: Collection[int]) -> list[Relay]:
    """A stream that is closed, or has lost its reader, goes to the command as it is."""
    targets = [target for target in (1, 2) if target not in closed and not _events(target, 0) & _GONE]
    # Only one shared pipe keeps the order of what goes to one place.
    if len(targets) == 2 and os.path.sameopenfile(1, 2) and not _is_null(1):
        return [Relay((1, 2))]
    return [Relay((target,)) for target in targets]


def _terminal() -> tuple[int, int]:
    outer, inner = os.openpty()
    modes = termios.tcgetattr(inner)
    modes[1] &= ~termios.OPOST  # the real terminal translates newlines; twice would double them
    termios.tcsetattr(inner, termios.TCSANOW, modes)
    return outer, inner


def _is_null(descriptor: int) -> bool:
    return os.path.samestat(os.fstat(descriptor), Path(os.devnull).stat())


def _events(descriptor: int, wanted: int, milliseconds: int | None = 0) -> int:
    waiting = select.poll()
    waiting.register(descriptor, wanted)
    return dict(waiting.poll(milliseconds)).get(descriptor, 0)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # Node.js, for one, leaves its children non-blocking pipes
            _events(descriptor, select.POLLOUT, None)
