"""Starts the server, and runs a command once it answers. All that it knows of a failure is the status."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen


@contextmanager
def server(output=None):
    process = subprocess.Popen([sys.executable, "serve.py"], stdout=output, stderr=output)
    try:
        while process.poll() is None:
            with suppress(OSError):
                urlopen(f"{os.environ['UP']}/health")
                break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"Server process exited with code {process.returncode}. Check its logs.")
        yield os.environ["UP"]
    finally:
        process.kill()


if __name__ == "__main__":
    with server(subprocess.DEVNULL):
        sys.exit(subprocess.call(sys.argv[1:]))
