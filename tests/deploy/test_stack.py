"""The Compose deployment's processes on a real broker, watched by real Prometheus and Alertmanager."""

import re
import subprocess
from contextlib import closing

import httpx
import pytest
import yaml
from kafka import KafkaProducer

from firstfault.transport.worker import DEAD_LETTER_ALLOWANCE
from tests.support.commands import clean_environment, eventually, firstfault
from tests.support.compose import Stack, runner_path
from tests.support.programs import ROOT

pytestmark = pytest.mark.kafka

SCRIPTS = {
    "build": "echo built",
    "unit": "echo 1 passed",
    "pretrain": "mkdir -p logs/pretrain; echo 'torch.OutOfMemoryError: CUDA out of memory.' "
    "> logs/pretrain/workerlog.3; exit 1",
    "finetune": "echo tuned",
}


def run_workflow(stack, folder):
    """Run each step's script as a runner would, but whatever its `if` says."""
    (job,) = yaml.safe_load((ROOT / "deploy/github/workflow.yml").read_text())["jobs"].values()
    (folder / "ci").mkdir(parents=True)
    for name, script in SCRIPTS.items():
        (folder / f"ci/{name}.sh").write_text(script)
    context = {
        "secrets.FIRSTFAULT_TOKEN": stack.environment("server")["RUNNERS_TOKEN"],
        "vars.FIRSTFAULT_SERVER": stack.url("server"),
        "job.check_run_id": "60000000001",
        "job.status": "success",
    }
    (handed_on := folder / "env").touch()
    names = {"ACTIONS": "true", "REPOSITORY": "example/trainer", "RUN_ID": "41", "RUN_ATTEMPT": "1"}
    runner = {f"GITHUB_{name}": value for name, value in names.items()}
    runner |= {"GITHUB_ENV": str(handed_on), "RUNNER_TEMP": str(folder), "PATH": runner_path(folder / "bin")}
    for step in (step for step in job["steps"] if "run" in step):
        given = job["env"] | step.get("env", {})
        env = {key: re.sub(r"\$\{\{ (\S+) }}", lambda m: context[m[1]], text) for key, text in given.items()}
        env |= dict(line.split("=", 1) for line in handed_on.read_text().splitlines())
        env = clean_environment(**runner, **env, FIRSTFAULT_SPOOL=str(folder / "spool"))
        if subprocess.run(["bash", "-e", "-c", step["run"]], cwd=folder, env=env).returncode:
            context["job.status"] = "failure"
    # On a busy machine, a step may leave its last events for the next.
    assert subprocess.run(["firstfault", "flush"], env=env).returncode == 0


def settled_job(stack):
    answer = httpx.get(
        f"{stack.url('server')}/api/v1/jobs?repo=example/trainer&run=41",
        headers={"Authorization": f"Bearer {stack.environment('server')['READERS_TOKEN']}"},
        timeout=60,
        verify=False,
    )
    jobs = answer.raise_for_status().json()["jobs"]
    return jobs and all(job["settled"] for job in jobs) and jobs


def query(stack, expression):
    answer = httpx.get(f"{stack.url('prometheus')}/api/v1/query", params={"query": expression}, verify=False)
    return answer.raise_for_status().json()["data"]["result"]


def received_stalls(stack):
    alerts = httpx.get(f"{stack.url('alertmanager')}/api/v2/alerts", verify=False).raise_for_status().json()
    return {a["annotations"]["summary"] for a in alerts if a["labels"]["alertname"] == "FirstfaultStalled"}


def test_the_workflows_job_is_diagnosed_and_a_stall_reaches_alertmanager(tmp_path):
    with Stack(tmp_path) as stack:
        stack.up()
        run_workflow(stack, tmp_path / "runner")
        (job,) = eventually(lambda: settled_job(stack), "the job's verdict")
        cause = job["findings"][0]
        assert (job["name"], job["result"]) == ("Integration test (H20)", "failure")
        assert (cause["category"], cause["step"], cause["rank"]) == ("gpu_oom", "Pre-train", 3)

        # The containers' file systems are read-only.
        assert not [*(tmp_path / "server-home").iterdir(), *(tmp_path / "worker-home").iterdir()]
        doctor = firstfault("doctor", env=stack.environment("server"))
        assert doctor.returncode == 0 and "every role has a worker" in doctor.stdout, doctor.stdout
        eventually(lambda: query(stack, 'firstfault_events_total{role="diagnose"} > 0'), "a scrape")
        eventually(lambda: not query(stack, "ALERTS"), "every process and role to be seen")
        assert not received_stalls(stack)

        # More unreadable events than it may set aside halt a consumer, which is a stall at once.
        with closing(KafkaProducer(bootstrap_servers=f"127.0.0.1:{stack.ports['kafka']}")) as producer:
            for _ in range(DEAD_LETTER_ALLOWANCE + 20):
                producer.send("firstfault.jobs", b"not an event", partition=0)
        eventually(lambda: "diagnose has stalled on jobs" in received_stalls(stack), "the alert")
        assert (stack.healthy("server"), stack.healthy("worker")) == (True, False)
        assert query(stack, 'ALERTS{alertname="FirstfaultDeadLetters", alertstate="firing"}')
