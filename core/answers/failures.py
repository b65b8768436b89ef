"""The lines around a failure, its history, and the failures that are flaky."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

MAX_AROUND = 100


class LogLines(Struct):
    line: int  # the middle one
    lines: list[tuple[int, str]]


class Share(Struct):
    name: str
    hits: int
    jobs: int


class FailedJobAnswer(Struct):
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
    latest: list[FailedJobAnswer]
    by_branch: list[Share]
    by_job: list[Share]
    by_runner: list[Share]


FlakeKind = Literal["test", "step", "signature"]


class Flake(Struct, frozen=True):
    """A row of the view `flake_rates`."""

    kind: FlakeKind
    name: str
    example: str
    workflows: list[str]
    jobs: list[str]
    flakes: int
    runs: int
    unresolved: int
    rate: float
    rate_low: float
    rate_high: float
    seconds_lost: float
    first_at: datetime
    last_at: datetime
    last_url: str
    runner: str
    recovered: bool
    owners: tuple[str, ...] = ()  # of a test, by CODEOWNERS. The view has no such column


class FlakeList(Struct):
    flaky: list[Flake]
