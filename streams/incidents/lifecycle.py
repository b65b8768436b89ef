"""The processor that follows one incident from its first symptom to its conclusion.

Passes never resolve a mitigated incident: a test that was switched off passes too.
"""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from firstfault.core.events.bisection import BisectionChanged
from firstfault.core.events.incidents import IncidentChanged, IncidentCommanded, StormAttempted
from firstfault.core.events.pages import PageAttempted
from firstfault.core.events.system import Tick
from firstfault.core.findings import Language
from firstfault.core.global_tables import TableUpdate
from firstfault.core.incidents import (
    CLOSED,
    INCIDENTS,
    HistoryEntry,
    Incident,
    incident_key,
    paged_incident,
)
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.incidents import IncidentSettings
from firstfault.core.times import DAY, HOUR
from firstfault.streams.incidents.downtime import after_catching_up
from firstfault.streams.incidents.problems import describe, earlier_conclusions
from firstfault.streams.incidents.symptoms import Filed, Symptom, last_that_fit, updated
from firstfault.streams.incidents.transitions import (
    Lifecycle,
    close,
    note_bisection,
    note_page,
    obey,
    record,
    reopen,
    still_failing,
    withdraw,
)
from firstfault.streams.incidents.urgency import patience

KEEP = 400 * DAY  # after it has closed
KEEP_UNNOTICED = 60 * DAY  # if nobody was paged for it or touched it
MAX_SYMPTOMS, SYMPTOM_BYTES = 300, 120 * 1024
MAX_HISTORY, HISTORY_BYTES = 200, 48 * 1024
MAX_PAGE_ENTRIES = 40


class Moved(Message, frozen=True, kw_only=True):
    incident: Incident
    escalations: int


News = Filed | IncidentCommanded | PageAttempted | StormAttempted | BisectionChanged


@dataclass(frozen=True)
class Lifecycles(Processor[Lifecycle, News]):
    settings: IncidentSettings
    language: Language = "en"
    name = "incident"
    emits = (IncidentChanged, Moved, TableUpdate)

    def keys(self, message: News) -> list[str]:
        if isinstance(message, StormAttempted):
            return [incident_key(message.repo, incident) for incident in message.incidents]
        return [incident_key(message.repo, paged_incident(message.incident))]

    def handle(self, state: Lifecycle | None, message: News, context: Context) -> Outcome[Lifecycle]:
        now, before = context.now, _snapshot(state)
        if state is None and (state := _opened(message, context)) is None:
            return Outcome(None)
        if isinstance(message, Filed):
            self._file(state, message.symptom, now)
        elif isinstance(message, IncidentCommanded):
            obey(state, message, now)
        elif isinstance(message, BisectionChanged):
            note_bisection(state.incident, message, self.language, now)
        else:
            note_page(state, message.attempt if isinstance(message, StormAttempted) else message, now)
        return self._advanced(state, before, context, may_page=message.origin == "live")

    def on_deadline(self, state: Lifecycle, tick: Tick, context: Context) -> Outcome[Lifecycle]:
        state.waiting = {key: after_catching_up(due, tick) for key, due in state.waiting.items()}
        return self._advanced(state, _snapshot(state), context, may_page=True)

    def _advanced(
        self, state: Lifecycle, snapshot: tuple[bytes, int], context: Context, *, may_page: bool
    ) -> Outcome[Lifecycle]:
        now, (before, known) = context.now, snapshot
        self._advance(state, context, may_page=may_page)
        incident, emit = state.incident, list[Message]()
        new = [entry for entry in incident.history if entry.number > known]
        if any(entry.action in ("open", "reopen", "spread") for entry in new):
            incident.earlier = earlier_conclusions(incident, context.tables)
        state.version = context.version(state.version)
        over = incident.status in CLOSED and now >= _kept_until(state)
        if changed := msgspec.msgpack.encode(incident) != before:
            incident.history = _trimmed(incident.history)
            news = replace(incident, history=new)
            emit.append(IncidentChanged(at=now, repo=incident.repo, version=state.version, incident=news))
            emit.append(Moved(incident=news, escalations=state.escalations))
        if changed or over:
            row = None if over or _leaves_no_trace(incident) else incident
            emit.append(INCIDENTS.update(context.key, row, version=state.version, at=now))
        return Outcome(None if over else state, emit, self._deadline(state))

    def _file(self, state: Lifecycle, symptom: Symptom, now: float) -> None:
        is_new = all(other.key != symptom.key for other in state.symptoms)
        closed = state.incident.status in CLOSED
        if is_new and (
            symptom.withdrawn or symptom.at <= state.concluded_up_to or (closed and symptom.cleared)
        ):
            return
        if _pages_again(state, symptom):
            if state.incident.status == "acknowledged":
                reopen(state, "reopen", now)
            state.incident.urgent = False
        held = updated(state.symptoms, symptom)
        awaited = {one.key for one in still_failing(held)} | {state.lead}
        held.sort(key=lambda one: one.key in awaited)
        state.symptoms = sorted(last_that_fit(held, MAX_SYMPTOMS, SYMPTOM_BYTES), key=lambda one: one.at)
        wait = None if symptom.withdrawn else patience(symptom, self.settings, now)
        due = state.waiting.pop(symptom.key, float("inf"))
        if wait is not None:
            state.waiting[symptom.key] = min(due, now + wait)
        state.waiting = {
            one.key: state.waiting[one.key] for one in state.symptoms if one.key in state.waiting
        }
        if not (state.symptoms or closed or state.held_open) and state.incident.status != "mitigated":
            withdraw(state, now)

    def _advance(self, state: Lifecycle, context: Context, may_page: bool) -> None:
        incident, now = state.incident, context.now
        failing = still_failing(state.symptoms)
        if incident.status in CLOSED:
            if not failing:
                state.symptoms, state.waiting = [], {}
            if not failing or now < self._reopens_at(state):
                return
            reopen(state, "reopen", now)
            incident.urgent = False
        elif incident.mitigated_until is not None and now >= incident.mitigated_until:
            reopen(state, "expire", now)
            state.escalations += incident.urgent
        elif state.symptoms and not failing and incident.status != "mitigated":
            state.concluded_up_to = state.symptoms[-1].at
            close(state, "resolve", "resolved", now)
            return
        due = [one for one in state.symptoms if state.waiting.get(one.key, now + 1) <= now]
        if due and may_page and not incident.urgent and incident.status != "mitigated":
            incident.urgent, state.escalations, state.lead = True, state.escalations + 1, due[0].key
            # Whoever took on a flake has not thereby taken on a break that joined it later.
            if incident.status == "acknowledged" and due[0].signature not in incident.problem.signatures[:1]:
                record(incident, "reopen", "reopened", now)
        if incident.urgent and may_page:
            _lead_with_branch(state)
        if state.symptoms:
            _redescribe(state, context)

    def _reopens_at(self, state: Lifecycle) -> float:
        return state.closed_at + (self.settings.cool_down if state.incident.status == "resolved" else 0)

    def _deadline(self, state: Lifecycle) -> float | None:
        incident = state.incident
        if incident.status in CLOSED:
            return self._reopens_at(state) if state.symptoms else _kept_until(state)
        if incident.status == "mitigated":
            return incident.mitigated_until
        return None if incident.urgent else min(state.waiting.values(), default=None)


