"""What GitHub says about a run: its pull request, and which jobs belong to each attempt."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.branches import PROBE_WORKFLOW
from firstfault.core.events.github import RunEnded
from firstfault.core.identity import Repo, Run
from firstfault.core.messages import Origin
from firstfault.producers.files.logs.github_jobs import GitHubJob, result_of, seconds
from firstfault.producers.github.optional import optional
from firstfault.producers.github.repositories import GitHubRepository
from firstfault.transport.github.client import GitHubClient

_MAX_RUN_PAGES = 10_000


class Branch(Struct, frozen=True):
    ref: str = ""
    sha: str = ""
    repo: GitHubRepository | None = None


class PullLink(Struct, frozen=True):
    number: int
    head: Branch = Branch()
    base: Branch = Branch()
    created_at: str | None = None
    closed_at: str | None = None


class _NamedPull(Struct, frozen=True):
    number: int | None = None
    head: Branch | None = None
    base: Branch | None = None


class GitHubRun(Struct, frozen=True):
    id: int
    run_attempt: int = 1
    workflow_id: int | None = None
    name: str | None = None
    path: str | None = None
    display_title: str | None = None
    event: str = ""
    status: str | None = None
    conclusion: str | None = None
    head_sha: str = ""
    head_branch: str | None = None
    repository: GitHubRepository = GitHubRepository()
    head_repository: GitHubRepository | None = None  # None once a fork is deleted
    pull_requests: tuple[_NamedPull | None, ...] | None = None
    html_url: str = ""
    created_at: str | None = None
    run_started_at: str | None = None
    updated_at: str | None = None

    @property
    def ended(self) -> bool:
        return self.status == "completed"

    @property
    def started_at(self) -> float:
        return seconds(self.run_started_at) or 0.0

    @property
    def named_pulls(self) -> list[PullLink]:
        """Without the entries that GitHub leaves empty."""
        listed = filter(None, self.pull_requests or ())
        return [PullLink(p.number, p.head, p.base) for p in listed if p.number and p.head and p.base]

    @property
    def for_pull_request(self) -> bool:
        return self.event.startswith("pull_request")

    @property
    def from_fork(self) -> bool:
        if self.head_repository is None:
            return self.for_pull_request
        return self.head_repository.id != self.repository.id

    @property
    def head_label(self) -> str:
        """GitHub's own `owner:branch`. No branch can have such a name."""
        owner = self.head_repository.full_name.partition("/")[0] if self.head_repository else "ghost"
        return f"{owner}:{self.head_branch or ''}"


class Workflow(Struct):
    name: str


@dataclass(frozen=True)
class RunAttempt:
    """What never changes about one attempt of a run."""

    run: Run
    started_at: float

    def carries_over(self, job: GitHubJob) -> bool:
        """A rerun lists the jobs that it does not repeat again, with new ids and their old times."""
        return self.run.attempt > 1 and (seconds(job.started_at) or math.inf) < self.started_at


def read_run(client: GitHubClient, repo: Repo, run_id: int | str, attempt: int | None = None) -> GitHubRun:
    return client.get(repo, _path(run_id, attempt), GitHubRun)


def _path(run_id: int | str, attempt: int | None) -> str:
    """With no attempt, that of the latest."""
    return f"actions/runs/{run_id}" + (f"/attempts/{attempt}" if attempt else "")


def newest_runs(
    client: GitHubClient, repo: Repo, query: Mapping[str, str] | None = None
) -> Iterator[GitHubRun]:
    """By creation, which a rerun does not change. With a query, GitHub lists at most 1,000."""
    return client.items(repo, "actions/runs", GitHubRun, query, "workflow_runs", _MAX_RUN_PAGES)


def list_jobs(client: GitHubClient, repo: Repo, run_id: int | str, attempt: int | None) -> list[GitHubJob]:
    listing = client.items(repo, f"{_path(run_id, attempt)}/jobs", GitHubJob, inside="jobs")
    # Pages overlap when a job is added while they are fetched.
    return list({job.id: replace(job, run_id=run_id, run_attempt=attempt) for job in listing}.values())


def closed(job: GitHubJob) -> GitHubJob:
    """GitHub sometimes leaves a job of a completed run unfinished for ever."""
    return job if job.status == "completed" else replace(job, status="completed", conclusion="cancelled")


def run_ended(found: GitHubRun, run: Run, jobs: list[GitHubJob], now: float, origin: Origin) -> RunEnded:
    return RunEnded(
        at=seconds(found.updated_at) or now,
        origin=origin,
        repo=run.repo,
        run=run,
        result=result_of(found.conclusion, running=False),
        jobs=tuple(str(job.id) for job in jobs),
    )


def run_of(repo: Repo, found: GitHubRun) -> Run:
    """Return what can be said without asking GitHub for more."""
    return Run(
        repo=repo,
        id=str(found.id),
        attempt=found.run_attempt,
        workflow=found.name or "",
        sha=found.head_sha,
        # A fork's "main" must never pass for ours, whether or not its pull request is found.
        branch=found.head_label if found.from_fork else found.head_branch or "",
        trigger=found.event,
        url=found.html_url.partition("/attempts/")[0],
        probe=probe_id(found),
    )


def probe_id(found: GitHubRun) -> str:
    named = re.match(rf"{PROBE_WORKFLOW} ([\w-]{{1,40}})", found.display_title or "")
    return named[1] if named and found.event == "workflow_dispatch" else ""


def describe(client: GitHubClient, repo: Repo, found: GitHubRun) -> RunAttempt:
    run = replace(run_of(repo, found), workflow=_workflow_name(client, repo, found))
    if run.queued:
        run = replace(run, base_branch=run.queued.base)
    with optional(f"the pull request of run {found.id}"):
        if found.for_pull_request and (pull := _pull_request(client, repo, found)):
            run = replace(run, pr=pull.number, base_branch=pull.base.ref)
    return RunAttempt(run, found.started_at)


def _workflow_name(client: GitHubClient, repo: Repo, found: GitHubRun) -> str:
    """`run-name` can replace a run's name with its title, which would hide it from its own history."""
    if not found.workflow_id or found.name != found.display_title:
        return found.name or ""
    with optional(f"the name of workflow {found.workflow_id}"):
        return client.get(repo, f"actions/workflows/{found.workflow_id}", Workflow).name
    # A ruleset's workflow is in another repository. Its path, at least, is the same for every run.
    return (found.path or "").partition("@")[0] or found.name or ""


def _pull_request(client: GitHubClient, repo: Repo, found: GitHubRun) -> PullLink | None:
    """A fork's run names none, and other runs can name those that forks have opened among themselves."""
    named = [
        pull for pull in found.named_pulls if pull.base.repo and pull.base.repo.id == found.repository.id
    ]
    if len(named) == 1 and not found.from_fork and named[0].head.ref == found.head_branch:
        return named[0]
    if not (found.head_repository and found.head_branch):
        return None
    listed = client.items(repo, "pulls", PullLink, {"head": found.head_label, "state": "all"})
    created = seconds(found.created_at) or 0.0

    def signs(pull: PullLink) -> tuple[bool, bool]:
        """A branch can be used again, and a stale run's commit is no longer the head of any."""
        was_open = (seconds(pull.created_at) or 0.0) <= created <= (seconds(pull.closed_at) or math.inf)
        return was_open, pull.head.sha == found.head_sha

    ours = [pull for pull in listed if pull.head.repo and pull.head.repo.id == found.head_repository.id]
    likely = [pull for pull in ours if any(signs(pull))]
    return max(likely, key=lambda pull: (signs(pull), pull.number), default=None)
