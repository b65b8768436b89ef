"""Disks that can be made full without touching the machine's own."""

import errno
import os
import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress

SIZE = 1 << 30  # a tmpfs takes memory only for what it holds
SLACK = 8 << 20


class Disk:
    """A tmpfs. Where mounting is not permitted, a plain folder whose writer gets a file-size limit."""

    def __init__(self, folder, janitor):
        self.folder = folder
        folder.mkdir(parents=True)
        janitor.unmount_later(folder)
        with suppress(FileNotFoundError):
            mount = ["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "firstfault-faults", folder]
            subprocess.run(mount, capture_output=True, check=False)
        self.mounted = os.path.ismount(folder)

    def full(self, writer):
        """A context that gives a function to call now and then, which takes what has been freed since."""
        return self._filled() if self.mounted else _limited(writer)

    @contextmanager
    def _filled(self):
        path = self.folder / "filler"

        def fill():
            assert os.path.ismount(self.folder)
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

        self._resize(shutil.disk_usage(self.folder).used + SLACK)
        try:
            with path.open("wb", buffering=0) as filler:
                fill()
                yield fill
        finally:
            path.unlink(missing_ok=True)
            self._resize(SIZE)

    def _resize(self, size):
        subprocess.run(["mount", "-o", f"remount,size={size}", self.folder], check=True)


@contextmanager
def _limited(process):
    soft, hard = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, hard))
    try:
        yield lambda: None
    finally:
        if process.poll() is None:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (soft, hard))
