"""For the owners of CI: what flakes, how surely, and whether it is getting better."""

from collections.abc import Sequence

from firstfault.dashboards.boards.shared import (
    BRANCH,
    HARDWARE,
    HOST,
    NAME,
    REPO,
    ROWS,
    TO_PAGE,
    WORKFLOW,
    address,
    among,
    ci_link,
    headline,
    links,
    of_jobs,
)
from firstfault.dashboards.panel import Dashboard, Kind, Panel, Unit

_NO_JOBS = "No job ran in this period."
_NONE = "No flake was seen in this period. A failure counts once it has passed on the same commit."
_FILTERS = "The filters choose what is listed; a rate is always over all of the repository's jobs."


def _arguments(kinds: Sequence[str], since: str = "$__fromTime") -> str:
    return f"""
        host = {HOST}, repo = {NAME}, kinds = {list(kinds)},
        since = toDateTime({since}, 'UTC'), until = toDateTime($__toTime, 'UTC')"""


def _rates(kinds: Sequence[str], with_runs: bool) -> str:
    """ClickHouse 25.8 cannot take a tuple's element straight from a view with parameters."""
    return f"(SELECT * FROM flake_rates_of({_arguments(kinds)}, with_runs = {str(with_runs).lower()}))"


def _flakes(*kinds: str) -> str:
    """The pass that shows a failure to be a flake may be on another branch, so the filters come last."""
    return f"flake_failures_of({_arguments(kinds)}) WHERE flaky AND {among('branch', 'workflow', 'hardware')}"


_KINDS = ("test", "signature", "step")
_A_MONTH_OR_MORE = "least($__fromTime, $__toTime - INTERVAL 30 DAY)"
_FLAKED_THERE = " AND ".join(
    f"$__conditionalAll(hasAny({column}, [${{{name}:singlequote}}]), ${name})"
    for name, column in {"branch": "branches", "workflow": "workflows", "hardware": "hardware"}.items()
)

# Tests, steps and signatures are three accounts of one job's time.
_FLAKY_JOBS = f"""(
    SELECT
        any(started_at) AS at, min(in_job) AS only_retries,
        greatest(
            sumIf(seconds_lost, kind = 'test'), sumIf(seconds_lost, kind = 'step'),
            sumIf(seconds_lost, kind = 'signature')) AS lost
    FROM {_flakes(*_KINDS)} GROUP BY run_id, attempt, job_key
)"""

# A step has no page of its own, so it leads to its latest job.
_LINKS = f"""{ci_link("last_url")},
    multiIf(kind = 'test', {address("/test", name="name")},
        kind = 'signature', {address("/signature", id="name")},
        {address("/run", run="last_job.1", attempt="last_job.2", job="last_job.3")}) AS {TO_PAGE}"""
_EITHER = """if(kind = 'signature', example, name) AS "Test or failure", kind AS "Kind\""""


def _total(title: str, value: str, source: str, description: str, unit: Unit = Unit.NUMBER) -> Panel:
    """Without jobs there is no figure, since a zero would be good news."""
    sql = f"SELECT if((SELECT count() FROM job_rows WHERE {of_jobs()}) > 0, {value}, NULL) FROM {source}"
    return headline(title, sql, description, _NO_JOBS, unit, width=8)


def _ranking(title: str, kind: str, heading: str, label: str) -> Panel:
    return Panel(
        title,
        Kind.TABLE,
        f"""
        SELECT
            {label} AS "{heading}", flakes AS "Flakes", runs AS "Runs", rate AS "Rate",
            rate_low AS "At least", rate_high AS "At most", seconds_lost AS "Time lost",
            runner AS "Mostly on", last_at AS "Last flake", {_LINKS}
        FROM {_rates([kind], with_runs=True)} WHERE NOT recovered AND {_FLAKED_THERE}
        ORDER BY rate_low DESC, name {ROWS}""",
        f"Ranked by the lower 95% bound of the rate, which discounts a short history. {_FILTERS}",
        f"No {kind} is known to flake now. Any that has stopped is under Recovered.",
        width=24,
        column_units={
            **dict.fromkeys(("Rate", "At least", "At most"), Unit.RATIO),
            "Time lost": Unit.SECONDS,
        },
        links=links(heading),
    )


