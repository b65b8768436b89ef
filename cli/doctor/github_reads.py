"""Tries the reads that the pipeline goes on without, since nothing else shows that they are refused."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Raw

from firstfault.cli.doctor.results import CheckResult, fix, note, ok, warn
from firstfault.core.errors import Refused
from firstfault.core.identity import Repo
from firstfault.producers.github.queues import QUEUE_REFS
from firstfault.producers.github.runs import list_jobs, newest_runs
from firstfault.producers.github.teams import team_members
from firstfault.transport.github.client import GitHubClient, IssueComment

_RUNS_TRIED = 5  # a run may have no jobs


def check_optional_reads(client: GitHubClient, repo: Repo, gated: bool) -> Iterator[CheckResult]:
    runs = islice(newest_runs(client, repo), _RUNS_TRIED)
    job = next((job for run in runs for job in list_jobs(client, repo, run.id, run.run_attempt)), None)
    if job and _is_refused(client, repo, f"check-runs/{job.id}/annotations"):
        yield warn(
            "annotations cannot be read, so a job that reaches its time limit counts as cancelled",
            "Use an App with Checks: read, or a classic token. A fine-grained token cannot have it.",
        )
    if _votes_are_refused(client, repo):
        yield warn("reactions cannot be read, so votes are not counted", "Grant Issues: read.")
    if gated and _is_refused(client, repo, QUEUE_REFS):
        yield note("polls cannot see a merge queue that starts no workflow; for one, grant Contents: read")


def check_teams(client: GitHubClient, repo: Repo, teams: Iterable[str]) -> Iterator[CheckResult]:
    for team in teams:
        try:
            yield ok(f"{team} has {len(team_members(client, repo, team))} member(s)")
        except Refused as error:
            yield fix(f"nobody can approve for {team}: {error}", "Check its name, and grant Members: read.")


def _votes_are_refused(client: GitHubClient, repo: Repo) -> bool:
    try:
        comments = client.get(repo, "issues/comments?per_page=1", list[IssueComment])
    except Refused:
        return True
    return any(_is_refused(client, repo, f"issues/comments/{one.id}/reactions") for one in comments)


def _is_refused(client: GitHubClient, repo: Repo, path: str) -> bool:
    try:
        client.get(repo, path, Raw)
    except Refused as error:
        return error.status == 403
    return False
