"""What the code host last said about each pull request, and which jobs checked its losses."""

from typing import NamedTuple

from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestState
from firstfault.core.identity import Repo, Run
from firstfault.sinks.clickhouse.columns import OF_REPO, milliseconds, repo_columns
from firstfault.sinks.clickhouse.store import Rows, Store


class StoredPullRequest(NamedTuple):
    state: PullRequestState
    author: str
    head: str
    base: str
    draft: bool


def pull_request_rows(change: PullRequestChanged) -> Rows:
    place = {**repo_columns(change.repo), "pr": change.pr, "at": milliseconds(change.at)}
    yield "pull_request_rows", place | {name: getattr(change, name) for name in StoredPullRequest._fields}


def pull_request(store: Store, repo: Repo, pr: int) -> StoredPullRequest | None:
    columns = ", ".join(StoredPullRequest._fields)
    sql = f"SELECT {columns} FROM pull_requests WHERE {OF_REPO} AND pr = {{pr:Int64}}"
    return next(map(StoredPullRequest._make, store.query(sql, {**repo_columns(repo), "pr": pr})), None)


def jobs_of_cases(store: Store, repo: Repo, pr: int, sha: str) -> dict[tuple[str, str], tuple[Run, str]]:
    """Return, by case and hardware, the run and the key of the last job that checked it on the commit."""
    sql = f"""SELECT case_name, hardware, run_id, attempt, job_key FROM loss_checks
        WHERE {OF_REPO} AND pr = {{pr:Int64}} AND lower(sha) = {{sha:String}} ORDER BY job_started_at"""
    rows = store.query(sql, {**repo_columns(repo), "pr": pr, "sha": sha})
    return {(case, hardware): (Run(repo, run, attempt), key) for case, hardware, run, attempt, key in rows}
