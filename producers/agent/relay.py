"""Carrying the command's output to where it was going, byte for byte."""

import errno
import fcntl
import os
import select
import termios
import threading
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from firstfault.producers.agent.process import fork_helper, silence
from firstfault.producers.agent.tap import CAUGHT_UP

_READ_BYTES = 256 * 1024
_TERMINAL_BYTES = 72 * 1024  # more than a pseudo-terminal holds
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

    def give_up(self) -> None:
        """Copy what can no longer be passed on, since it may name a secret that the other output holds."""
        with self._lock, suppress(OSError):
            if self._open:
                os.set_blocking(self._source, False)
                self._copy(self._sink, self._read())
        self._copy(self._sink, CAUGHT_UP)

    def _run(self) -> None:
        try:
            if self._carry():
                self._hand_over()
                self._copy(self._sink, CAUGHT_UP)
            else:
                self.give_up()
        except OSError as error:
            self.give_up()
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
        for _ in range(4):  # the limit is for writers that never pause
            if not _events(self._source, select.POLLIN):
                break
            if not self._pass_on():
                return False
        return True

    def _read(self) -> bytes:
        """Take all that has been written. Where a pipe reads as empty, a pseudo-terminal raises EIO."""
        data = os.read(self._source, _READ_BYTES)
        with suppress(OSError):  # a terminal gives 4 KB at a time
            while self._terminal and 0 < len(data) < _TERMINAL_BYTES and _events(self._source, select.POLLIN):
                data += os.read(self._source, _READ_BYTES)
        return data

    def _pass_on(self) -> bool:
        if data := self._read():
            self._copy(self._sink, data)
            self.mid_line = not data.endswith(b"\n")
            write_all(self._sink, data)
            if not _events(self._source, select.POLLIN):
                self._copy(self._sink, CAUGHT_UP)
        return bool(data)

    def _hand_over(self) -> None:
        """Leave a process behind for background writers. It holds our output only as long as they would."""

        def carry_on() -> None:
            os.setsid()  # their last words come after a signal to the job's group
            while data := os.read(self._source, _READ_BYTES):
                write_all(sink, data)

        sink = os.dup(self._sink)
        with warnings.catch_warnings(action="ignore"):  # of a fork among threads; it takes no lock
            fork_helper(carry_on, keep=(self._source, sink))
        os.close(sink)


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


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # Node.js, for one, leaves its children non-blocking pipes
            _events(descriptor, select.POLLOUT, None)
