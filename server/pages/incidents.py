"""The pages of incidents. They come from the event log, and work without ClickHouse."""

from typing import cast

from litestar.params import URLEncodedBody
from msgspec import Struct

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.identity import Repo, short_hash
from firstfault.core.incidents import CLOSED, MAX_NOTE, Incident, Verb, objection
from firstfault.core.links import incident_path
from firstfault.core.processing import Host
from firstfault.core.rotations import on_duty
from firstfault.core.settings.root import Settings
from firstfault.core.shift_changes import as_changed
from firstfault.server.api.incidents import (
    FIELDS,
    MAX_ADDRESS,
    MAX_OWNER,
    IncidentActions,
    IncidentRequest,
    find_incident,
    known_incidents,
)
from firstfault.server.api.parameters import Number, PermittedRepo, Text
from firstfault.server.api.routing import Routes
from firstfault.server.errors import HttpError, http_error
from firstfault.server.pages.incident_jobs import incident_job_pages
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import ChosenRepo, Page, ThisVisit, Visit, redirect, unchanged
from firstfault.server.requests import AnyRequest
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.incidents.escalation import Directory, RouteSubject
from firstfault.streams.incidents.runbooks import runbook
from firstfault.streams.incidents.wording import PageWriter

RESOLVED_AT_FIRST = 100

# Each action's fields, as its form and its errors call them.
_LABELS: dict[Verb, dict[str, str]] = {
    "ack": {},
    "take": {},
    "note": {"text": "Note"},
    "reassign": {"owner": "Give it to", "text": "Message (optional)"},
    "mitigate": {"text": "What was done", "owner": "Who will fix it", "expires_in": "For how long"},
    "resolve": {"text": "Conclusion", "fix": "Link to the fix (optional)"},
    "reopen": {"text": "Why (optional)"},
    "bisect": {},
}
_LIMITS = {"text": MAX_NOTE, "owner": MAX_OWNER, "expires_in": 20, "fix": MAX_ADDRESS}


class ActionForm(Struct, frozen=True):
    verb: str = ""
    shown: str = ""  # when its page was, which tells a double click from a second action
    text: str = ""
    owner: str = ""
    expires_in: str = ""
    fix: str = ""


_BLANK_FORM = ActionForm()


def readable_incidents(visit: Visit, host: Host, repo: Repo | None) -> list[Incident]:
    return [one for one in known_incidents(host.tables, repo) if visit.may(one.repo)]


def incident_pages(site: Site, host: Host, store: ReadOnlyStore, settings: Settings) -> Routes:
    actions, directory = IncidentActions(host, settings, site.clock), Directory(settings)

    def page(visit: Visit, incident: Incident, status: int, refusal: str, typed: ActionForm) -> Page:
        category, name = incident.problem.category, visit.visitor.caller.name if visit.visitor else ""
        found = directory.find(incident.repo, RouteSubject.of(incident.problem))
        return visit.page(
            "incident.html",
            status,
            repo=incident.repo,
            incident=incident,
            runbook=runbook(category),
            runbook_url=PageWriter(settings).runbook_link(category),
            on_duty=found and on_duty(as_changed(found[1], host.tables), visit.now),
            people=sorted(directory.people),
            verbs=[verb for verb in _LABELS if not objection(incident, verb, name)],
            bisect=actions.bisect.get(incident.repo.key),
            may_act=visit.may(incident.repo, "admin"),
            labels=_LABELS,
            limits=_LIMITS,
            refusal=refusal,
            typed=typed,
            blank=_BLANK_FORM,
        )

    @site.page("/incidents")
    def list_incidents(
        visit: ThisVisit, chosen_repo: ChosenRepo, resolved: Number = RESOLVED_AT_FIRST, seen: Text = ""
    ) -> Page:
        incidents = readable_incidents(visit, host, chosen_repo)
        if seen == (version := short_hash([(one.id, one.history[-1].number) for one in incidents])):
            return unchanged()
        closed = [one for one in incidents if one.status in CLOSED]
        return visit.page(
            "incidents.html",
            repo=chosen_repo,
            repos=[chosen_repo] if chosen_repo else [*{one.repo.key: one.repo for one in incidents}.values()],
            version=version,
            is_live=False,
            open=[one for one in incidents if one.status not in CLOSED],
            resolved=closed[:resolved],
            resolved_count=len(closed),
        )

    @site.page("/incident")
    def show_incident(visit: ThisVisit, repo: PermittedRepo, id: Text) -> Page:
        return page(visit, find_incident(host.tables, repo, id), 200, "", _BLANK_FORM)

    @site.page("/incident", "POST")
    async def act(
        request: AnyRequest, visit: ThisVisit, repo: PermittedRepo, id: Text, data: URLEncodedBody[ActionForm]
    ) -> Page:
        incident = find_incident(host.tables, repo, id)
        if not (visit.visitor and visit.may(repo, "admin")):
            raise HttpError(403, "acting on an incident needs the permission 'admin'")
        try:
            await actions.apply(incident, *_order(data), visit.visitor.caller.name, data.shown)
        except (InputError, Refused, Unavailable) as error:
            # The form comes back filled in, so that nothing typed is lost.
            status = http_error(request, error).status_code
            return page(visit, find_incident(host.tables, repo, id), status, str(error), data)
        return redirect(incident_path(incident.repo, incident.id))

    return [list_incidents, show_incident, act, *incident_job_pages(site, host, store)]


def _order(form: ActionForm) -> tuple[Verb, IncidentRequest]:
    if (verb := cast(Verb, form.verb)) not in _LABELS:
        raise InputError(f"there is no such action; choose from {', '.join(_LABELS)}")
    given = {name: getattr(form, name).replace("\r\n", "\n").strip() for name in _LABELS[verb]}
    for name, label in _LABELS[verb].items():
        if name in FIELDS[verb][0] and not given[name]:
            raise InputError(f"fill in “{label}” first")
        if len(given[name]) > _LIMITS[name]:
            raise InputError(f"“{label}” can have at most {_LIMITS[name]:,} characters")
    return verb, IncidentRequest(**given)
