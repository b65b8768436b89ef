"""What the pages read about one loss case or one KPI, run by run."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo
from firstfault.core.kpis import Cause, Direction, Status
from firstfault.core.losses import FAILING, LossVerdict
from firstfault.sinks.clickhouse.columns import IS_BRANCH_RUN, OF_ATTEMPT, OF_REPO, repo_columns
from firstfault.sinks.clickhouse.queries import read_verdicts
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore

MAX_RESULTS = 20_000  # the newest

_JOB = "run_id, attempt, job_key, job, job_url, sha, runner, job_started_at"
_NEWEST = f"ORDER BY job_started_at DESC, run_id DESC, attempt DESC LIMIT {MAX_RESULTS}"
# A fork's branch can be called `main` too, so a name alone does not tell.
_CHECKS = f"""(
    SELECT *, run_id IN (SELECT run_id FROM job_rows WHERE {OF_REPO} AND {IS_BRANCH_RUN}) AS of_branch,
        indexOf({list(FAILING)}, verdict) AS severity
    FROM loss_checks WHERE {OF_REPO} AND case_name = {{case:String}} AND is_final
)"""
_HISTORIES = f"""
SELECT hardware, branch, ifNull(pr, 0) AS number, of_branch, max(branch = baseline_branch),
    argMax(verdict, (job_started_at, severity)), max(run_id = {{run:String}}) AS has_run
FROM {_CHECKS} GROUP BY hardware, branch, number, of_branch
ORDER BY has_run DESC, branch = {{branch:String}} DESC, of_branch DESC, count() DESC, max(job_started_at) DESC
LIMIT 500
"""
_NEAREST = f"""
SELECT run_id FROM {_CHECKS} WHERE has(['', hardware], {{hardware:String}})
ORDER BY abs(toInt64(toDateTime(job_started_at)) - {{at:Int64}}), max_abs_diff DESC LIMIT 1
"""
_LOSS_RESULTS = f"""
SELECT {_JOB}, verdict, too_coarse != '',
    if(compared > 0 AND verdict != 'non_finite' AND isFinite(max_abs_diff)
        AND (verdict != 'incomplete' OR max_abs_diff > 0), max_abs_diff, NULL),
    first_mismatch, baseline_branch, baseline_version
FROM {_CHECKS}
WHERE hardware = {{hardware:String}} AND branch = {{branch:String}}
    AND ifNull(pr, 0) = {{pr:Int64}} AND of_branch = {{of_branch:Bool}}
{_NEWEST}
"""
_BASELINES = f"""
SELECT at, branch, version, action, changed_by, pr, sha, reason FROM baseline_changes
WHERE {OF_REPO} AND case_name = {{case:String}} AND hardware = {{hardware:String}}
    AND branch IN {{branches:Array(String)}}
ORDER BY at, version
"""
# A pull request's values name the series that they are held against, and are no part of it.
_KPI_VALUES = f"kpi_values WHERE {OF_REPO} AND pr IS NULL AND series_id != ''"
_OF_SERIES = "series_id = {id:String}"
_KPI_SERIES = f"""
SELECT series_id, name, branch, workflow, job, ifNull(step, ''), hardware,
    argMax(unit, job_started_at), argMax(tuple(better), job_started_at).1
FROM {_KPI_VALUES} AND name IN (SELECT name FROM {_KPI_VALUES} AND {_OF_SERIES})
GROUP BY ALL ORDER BY {_OF_SERIES} DESC, count() DESC, series_id LIMIT 13
"""
_KPI_RESULTS = f"SELECT {_JOB}, value FROM {_KPI_VALUES} AND {_OF_SERIES} {_NEWEST}"
_KPI_CHANGES = f"""
SELECT id, kind, status, cause, runner, level_before, level_after, gradual,
    last_good_sha, last_good_run, first_bad_sha, first_bad_run, started_at, recovered_at, accepted_by
