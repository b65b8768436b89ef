"""Lists of runs. A run's result counts each job's latest attempt."""

from collections.abc import Sequence
from datetime import UTC
from typing import NamedTuple

from firstfault.core.answers.runs import ListedRun, RunResult
from firstfault.core.findings import EXCUSES
from firstfault.core.identity import Repo, Result
from firstfault.core.losses import PASSING
from firstfault.sinks.clickhouse.columns import LEADING_FINDING, OF_REPO, OF_REPOS, repo_columns, repo_keys
from firstfault.sinks.clickhouse.paging import Paged, cursor, read_page
from firstfault.sinks.clickhouse.store import Store

# max() picks what any job knows over the empty value of one that does not.
_RUNS = f"""
SELECT host, repo, run_id, last_attempt, workflow, sha, branch, pr, author, began,
    {cursor("began", "run_id", "host", "repo")} AS cursor
FROM (
    SELECT host, repo, run_id, max(attempt) AS last_attempt, max(j.workflow) AS workflow, max(j.sha) AS sha,
        max(j.branch) AS branch, max(j.pr) AS pr, min(started_at) AS began
    FROM job_rows AS j FINAL WHERE {OF_REPOS} GROUP BY host, repo, run_id
) AS r
LEFT JOIN (SELECT host, repo, pr, author FROM pull_requests WHERE {OF_REPOS}) AS p USING (host, repo, pr)
"""
_OF_LISTED = "(host, repo, run_id) IN {runs:Array(Tuple(String, String, String))}"
_RANK = "if(result = 'skip', 0, exp2(32)) + attempt"


def _not_replaced(of_runs: str) -> str:
    """The ranks that count for each job's name, by the rule of streams/report/summary/attempts.py."""
    return f"""
    WITH {_RANK} AS rank, result = 'success' AND hasAll({sorted(PASSING)}, `losses.verdict`) AS passed
    SELECT host, repo, run_id, job, arrayJoin(if(
        arrayExists(one -> one >= oldest, failures),
        arrayFilter(one -> one >= oldest, arrayDistinct(ranks)), [newest]))
    FROM (
        SELECT host, repo, run_id, job, max(rank) AS newest,
            groupArrayIf(rank, result != 'cancellation') AS ranks, arrayMax(ranks) AS last,
            groupArrayIf(rank, has_failed OR result = 'success' AND NOT passed) AS failures,
            groupArrayIf(rank, passed) AS passes,
            arrayMin(arrayPushBack(arrayFilter(
                one -> countEqual(failures, one)
                    > countEqual(ranks, last) + arrayCount(pass -> pass > one AND pass < last, passes),
                arrayDistinct(failures)), last)) AS oldest
        FROM job_rows FINAL WHERE {of_runs} GROUP BY host, repo, run_id, job)"""


def _outcomes(of_runs: str) -> str:
    return f"""
    WITH {LEADING_FINDING} AS lead,
        arrayFilter(one -> one NOT IN {tuple(sorted(PASSING))}, `losses.verdict`) AS failed_checks
    SELECT host, repo, run_id,
        multiIf(
            failed_jobs > 0, 'failure',
            countIf(result = 'running') > 0, 'running',
            countIf(result = 'cancellation') > 0, 'cancellation',
            notEmpty(failed_loss_checks), 'loss_check_failed',
            countIf(result = 'unknown') > 0, 'unknown',
            countIf(result = 'success') > 0, 'success',
            'skip'
        ) AS outcome,
        count() AS jobs, countIf(has_failed) AS failed_jobs,
        sumMap(mapFromArrays(CAST(failed_checks, 'Array(String)'), arrayMap(one -> 1, failed_checks)))
            AS failed_loss_checks,
        argMinIf(
            (toString(`findings.category`[lead]), `findings.text`[lead]),
            (NOT has_failed, `findings.blame`[lead] IN {tuple(sorted(EXCUSES))}, started_at, job_key),
            lead > 0
        ) AS cause
    FROM job_rows FINAL
    WHERE {of_runs} AND (host, repo, run_id, job, {_RANK}) IN ({_not_replaced(of_runs)})
    GROUP BY host, repo, run_id"""


class RunFilter(NamedTuple):
    """A run fits all that are given."""

    pr: int | None = None
    branch: str = ""
    sha: str = ""  # or its start
    author: str = ""  # of the pull request
    result: RunResult | None = None
    q: str = ""  # a number, the start of a commit, or part of a name


_CONDITIONS = {
    "pr": "pr = {pr:Int64}",
    "branch": "branch = {branch:String}",
    "sha": "startsWith(lower(sha), lower({sha:String}))",
    "author": "lowerUTF8(author) = lowerUTF8({author:String})",
    "result": f"""(host, repo, run_id) IN (
        SELECT host, repo, run_id FROM ({_outcomes(OF_REPOS)}) WHERE outcome = {{result:String}})""",
    # A short number is the start of some commit, and part of many a branch's name.
    "q": """(
        has([run_id, toString(pr), nullIf(branch, '')], trim(LEADING '#' FROM {q:String}))
        OR length({q:String}) >= 7 AND startsWith(lower(sha), lower({q:String}))
        OR NOT match({q:String}, '^#?[0-9]*$') AND arrayExists(
            name -> positionCaseInsensitiveUTF8(name, {q:String}) > 0, [branch, author, workflow]))""",
}


def list_runs(
    store: Store, repos: Sequence[Repo], wanted: RunFilter, before: str, limit: int
) -> Paged[ListedRun]:
    """The newest first, by when their first attempt began."""
    given = {name: value for name, value in wanted._asdict().items() if value}
    sql = f"{_RUNS} WHERE {' AND '.join(_CONDITIONS[name] for name in given) or 'true'}"
    page = read_page(store, sql, {**given, "repos": repo_keys(repos)}, before, limit)
    rows = store.query(_outcomes(_OF_LISTED), {"runs": [row[:3] for row in page.items]})
    outcomes = {row[:3]: row[3:] for row in rows}
    runs = []
    for host, repo, run, attempt, workflow, sha, branch, pr, author, began in page.items:
        result, jobs, failed_jobs, failed_loss_checks, (category, text) = outcomes[host, repo, run]
        runs.append(
            ListedRun(
                host=host,
                repo=repo,
                run=run,
                attempt=attempt,
                workflow=workflow,
                sha=sha,
                branch=branch,
                pr=pr,
                author=author or None,
                started_at=began.replace(tzinfo=UTC),
                result=result,
                jobs=jobs,
                failed_jobs=failed_jobs,
                failed_loss_checks=failed_loss_checks,
                category=category or None,
                text=text.strip() or None,
            )
        )
    return Paged(runs, *page[1:])


def attempt_results(store: Store, repo: Repo, runs: Sequence[str]) -> dict[str, dict[int, Result]]:
    """Return, by run, how the jobs of each attempt ended."""
    sql = f"""SELECT run_id, attempt, result FROM runs
        WHERE {OF_REPO} AND run_id IN {{runs:Array(String)}} ORDER BY attempt"""
    found: dict[str, dict[int, Result]] = {}
    for run, attempt, result in store.query(sql, {**repo_columns(repo), "runs": list(runs)}):
        found.setdefault(run, {})[attempt] = result
    return found
