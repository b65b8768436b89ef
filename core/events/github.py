"""What only GitHub itself can tell: that a run is over, and how people voted on our comment."""

from typing import Literal

from msgspec import Struct

from firstfault.core.events.base import RepoEvent
from firstfault.core.identity import Result, Run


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
