"""For the owners of models: have the losses or the KPIs moved, and when?"""

from firstfault.core.branches import UNMERGED_TRIGGERS
from firstfault.core.losses import FAILING, MOVED
from firstfault.dashboards.boards.kpis import KPI, KPI_PANELS, OPEN_REGRESSIONS
from firstfault.dashboards.boards.shared import (
    BRANCH,
    OF_REPO,
    REPO,
    ROWS,
    TO_PAGE,
    TO_PULL_REQUEST,
    WORKFLOW,
    among,
    choices,
    ci_link,
    headline,
    job_page,
    links,
    of_jobs,
    page,
    pull_request,
)
from firstfault.dashboards.panel import Annotation, Dashboard, Kind, Link, Panel, Unit, Variable

MAX_POINTS = 1_000  # of one curve

_NO_CHECKS = "No loss was checked in this period. Jobs must print losses, and each case needs a baseline."
_NO_CURVE = "This check has no losses that were held against a baseline."

_FAILS = f"verdict IN {FAILING}"
_CHECKS = f"loss_checks WHERE {of_jobs('job_started_at')} AND is_final"
# A branch with no baseline of its own is held against another's, and so inherits its changes.
_BASELINES = f"""baseline_changes
    WHERE {OF_REPO} AND $__timeFilter(at) AND {among("hardware")} AND ({among("branch")}
        OR (branch, case_name, hardware, version) IN (
            SELECT baseline_branch, case_name, hardware, ifNull(baseline_version, 0) FROM {_CHECKS})
        OR (branch, case_name, hardware) IN (
            SELECT argMax(baseline_branch, job_started_at), case_name, hardware FROM {_CHECKS}
            GROUP BY branch, case_name, hardware))"""
_OF_CASE = "case_name = ${case_name:singlequote}"
_NEWEST_FIRST = "job_started_at DESC, run_id DESC, job_key, hardware"

# Where steps were not compared, or were not finite, a difference of 0 would look like a match.
_DIFFERENCE = """if(compared > 0 AND verdict != 'non_finite' AND isFinite(max_abs_diff)
    AND (verdict != 'incomplete' OR max_abs_diff > 0), max_abs_diff, NULL)"""
# A pass that rounding could have faked must not look like one.
_VERDICT = f"if({_FAILS} OR too_coarse = '', replaceAll(verdict, '_', ' '), 'too coarse')"

_OF_BRANCH = f"""run_id IN (
    SELECT run_id FROM job_rows WHERE {OF_REPO} AND $__timeFilter(started_at)
        AND pr IS NULL AND NOT multiSearchAny(trigger, {list(UNMERGED_TRIGGERS)}))"""
# The heaviest check is the worst that still stands: a pass on other hardware, in another job or in a pull
# request mends nothing. Losses that moved on the baseline's own branch concern everybody, so they come first.
_WEIGHED = f"""(
    SELECT *, (
        row_number() OVER (
            PARTITION BY case_name, hardware, job, if(of_branch, branch, '') ORDER BY {_NEWEST_FIRST}) = 1,
        verdict IN {MOVED} AND of_branch AND branch = baseline_branch,
        indexOf({list(FAILING)}, verdict), too_coarse != '', ifNull({_DIFFERENCE}, 0),
        job_started_at, run_id, job_key) AS weight
    FROM (SELECT *, {_OF_BRANCH} AS of_branch FROM {_CHECKS})
)"""

# A long training is thinned to the worst step of each stretch, so that no spike and no NaN is lost.
_CURVE = f"""(
    SELECT argMax(
        (training_step, loss, baseline_value),
        (loss IS NULL, ifNull(abs(loss - baseline_value), -1), -place)) AS point
    FROM (
        SELECT training_step, if(isFinite(value), value, NULL) AS loss, baseline_value,
            row_number() OVER (ORDER BY training_step) - 1 AS place, count() OVER () AS points
        FROM loss_points
        WHERE {OF_REPO} AND {_OF_CASE} AND (run_id, attempt, stream, training) IN (
            SELECT run_id, attempt, stream, training FROM {_WEIGHED} WHERE {_OF_CASE}
            ORDER BY weight DESC LIMIT 1)
    ) GROUP BY intDiv(place * {MAX_POINTS}, points)
)"""


def _case_page(run: str) -> str:
    return page("/loss", case="case_name", hardware="hardware", run=run)


def _checks(title: str, condition: str, description: str, empty: str) -> Panel:
    return Panel(
        title,
        Kind.TABLE,
        f"""
        SELECT
            job_started_at AS "Started", case_name AS "Case", hardware AS "Hardware", branch AS "Branch",
            left(sha, 8) AS "Commit", run_id AS "Run", metric AS "Metric", {_VERDICT} AS "Verdict",
            first_mismatch AS "From step",
            {_DIFFERENCE} AS "Difference", {ci_link("job_url")}, {_case_page("run_id")},
            {job_page(column="job_page")}
        FROM {_CHECKS} AND {condition} ORDER BY {_NEWEST_FIRST}, case_name {ROWS}""",
        description,
        empty,
        width=24,
        column_units={"Difference": Unit.EXACT},
        links=(*links("Case"), Link("Run", "job_page")),
    )


