"""Incidents, the rotations and the duty log. They come from the event log, and work without ClickHouse."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from firstfault.cli.pages.site import Visit, redirect, status_of
from firstfault.cli.routes.incidents import IncidentRoutes
from firstfault.cli.routes.queries import optional, required
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.identity import Repo
from firstfault.core.incidents import CLOSED, INCIDENTS, MAX_NOTE, Incident, Verb, incident_key, objection
from firstfault.core.links import incident_path, run_path
from firstfault.core.processing import Host
from firstfault.core.rotations import escalation_order, next_handover, on_duty
from firstfault.core.settings.oncall import RotationSettings
from firstfault.core.settings.root import Settings
from firstfault.dashboards.pages.markdown import sections
from firstfault.sinks.clickhouse.browsing import latest_failure
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.incidents.processors import writer_of
from firstfault.streams.incidents.runbooks import runbook

VERBS: tuple[Verb, ...] = ("ack", "note", "resolve", "reopen")
MAX_RESOLVED = 100
SHIFTS = 8
DUTY_LOG_DAYS = 7


class Shift(NamedTuple):
    person: str | None
    start: datetime
    end: datetime


def readable_incidents(visit: Visit, host: Host, repo: Repo | None) -> list[Incident]:
    """The newest first."""
    rows = INCIDENTS.scan(host.facts, incident_key(repo) if repo else "")
    found = [one for _, one in rows if one.status != "withdrawn" and visit.may_read(one.repo)]
    return sorted(found, key=lambda incident: -incident.opened_at)


@dataclass(frozen=True)
class IncidentPages:
    host: Host
    api: IncidentRoutes
    settings: Settings
    store: ReadOnlyStore

    def listing(self, visit: Visit) -> Response:
        repo = visit.optional_repo()
        incidents = readable_incidents(visit, self.host, repo)
        resolved = [one for one in incidents if one.status in CLOSED]
        return visit.page(
            "incidents.html",
            repo=repo,
            open=[one for one in incidents if one.status not in CLOSED],
            resolved=resolved[:MAX_RESOLVED],
            resolved_count=len(resolved),
        )

    def show(self, visit: Visit) -> Response:
        return self._page(visit, self._find(visit))

    def to_latest_job(self, visit: Visit) -> Response:
        """It is a step of its own, so that the incident's page never waits for the store."""
        incident = self._find(visit)
        problem = incident.problem
        found = latest_failure(self.store, incident.repo, problem.signatures, problem.branch, problem.runner)
        if not found:
            raise HTTPException(404, "no job with this failure is stored; it may have passed its retention")
        return redirect(run_path(*found))

    async def act(self, visit: Visit) -> Response:
        incident = self._find(visit)
        if not (visit.visitor and _may_act(visit, incident)):
            raise HTTPException(403, "acting on an incident needs the permission 'admin'")
        try:
            if (verb := visit.form.get("verb")) not in VERBS:
                raise InputError(f"there is no such action; choose from {', '.join(VERBS)}")
            order = {name: visit.form.get(name, "").strip() for name in ("text", "fix")}
            await self.api.apply(incident, verb, msgspec.json.encode(order), visit.visitor.caller.name)
        except (InputError, Refused, Unavailable) as error:
            # The form comes back filled in, so that nothing typed is lost.
            return self._page(visit, self._find(visit), status_of(error), str(error))
        return redirect(incident_path(incident.repo, incident.id))

    def rotations(self, visit: Visit) -> Response:
        if not (visit.visitor and visit.visitor.caller.has("read")):
            raise HTTPException(403, "the rotations need the permission 'read'")
        now = visit.site.clock()
        shown = [
            (one, list(_shifts(one, now)), escalation_order(one, now)) for one in self.settings.rotations
        ]
        return visit.page("rotations.html", repo=visit.optional_repo(), rotations=shown)

    def duty_log(self, visit: Visit) -> Response:
        incidents = readable_incidents(visit, self.host, None)
        repos = {one.repo.key: one.repo for one in reversed(incidents)}
        repo = visit.optional_repo() or (incidents[0].repo if incidents else None)
        days = []
        if repo:
            links = {one.id: incident_path(repo, one.id) for one in incidents if one.repo.key == repo.key}
            days = sections(self.api.duty_log(visit.request, repo, DUTY_LOG_DAYS), links)
        since, until = optional(visit.request, "since"), optional(visit.request, "until")
        others = [repos[key] for key in sorted(repos)]
        return visit.page(
            "duty_log.html",
            repo=repo,
            repos=others,
            days=days,
            since=since,
            until=until,
            usual_days=DUTY_LOG_DAYS,
        )

    def _find(self, visit: Visit) -> Incident:
        return self.api.find(visit.repo(), required(visit.request, "id"))

    def _page(self, visit: Visit, incident: Incident, status: int = 200, refusal: str = "") -> Response:
        category = incident.problem.category
        return visit.page(
            "incident.html",
            status,
            repo=incident.repo,
            incident=incident,
            runbook=runbook(category),
            runbook_url=writer_of(self.settings).runbook_link(category),
            verbs=[verb for verb in VERBS if not objection(incident, verb)],
            may_act=_may_act(visit, incident),
            max_note=MAX_NOTE,
            refusal=refusal,
            typed=visit.form,
        )


def _may_act(visit: Visit, incident: Incident) -> bool:
    return bool(visit.visitor and visit.visitor.caller.may(incident.repo, "admin"))


def _shifts(rotation: RotationSettings, at: float) -> Iterator[Shift]:
    for _ in range(SHIFTS):
        end = next_handover(rotation, at)
        yield Shift(on_duty(rotation, at), *(datetime.fromtimestamp(t, rotation.zone) for t in (at, end)))
        at = end
