"""What the pages read about runs."""

from collections.abc import Sequence

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo, Run
from firstfault.core.losses import LossCheck
from firstfault.sinks.clickhouse.columns import (
    OF_ATTEMPT,
    OF_REPOS,
    OF_RUN,
    repo_columns,
    repo_keys,
    run_columns,
)
from firstfault.sinks.clickhouse.queries import read_verdicts
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore

MAX_CURVE_POINTS = 500

# Versions of a job agree on its run, so this needs no FINAL.
_REPOSITORIES = (
    "SELECT repo, host FROM job_rows GROUP BY host, repo ORDER BY max(started_at) DESC, host, repo"
)
# Of each stretch of steps the worst one is kept, so that thinning a curve hides no spike and no NaN.
_CURVE = f"""
WITH points AS (
    SELECT training_step AS step, value, baseline_value FROM loss_points
    WHERE {OF_ATTEMPT} AND stream = {{stream:String}}
        AND case_name = {{case:String}} AND training = {{training:Int64}}
)
SELECT untuple(argMax(
    (step, value, baseline_value),
    (NOT isFinite(value), ifNotFinite(abs(value - ifNull(baseline_value, 0)), 0), -step)
))
FROM (SELECT *, row_number() OVER (ORDER BY step) - 1 AS place, count() OVER () AS total FROM points)
GROUP BY intDiv(place * {MAX_CURVE_POINTS}, total) ORDER BY min(step)
"""


def repositories(store: ReadOnlyStore) -> list[Repo]:
    """Return all that have a job, the last active first."""
    return [Repo(*row) for row in store.query(_REPOSITORIES)]


def revision(store: ReadOnlyStore, repos: Sequence[Repo]) -> object:
    """Return a value that changes with any of their jobs, and costs little."""
    return store.query(
        f"SELECT count(), sum(version) FROM job_rows WHERE {OF_REPOS}", {"repos": repo_keys(repos)}
    )


def attempts(store: ReadOnlyStore, repo: Repo, run_id: str) -> list[int]:
    sql = f"SELECT DISTINCT attempt FROM job_rows WHERE {OF_RUN} ORDER BY attempt"
    return [attempt for (attempt,) in store.query(sql, {**repo_columns(repo), "run_id": run_id})]


def attempt_verdicts(store: ReadOnlyStore, run: Run, stream: str = "") -> list[Verdict]:
    """Return the attempt's jobs by name, or only the one that has this stream."""
    sql = f"""SELECT verdict FROM job_rows FINAL
        WHERE {OF_ATTEMPT} AND ({{stream:String}} = '' OR has(streams, {{stream:String}}))
        ORDER BY job, job_key"""
    return read_verdicts(store, sql, {**run_columns(run), "stream": stream})


def count_loss_points(store: ReadOnlyStore, run: Run) -> int:
    ((count,),) = store.query(f"SELECT count() FROM loss_points WHERE {OF_ATTEMPT}", run_columns(run))
    return int(count)


def loss_curve(store: ReadOnlyStore, run: Run, check: LossCheck) -> list[tuple[int, float, float | None]]:
    """Return steps, each with its loss and the baseline's."""
    which = {"stream": check.stream, "case": check.case, "training": check.training}
    return store.select(_CURVE, {**run_columns(run), **which})[1]
