"""Every case names the local GitHub's address, so that none can reach the real one."""

import json

import pytest

from firstfault.cli.inputs.run_urls import remote_jobs
from firstfault.core.errors import InputError
from firstfault.core.events.jobs import LogChunk
from tests.support.commands import firstfault
from tests.support.github_actions import EXPIRED
from tests.support.github_sources import REPO, job_log


@pytest.fixture
def run(github):
    first = github.actions.start_run(REPO)
    github.actions.run_job(first, "lint", log="all clean\n", started_at="2026-01-01T00:00:00Z")
    github.actions.run_job(first, "train", "failure", EXPIRED)
    again = github.actions.rerun(github.actions.end_run(first))
    github.actions.run_job(again, "train", "failure", job_log())
    return github.actions.end_run(again)


@pytest.fixture
def environ(github):
    return {"GITHUB_API_URL": github.url, "GITHUB_TOKEN": github.token}


def test_analyze_needs_only_a_token(run, environ):
    done = firstfault("analyze", "--format", "json", run["html_url"], env=environ)
    lint, train = json.loads(done.stdout)["jobs"]
    assert (lint["name"], lint["result"], train["result"], done.stderr) == ("lint", "success", "failure", "")
    assert train["findings"][0]["text"] == "KeyError: 'hidden_size'"


def test_a_log_that_could_not_be_read_is_named_and_only_then(github, environ):
    run = github.actions.start_run(REPO)
    github.actions.run_job(run, "lint")
    github.actions.run_job(run, "train", log=EXPIRED)
    url = github.actions.end_run(run)["html_url"]
    said = json.loads(firstfault("analyze", "--format", "json", url, env=environ).stdout)
    assert [job.get("unread") for job in said["jobs"]] == [None, ["log"]]
    assert said["summary"]["standing"] == "undecided"
    assert firstfault("analyze", url, env=environ).stdout.count("not read: log") == 1


def test_an_address_names_an_attempt_or_a_job(github, run, environ, caplog):
    def read(ending):
        jobs = remote_jobs(run["html_url"] + ending, None, environ)
        return {job.name: sum(isinstance(event, LogChunk) for event in events) for job, events in jobs}

    assert read("/") == {"lint": 1, "train": 1}
    assert read("/attempts/1") == {"lint": 1, "train": 0} and "it has expired" in caplog.text
    assert read(f"/job/{max(github.actions.jobs)}?pr=7#step:3:12") == {"train": 1}


@pytest.mark.parametrize("variable", ["GH_TOKEN", "FIRSTFAULT_GITHUB_TOKEN"])
def test_other_variables_will_do(github, run, variable):
    assert remote_jobs(run["html_url"], None, {"GITHUB_API_URL": github.url, variable: github.token})


def test_a_token_goes_only_where_it_belongs(github, run, environ):
    elsewhere = run["html_url"].replace("https://github.com", github.actions.storage.url)
    with pytest.raises(InputError, match=r"no token is known for 127\.0\.0\.1"):
        remote_jobs(elsewhere, None, environ)
    with pytest.raises(InputError, match=r"no token is known for github\.com"):
        remote_jobs(run["html_url"], None, environ | {"GITHUB_SERVER_URL": "https://github.example"})
    # Settings that name another API get their own token or none, and that token goes to no other.
    with pytest.raises(InputError, match="FIRSTFAULT_GITHUB_TOKEN, which is not set"):
        remote_jobs(run["html_url"], github.settings(api_url=github.actions.storage.url), environ)
    enterprise = github.settings(api_url=f"{github.url}/api/v3")
    with pytest.raises(InputError, match="set GITHUB_TOKEN"):
        remote_jobs(run["html_url"], enterprise, {"GITHUB_API_URL": github.url} | github.environ)
    assert github.requests == github.actions.storage.requests == []
    assert remote_jobs(elsewhere, enterprise, {"GITHUB_API_URL": github.url} | github.environ)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("pull/7", "must look like"), ("actions/runs/5", "no such run or job in example/models")],
)
def test_a_wrong_address_is_explained(environ, ending, cause):
    with pytest.raises(InputError, match=cause):
        remote_jobs(f"https://github.com/{REPO}/{ending}", None, environ)
