"""Reads of what is current. They raise `Unavailable` while ClickHouse is down."""

from typing import cast

from firstfault.core.events import codec
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo, Run
from firstfault.sinks.clickhouse.columns import OF_ATTEMPT, OF_RUN, repo_columns, run_columns
from firstfault.sinks.clickhouse.store import Store

_LAST_LINE = 2**63 - 1

_RUN_VERDICTS = f"""
SELECT verdict FROM job_rows FINAL
WHERE {OF_RUN} AND (
    attempt = (SELECT max(attempt) FROM job_rows WHERE {OF_RUN})
    OR job_id != ''
        AND (job, attempt) IN (SELECT job, max(attempt) FROM job_rows WHERE {OF_RUN} GROUP BY job)
)
ORDER BY job, job_key
"""
# Faster than the view: it reads in the order of the key and needs no merge.
_LOG_LINES = f"""
SELECT line, text FROM log_line_rows
WHERE {OF_ATTEMPT} AND stream = {{stream:String}}
    AND line BETWEEN {{first:UInt64}} AND {{last:UInt64}}
ORDER BY line LIMIT 1 BY line
"""


def run_verdicts(store: Store, repo: Repo, run_id: str) -> list[Verdict]:
    """Return the jobs of the run's latest attempt, and those of the CI's that it did not repeat, by name."""
    rows = store.query(_RUN_VERDICTS, {**repo_columns(repo), "run_id": run_id}, binary=["verdict"])
    return [cast(Verdict, codec.decode(payload)) for (payload,) in rows]


def log_lines(
    store: Store, run: Run, stream: str, first: int = 1, last: int | None = None
) -> list[tuple[int, bytes]]:
    """Return the stored lines from `first` to `last` inclusive: the number, and the bytes before `\\n`."""
    bounds = {"first": first, "last": _LAST_LINE if last is None else last}
    bounds = {name: max(0, min(line, _LAST_LINE)) for name, line in bounds.items()}
    return store.query(_LOG_LINES, {**run_columns(run), "stream": stream, **bounds}, binary=["text"])
