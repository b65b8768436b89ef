"""A branch's own commits, and the jobs that ran on them."""

from datetime import datetime
from typing import NamedTuple

from firstfault.core.identity import Repo, Result
from firstfault.sinks.clickhouse.columns import IS_BRANCH_RUN, LEADING_FINDING, OF_REPO, repo_columns
from firstfault.sinks.clickhouse.paging import Paged, cursor, read_page
from firstfault.sinks.clickhouse.store import Store

MAX_BRANCHES = 200

_OF_BRANCH = f"{OF_REPO} AND branch = {{branch:String}} AND {IS_BRANCH_RUN}"
_COMMIT = "if(sha = '', concat('#', run_id), lower(sha))"  # a run that names none stands for itself

# Jobs are queued in the order of the pushes, though they may start in another.
_COMMITS = f"""
SELECT {_COMMIT} AS name, min(ifNull(queued_at, started_at)) AS pushed_at,
    {cursor("pushed_at", "min(run_id)", "name")} AS cursor
FROM job_rows FINAL WHERE {_OF_BRANCH} GROUP BY name
"""
_JOBS = f"""
WITH {LEADING_FINDING} AS lead
SELECT {_COMMIT} AS name, workflow, job, run_id, attempt, job_key, started_at, result,
    `findings.signature`[lead], `findings.category`[lead], `findings.text`[lead]
FROM job_rows FINAL WHERE {_OF_BRANCH} AND name IN {{commits:Array(String)}}
"""
_BRANCHES = f"""
SELECT branch FROM job_rows
WHERE {OF_REPO} AND {IS_BRANCH_RUN} AND branch != '' AND NOT startsWith(branch, 'gh-readonly-queue/')
GROUP BY branch ORDER BY max(started_at) DESC, branch LIMIT {MAX_BRANCHES}
"""


class Commit(NamedTuple):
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


def branch_names(store: Store, repo: Repo) -> list[str]:
    """The last active first."""
    return [name for (name,) in store.query(_BRANCHES, repo_columns(repo))]


def branch_history(
    store: Store, repo: Repo, branch: str, before: str, limit: int
) -> tuple[Paged[Commit], list[BranchJob]]:
    where = {**repo_columns(repo), "branch": branch}
    page = read_page(store, _COMMITS, where, before, limit)
    jobs = store.query(_JOBS, {**where, "commits": [name for name, _ in page.items]})
    return Paged(list(map(Commit._make, page.items)), *page[1:]), list(map(BranchJob._make, jobs))
