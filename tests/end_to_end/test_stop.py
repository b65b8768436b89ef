"""With a real agent and server: a training that diverges is stopped, and its rerun is not."""

import sys
from contextlib import closing

from firstfault.core.stops import STOPPED
from tests.support.commands import eventually, firstfault
from tests.support.deployment_fixtures import Deployment
from tests.support.gates import training

REPO = "example/models"
TRAIN = """
import sys, time
for step in range(1, 21): print(f"loss: {4 - step / 64}, global_step: {step}")
time.sleep(float(sys.argv[1]))
"""


def test_a_diverged_training_is_stopped(request, mode, tmp_path, github):
    with closing(Deployment(request, mode, tmp_path, github, "")) as deployment:
        server = deployment.start().server
        case = ["--server", server.url, "--repo", REPO, "--case", "sft", "--hardware", "A100"]
        losses = training([3 - step / 64 for step in range(100)])
        firstfault("baselines", "import", "-", *case, input=losses).check_returncode()

        def train(attempt, seconds):
            where = [*case, "--run", "1", "--attempt", attempt, "--pr", "7", "--job", "sft"]
            command = [sys.executable, "-c", TRAIN, seconds]
            return firstfault(
                "run", *where, "--stop-on", "diverged", "--", *command, env=deployment.runner_env
            )

        done = train(1, 200)
        assert done.returncode == STOPPED
        assert "diverged from its baseline in 20 of 20 steps" in done.stderr
        job = eventually(lambda: next((j for j in server.jobs(REPO, "1") if j["settled"]), None), "the job")
        assert (job["result"], [f["rule"] for f in job["findings"]]) == ("failure", ["stop.diverged"])
        deployment.github.await_comment(REPO, 7, "/firstfault full-run")
        assert train(2, 8).returncode == 0
