"""`run --stop-on` around a real torchrun, which starts each worker in a session of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from firstfault.core.stops import STOPPED
from tests.support.commands import FIRSTFAULT, clean_environment, firstfault, free_port
from tests.support.framing import exited, script, stamped
from tests.support.programs import missing
from tests.support.stops import working_in
from tests.trainers.conftest import OFFLINE, PYTHON


def train(folder, fault, hang_after="10m"):
    if not PYTHON.exists():
        missing("needs the trainers; run `make test-trainers`")
    launch = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += [f"--master-port={free_port()}", Path(__file__).with_name("project") / "on_ranks.py", fault]
    command = [FIRSTFAULT, "run", "--stop-on", "nan,hang", "--hang-after", hang_after, "--", *launch]
    environment = clean_environment(PATH=f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}", **OFFLINE)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=folder, env=environment, text=True, **pipes)


def findings(folder, done):
    (folder / "job.log").write_text(stamped(script("torchrun"), done.stdout, exited(done.returncode)))
    [job] = json.loads(firstfault("analyze", "--format", "json", folder / "job.log").stdout)["jobs"]
    return [(finding["category"], finding["rule"]) for finding in job["findings"]]


def test_a_nan_on_one_rank_is_stopped(tmp_path):
    done = train(tmp_path, "nan")
    assert (done.returncode, working_in(tmp_path)) == (STOPPED, [])
    assert "its losses were not finite from step 11 to" in done.stdout
    assert findings(tmp_path, done) == [("loss_nan", "stop.nan")]


@pytest.mark.timeout(400)
def test_a_hang_on_one_rank_is_stopped(tmp_path):
    done = train(tmp_path, "hang", hang_after="60s")  # importing torch is silent too
    assert (done.returncode, working_in(tmp_path)) == (STOPPED, [])
    assert "step 9 loss" in done.stdout
    assert "rank 1) is sleeping" in done.stdout
    assert "wait_for_data (on_ranks.py" in done.stdout or "py-spy" in done.stdout
    assert findings(tmp_path, done) == [("hang", "stop.hang")]


def test_a_real_scaler_that_overflows_is_left_alone(tmp_path):
    done = train(tmp_path, "overflow")
    assert done.stdout.count("loss inf grad_norm") >= 15
    assert (done.returncode, "firstfault" in done.stdout, "step 99 loss" in done.stdout) == (0, False, True)
