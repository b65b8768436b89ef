"""The KPIs' part of the precision board."""

from firstfault.dashboards.boards.shared import OF_REPO, ROWS, TO_PAGE, among, headline, median, of_jobs, page
from firstfault.dashboards.panel import Annotation, Kind, Link, Panel, Unit, Variable

_NO_KPIS = "No KPI was measured on a watched branch in this period."

# Outside pull requests, only the values of a watched branch's own runs have a series.
_KPIS = f"kpi_values WHERE {of_jobs('job_started_at')} AND pr IS NULL AND series_id != '' AND isFinite(value)"
_KPI_CHANGES = f"kpi_changes WHERE {OF_REPO} AND {among('branch', 'workflow', 'hardware')}"
_OF_KPI = "name = ${kpi:singlequote}"

OPEN_REGRESSIONS = headline(
    "Open KPI regressions",
    f"""SELECT if(count() > 0 OR (SELECT count() FROM {_KPIS}) > 0, count(), NULL)
    FROM {_KPI_CHANGES} AND kind = 'regression' AND status = 'open'""",
    "Those that have neither recovered nor been accepted, whenever they began.",
    _NO_KPIS,
    width=6,
)

KPI_PANELS = (
    Panel(
        "KPI over time",
        Kind.LINES,
        f"""
        SELECT time, series AS "Series", middle AS "Value", {page("/kpi", id="series_id")} FROM (
            SELECT $__timeInterval(job_started_at) AS time, {median("value")} AS middle, series_id,
                arrayStringConcat(arrayFilter(
                    part -> part != '', [workflow, job, ifNull(step, ''), hardware, branch]), ' · ') AS series
            FROM {_KPIS} AND {_OF_KPI} AND series_id IN (
                SELECT series_id FROM {_KPIS} AND {_OF_KPI} GROUP BY series_id
                ORDER BY series_id IN (SELECT series_id FROM {_KPI_CHANGES} AND status = 'open') DESC,
                    count() DESC, series_id LIMIT 8)
            GROUP BY time, series_id, series
        ) ORDER BY time, series""",
        "Medians of the chosen KPI, without pull requests, for up to eight series: those with an open "
        "change, then the busiest. Marks are its change points. A point leads to its commits.",
        _NO_KPIS,
        width=24,
        links=(Link("Series", TO_PAGE),),
        annotation=Annotation(
            "KPI changes",
            f"""
            SELECT started_at AS time, concat(name, ' of ', job, ': ', kind) AS text
            FROM {_KPI_CHANGES} AND {_OF_KPI} AND $__timeFilter(started_at) ORDER BY time DESC LIMIT 50""",
        ),
    ),
    Panel(
        "KPI changes",
        Kind.TABLE,
        f"""
        SELECT
            started_at AS "Since", name AS "KPI", job AS "Job", kind AS "Kind", status AS "Status",
            level_before AS "Before", level_after AS "After", unit AS "Unit",
            (level_after - level_before) / nullIf(abs(level_before), 0) AS "Change", cause AS "Cause",
            left(first_bad_sha, 8) AS "First commit",
            {page("/kpi", id="series_id", run="if(first_bad_run = '', last_good_run, first_bad_run)")}
        FROM {_KPI_CHANGES} AND (status = 'open' OR $__timeFilter(started_at))
        ORDER BY status != 'open', started_at DESC, series_id {ROWS}""",
        "Lasting changes of level, and series that fell silent. Open ones come first, whenever they began.",
        "No lasting change was found in this period. A series is watched from its eighth result.",
        width=24,
        column_units={"Change": Unit.RATIO},
        links=(Link("KPI", TO_PAGE),),
    ),
)

KPI = Variable(
    "kpi",
    "KPI",
    f"""
    SELECT name AS choice FROM {_KPIS} GROUP BY choice
    ORDER BY choice IN (SELECT name FROM {_KPI_CHANGES} AND status = 'open') DESC,
        min(source = 'duration'), choice LIMIT 500""",
    multiple=False,
)
