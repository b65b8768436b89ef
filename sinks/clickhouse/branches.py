"""A branch's own commits, and the jobs that ran on them."""

from datetime import datetime
from typing import NamedTuple

from firstfault.core.identity import Repo, Result
from firstfault.core.losses import PASSING
from firstfault.sinks.clickhouse.columns import IS_BRANCH_RUN, LEADING_FINDING, OF_REPO, repo_columns
from firstfault.sinks.clickhouse.paging import Paged, cursor, read_page
from firstfault.sinks.clickhouse.store import Store

MAX_BRANCHES = 200
RETIRED_AFTER_DAYS = 8  # so that a weekly job still counts

_OF_BRANCH = f"{OF_REPO} AND branch = {{branch:String}} AND {IS_BRANCH_RUN}"
_COMMIT = "if(sha = '', concat('#', run_id), lower(sha))"  # a run that names none stands for itself

# Jobs are queued in the order of the pushes, though they may start in another.
_COMMITS = f"""
SELECT {_COMMIT} AS name, min(ifNull(queued_at, started_at)) AS pushed_at,
    {cursor("pushed_at", "min(run_id)", "name")} AS cursor
FROM job_rows FINAL WHERE {_OF_BRANCH} GROUP BY name
"""
_JOBS = f"""
WITH {LEADING_FINDING} AS lead,
    arrayFirstIndex(one -> one NOT IN {tuple(sorted(PASSING))}, `losses.verdict`) AS moved
SELECT {_COMMIT} AS name, workflow, job, run_id, attempt, job_key, started_at, result,
    `findings.signature`[lead], `findings.category`[lead], `findings.text`[lead],
    `losses.case`[moved], `losses.hardware`[moved]
FROM job_rows FINAL WHERE {_OF_BRANCH} AND
"""
_ON_COMMITS = "name IN {commits:Array(String)}"
# On a busy branch, a nightly job's last result can lie before all the commits of the first page.
_LAST_RESULTS_BEFORE = f"""(workflow, job, name) IN (
    SELECT workflow, job, argMax({_COMMIT}, started_at) FROM job_rows FINAL
    WHERE {_OF_BRANCH} AND (decided OR settled AND has_failed)
    GROUP BY workflow, job
    HAVING NOT max({_COMMIT} IN {{commits:Array(String)}})
        AND max(started_at) > toDateTime({{newest:String}}, 'UTC') - INTERVAL {RETIRED_AFTER_DAYS} DAY)"""
_BRANCHES = f"""
SELECT branch FROM job_rows
WHERE {OF_REPO} AND {IS_BRANCH_RUN} AND branch != '' AND NOT startsWith(branch, 'gh-readonly-queue/')
GROUP BY branch ORDER BY max(started_at) DESC, branch LIMIT {MAX_BRANCHES}
"""


class BranchCommit(NamedTuple):
    name: str  # its SHA, or # and the run's id
    at: datetime


class BranchJob(NamedTuple):
    commit: str
    workflow: str
    name: str
    run: str
    attempt: int
    key: str
    started_at: datetime
    result: Result
    # Of its leading finding, or empty:
    signature: str
    category: str
    text: str
    # Of its first failed loss check, or empty:
    case: str = ""
    hardware: str = ""


def branch_names(store: Store, repo: Repo) -> list[str]:
    """The last active first."""
    return [name for (name,) in store.query(_BRANCHES, repo_columns(repo))]


def branch_history(
    store: Store, repo: Repo, branch: str, before: str, limit: int
) -> tuple[Paged[BranchCommit], list[BranchJob]]:
    """The first page also has the last result of each job that has none on its commits."""
    where = {**repo_columns(repo), "branch": branch}
    page = read_page(store, _COMMITS, where, before, limit)
    where["commits"] = [name for name, _ in page.items]
    jobs = store.query(_JOBS + _ON_COMMITS, where)
    if page.next and not before:
        jobs += store.query(_JOBS + _LAST_RESULTS_BEFORE, where | {"newest": f"{page.items[0][1]:%F %T}"})
    return Paged(list(map(BranchCommit._make, page.items)), *page[1:]), list(map(BranchJob._make, jobs))
