"""Reads a GitHub run that `analyze` was given by its address."""

import re
import time
from collections.abc import Iterator, Mapping
from itertools import chain
from urllib.parse import urlsplit

from msgspec.structs import replace

from firstfault.core.branches import is_probe
from firstfault.core.errors import InputError, Refused
from firstfault.core.events.jobs import JobEvent
from firstfault.core.identity import DEFAULT_HOST, Job, Repo
from firstfault.core.settings.github import GitHubSettings
from firstfault.producers.files.logs.github_jobs import GitHubJob
from firstfault.producers.github import runs
from firstfault.producers.github.logs import job_batches
from firstfault.transport.github.auth import token_from
from firstfault.transport.github.client import GitHubClient
from firstfault.transport.github.connect import connect

_ADDRESS = re.compile(
    r"https?://(?:www\.)?(?P<host>[\w.-]+)(?::\d+)?/(?P<repo>[\w.-]+/[\w.-]+)/actions/runs/(?P<run>\d+)"
    r"(?:/attempts/(?P<attempt>[1-9]\d*))?(?:/job/(?P<job>\d+))?/?(?:[?#].*)?",
    re.ASCII | re.IGNORECASE,
)


def run_address(url: str) -> re.Match[str]:
    if not (address := _ADDRESS.fullmatch(url.strip())):
        raise InputError("a run's address must look like https://github.com/OWNER/REPO/actions/runs/ID")
    return address


def remote_jobs(
    url: str, settings: GitHubSettings | None, environ: Mapping[str, str]
) -> list[tuple[Job, Iterator[JobEvent]]]:
    """Return each job with its events. A log is downloaded as they are read."""
    address = run_address(url)
    repo = Repo(address["repo"], address["host"].lower())
    client = _client_for(repo.host, settings, environ)
    try:
        one = client.get(repo, f"actions/jobs/{address['job']}", GitHubJob) if address["job"] else None
        run_id = (one and one.run_id) or address["run"]
        found = runs.read_run(client, repo, run_id, one.run_attempt if one else int(address["attempt"] or 0))
        listed = [one] if one else _jobs_that_ran(client, repo, found)
    except Refused as error:
        if error.status != 404:
            raise
        raise InputError(
            f"GitHub has no such run or job in {repo.name}, or the token may not read it"
        ) from error
    if not listed:
        raise InputError(f"the run has no jobs; its state is {found.conclusion or found.status}")
    run, now = runs.run_of(repo, found), time.time()
    if is_probe(run):
        run = replace(run, trigger="")  # or it would get no verdicts
    return [
        (job.job(run), chain.from_iterable(job_batches(client, run, job, now, "import"))) for job in listed
    ]


def _jobs_that_ran(client: GitHubClient, repo: Repo, found: runs.GitHubRun) -> list[GitHubJob]:
    """A job that a rerun carried over is read from the attempt in which it ran."""
    attempt = runs.RunAttempt(runs.run_of(repo, found), found.started_at)
    listed = runs.list_jobs(client, repo, found.id, found.run_attempt)
    if not any(map(attempt.carries_over, listed)):
        return listed
    before = runs.read_run(client, repo, found.id, found.run_attempt - 1)
    earlier = {_marks(job): job for job in _jobs_that_ran(client, repo, before)}
    return [earlier.pop(_marks(job), job) if attempt.carries_over(job) else job for job in listed]


def _marks(job: GitHubJob) -> tuple[str | None, ...]:
    return job.name, job.started_at, job.runner_name


def _client_for(host: str, settings: GitHubSettings | None, environ: Mapping[str, str]) -> GitHubClient:
    """The address picks among the known tokens. It never decides where one is sent."""
    if settings and settings.repository_host == host:
        own = settings.token_env if settings.app_id is None else settings.app_key_env
        if environ.get(own, "").strip() or settings.api_url != _usual_api(environ):
            return connect(settings, environ)
    home = _home(environ)
    if host != home:
        raise InputError(f"no token is known for {host}; set github.api_url and github.token_env for it")
    # Ours belongs to the settings' host, if there are settings.
    variables = (
        ("GITHUB_TOKEN", "GH_TOKEN") if settings else (GitHubSettings().token_env, "GITHUB_TOKEN", "GH_TOKEN")
    )
    variable = next((name for name in variables if environ.get(name, "").strip()), None)
    if variable is None:
        raise InputError("GitHub gives logs only to those signed in; set GITHUB_TOKEN or GH_TOKEN")
    try:
        usual = GitHubSettings(api_url=_usual_api(environ), host=home)
    except ValueError as error:
        raise InputError(f"GITHUB_API_URL: {error}") from error
    return GitHubClient(usual, token_from(environ, variable))


def _home(environ: Mapping[str, str]) -> str:
    """The host that the environment's tokens are for."""
    return urlsplit(environ.get("GITHUB_SERVER_URL", "")).hostname or DEFAULT_HOST


def _usual_api(environ: Mapping[str, str]) -> str:
    if url := environ.get("GITHUB_API_URL"):
        return url
    if _home(environ) == DEFAULT_HOST:
        return GitHubSettings().api_url
    return environ["GITHUB_SERVER_URL"].rstrip("/") + "/api/v3"
