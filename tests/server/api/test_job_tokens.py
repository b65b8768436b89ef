import os
import time
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from msgspec.structs import replace

from firstfault.cli.commands import job_started
from firstfault.cli.main import dispatch
from firstfault.core.backoff import Backoff
from firstfault.core.errors import Refused
from firstfault.core.events.jobs import CommandFinished, JobReported, LogChunk
from firstfault.core.identity import Job, Repo, Run, Stream
from firstfault.core.settings.server import ServerSettings, TokenSettings
from firstfault.producers.agent.recorder import console_stream
from firstfault.producers.agent.shipper import Shipper
from firstfault.producers.agent.spool import Spool
from firstfault.server.api.ingest import ingest_routes
from firstfault.server.api.job_tokens import PATH, job_token_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from firstfault.server.auth.job_tokens import JobTokens
from firstfault.server.errors import HttpError
from firstfault.transport.github.connect import connect
from firstfault.transport.ingest import IngestClient
from tests.support.github_sources import REPO
from tests.support.http import Recorder, serving

HOOK_SECRET = "shown by the hook"
CONSOLE = Stream("console-1", "console")


@pytest.fixture
def site(github):
    site = SimpleNamespace(log=Recorder(), now=time.time())
    pull = github.pulls.open(REPO, 7, sha="a" * 40, fork="outsider/models", branch="main")
    site.run = github.actions.start_run(REPO, pull)
    site.listed = github.actions.start_job(site.run, "Test (3.11)", "gpu-1")
    site.job = Job(Run(Repo(REPO), str(site.run["id"])), "test", id=str(site.listed["id"]))
    site.tokens = JobTokens(github.token, 3_600, lambda: site.now)
    settings = ServerSettings(tokens=(TokenSettings(name="team", token_env="TEAM", repos=("*",)),))
    site.access = Access(settings, {"TEAM": "the team's"}, site.tokens)
    client = connect(github.settings(), github.environ)
    routes = job_token_routes(client, github.settings(repos=(REPO,)), HOOK_SECRET, site.tokens)
    routes += ingest_routes(site.log, site.access, settings)
    with (
        closing(client),
        serving(web_app(routes)) as site.url,
    ):
        yield site


def ask(site, secret=HOOK_SECRET, **changes):
    body = {"repo": REPO, "run": site.run["id"], "attempt": 1, "runner": "gpu-1"} | changes
    return httpx.post(site.url + PATH, json=body, headers={"Authorization": f"Bearer {secret}"}, verify=False)


def chunk(job, stream=CONSOLE, **fields):
    return LogChunk(at=time.time(), job=job, stream=stream, offset=0, line=1, data=b"hello\n", **fields)


def send(site, token, *events):
    with closing(IngestClient(site.url, token)) as client:
        client.publish(events)


def test_a_token_is_only_for_a_job_that_github_shows_on_that_runner(site, github):
    assert ask(site).json()["job_id"] == site.job.id
    refusals = [
        ask(site, "a guess"),
        ask(site, repo="example/other"),
        ask(site, runner="gpu-2"),
        ask(site, run="x"),
    ]
    assert [answer.status_code for answer in refusals] == [401, 403, 409, 400]
    github.actions.end_job(site.listed)
    assert ask(site).status_code == 409


def test_what_it_writes_is_that_jobs_and_never_trusted(site):
    claimed = replace(
        site.job, hardware="H20", run=replace(site.job.run, branch="main", trigger="push", pr=99)
    )
    finished = CommandFinished(at=2.0, job=claimed, stream=CONSOLE, exit_code=0, streams=(CONSOLE.id,))
    send(site, ask(site).json()["token"], chunk(claimed, trusted=True, origin="import"), finished)
    stored, finished = site.log.events
    run = stored.job.run
    assert (run.pr, run.branch, run.trigger) == (7, "outsider:main", "pull_request")
    assert (stored.job.name, stored.job.hardware, stored.trusted, stored.origin) == (
        "Test (3.11)",
        "H20",
        False,
        "live",
    )
    assert CONSOLE.id != stored.stream.id == finished.stream.id == finished.streams[0]


