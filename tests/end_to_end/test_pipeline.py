"""Real processes from the runner to the comment, embedded and on Kafka with two workers."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx
import pytest

from firstfault.core.identity import Repo
from firstfault.sinks.clickhouse.queries import run_verdicts
from tests.support.commands import FIRSTFAULT, eventually, firstfault
from tests.support.runners import TRACEBACK
from tests.support.stored_lines import log_lines

REPO = "example/models"
# Prints what it is sent, so that the test decides when the job goes on and when it fails.
ECHO_THEN_FAIL = "import sys\nfor line in sys.stdin: print(line, end='', flush=True)\nsys.exit(1)"


@contextmanager
def live_job(deployment, run):
    where = deployment.where(REPO, run, "--pr", "7", "--sha", "c0ffee" * 6)
    command = [FIRSTFAULT, "run", *where, "--job", "train", "--", sys.executable, "-c", ECHO_THEN_FAIL]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, env=deployment.environment(), text=True, bufsize=1, **pipes) as job:
        yield job
    assert job.returncode == 1


def diagnosis(job):
    """Ids name the run, and blame needs its history; all else must be equal."""
    aside = ("id", "blame", "evidence")
    findings = [{k: v for k, v in finding.items() if k not in aside} for finding in job["findings"]]
    return job | {"findings": findings}


def test_the_comment_appears_in_mid_job_and_a_passing_rerun_turns_it_green(deployment):
    with live_job(deployment, "1") as job:
        job.stdin.write(TRACEBACK)
        red = deployment.github.await_comment(REPO, 7, "KeyError: 'hidden_size'")
        assert job.poll() is None
        assert "still running" in red["body"]
    where = deployment.where(REPO, "1", "--pr", "7", "--sha", "c0ffee" * 6, "--attempt", "2")
    assert (
        firstfault("run", *where, "--job", "train", "--", "true", env=deployment.runner_env).returncode == 0
    )
    green = deployment.github.await_comment(REPO, 7, "✅")
    assert [comment["id"] for comment in deployment.github.comments(REPO, 7)] == [red["id"]] == [green["id"]]
    eventually(
        lambda: [j["result"] for j in deployment.server.jobs(REPO, "1")] == ["success"], "the stored rerun"
    )
    metrics = "".join(httpx.get(f"{server.url}/metrics").text for server in deployment.servers)
    assert 'role="diagnose"' in metrics


def test_killing_servers_in_mid_job_loses_no_line_and_makes_no_second_comment(deployment):
    printed = [TRACEBACK]
    with live_job(deployment, "2") as job:
        job.stdin.write(TRACEBACK)
        deployment.github.await_comment(REPO, 7, "KeyError")
        for round_, server in enumerate((deployment.servers * 2)[:2]):
            printed.append("".join(f"round {round_} batch {n}\n" for n in range(20_000)))
            job.stdin.write(printed[-1])
            server.kill()
            printed.append("printed while it was down\n")
            job.stdin.write(printed[-1])
            server.start().ready()
        printed.append(TRACEBACK.replace("hidden_size", "depth"))  # it has outlived the first
        job.stdin.write(printed[-1])
    destination = deployment.where(REPO, "2")[:2]
    assert firstfault("flush", *destination, env=deployment.runner_env).returncode == 0
    (job,) = deployment.server.settled_jobs(REPO, "2")
    assert (job["result"], job["partial"], job["findings"][0]["line"]) == ("failure", False, 40_014)
    deployment.github.await_comment(REPO, 7, "1 failed")
    assert len(deployment.github.comments(REPO, 7)) == 1

    expected = list(enumerate("".join(printed).encode().splitlines(), start=1))
    with closing(deployment.open_store()) as store:
        (verdict,) = run_verdicts(store, Repo(REPO), "2")
        eventually(lambda: log_lines(store, verdict.job.run, verdict.streams[0].id) == expected, "every line")


@pytest.fixture(scope="module")
def real_runs(shared):
    """By run: its folders of logs, and the jobs that `analyze` finds in them."""
    corpus = shared / "corpus"
    projects = sorted((corpus / "logsage/logs").iterdir())
    runs = {"paddle": [corpus / "paddle"]} | {str(run): projects[run::4] for run in range(4)}
    return {
        run: (folders, json.loads(firstfault("analyze", "--format", "json", *folders).stdout)["jobs"])
        for run, folders in runs.items()
    }


def test_real_logs_get_the_same_diagnosis_as_from_analyze(deployment, real_runs):
    analyzed, streamed = [], []
    for run, (folders, jobs) in real_runs.items():
        where = deployment.where(REPO, run, "--pr", "7")
        done = firstfault("ingest", *where, *folders, env=deployment.runner_env)
        assert done.returncode == 0, done.stderr
        analyzed += jobs
        streamed += deployment.server.settled_jobs(REPO, run, len(jobs))

    assert len(analyzed) > 200
    assert {job["source"]: diagnosis(job) for job in streamed} == {
        job["source"]: diagnosis(job) for job in analyzed
    }
    assert deployment.github.comments(REPO, 7) == []
