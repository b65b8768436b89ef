"""The HTTP routes that list a repository's KPI series and accept their changes."""

import time

from firstfault.core.answers.kpis import AcceptedChanges, KpiChangeAnswer, SeriesAnswer, SeriesList
from firstfault.core.events.kpis import KpiAccepted
from firstfault.core.kpis import KPI_LEVELS, KpiChange, KpiLevel, level_key
from firstfault.core.processing import Host
from firstfault.server.api.parameters import PermittedRepo, Text
from firstfault.server.api.routing import Routes, changing, reading
from firstfault.server.auth.access import Access, CallerRequest
from firstfault.server.errors import HttpError


def kpi_routes(host: Host, access: Access) -> Routes:
    @reading(access, "/api/v1/kpis")
    def list_kpi_series(repo: PermittedRepo) -> SeriesList:
        rows = [_series(row) for _key, row in KPI_LEVELS.scan(host.tables, level_key(repo))]
        return SeriesList(sorted(rows, key=lambda s: (s.branch, s.workflow, s.job, s.step or "", s.name)))

    @changing(access, "/api/v1/kpis/accept", status_code=202)
    def accept_kpi_changes(request: CallerRequest, repo: PermittedRepo, series: Text) -> AcceptedChanges:
        row = KPI_LEVELS.get(host.tables, level_key(repo, series))
        if row is None:
            raise HttpError(404, f"{repo.name} has no KPI series {series!r}")
        ids = tuple(one.id for one in (*row.changes, row.silence) if one)
        if not ids:
            raise HttpError(400, f"the series {series} has no open change or silence")
        host.publish(
            [KpiAccepted(at=time.time(), repo=repo, series_id=series, ids=ids, by=request.user.name)]
        )
        return AcceptedChanges(ids)

    return [list_kpi_series, accept_kpi_changes]


def _series(row: KpiLevel) -> SeriesAnswer:
    names = ("id", "branch", "workflow", "job", "hardware", "step", "name", "unit")
    return SeriesAnswer(
        **{name: getattr(row.series, name) for name in names},
        better=row.better,
        level=row.level,
        noise=row.noise,
        latest=row.latest.value,
        silent=row.silence is not None,
        changes=[_change(change) for change in row.changes],
    )


def _change(change: KpiChange) -> KpiChangeAnswer:
    return KpiChangeAnswer(
        id=change.id,
        kind=change.kind,
        cause=change.cause,
        runner=change.runner or None,
        before=change.before,
        after=change.after,
        gradual=change.gradual,
        last_good=change.last_good.sha,
        first_bad=change.first_bad.sha,
    )
