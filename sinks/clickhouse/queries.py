"""Reads of what is current. They raise `Unavailable` while ClickHouse is down."""

from typing import cast

from firstfault.core.events import codec
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo
from firstfault.sinks.clickhouse.columns import OF_RUN, repo_columns
from firstfault.sinks.clickhouse.store import Store

_RUN_VERDICTS = f"SELECT verdict FROM job_rows FINAL WHERE {OF_RUN} ORDER BY job, attempt, job_key"


def run_verdicts(store: Store, repo: Repo, run_id: str) -> list[Verdict]:
    """Return the jobs of all the run's attempts, by name."""
    return read_verdicts(store, _RUN_VERDICTS, {**repo_columns(repo), "run_id": run_id})


def read_verdicts(store: Store, sql: str, parameters: dict[str, object]) -> list[Verdict]:
    return [cast(Verdict, codec.decode(row[0])) for row in store.query(sql, parameters, binary=["verdict"])]
