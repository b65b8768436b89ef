"""Reads the flake rates that the views work out from test results and verdicts."""

from datetime import UTC, datetime

from firstfault.core.answers.failures import Flake, FlakeKind
from firstfault.core.identity import Repo
from firstfault.sinks.clickhouse.columns import repo_columns
from firstfault.sinks.clickhouse.store import Store

_LAST_SECOND = 2**32 - 1  # of ClickHouse's DateTime


_WORST = f"""
SELECT {", ".join(name for name in Flake.__struct_fields__ if name != "owners")}
FROM flake_rates_of(
    host = {{host:String}}, repo = {{repo:String}}, kinds = {{kinds:Array(String)}}, with_runs = true,
    since = toDateTime({{since:UInt32}}, 'UTC'), until = toDateTime({_LAST_SECOND}, 'UTC'))
ORDER BY recovered, rate_low DESC, name, jobs
"""


def worst_flakes(store: Store, repo: Repo, kind: FlakeKind, since: float = 0) -> list[Flake]:
    """Rank by the rate that the evidence guarantees. Those that have recovered come last."""
    start = int(min(max(since, 0), _LAST_SECOND))
    rows = store.query(_WORST, {**repo_columns(repo), "since": start, "kinds": [kind]})
    return [Flake(*map(_in_utc, row)) for row in rows]  # type: ignore[arg-type]


def _in_utc(value: object) -> object:
    """The client gives a time in UTC without saying so."""
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) and not value.tzinfo else value
