"""What the API answers, for the server and its commands alike. Fields may be added, and never changed."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from firstfault.core.bisection import Tested
from firstfault.core.incidents import SuspectMerge
from firstfault.core.losses import LossVerdict


class ErrorAnswer(Struct):
    error: str


class Accepted(Struct):
    accepted: int


class Health(Struct, omit_defaults=True):
    status: Literal["ok", "stalled", "damaged"]
    stalled: dict[str, str] = {}
    damaged: list[str] = []


class JobToken(Struct):
    token: str
    job_id: str


# Feedback. Fields are named after the columns of the store's views.
class Score(Struct):
    dimension: str
    name: str
    votes_up: int
    votes_down: int
    corrections: int
    outcomes_right: int
    outcomes_wrong: int
    agreed: int
    judged: int
    rate: float
    low: float
    high: float


class Coverage(Struct):
    version: str
    failed_jobs: int
    known_jobs: int


class Uncounted(Struct):
    pr: int
    author: str
    finding: str
    status: str


class Accuracy(Struct):
    accuracy: list[Score]
    coverage: list[Coverage]
    uncounted: list[Uncounted]


class Dispute(Struct):
    pr: int
    finding: str
    category: str
    rule: str
    blame: str
    right_category: str
    right_blame: str
    note: str
    url: str
    text: str
    excerpt: list[str]


class DisputeList(Struct):
    disputes: list[Dispute]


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


class GroupAnswer(Struct):
    name: str
    members: tuple[str, ...]
    approved_by: str | None


class CaseAnswer(Struct):
    case: str
    hardware: str
    metric: str | None
    standing: str
    resolution: float | None
    confirmed: bool
    dead_end: str | None
    accepted_by: str | None
    promoted_version: int | None
    refusal: str | None


class OverrideAnswer(Struct):
    by: str
    reason: str


GateState = Literal["open", "closed", "pending"]


class GateAnswer(Struct):
    state: GateState
    description: str
    head: str | None
    merged: bool
    cases: list[CaseAnswer]
    groups: list[GroupAnswer]
    override: OverrideAnswer | None


class BaselineChange(Struct):
    branch: str
    case: str
    hardware: str
    version: int
    changed: bool


class BaselineChangeList(Struct):
    changes: list[BaselineChange]


class BaselineAnswer(Struct):
    branch: str
    case: str
    hardware: str
    version: int
    steps: int
    metric: str | None
    precision: str
    kept: bool
    at: str
    by: str
    pr: int | None
    sha: str | None
    environment: str | None
    reason: str


class BaselineList(Struct):
    baselines: list[BaselineAnswer]


class KpiChangeAnswer(Struct):
    id: str
    kind: str
    cause: str
    runner: str | None
    before: float | None
    after: float | None
    gradual: bool
    last_good: str
    first_bad: str


class SeriesAnswer(Struct):
    id: str
    branch: str
    workflow: str
    job: str
    hardware: str
    step: str | None
    name: str
    unit: str
    better: str | None
    level: float | None
    noise: float | None
    latest: float | None
    silent: bool
    changes: list[KpiChangeAnswer]


class SeriesList(Struct):
    series: list[SeriesAnswer]


class AcceptedChanges(Struct):
    accepted: tuple[str, ...]


class ConclusionAnswer(Struct):
    at: str
    incident: str | None
    by: str | None
    text: str | None
    fix: str | None


class EntryAnswer(Struct):
    at: str
    action: str
    by: str | None
    person: str | None
    text: str | None
    fix: str | None


class BisectionAnswer(Struct):
    ending: str  # also "running" and "stopped"
    says: str
    culprit: str | None
    pr: int | None
    probes: int
    evidence: tuple[Tested, ...]


class IncidentAnswer(Struct):
    id: str
    status: str
    urgent: bool
    opened_at: str
    owner: str | None
    mitigated_until: str | None
    title: str
    kind: str
    category: str
    branch: str | None
    runner: str | None
    last_good: str | None
    first_bad: str | None
    signatures: tuple[str, ...]
    jobs: tuple[str, ...]
    prs: tuple[int, ...]
    evidence: tuple[str, ...]
    urls: tuple[str, ...]
    suspects: tuple[SuspectMerge, ...]
    version_changes: str | None
    runbook: str
    runbook_url: str | None
    conclusion: ConclusionAnswer | None
    earlier: list[ConclusionAnswer]
    history: list[EntryAnswer]
    bisection: BisectionAnswer | None = None


class IncidentList(Struct):
    incidents: list[IncidentAnswer]