FROM kpi_changes WHERE {OF_REPO} AND {_OF_SERIES} ORDER BY started_at, id
"""


@dataclass(frozen=True)
class Measured:
    run: str
    attempt: int
    job_key: str
    job: str
    url: str
    sha: str
    runner: str
    at: datetime


@dataclass(frozen=True)
class LossResult(Measured):
    verdict: LossVerdict
    too_coarse: bool
    difference: float | None  # None where 0 would look like a match
    first_mismatch: int | None
    baseline_branch: str
    baseline_version: int | None


@dataclass(frozen=True)
class KpiResult(Measured):
    value: float


class CaseHistory(NamedTuple):
    """Where a case is checked: on one kind of hardware, in a branch's own runs or in a pull request's."""

    hardware: str
    branch: str
    pr: int  # 0 for none
    of_branch: bool
    has_baseline: bool  # of its own
    latest: LossVerdict
    has_run: bool  # the one that was asked for


class BaselineEdit(NamedTuple):
    at: datetime
    branch: str
    version: int
    action: str
    by: str
    pr: int | None
    sha: str
    reason: str


class StoredSeries(NamedTuple):
    id: str
    name: str
    branch: str
    workflow: str
    job: str
    step: str
    hardware: str
    unit: str
    better: Direction | None


class LevelChange(NamedTuple):
    id: str
    kind: str  # a `KpiChange`'s, or "silence"
    status: Status
    cause: Cause
    runner: str
    before: float | None
    after: float | None
    gradual: bool
    last_good_sha: str
    last_good_run: str
    first_bad_sha: str
    first_bad_run: str
    at: datetime
    recovered_at: datetime | None
    accepted_by: str


def case_histories(store: ReadOnlyStore, repo: Repo, case: str, branch: str, run: str) -> list[CaseHistory]:
    """Those with the run or the branch come first, then branches before pull requests, then the busiest."""
    asked = {**repo_columns(repo), "case": case, "branch": branch, "run": run}
    return [CaseHistory(*row) for row in store.select(_HISTORIES, asked)[1]]


def nearest_run(store: ReadOnlyStore, repo: Repo, case: str, hardware: str, at: int) -> str:
    """Name the run whose check began nearest to that second, if there is any."""
    _, rows = store.select(_NEAREST, {**repo_columns(repo), "case": case, "hardware": hardware, "at": at})
    return rows[0][0] if rows else ""


def loss_results(store: ReadOnlyStore, repo: Repo, case: str, where: CaseHistory) -> list[LossResult]:
    _, rows = store.select(_LOSS_RESULTS, {**repo_columns(repo), "case": case, **where._asdict()})
    return [LossResult(*row) for row in reversed(rows)]


def baseline_changes(
    store: ReadOnlyStore, repo: Repo, case: str, hardware: str, branches: set[str]
) -> list[BaselineEdit]:
    asked = {**repo_columns(repo), "case": case, "hardware": hardware, "branches": sorted(branches)}
    return [BaselineEdit(*row) for row in store.select(_BASELINES, asked)[1]]


def job_of(store: ReadOnlyStore, repo: Repo, result: Measured) -> Verdict:
    sql = f"SELECT verdict FROM job_rows FINAL WHERE {OF_ATTEMPT} AND job_key = {{job_key:String}}"
    job = {"run_id": result.run, "attempt": result.attempt, "job_key": result.job_key}
    return read_verdicts(store, sql, repo_columns(repo) | job)[0]


def kpi_histories(store: ReadOnlyStore, repo: Repo, series_id: str) -> list[StoredSeries]:
    """Return the series, and after it the busiest others of the same KPI."""
    return [
        StoredSeries(*row) for row in store.select(_KPI_SERIES, {**repo_columns(repo), "id": series_id})[1]
    ]


def kpi_results(store: ReadOnlyStore, repo: Repo, series_id: str) -> list[KpiResult]:
    _, rows = store.select(_KPI_RESULTS, {**repo_columns(repo), "id": series_id})
    return [KpiResult(*row) for row in reversed(rows)]


def level_changes(store: ReadOnlyStore, repo: Repo, series_id: str) -> list[LevelChange]:
    _, rows = store.select(_KPI_CHANGES, {**repo_columns(repo), "id": series_id})
    return [LevelChange(*row) for row in rows]
