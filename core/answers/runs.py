"""Lists of runs, and of the jobs whose logs hold a text."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from firstfault.core.losses import LossVerdict


class LogMatch(Struct, frozen=True):
    """The first line of one job that holds the text."""

    at: datetime
    run: str
    attempt: int
    job: str | None  # unknown until the job has a verdict
    url: str | None
    stream: str
    line: int
    text: str


class Found(Struct, frozen=True):
    jobs: int
    first: LogMatch | None
    matches: list[LogMatch]  # the newest first


# The worst first. "loss_check_failed": no job has failed, and yet a loss did not match a baseline.
RunResult = Literal["failure", "running", "cancellation", "loss_check_failed", "unknown", "success", "skip"]


class ListedRun(Struct, frozen=True, kw_only=True):
    host: str
    repo: str
    run: str
    attempt: int  # the latest
    workflow: str
    sha: str
    branch: str
    pr: int | None
    author: str | None  # of the pull request
    started_at: datetime
    # Of each job's latest attempt:
    result: RunResult
    jobs: int
    failed_jobs: int
    failed_loss_checks: dict[LossVerdict, int]
    category: str | None  # of the leading finding
    text: str | None


class RunList(Struct):
    runs: list[ListedRun]
    next: str | None
