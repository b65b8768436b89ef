"""The HTTP routes for incidents and the duty log. They read the event log's tables, and never ClickHouse."""

import time
from collections.abc import Callable
from typing import Annotated, Any, Literal, cast
from uuid import uuid4

from anyio import to_thread
from litestar.params import FromPath, FromQuery, JSONBody, PathParameter
from msgspec import Meta, Struct

from firstfault.core.answers.incidents import IncidentAnswer, IncidentList
from firstfault.core.errors import InputError, Refused
from firstfault.core.events.incidents import IncidentCommanded
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import Repo, short_hash
from firstfault.core.incidents import CLOSED, INCIDENTS, MAX_NOTE, Incident, Verb, incident_key, objection
from firstfault.core.processing import Host
from firstfault.core.settings.bisect import bisect_by_repo
from firstfault.core.settings.root import Settings
from firstfault.core.times import lifetime
from firstfault.server.api.duty_log import ASKED_DUTY_LOG, AskedDutyLog, DutyLogs, markdown, named
from firstfault.server.api.incident_json import incident_answer
from firstfault.server.api.parameters import PermittedRepo
from firstfault.server.api.routing import NO_SNIFFING, Routes, changing, reading
from firstfault.server.api.waiting import QUEUED, wait_for
from firstfault.server.auth.access import Access, CallerRequest
from firstfault.server.errors import HttpError
from firstfault.streams.incidents.escalation import Directory
from firstfault.streams.incidents.wording import PageWriter

USUAL_DAYS = 30  # of a duty log
MAX_OWNER, MAX_ADDRESS = 100, 500  # characters

# For each verb: the fields that it needs, and the others that it takes.
FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "ack": (set(), {"text"}),
    "take": (set(), {"text"}),
    "note": ({"text"}, set()),
    "mitigate": ({"text", "owner", "expires_in"}, set()),
    "reassign": ({"owner"}, {"text"}),
    "resolve": ({"text"}, {"fix"}),
    "reopen": (set(), {"text"}),
    "bisect": (set(), {"text"}),
}


class IncidentRequest(Struct, frozen=True, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=MAX_NOTE)] = ""
    owner: Annotated[str, Meta(max_length=MAX_OWNER)] = ""
    expires_in: str = ""
    fix: Annotated[str, Meta(max_length=MAX_ADDRESS)] = ""


_NO_DETAILS = IncidentRequest()


def incident_routes(host: Host, access: Access, settings: Settings) -> Routes:
    actions, duty_logs = (
        IncidentActions(host, settings, time.time),
        DutyLogs(settings, host.tables, time.time),
    )
    writer = PageWriter(settings)

    @reading(access, "/api/v1/incidents")
    def list_incidents(
        repo: PermittedRepo, status: FromQuery[Literal["open", "all"]] = "open"
    ) -> IncidentList:
        chosen = [
            one for one in known_incidents(host.tables, repo) if status == "all" or one.status not in CLOSED
        ]
        return IncidentList([incident_answer(one, writer) for one in chosen])

    @reading(access, "/api/v1/incidents/{id:str}")
    def show_incident(repo: PermittedRepo, id: FromPath[str]) -> IncidentAnswer:
        return incident_answer(find_incident(host.tables, repo, id), writer)

    @changing(access, "/api/v1/incidents/{id:str}/{verb:str}")
    async def act_on_incident(
        request: CallerRequest,
        repo: PermittedRepo,
        id: FromPath[str],
        verb: Annotated[str, PathParameter(enum=tuple(FIELDS))],
        data: JSONBody[IncidentRequest] = _NO_DETAILS,
    ) -> IncidentAnswer:
        if verb not in FIELDS:
            raise HttpError(404, f"there is no such action; choose from {', '.join(FIELDS)}")
        incident = find_incident(host.tables, repo, id)
        return incident_answer(
            await actions.apply(incident, cast(Verb, verb), data, request.user.name), writer
        )

    @reading(
        access, "/api/v1/oncall/log", ASKED_DUTY_LOG, media_type="text/markdown", response_headers=NO_SNIFFING
    )
    def show_duty_log(repo: PermittedRepo, asked: AskedDutyLog) -> str:
        logs = named(duty_logs.of(asked, repo, known_incidents(host.tables, repo)), asked.rotation)
        return "\n".join(markdown(log, asked, USUAL_DAYS) for log in logs)

    return [list_incidents, show_incident, act_on_incident, show_duty_log]


class IncidentActions:
    def __init__(self, host: Host, settings: Settings, clock: Callable[[], float]) -> None:
        self._host, self._directory, self._clock = host, Directory(settings), clock
        self.bisect = bisect_by_repo(settings.bisect)

    async def apply(
        self, incident: Incident, verb: Verb, order: IncidentRequest, by: str, form: str = ""
    ) -> Incident:
        """Return once the change can be read. What is sent twice from one `form` is done once."""
        repo, details = incident.repo, self._details(verb, order)
        if verb == "bisect" and repo.key not in self.bisect:
            raise InputError(f"the settings have no [[bisect]] entry for {repo.name}")
        request = short_hash(form or uuid4(), verb, order, by)
        if any(entry.request == request for entry in incident.history):
            return incident
        if reason := objection(incident, verb, by):
            raise Refused(reason)
        command = IncidentCommanded(
            at=self._clock(),
            repo=repo,
            incident=incident.id,
            request=request,
            verb=verb,
            by=by,
            **details,
        )
        await to_thread.run_sync(self._host.publish, [command])

        def applied() -> Incident | None:
            found = find_incident(self._host.tables, repo, incident.id)
            if any(entry.request == request for entry in found.history):
                return found
            if reason := objection(found, verb, by):
                raise Refused(reason)
            return None

        return await wait_for(applied, QUEUED.format("incident"))

    def _details(self, verb: Verb, order: IncidentRequest) -> dict[str, Any]:
        given = {name for name in order.__struct_fields__ if getattr(order, name).strip()}
        needed, others = FIELDS[verb]
        if missing := needed - given:
            raise InputError(f"{verb} needs {' and '.join(sorted(missing))}")
        if extra := given - needed - others:
            raise InputError(f"{verb} takes no {' or '.join(sorted(extra))}")
        until = self._clock() + lifetime(order.expires_in, "a mitigation") if verb == "mitigate" else None
        if order.fix and not order.fix.startswith(("https://", "http://")):
            raise InputError("the fix must be a web address, such as its pull request's")
        if verb == "reassign":
            self._directory.check_person(order.owner)
        return {"text": order.text.strip(), "owner": order.owner.strip(), "fix": order.fix, "until": until}


def find_incident(tables: GlobalTables, repo: Repo, name: str) -> Incident:
    if incident := INCIDENTS.get(tables, incident_key(repo, name.lower())):
        return incident
    raise HttpError(404, f"{repo.name} has no incident {name[:40]!r}")


def known_incidents(tables: GlobalTables, repo: Repo | None) -> list[Incident]:
    """Those of one repository, or else of all, that have not been withdrawn. The newest come first."""
    rows = INCIDENTS.scan(tables, incident_key(repo) if repo else "")
    return sorted((one for _, one in rows if one.status != "withdrawn"), key=lambda one: -one.opened_at)
