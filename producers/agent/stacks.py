"""Where a hung command's processes stand. It only reads: a debugger or a signal could make things worse."""

import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import psutil

from firstfault.core.text.decoding import printable

MAX_PROCESSES = 32
MAX_LINES = 40  # of one process
DUMP_SECONDS = 20.0  # for them all


def stacks(processes: Sequence[psutil.Process]) -> list[str]:
    """In a thread, since even reading /proc can block for good on a process that is stuck in a driver."""
    lines: list[str] = []
    thread = threading.Thread(target=lambda: lines.extend(_lines(processes)), daemon=True)
    thread.start()
    thread.join(DUMP_SECONDS)
    return lines[:]


def _lines(processes: Sequence[psutil.Process]) -> Iterator[str]:
    """Command lines and variables may hold secrets, so neither is shown."""
    py_spy, deadline = shutil.which("py-spy"), time.monotonic() + DUMP_SECONDS
    # The ranks come before their data loaders, which they started later.
    for process in processes[:MAX_PROCESSES]:
        with suppress(psutil.Error):
            name, rank = printable(process.name()), process.environ().get("RANK", "")
            place = f", rank {rank}" if rank.isdecimal() else ""
            yield f"process {process.pid} ({name}{place}) is {process.status()}"
            if py_spy and (left := deadline - time.monotonic()) > 0:
                yield from _dump(py_spy, process.pid, left)
    if not py_spy:
        yield "install py-spy to see their Python stacks here"


def _dump(py_spy: str, pid: int, seconds: float) -> list[str]:
    command = [py_spy, "dump", "--nonblocking", "--pid", str(pid)]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
    except (OSError, subprocess.TimeoutExpired):
        return []
    if b"Permission" in done.stderr:
        return ["  py-spy may not read it, which takes CAP_SYS_PTRACE"]
    _, thread, rest = done.stdout.decode(errors="replace").partition("\nThread ")
    return [f"  {printable(line[:200])}" for line in (thread + rest).splitlines() if line][:MAX_LINES]
