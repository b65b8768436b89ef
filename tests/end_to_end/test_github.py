"""Real servers that hear from the local GitHub, embedded and on Kafka with two workers."""

import json
import random
import subprocess
import sys
import threading
import time
from itertools import cycle

import httpx
import pytest

from tests.support.commands import FIRSTFAULT, LONG_PAUSE, eventually, firstfault
from tests.support.deployment_fixtures import Deployment
from tests.support.gates import DRIFTED, OLD, policy, training
from tests.support.github_sources import REPO, SECRET, deliver, job_log
from tests.support.runners import TRACEBACK

SHA = "a" * 40
GATED = "example/trainer"
WEBHOOK = 'webhook_secret_env = "WEBHOOK_SECRET"\n'
SECRETS = {"WEBHOOK_SECRET": SECRET, "HOOK_SECRET": "shown by the hook"}


@pytest.fixture
def deploy(request, mode, tmp_path, github):
    def start(github_keys, toml=""):
        deployment = Deployment(request, mode, tmp_path, github, toml, SECRETS, github_keys)
        request.addfinalizer(deployment.close)
        return deployment.start()

    return start


def send_webhooks(deployment, deliveries=None):
    for server, sent in zip(cycle(deployment.servers), deliveries or deployment.github.take_deliveries()):
        deliver(server.url, *sent).raise_for_status()


def send_garbled(deployment):
    twice = deployment.github.take_deliveries() * 2
    send_webhooks(deployment, random.Random(5).sample(twice, len(twice)))


def test_a_forks_job_streams_live_and_is_counted_once_though_a_server_is_killed(deploy, github, tmp_path):
    deployment = deploy(f'{WEBHOOK}hook_secret_env = "HOOK_SECRET"\npoll_interval = "0s"\n')
    run = github.actions.start_run(
        REPO, github.pulls.open(REPO, 7, sha=SHA, fork="outsider/models", branch="main")
    )
    job = github.actions.start_job(run, "Test (3.11)", "gpu-1")
    runner = deployment.runner_env | {
        "GITHUB_ACTIONS": "true",
        "GITHUB_REPOSITORY": REPO,
        "GITHUB_RUN_ID": str(run["id"]),
        "GITHUB_JOB": "test",
        "GITHUB_ENV": str(tmp_path / "env"),
        "RUNNER_NAME": "gpu-1",
    }
    secret = {"FIRSTFAULT_HOOK_SECRET": SECRETS["HOOK_SECRET"]}
    assert firstfault("job-started", "--server", deployment.server.url, env=runner | secret).stderr == ""
    runner |= dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    script = f"import sys; print({TRACEBACK!r}, end='', flush=True); sys.stdin.read(); sys.exit(1)"
    environment = deployment.environment() | runner | {"FIRSTFAULT_TOKEN": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(
        [FIRSTFAULT, "run", "--", sys.executable, "-c", script], env=environment, **pipes
    ) as step:
        assert "Test (3.11)" in github.await_comment(REPO, 7, "KeyError")["body"] and step.poll() is None

    downloading = threading.Event()
    github.actions.storage.intercept(lambda work: downloading.set() or time.sleep(10))
    github.actions.end_job(job, "failure", job_log())
    send_webhooks(deployment)
    assert downloading.wait(90)
    for server in deployment.servers:
        server.kill()
    deployment.start()

    def from_the_finished_log():
        jobs = deployment.server.jobs(REPO, run["id"])
        return [found for found in jobs if found["source"] == job["html_url"] and found["settled"]] and jobs

    (stored,) = eventually(from_the_finished_log, "the finished log", pause=LONG_PAUSE)
    assert (stored["name"], stored["result"], stored["findings"][0]["line"]) == ("Test (3.11)", "failure", 9)
    assert len(github.comments(REPO, 7)) == 1


def test_with_webhooks_alone(deploy, github, shared):
    toml = '[blame.rerun]\nenabled = true\n[[precision.names]]\njob = "train"\nhardware = "A100"\n'
    toml += policy().replace(REPO, GATED)
    deployment = deploy(f'{WEBHOOK}poll_interval = "0s"\n', toml)
    a_cascade_becomes_a_known_flake(deployment, github, shared / "scenarios/cascade")
    a_review_opens_the_gate_and_the_merge_promotes(deployment, github)
    # By now a second rerun would have had its time.
    assert [write.status for write in github.writes() if "rerun" in write.path] == [201]


def a_cascade_becomes_a_known_flake(deployment, github, scenario):
    actions = github.actions
    (listed,) = json.loads((scenario / "jobs.json").read_text())["jobs"]

    def finish(run, *failure, **fields):
        job = actions.run_job(run, listed["name"], *failure, **fields)
        actions.end_run(run)
        send_garbled(deployment)
        return job

    def fail(run):
        return finish(run, "failure", (scenario / "2004.log").read_bytes(), steps=listed["steps"])

    run = actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA, files=["configs/new.yaml"]))
    actions.run_job(run, "lint", started_at=listed["started_at"])
    first = fail(run)
    red = github.await_comment(REPO, 7, "Rerun the failed jobs first.")
    assert "❌ DataLoader crash in `GLM4.5 sft`" in red["body"]
    assert "`GLM4.5 lora`, `GLM4.5 dpo` | Checkpoint missing (knock-on)" in red["body"]
    jobs = {job["name"]: job for job in deployment.server.settled_jobs(REPO, run["id"], 2)}
    roles = [finding["role"] for finding in jobs[listed["name"]]["findings"]]
    assert (roles.count("root_cause"), roles.count("knock_on")) == (1, 2)

    finish(actions.rerun(run))
    green = github.await_comment(REPO, 7, "✅ All 2 jobs passed")
    assert green["id"] == red["id"] and "GLM4.5 lora" not in green["body"]
    assert len(actions.storage.requests) == 3

    pull = github.pulls.open(
        REPO, 8, sha="c" * 40, fork="outsider/models", author="author-b", files=["optimizer.py"]
    )
    later = actions.start_run(REPO, pull)
    fail(later)
    excused = github.await_comment(REPO, 8, "**A known flake.**")["body"]
    assert "Unrelated to this change" in excused and "in pull request 7" in excused
    assert f"({first['html_url']})" in excused

    (again,) = eventually(lambda: actions.attempts[later["id"]][1:], "the automatic rerun")
    repeated = fail(again)
    github.await_comment(REPO, 8, f"[failed in the same way]({repeated['html_url']}) on a rerun")


