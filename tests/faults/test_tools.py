"""The plan, the disks and the janitor."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from tests.faults.disks import Disk
from tests.faults.janitor import Janitor
from tests.faults.plan import kinds_of, make_plan
from tests.support.commands import eventually
from tests.support.programs import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's pidfd and prlimit")

WRITER = """import sys, pathlib
for name in sys.stdin:
    try: pathlib.Path(name.strip()).write_bytes(bytes(8192)); print("written", flush=True)
    except OSError: print("failed", flush=True)
"""
DOOMED_RUN = """import os, pathlib, subprocess, sys
from tests.faults.disks import Disk
from tests.faults.janitor import Janitor
janitor = Janitor()
Disk(pathlib.Path(sys.argv[1]), janitor)
janitor.end_later(subprocess.Popen(["sleep", "300"]))
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("mode", ["embedded", "cluster"])
def test_a_seed_fixes_the_plan_which_holds_every_kind(mode):
    def names(seed):
        return [kind.name for kind in make_plan(kinds_of(mode), 110, seed)]

    assert names(1) == names(1) != names(2)
    assert len(names(1)) == 110
    assert set(names(1)) == {kind.name for kind in kinds_of(mode)}


@pytest.mark.parametrize("may_mount", [True, False])
def test_writes_fail_only_while_a_disk_is_full(tmp_path, monkeypatch, may_mount):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    if not may_mount:
        monkeypatch.setenv("PATH", "")
    with closing(Janitor()) as janitor, subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        disk = Disk(tmp_path / "disk", janitor)

        def write(name):
            print(disk.folder / name, file=writer.stdin)
            return writer.stdout.readline().strip()

        with disk.full(writer):
            assert write("a") == "failed"
        assert write("b") == "written"
    assert not os.path.ismount(disk.folder)


def test_a_run_that_is_killed_leaves_no_process_and_no_mount(tmp_path):
    run = [sys.executable, "-c", DOOMED_RUN, tmp_path / "disk"]
    # The output ends only when `sleep`, which shares it, has ended too.
    done = subprocess.run(run, cwd=ROOT, stdout=subprocess.PIPE, timeout=200)
    assert done.returncode == -9
    eventually(lambda: not os.path.ismount(tmp_path / "disk"), "the mount to go")
