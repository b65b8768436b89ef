"""Running the installed command as a user would, and waiting for other processes."""

import os
import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

FIRSTFAULT = str(Path(sys.executable).with_name("firstfault"))
# Between looks that start a process or run a large query, which would otherwise starve what they wait for.
LONG_PAUSE = 0.3


def clean_environment(**extra):
    """Without this, tests that run in CI would pick up that job's identity, and excuse wrong flags."""
    inherited = ("FIRSTFAULT_", "GITHUB_", "RUNNER_")
    return {k: v for k, v in os.environ.items() if not k.startswith(inherited) and k != "CI"} | extra


def firstfault(*arguments, env=None, text=True, **options):
    command = [FIRSTFAULT, *map(str, arguments)]
    environment = clean_environment(**(env or {}))
    return subprocess.run(command, env=environment, capture_output=True, text=text, timeout=240, **options)


@cache
def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, what, timeout=90, pause=0.05):
    """Wait for another process or thread. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value