def a_review_opens_the_gate_and_the_merge_promotes(deployment, github):
    def await_status(*wanted):
        send_garbled(deployment)
        github.await_status(GATED, "d" * 40, *wanted)

    where = ["--server", deployment.server.url, "--repo", GATED, "--case", "sft", "--hardware", "A100"]
    assert firstfault("baselines", "import", "-", *where, input=training(OLD)).returncode == 0
    pull = github.pulls.open(GATED, 9, sha="d" * 40, fork="outsider/trainer")
    run = github.actions.start_run(GATED, pull)
    steps = [{"name": "sft", "number": 1, "status": "completed", "conclusion": "success"}]
    github.actions.run_job(run, "train", log=job_log(training(DRIFTED), 0), steps=steps)
    github.actions.end_run(run)
    await_status("failure", "Needs approval from training, quality")
    github.await_comment(GATED, 9, "Loss drifted slightly")
    # A review counts only if it comes after the numbers, and GitHub tells the time in whole seconds.
    github.clock = lambda: time.time() + 30
    github.pulls.review(pull, "reviewer-both")
    await_status("success", "Approved by reviewer-both")
    github.pulls.close(pull, merged=True)
    send_garbled(deployment)
    github.await_comment(GATED, 9, "✅ Baseline updated")
    served = httpx.get(f"{deployment.server.url}/baselines/{GATED}/main/A100/sft_gt_loss.txt", timeout=60)
    assert tuple(float(line.split()[1]) for line in served.text.splitlines()) == DRIFTED


def test_a_first_day_in_shadow_mode_with_no_webhook(deploy, github):
    run = github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA))
    github.actions.run_job(run, "train", "failure", job_log())
    deployment = deploy(f'repos = ["{REPO}"]\npoll_interval = "1s"\nshadow = true\n')

    def shown():
        text = firstfault("shadow", cwd=deployment.server.folder).stdout
        return "KeyError" in text and text

    held_back = eventually(shown, "the unsent comment", pause=LONG_PAUSE)
    assert f"comment/github.com/{REPO}/7  (github.shadow is on)" in held_back
    assert github.writes() == []