_PANELS = (
    _total(
        "Tests that flaked",
        "uniqExact(name)",
        _flakes("test"),
        "Tests that both failed and passed on one commit, whether or not they have recovered since.",
    ),
    _total(
        "Jobs with a flake",
        "count()",
        _FLAKY_JOBS,
        "A job counts once, however many of its tests and steps flaked.",
    ),
    _total(
        "Time lost to flakes",
        "sum(lost)",
        _FLAKY_JOBS,
        "The run time of jobs that a flake failed, and of retries inside jobs.",
        Unit.SECONDS,
    ),
    Panel(
        "Jobs with a flake over time",
        Kind.STACKS,
        f"""
        SELECT $__timeInterval(at) AS time,
            countIf(NOT only_retries) AS "Passed in another job", countIf(only_retries) AS "Passed on a retry"
        FROM {_FLAKY_JOBS} GROUP BY time ORDER BY time""",
        "By where the failure passed. A failure that nobody has rerun is not counted yet.",
        _NONE,
    ),
    Panel(
        "Flakes of the five commonest tests",
        Kind.STACKS,
        f"""
        SELECT bucket.1 AS time, name, bucket.2 AS "Flakes"
        FROM (
            SELECT name, sumMap([$__timeInterval(started_at)], [toUInt64(1)]) AS buckets
            FROM {_flakes("test")} GROUP BY name ORDER BY count() DESC, name LIMIT 5
        ) ARRAY JOIN arrayZip(buckets.1, buckets.2) AS bucket ORDER BY time, name""",
        "The jobs in which each flaked.",
        "No flake of this period names a test. Tests are known from JUnit reports and from logs.",
    ),
    _ranking("Flakiest tests", "test", "Test", "name"),
    _ranking("Flakiest signatures", "signature", "Failure", "example"),
    _ranking("Flakiest steps", "step", "Step", "concat(jobs[1], ' › ', name)"),
    Panel(
        "Newly flaky",
        Kind.TABLE,
        f"""
        WITH argMax((run_id, attempt, job_key), started_at) AS last_job, argMax(url, started_at) AS last_url,
            argMax(text, started_at) AS example
        SELECT {_EITHER}, count() AS "Flakes", min(started_at) AS "First flake", {_LINKS}
        FROM flake_failures_of({_arguments(("test", "signature"), _A_MONTH_OR_MORE)})
        WHERE flaky GROUP BY kind, name
        HAVING "First flake" >= $__toTime - INTERVAL 7 DAY AND max({among("branch", "workflow", "hardware")})
        ORDER BY "Flakes" DESC, "First flake" DESC, name {ROWS}""",
        "First flaked in the 7 days before the period's end, looking back at least 30 days.",
        "No test or signature began to flake in the 7 days before the period's end.",
        links=links("Test or failure"),
    ),
    Panel(
        "Recovered",
        Kind.TABLE,
        f"""
        SELECT {_EITHER}, flakes AS "Flakes", last_at AS "Last flake", {_LINKS}
        FROM {_rates(_KINDS, with_runs=False)} WHERE recovered AND {_FLAKED_THERE}
        ORDER BY last_at DESC, name {ROWS}""",
        "Quiet for so many jobs that an unchanged rate would give that under a 1% chance.",
        "Nothing that flaked in this period has been quiet for long enough.",
        links=links("Test or failure"),
    ),
)

FLAKINESS = Dashboard(
    "flakiness",
    "Flakiness",
    "Tests and failures that come and go on one commit, and what they cost.",
    (REPO, BRANCH, WORKFLOW, HARDWARE),
    _PANELS,
)
