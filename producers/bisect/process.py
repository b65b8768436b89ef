"""Runs a probe's command, and leaves none of its processes behind."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "FIRSTFAULT_BISECT"  # in the environment of every process that a search has started
_GRACE, _PAUSE = 5.0, 0.02


def run(
    command: Sequence[str],
    folder: Path,
    environ: Mapping[str, str],
    seconds: float,
    take: Callable[[bytes], bool],
) -> int | None:
    """Return the exit status, or None if time ran out or `take` has had enough of the output."""
    deadline = time.monotonic() + seconds
    with subprocess.Popen(
        ["/bin/sh", "-c", 'exec "$@"', "sh", *command],  # so a missing program fails like any other
        cwd=folder,
        env=environ,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            while time.monotonic() < deadline:
                status = process.poll()
                ready = select.select([process.stdout], [], [], _PAUSE if status is None else 0)[0]
                data = os.read(process.stdout.fileno(), 1 << 20) if ready else b""
                if data and not take(data):
                    break
                if status is not None:  # that read has emptied the pipe, though a child may keep it open
                    return status if status >= 0 else 128 - status
                if ready and not data:
                    time.sleep(_PAUSE)
            return None
        finally:
            process.stdout.close()
            end_processes(environ[MARK], process)


def end_processes(mark: str, leader: subprocess.Popen[bytes] | None = None) -> None:
    """A launcher's workers have sessions of their own, so they are found by their environment."""

    def signal_all(number: int) -> bool:
        marked = _marked(mark)
        for pid in marked + ([-leader.pid] if leader else []):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
        return bool(marked) or (leader is not None and leader.poll() is None)

    deadline = time.monotonic() + _GRACE
    try:
        signal_all(signal.SIGTERM)
        while signal_all(0) and time.monotonic() < deadline:
            time.sleep(_PAUSE)
    finally:
        signal_all(signal.SIGKILL)


def _marked(mark: str) -> list[int]:
    processes = psutil.process_iter(["environ"], ad_value={})
    return [process.pid for process in processes if process.info["environ"].get(MARK) == mark]
