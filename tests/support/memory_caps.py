"""Caps on a process's memory.

They limit its data, not its address space, of which native libraries reserve far more than they use.
"""

import re
import resource
import subprocess
import sys
from pathlib import Path

import zstandard

from tests.support.commands import clean_environment

MIB = 1024 * 1024
CAP = 256 * MIB


def packed(*parts):
    """Return a small zstd file. A part is bytes, or bytes and how many MiB of their repeats."""
    return b"".join(
        zstandard.compress(part)
        if isinstance(part, bytes)
        else zstandard.compress(part[0] * (MIB // len(part[0]))) * part[1]
        for part in parts
    )


def capped_python(*arguments):
    command = ["sh", "-c", f'ulimit -d {CAP // 1024} && exec "$@"', "sh", sys.executable]
    environment = clean_environment(OPENBLAS_NUM_THREADS="1")  # it takes a buffer for each core
    return subprocess.run(
        [*command, *arguments], env=environment, capture_output=True, text=True, timeout=280
    )


def cap_growth(pid):
    """Let a running process take `CAP` more than it has."""
    held = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    resource.prlimit(pid, resource.RLIMIT_DATA, (held + CAP, held + CAP))