_PANELS = (
    headline(
        "Loss checks",
        f"SELECT count() FROM {_CHECKS}",
        "Finished comparisons of one case's losses in one job.",
        _NO_CHECKS,
        width=6,
    ),
    headline(
        "Failed checks",
        f"SELECT if(count() > 0, countIf({_FAILS}), NULL) FROM {_CHECKS}",
        "Those that were out of tolerance, not finite, incomplete or without a baseline.",
        _NO_CHECKS,
        width=6,
    ),
    headline(
        "Baseline changes",
        f"SELECT count() FROM {_BASELINES}",
        "Imports, promotions and rollbacks in this period.",
        "No baseline changed in this period.",
        width=6,
    ),
    OPEN_REGRESSIONS,
    Panel(
        "Cases by hardware",
        Kind.TABLE,
        f"""
        WITH argMax((run_id, job_url, {_VERDICT}, branch, metric, {_DIFFERENCE}), weight) AS worst
        SELECT
            case_name AS "Case", hardware AS "Hardware", worst.5 AS "Metric", worst.3 AS "Verdict",
            worst.4 AS "On branch", worst.6 AS "Difference", count() AS "Checks",
            countIf({_FAILS}) AS "Failed", {ci_link("worst.2")}, {_case_page("worst.1")}
        FROM {_WEIGHED} GROUP BY case_name, hardware ORDER BY max(weight) DESC, case_name, hardware {ROWS}""",
        "The worst first. The verdict is the worst of each branch's latest and the latest pull request's.",
        _NO_CHECKS,
        width=24,
        column_units={"Difference": Unit.EXACT},
        links=links("Case"),
    ),
    Panel(
        "Loss against baseline",
        Kind.CURVES,
        f"""SELECT point.1 AS "Step", point.2 AS "Loss", point.3 AS "Baseline"
        FROM {_CURVE} ORDER BY "Step\"""",
        "The check behind the chosen case's first row in the table above.",
        _NO_CURVE,
        Unit.EXACT,
    ),
    Panel(
        "Loss minus baseline",
        Kind.CURVES,
        f"""SELECT point.1 AS "Step", point.2 - point.3 AS "Difference" FROM {_CURVE}
        WHERE "Difference" IS NOT NULL ORDER BY "Step\"""",
        "The same check. Small differences show here that the curves hide.",
        _NO_CURVE,
        Unit.EXACT,
    ),
    Panel(
        "Largest difference by commit",
        Kind.LINES,
        f"""
        SELECT time, concat(case_name, if(hardware = '', '', ' · '), hardware) AS "Case",
            max(largest) AS "Difference", {page("/loss", case="case_name", hardware="hardware")}
        FROM (
            SELECT case_name, hardware, max({_DIFFERENCE}) AS largest,
                toDateTime(argMax(job_started_at, (ifNull({_DIFFERENCE}, -1), job_started_at))) AS time
            FROM {_CHECKS} AND {_OF_CASE}
            GROUP BY case_name, hardware, if(sha = '', run_id, sha) HAVING largest IS NOT NULL
            ORDER BY time DESC LIMIT 300 BY hardware
        ) GROUP BY time, case_name, hardware ORDER BY time, hardware""",
        "The chosen case's last 300 commits, and marks for its baseline changes. A point leads to its check. "
        "Choose a branch to leave out pull requests.",
        _NO_CHECKS,
        Unit.EXACT,
        width=24,
        links=(Link("Case", TO_PAGE),),
        annotation=Annotation(
            "Baseline changes",
            f"""
            SELECT at AS time, concat('Baseline ', toString(version), ' of ', case_name, ': ', action) AS text
            FROM {_BASELINES} AND {_OF_CASE} ORDER BY time DESC LIMIT 50""",
        ),
    ),
    _checks("Latest checks of this case", _OF_CASE, "On every branch and hardware.", _NO_CHECKS),
    _checks("Latest failed checks", _FAILS, "Of every case.", "No loss check failed in this period."),
    *KPI_PANELS,
    Panel(
        "Latest baseline changes",
        Kind.TABLE,
        f"""
        SELECT
            at AS "When", case_name AS "Case", hardware AS "Hardware", branch AS "Branch",
            version AS "Version", action AS "Action", changed_by AS "By",
            {pull_request()}, reason AS "Reason",
            {page("/loss", case="case_name", hardware="hardware", branch="branch")}
        FROM {_BASELINES} ORDER BY at DESC, case_name, hardware {ROWS}""",
        "Who changed which baseline, and why. A branch with no baseline of its own inherits another's.",
        "No baseline changed in this period.",
        width=24,
        links=(Link("Case", TO_PAGE), TO_PULL_REQUEST),
    ),
)

# A case's hardware can be set apart from its job's.
_HARDWARE = choices(
    "hardware", "Hardware", "job_rows FINAL", value="arrayJoin(arrayPushBack(`losses.hardware`, hardware))"
)
_CASE = Variable(
    "case_name",
    "Case",
    f"""
    SELECT case_name AS choice FROM {_WEIGHED}
    GROUP BY choice ORDER BY max(weight) DESC, choice LIMIT 500""",
    multiple=False,
)

PRECISION = Dashboard(
    "precision",
    "Precision",
    "Losses against their baselines, and KPIs with their change points.",
    (REPO, BRANCH, WORKFLOW, _HARDWARE, _CASE, KPI),
    _PANELS,
)
