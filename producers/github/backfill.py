"""Reads finished runs directly, with no outbox. What it yields notifies nobody."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from msgspec.structs import replace

from firstfault.core.identity import Repo
from firstfault.core.messages import Event
from firstfault.producers.files.logs.github_jobs import seconds
from firstfault.producers.github import runs
from firstfault.producers.github.logs import JobReader, job_batches
from firstfault.producers.github.optional import optional
from firstfault.producers.github.pulls import PullMemo, pull_news
from firstfault.producers.github.runs import GitHubRun
from firstfault.transport.github.client import GitHubClient


def runs_since(client: GitHubClient, repo: Repo, since: float) -> list[GitHubRun]:
    """Return the runs that have ended, oldest first."""
    recent = takewhile(lambda run: (seconds(run.created_at) or 0.0) >= since, runs.newest_runs(client, repo))
    return sorted({run.id: run for run in recent if run.ended}.values(), key=lambda run: run.id)


def attempt_batches(
    client: GitHubClient,
    repo: Repo,
    run_id: int,
    number: int,
    known_pulls: set[int],
    now: float,
    read: JobReader = job_batches,
) -> Iterator[Sequence[Event]]:
    """Yield one attempt's events, after those of its pull request unless that is among `known_pulls`."""
    found = runs.read_run(client, repo, run_id, number)
    attempt = runs.describe(client, repo, found)
    if (pr := attempt.run.pr) is not None and pr not in known_pulls:
        with optional(f"pull request {pr}"):
            yield [replace(event, origin="import") for event in pull_news(client, repo, pr, PullMemo())]
        known_pulls.add(pr)
    listed = runs.list_jobs(client, repo, run_id, number)
    jobs = [runs.closed(job) for job in listed if not attempt.carries_over(job)]
    for job in jobs:
        yield from read(client, attempt.run, job, now, "import", False)
    yield [runs.run_ended(found, attempt.run, jobs, now, "import")]
