"""Reads of how a repository's analyses were judged. They raise `Unavailable` while ClickHouse is down."""

from typing import TypeVar

from msgspec import Struct

from firstfault.core.answers.feedback import Accuracy, Coverage, Dispute, Score, Uncounted
from firstfault.core.identity import Repo
from firstfault.sinks.clickhouse.columns import OF_REPO, repo_columns
from firstfault.sinks.clickhouse.store import Store

T = TypeVar("T", bound=Struct)

_SCORES = f"accuracy WHERE {OF_REPO} ORDER BY dimension, high, name"
_COVERAGE = f"""(
    SELECT analysis AS version, count() AS failed_jobs, countIf(known) AS known_jobs
    FROM coverage WHERE {OF_REPO} GROUP BY analysis ORDER BY max(job_started_at) DESC, version
)"""
_UNCOUNTED = f"corrections WHERE {OF_REPO} AND status != 'counted' ORDER BY at DESC, position LIMIT 100"
_DISPUTES = f"""(SELECT * FROM disputes WHERE {OF_REPO}) AS d
JOIN (
    SELECT pr, version, `claims.finding` AS ids, `claims.excerpt` AS excerpts
    FROM analysis_rows FINAL
    WHERE {OF_REPO} AND pr IN (SELECT pr FROM disputes WHERE {OF_REPO})
    UNION ALL
    SELECT ifNull(pr, 0) AS number, 0, groupArray(finding), groupArray(excerpt)
    FROM marks WHERE {OF_REPO} AND mark = 'wrong' GROUP BY number
) AS a USING (pr, version)
ORDER BY at DESC, pr, finding LIMIT 1000
"""


def accuracy(store: Store, repo: Repo) -> Accuracy:
    return Accuracy(
        _read(store, repo, Score, _SCORES),
        _read(store, repo, Coverage, _COVERAGE),
        _read(store, repo, Uncounted, _UNCOUNTED),
    )


def disputes(store: Store, repo: Repo) -> list[Dispute]:
    """Newest first."""
    return _read(store, repo, Dispute, _DISPUTES, excerpt="excerpts[indexOf(ids, finding)]")


def _read(store: Store, repo: Repo, kind: type[T], source: str, **computed: str) -> list[T]:
    columns = ", ".join(computed.get(name, name) for name in kind.__struct_fields__)
    return [kind(*row) for row in store.query(f"SELECT {columns} FROM {source}", repo_columns(repo))]
