"""What only GitHub can tell us, and the chores of asking it."""

from typing import Literal

from msgspec import Struct

from firstfault.core.events.base import RepoEvent
from firstfault.core.identity import Repo, Result, Run


class RunEnded(RepoEvent, frozen=True, kw_only=True):
    """One attempt of a run has completed. It can come before its jobs' verdicts, and more than once."""

    run: Run
    result: Result
    # `Job.id` of each job of this attempt. Each gets a verdict; those carried over from an earlier
    # attempt get none, and are left out.
    jobs: tuple[str, ...] = ()


class Thumb(Struct, frozen=True):
    user: str
    content: Literal["+1", "-1"]
    created_at: float


class Reactions(RepoEvent, frozen=True, kw_only=True):
    """All the thumbs that people, not bots, have on our comment now. The latest `at` wins."""

    pr: int
    comment_id: int
    thumbs: tuple[Thumb, ...] = ()  # one person can hold both


# Chores go through the outbox as effects do, which makes each durable, retried, and done by one worker.


class ReadJob(Struct, frozen=True, kw_only=True, tag=True):
    """Report a job, and download its log if it has ended."""

    repo: Repo
    job_id: str
    listed: bytes  # GitHub's description of it, as JSON
    heard_at: float

    @property
    def destination(self) -> str:
        return f"read-job/{self.repo.key}/{self.job_id}"


class ReadRun(Struct, frozen=True, kw_only=True, tag=True):
    """Find the jobs of one attempt."""

    repo: Repo
    run_id: int
    attempt: int
    ended: bool
    heard_at: float

    @property
    def destination(self) -> str:
        return f"read-run/{self.repo.key}/{self.run_id}/{self.attempt}"


class ReadPull(Struct, frozen=True, kw_only=True, tag=True):
    """Find what is new on a pull request."""

    repo: Repo
    pr: int
    heard_at: float

    @property
    def destination(self) -> str:
        return f"read-pull/{self.repo.key}/{self.pr}"


class Poll(Struct, frozen=True, kw_only=True, tag=True):
    """Find what is new in a repository."""

    repo: Repo
    round: int

    @property
    def destination(self) -> str:
        return f"poll/{self.repo.key}"


Chore = ReadJob | ReadRun | ReadPull | Poll
