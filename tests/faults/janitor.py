"""Ends a run's processes and removes its mounts, even if the run itself is killed.

It is a process of its own, which is told of each one and acts when its input closes.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress


class Janitor:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-P", __file__]
        self._process = subprocess.Popen(command, text=True, bufsize=1, start_new_session=True, **pipes)

    def end_later(self, process):
        self._tell("process", process.pid)

    def unmount_later(self, folder):
        self._tell("mount", folder)

    def close(self):
        self._process.communicate()

    def _tell(self, kind, name):
        self._process.stdin.write(f"{kind} {name}\n")
        self._process.stdout.readline()


def main():
    processes, mounts = [], []
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            kind, _, name = line.rstrip("\n").partition(" ")
            if kind == "mount":
                mounts.append(name)
            else:
                with suppress(ProcessLookupError):
                    processes.append(os.pidfd_open(int(name)))  # unlike an id, it cannot be reused
            os.write(1, b"\n")
    for process in processes:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(process, signal.SIGKILL)
        select.select([process], [], [], 10)
    for folder in reversed(mounts):
        if os.path.ismount(folder):
            subprocess.run(["umount", "--lazy", folder], check=False)


if __name__ == "__main__":
    main()
