"""Real servers that hear from the local GitHub, embedded and on Kafka with two workers."""

import json
import random
import subprocess
import sys
import threading
import time
from itertools import cycle

import pytest

from tests.support.commands import FIRSTFAULT, eventually, firstfault
from tests.support.deployment_fixtures import Deployment
from tests.support.github_sources import REPO, SECRET, deliver, job_log
from tests.support.runners import TRACEBACK

SHA = "a" * 40
WEBHOOK = 'webhook_secret_env = "WEBHOOK_SECRET"\n'
SECRETS = {"WEBHOOK_SECRET": SECRET, "HOOK_SECRET": "shown by the hook"}


@pytest.fixture
def deploy(request, mode, tmp_path, github):
    def start(github_keys):
        deployment = Deployment(request, mode, tmp_path, github, env=SECRETS)
        request.addfinalizer(deployment.close)
        for server in deployment.servers:
            server.config.write_text(
                server.config.read_text().replace("[github]\n", f"[github]\n{github_keys}")
            )
        return deployment.start()

    return start


def send_webhooks(deployment, deliveries=None):
    for server, sent in zip(cycle(deployment.servers), deliveries or deployment.github.take_deliveries()):
        deliver(server.url, *sent).raise_for_status()


def comment_with(github, text):
    return eventually(
        lambda: [c for c in github.comments(REPO, 7) if text in c["body"]], f"a comment with {text!r}"
    )[0]


def results(deployment, run):
    return {job["name"]: job["result"] for job in deployment.server.jobs(REPO, run["id"]) if job["settled"]}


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
        assert "Test (3.11)" in comment_with(github, "KeyError")["body"] and step.poll() is None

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

    (stored,) = eventually(from_the_finished_log, "the finished log")
    assert (stored["name"], stored["result"], stored["findings"][0]["line"]) == ("Test (3.11)", "failure", 9)
    assert len(github.comments(REPO, 7)) == 1


def test_the_cascade_turns_green_after_a_rerun_whatever_befalls_the_deliveries(deploy, github, shared):
    def garbled():
        chance, deliveries = random.Random(5), github.take_deliveries()
        return chance.sample(deliveries * 2, len(deliveries) * 2 * 4 // 5)

    deployment = deploy(f'{WEBHOOK}poll_interval = "1s"\n')
    (listed,) = json.loads((shared / "scenarios/cascade/jobs.json").read_text())["jobs"]
    run = github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA))
    github.actions.run_job(run, "lint", started_at=listed["started_at"])
    log = (shared / "scenarios/cascade/2004.log").read_bytes()
    github.actions.run_job(run, listed["name"], "failure", log, steps=listed["steps"])
    github.actions.end_run(run)
    send_webhooks(deployment, garbled())
    red = comment_with(github, "GLM4.5 sft")
    jobs = {job["name"]: job for job in deployment.server.settled_jobs(REPO, run["id"], 2)}
    roles = [finding["role"] for finding in jobs[listed["name"]]["findings"]]
    assert (roles.count("root_cause"), roles.count("knock_on")) == (1, 2)

    again = github.actions.rerun(run)
    github.actions.run_job(again, listed["name"])
    github.actions.end_run(again)
    send_webhooks(deployment, garbled())
    eventually(
        lambda: results(deployment, run) == {"lint": "success", listed["name"]: "success"}, "the rerun"
    )
    eventually(lambda: "GLM4.5 lora" not in comment_with(github, "✅")["body"], "a green comment")
    assert [comment["id"] for comment in github.comments(REPO, 7)] == [red["id"]]
    assert len(github.actions.storage.requests) == 3


def test_a_first_day_in_shadow_mode_with_no_webhook(deploy, github):
    run = github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA))
    github.actions.run_job(run, "train", "failure", job_log())
    deployment = deploy(f'repos = ["{REPO}"]\npoll_interval = "1s"\nshadow = true\n')

    def shown():
        text = firstfault("shadow", cwd=deployment.server.folder).stdout
        return "KeyError" in text and text

    assert f"comment/github.com/{REPO}/7  (github.shadow is on)" in eventually(shown, "the unsent comment")
    assert github.writes() == []
