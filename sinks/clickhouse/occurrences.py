"""The stored history of one test, or of one failure's signature."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo
from firstfault.sinks.clickhouse.columns import OF_REPO, OF_REPOS, milliseconds, repo_columns, repo_keys
from firstfault.sinks.clickhouse.paging import Paged, cursor, read_page
from firstfault.sinks.clickhouse.queries import read_verdicts
from firstfault.sinks.clickhouse.store import Store

_IS_HIT = {
    "test": "(has(failed_tests, {name:String}) OR has(retried_tests, {name:String}))",
    "signature": "has(`findings.signature`, {name:String})",
}
# A rate is over the jobs that have a result, and the name of one in which it has occurred.
_TALLIES = f"""
SELECT part.1, part.2, countIf(hit) AS hits, count(), minIf(started_at, hit), maxIf(started_at, hit)
FROM (
    SELECT HIT AS hit, started_at, runner, job, branch FROM job_rows FINAL
    WHERE {OF_REPO} AND (decided OR hit)
        AND slot IN (SELECT slot FROM job_rows FINAL WHERE {OF_REPO} AND HIT)
)
ARRAY JOIN [
    ('all', 'ever'), ('recent', if(started_at >= fromUnixTimestamp64Milli({{recent:Int64}}), 'yes', '')),
    ('day', toString(toDate(started_at))), ('runner', runner), ('job', job), ('branch', branch)
] AS part
WHERE part.2 != '' GROUP BY part HAVING hits > 0 OR part.1 = 'recent' ORDER BY hits DESC, part.2
"""
_HITS = f"""
SELECT run_id, attempt, job_key, {cursor("started_at", "run_id", "attempt", "job_key")} AS cursor
FROM job_rows FINAL WHERE {OF_REPO} AND HIT
"""
_VERDICTS = f"""
SELECT verdict FROM job_rows FINAL
WHERE {OF_REPO} AND (run_id, attempt, job_key) IN {{keys:Array(Tuple(String, UInt32, String))}}
ORDER BY {cursor("started_at", "run_id", "attempt", "job_key")} DESC
"""
_FLAKES = """
SELECT run_id, attempt, job_key, started_at, seconds_lost
FROM flake_failures_of(
    host = {host:String}, repo = {repo:String}, kinds = {kinds:Array(String)},
    since = toDateTime(0, 'UTC'), until = toDateTime(4294967295, 'UTC'))
WHERE flaky AND name = {name:String} LIMIT 1 BY run_id, attempt, job_key
"""
_SIGNATURES_BESIDE = f"""
SELECT DISTINCT arrayJoin(`findings.signature`) FROM job_rows FINAL
WHERE {OF_REPO} AND HIT AND has_failed
"""
_TESTS_NAMED = f"""
SELECT host, repo, arrayJoin(arrayDistinct(arrayConcat(failed_tests, retried_tests))) AS test,
    count() AS jobs, count() OVER ()
FROM job_rows FINAL
WHERE {OF_REPOS} AND names_tests AND positionCaseInsensitiveUTF8(test, {{text:String}}) > 0
GROUP BY host, repo, test ORDER BY jobs DESC, test LIMIT {{limit:UInt32}}
"""


class Subject(NamedTuple):
    repo: Repo
    kind: Literal["test", "signature"]
    name: str


class HitCount(NamedTuple):
    value: str
    hits: int
    jobs: int
    first: datetime
    last: datetime


class FlakyJob(NamedTuple):
    started_at: datetime
    seconds_lost: float


def tallies(store: Store, subject: Subject, recent: float) -> dict[str, list[HitCount]]:
    """Count it by `day`, `runner`, `job` and `branch`, in `all`, and since `recent`. The most come first."""
    found = defaultdict(list)
    for dimension, *tally in store.query(*_about(subject, _TALLIES, recent=milliseconds(recent))):
        found[dimension].append(HitCount(*tally))
    return found


def jobs_with(store: Store, subject: Subject, before: str, limit: int) -> Paged[Verdict]:
    return jobs_where(store, *_about(subject, "HIT"), before, limit)


def jobs_where(
    store: Store, condition: str, values: Mapping[str, object], before: str, limit: int
) -> Paged[Verdict]:
    page = read_page(store, _HITS.replace("HIT", f"({condition})"), values, before, limit)
    return Paged(read_verdicts(store, _VERDICTS, {**values, "keys": page.items}), *page[1:])


def flaky_jobs(store: Store, subject: Subject) -> dict[tuple[str, int, str], FlakyJob]:
    """By run, attempt and job's key."""
    rows = store.query(*_about(subject, _FLAKES, kinds=[subject.kind]))
    return {row[:3]: FlakyJob(*row[3:]) for row in rows}


def signatures_beside(store: Store, subject: Subject) -> set[str]:
    """Those of the failed jobs in which it has occurred."""
    return {signature for (signature,) in store.query(*_about(subject, _SIGNATURES_BESIDE))}


def tests_named(
    store: Store, repos: list[Repo], text: str, limit: int
) -> tuple[list[tuple[Subject, int]], int]:
    """Return the tests with the text in their name that failed most often, and the count of all such."""
    rows = store.query(_TESTS_NAMED, {"repos": repo_keys(repos), "text": text, "limit": limit})
    found = [(Subject(Repo(repo, host), "test", test), jobs) for host, repo, test, jobs, _ in rows]
    return found, rows[0][-1] if rows else 0


def _about(subject: Subject, sql: str, **more: object) -> tuple[str, dict[str, object]]:
    values = {**repo_columns(subject.repo), "name": subject.name, **more}
    return sql.replace("HIT", _IS_HIT[subject.kind]), values
