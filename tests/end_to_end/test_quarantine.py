"""With real pytest, agent and server: a flake is found, quarantined, told from a fault, and freed."""

import json
import re
import sys
from contextlib import closing
from itertools import count

import httpx
import pytest

from firstfault.core.identity import short_hash
from tests.support.commands import eventually, firstfault, free_port
from tests.support.deployment_fixtures import Deployment
from tests.support.gate_api import now

REPO, TEST = "example/models", "tests/test_model.py::test_accuracy"
SETTINGS = '[quarantine]\nautomatic = true\nowner = "reviewer-a"\nflakes_to_enter = 1\npasses_to_leave = 2\n'
TESTS = """\
import json, os

def test_accuracy():
    accuracy = json.loads(os.environ["METRICS"])["accuracy"]
    assert accuracy > 0.9

def test_shape():
    assert len([1, 2]) == 2
"""


class Project:
    def __init__(self, deployment):
        self.deployment, self.server, self.runs = deployment, deployment.server, count(1)
        self.folder = deployment.folder / "project"
        (self.folder / "tests").mkdir(parents=True)
        (self.folder / "tests/test_model.py").write_text(TESTS)
        (self.folder / "pytest.ini").write_text("")

    def test(self, metrics, *arguments, pr=None, paths=("data/chat.py",), run=None, attempt=1, flags=()):
        self.run = run = run or next(self.runs)
        sha = short_hash(run, length=40)
        if pr:
            change = {"type": "pull_request", "at": now(), "state": "open", "author": "author-a"}
            events = [change | {"head": sha, "base": "main", "paths": paths}]
            body = {"repo": REPO, "pr": pr, "events": events}
            httpx.post(f"{self.server.url}/api/v1/pull-requests", json=body).raise_for_status()
        where = [
            "--server",
            self.server.url,
            "--repo",
            REPO,
            "--run",
            run,
            "--attempt",
            attempt,
            "--sha",
            sha,
        ]
        where += ["--job", "unit", *(["--pr", pr] if pr else ["--branch", "main"]), *flags]
        env = self.deployment.runner_env | {
            "METRICS": json.dumps(metrics),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        command = [sys.executable, "-m", "pytest", *arguments]
        return firstfault("run", *where, "--quarantine", "--", *command, env=env, cwd=self.folder)

    def test_change(self, *arguments, pr=7, **options):
        """The agent waits only a few seconds, which a busy machine may overrun. Then the job runs anew."""

        def answered():
            done = self.test(*arguments, pr=pr, **options)
            return not re.search("in time|no answer|keep up|fell behind", done.stderr) and done

        return eventually(answered, "the server's answer", timeout=240)

    def ask(self, *command):
        done = firstfault(*command, "--server", self.server.url, "--repo", REPO, "--format", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def status(self):
        answer = httpx.get(f"{self.server.url}/api/v1/quarantine", params={"repo": REPO, "status": "all"})
        return [(entry["test"], entry["status"]) for entry in answer.json()["entries"]]


@pytest.fixture
def project(request, mode, tmp_path, github):
    with closing(Deployment(request, mode, tmp_path, github, SETTINGS)) as deployment:
        yield Project(deployment.start())


def assert_stands(done, reason):
    assert done.returncode == 1
    assert "the status 1 stands" in done.stderr
    assert reason in done.stderr


def test_a_flake_is_found_quarantined_told_from_a_fault_and_released(project):
    near_miss, fine = {"accuracy": 0.8991}, {"accuracy": 0.95}
    assert project.test(near_miss).returncode == 1
    assert project.test(fine, run=project.run, attempt=2).returncode == 0
    eventually(lambda: project.status() == [(TEST, "active")], "the entry")
    (entry,) = project.ask("quarantine", "list")["entries"]
    assert [(error["text"], error["flaked"]) for error in entry["errors"]] == [("assert 0.8991 > 0.9", True)]

    covered = project.test_change({"accuracy": 0.8987}, "--junitxml=unit.xml", flags=["--junit", "unit.xml"])
    assert covered.returncode == 0, covered.stderr
    assert f"exiting with 0 in place of 1, as every failure is quarantined: {TEST}" in covered.stderr
    project.deployment.github.await_comment(REPO, 7, "The failure is quarantined")
    job = eventually(
        lambda: next((job for job in project.server.jobs(REPO, project.run) if job["quarantined"]), None),
        "the job",
    )
    assert (job["result"], job["failed_tests"]) == ("failure", [TEST])

    assert_stands(project.test_change({}), "not with this: KeyError: 'accuracy'")
    assert_stands(project.test_change({"accuracy": 0.0312}), "not with this: assert 0.0312 > 0.9")
    assert_stands(project.test_change(near_miss, "-x"), "stopped early")
    assert_stands(
        project.test_change(near_miss, pr=8, paths=["tests/test_model.py"]), "edits tests/test_model.py"
    )

    assert [project.test(fine).returncode for _ in range(2)] == [0, 0]
    eventually(lambda: project.status() == [(TEST, "recovered")], "the release")
    assert_stands(project.test_change(near_miss, pr=9), f"{TEST} is not quarantined")

    project.ask("quarantine", "add", TEST, "--owner", "reviewer-b", "--expires-in", "7d")
    assert project.test_change(near_miss, "-q", pr=10).returncode == 0
    assert_stands(project.test_change({}, pr=10), "not with this")


def test_the_status_stands_if_the_server_is_down(tmp_path):
    where = ["--server", f"http://127.0.0.1:{free_port()}", "--repo", REPO, "--run", "1", "--job", "unit"]
    done = firstfault("run", *where, "--quarantine", "--", "false", env={"FIRSTFAULT_SPOOL": str(tmp_path)})
    assert_stands(done, "no answer from")
