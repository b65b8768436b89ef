"""Other people's programs, where .ci/run installs them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join([str(ROOT / ".cache/tools/bin"), os.environ["PATH"]])


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names):
    found = next(filter(None, (shutil.which(name, path=PATH) for name in names)), None)
    return found or missing(f"needs {names[0]}; .ci/run shows how to install it")


def succeeds(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
