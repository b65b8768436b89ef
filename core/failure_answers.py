"""What the routes about one failure answer. As in `answers.py`, fields may be added, and never changed."""

from datetime import datetime

from msgspec import Struct

MAX_AROUND = 100


class LogLines(Struct):
    line: int  # the middle one
    lines: list[tuple[int, str]]


class Share(Struct):
    name: str
    hits: int
    jobs: int


class FailedJob(Struct):
    run: str
    attempt: int
    job: str
    branch: str
    sha: str
    pr: int | None
    at: datetime
    flaked: bool


class History(Struct):
    hits: int  # the jobs in which it occurred
    jobs: int  # those, and the others of the same names that have a result
    flakes: int
    first_at: datetime | None
    last_at: datetime | None
    owners: tuple[str, ...]  # of a test, by CODEOWNERS
    latest: list[FailedJob]
    by_branch: list[Share]
    by_job: list[Share]
    by_runner: list[Share]