def test_an_agents_log_stays_one_stream_whichever_token_sends_its_parts(site):
    console = console_stream(site.job, "1")
    for token in (ask(site).json()["token"], "the team's"):
        send(site, token, chunk(site.job, console))
    assert [event.stream.id for event in site.log.events] == [console.id] * 2  # as an admin's would be


def test_it_cannot_name_another_jobs_stream(site):
    theirs = console_stream(replace(site.job, id=f"{site.job.id}1"), "1")
    send(site, ask(site).json()["token"], chunk(site.job, theirs))
    assert site.log.events[0].stream.id != theirs.id


def test_it_is_good_for_nothing_else(site):
    token, job = ask(site).json()["token"], site.job
    for event in (
        chunk(replace(job, id="1")),
        chunk(replace(job, run=replace(job.run, attempt=2))),
        chunk(replace(job, run=replace(job.run, repo=Repo("example/other")))),
        chunk(job, Stream("log", "finished")),
        JobReported(at=1.0, job=job, result="success"),
    ):
        with pytest.raises(Refused, match="403"):
            send(site, token, chunk(job), event)
    assert site.log.events == []
    request = SimpleNamespace(headers={"authorization": f"Bearer {token}"})
    for permission in ("read", "write", "admin"):
        with pytest.raises(HttpError, match="403"):
            site.access.identify(request).require(Repo(REPO), permission)


def test_an_altered_foreign_or_expired_token_is_unknown(site):
    token = ask(site).json()["token"]
    other = site.tokens.issue(replace(site.job, id="1"))
    spliced = f"{other.partition('.')[0]}.{token.partition('.')[2]}"
    for wrong in (spliced, JobTokens(HOOK_SECRET, 3_600).issue(site.job), HOOK_SECRET, "ffj_"):
        with pytest.raises(Refused, match="401"):
            send(site, wrong, chunk(site.job))
    site.now += 3_600
    with pytest.raises(Refused, match="expired"):
        send(site, token, chunk(site.job))


def test_what_another_job_left_in_the_spool_does_not_block_it(site, tmp_path):
    spool = Spool.open("a server", {"FIRSTFAULT_SPOOL": str(tmp_path / "spool")})
    with closing(spool.begin(site.job.run)) as left:
        left.append([chunk(replace(site.job, id="1"))])
    shipper = Shipper(spool, site.job.run, lambda: IngestClient(site.url, ask(site).json()["token"]))
    shipper.send([chunk(site.job)])
    assert shipper.finish(60) is None
    assert [event.job.id for event in site.log.events] == [site.job.id]


class TestTheHook:
    @pytest.fixture(autouse=True)
    def handed_over(self, site, tmp_path, monkeypatch):
        variables = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_REPOSITORY": REPO,
            "GITHUB_RUN_ID": str(site.run["id"]),
            "GITHUB_ENV": str(tmp_path / "env"),
            "RUNNER_NAME": "gpu-1",
            "FIRSTFAULT_HOOK_SECRET": HOOK_SECRET,
        }
        monkeypatch.setattr(os, "environ", variables)
        monkeypatch.setattr(job_started, "BACKOFF", Backoff(0, 0))
        return tmp_path / "env"

    def test_it_waits_for_github_to_show_the_job_and_masks_the_token(self, site, github, handed_over, capfd):
        site.listed["status"] = "queued"
        github.intercept(lambda work: (work(), site.listed.update(status="in_progress"))[0])
        assert dispatch(["job-started", "--server", site.url]) == 0
        variables = dict(line.split("=", 1) for line in handed_over.read_text().splitlines())
        token = variables.pop("FIRSTFAULT_JOB_TOKEN")
        assert variables == {"FIRSTFAULT_SERVER": site.url, "FIRSTFAULT_JOB_ID": site.job.id}
        assert (capfd.readouterr().out, site.tokens.job_of(token).id) == (
            f"::add-mask::{token}\n",
            site.job.id,
        )

    def test_it_never_fails_the_job(self, site, github, handed_over, capfd):
        github.actions.end_job(site.listed)
        assert dispatch(["job-started", "--server", site.url]) == dispatch(["job-started", "--sever"]) == 0
        assert "gets no token" in (said := capfd.readouterr().err) and "0 jobs of this run" in said
        assert not handed_over.exists()
