"""The page of one KPI's series: its values by commit, and each change of its level."""

from dataclasses import replace
from functools import partial

from firstfault.core.kpis import KPI_LEVELS, level_key
from firstfault.core.links import kpi_path
from firstfault.core.processing import Host
from firstfault.dashboards.panel import Unit
from firstfault.server.api.parameters import Milliseconds, PermittedRepo, Text
from firstfault.server.api.routing import Routes
from firstfault.server.errors import HttpError
from firstfault.server.pages.display.charts import ChartMark, ChartSeries
from firstfault.server.pages.display.formats import instant
from firstfault.server.pages.display.trends import Stretch, TrendPoint, by_run, compare_url
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit
from firstfault.sinks.clickhouse import trends
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.sinks.clickhouse.trends import KpiResult, LevelChange
from firstfault.streams.report.kpis.changes import MIN_HISTORY


def kpi_page(site: Site, host: Host, store: ReadOnlyStore) -> Routes:
    @site.page("/kpi", reads_store=True)
    def show_kpi(
        visit: ThisVisit, repo: PermittedRepo, id: Text, run: Text = "", at: Milliseconds = None
    ) -> Page:
        if not (results := by_run(trends.kpi_results(store, repo, id))):
            raise HttpError(404, "no value of this KPI is stored")
        series, *others = trends.kpi_histories(store, repo, id)
        changes = trends.level_changes(store, repo, id)
        if at is not None:  # the start of a dashboard's bucket
            run = next((result.run for result in results if instant(result.at) >= instant(at / 1000)), "")
        stretch, link = Stretch.around(results, run), partial(kpi_path, repo, id)
        places = {result.run: place for place, result in enumerate(stretch.runs)}
        placed = [(places[one.first_bad_run], one) for one in changes if one.first_bad_run in places]
        unit = Unit.SECONDS if series.name.endswith("_duration") and series.unit == "s" else Unit.NUMBER

        def point(result: KpiResult) -> TrendPoint:
            is_bad = any(_is_during(result, one) for one in changes if one.kind == "regression")
            return TrendPoint(result.value, "bad" if is_bad else "series-0", link(result.run))

        marks = (ChartMark(place - 0.5, one.kind.capitalize()) for place, one in placed)
        chart = stretch.chart(series.name, unit, point, marks)
        standing = KPI_LEVELS.get(host.tables, level_key(repo, id))
        if (level := standing.level if standing else None) is not None:
            line = ChartSeries("Level now", [-1, len(places)], [level, level], reference=True)
            chart = replace(chart, series=[*chart.series, line])
        return visit.page(
            "kpi.html",
            repo=repo,
            series=series,
            others=others,
            unit=unit,
            level=level,
            latest=results[-1],
            changes=changes,
            placed=placed,
            stretch=stretch,
            chart=chart,
            link=link,
            MIN_HISTORY=MIN_HISTORY,
            compare_url=compare_url,
        )

    return [show_kpi]


def _is_during(result: KpiResult, change: LevelChange) -> bool:
    if change.status == "accepted" or (change.cause == "runner" and result.runner != change.runner):
        return False
    return change.at <= result.at and not (change.recovered_at and change.recovered_at <= result.at)
