"""With this folder on PYTHONPATH, a process's time is the modification time of the file in TEST_CLOCK."""

import os
import sys
import time
from pathlib import Path

_FILE = Path(os.environ["TEST_CLOCK"])
_STARTED = time.monotonic()
# It creeps, so that no two instants are equal and yet no deadline passes on a slow machine.
time.time = lambda: _FILE.stat().st_mtime + (time.monotonic() - _STARTED) / 1000

if "serve" in sys.orig_argv:
    from firstfault.transport.embedded import host

    host.PRUNE_EVERY_TICKS = int(os.environ.get("TEST_PRUNE_EVERY_TICKS", host.PRUNE_EVERY_TICKS))