def _snapshot(state: Lifecycle | None) -> tuple[bytes, int]:
    """The incident and the number of its last entry, to tell later what is new."""
    return (msgspec.msgpack.encode(state.incident), state.incident.history[-1].number) if state else (b"", 0)


def _opened(message: News, context: Context) -> Lifecycle | None:
    if not isinstance(message, Filed) or message.symptom.withdrawn or message.symptom.cleared:
        return None
    symptom, now = message.symptom, context.now
    problem = describe(symptom, [symptom], message.repo, context.tables)
    incident = Incident(id=message.incident, repo=message.repo, status="open", opened_at=now, problem=problem)
    record(incident, "open", "open", now)
    return Lifecycle(incident, lead=symptom.key)


def _pages_again(state: Lifecycle, symptom: Symptom) -> bool:
    """Whoever emptied a disk has not thereby taken on the next time that it fills."""
    is_known = any(one.key == symptom.key and one.bad_runner for one in state.symptoms)
    has_paged = state.incident.urgent and state.incident.status not in (*CLOSED, "mitigated")
    return symptom.relapse and symptom.trusted and has_paged and not is_known


def _lead_with_branch(state: Lifecycle) -> None:
    """What began on pull requests may since have hit a watched branch, which has routes of its own."""
    if not any(one.key == state.lead and (one.branch or one.bad_runner) for one in state.symptoms):
        hit = (one.key for one in state.symptoms if one.branch and one.key in state.waiting)
        state.lead = next(hit, state.lead)


def _redescribe(state: Lifecycle, context: Context) -> None:
    incident = state.incident
    lead = next((one for one in state.symptoms if one.key == state.lead), state.symptoms[0])
    known, state.lead = incident.problem.jobs, lead.key
    incident.problem = describe(lead, state.symptoms, incident.repo, context.tables)
    last = incident.history[-1]
    # Jobs that fail together make one entry, and not fifty.
    if set(incident.problem.jobs) - set(known) and context.now - last.at >= HOUR:
        record(incident, "spread", incident.status, context.now)


def _trimmed(history: list[HistoryEntry]) -> list[HistoryEntry]:
    """Days of unanswered pages must not push out what people wrote."""
    old_pages = [entry for entry in history if entry.action in ("page", "page_failed")][:-MAX_PAGE_ENTRIES]
    return last_that_fit((entry for entry in history if entry not in old_pages), MAX_HISTORY, HISTORY_BYTES)


def _was_noticed(incident: Incident) -> bool:
    return any(entry.by or entry.action == "page" for entry in incident.history)


def _leaves_no_trace(incident: Incident) -> bool:
    return incident.status == "withdrawn" and not _was_noticed(incident)


def _kept_until(state: Lifecycle) -> float:
    if _leaves_no_trace(state.incident):
        return state.closed_at + HOUR  # a page may be on its way, and versions must go on rising
    return state.closed_at + (KEEP if state.escalations or _was_noticed(state.incident) else KEEP_UNNOTICED)
