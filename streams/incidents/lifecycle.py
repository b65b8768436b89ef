"""The processor that follows one incident from its first symptom to its conclusion.

    open, reopened -> acknowledged -> mitigated -> reopened, when the mitigation expires
    any of these   -> resolved     -> reopened, by hand, or by a new failure once the cool-down is over

Passes never resolve a mitigated incident: a test that was switched off passes too.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.events.bisection import BisectionChanged
from firstfault.core.events.incidents import IncidentChanged, IncidentCommanded, StormAttempted
from firstfault.core.events.pages import PageAttempted, alert_of
from firstfault.core.events.system import Tick
from firstfault.core.findings import Language
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import short_hash
from firstfault.core.incidents import (
    CLOSED,
    INCIDENTS,
    UNATTENDED,
    Conclusion,
    Happening,
    HistoryEntry,
    Incident,
    Status,
    incident_key,
    objection,
    paged_incident,
)
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.incidents import IncidentSettings
from firstfault.core.times import DAY, HOUR
from firstfault.streams.history.bisection_wording import history_text
from firstfault.streams.incidents.downtime import after_catching_up
from firstfault.streams.incidents.problems import describe, earlier_conclusions
from firstfault.streams.incidents.symptoms import Filed, Symptom, last_that_fit, updated
from firstfault.streams.incidents.urgency import patience

KEEP = 400 * DAY  # after it has closed
KEEP_UNNOTICED = 60 * DAY  # if nobody was paged for it or touched it
MAX_SYMPTOMS, SYMPTOM_BYTES = 300, 120 * 1024
MAX_HISTORY, HISTORY_BYTES = 200, 48 * 1024
MAX_PAGE_ENTRIES = 40

_STATUS_AFTER: dict[str, Status] = {
    "ack": "acknowledged",
    "mitigate": "mitigated",
    "reassign": "open",
}


class Lifecycle(Struct, omit_defaults=True):
    incident: Incident
    symptoms: list[Symptom] = []  # since it was last resolved
    lead: str = ""  # the key of the one that it is named after
    waiting: dict[str, float] = {}  # when each symptom will be worth a page
    concluded_up_to: float = 0.0  # failures of jobs from before then are old news
    closed_at: float = 0.0
    escalations: int = field(default=0, name="calls")  # how often it has asked for somebody
    version: int = 0
    last_conclusion: Conclusion | None = None
    held_open: bool = False  # it is open though nothing was failing, so no withdrawal closes it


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
            _obey(state, message, now)
        elif isinstance(message, BisectionChanged):
            _note_bisection(state.incident, message, self.language, now)
        else:
            _note_page(state, message.attempt if isinstance(message, StormAttempted) else message, now)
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
                _reopen(state, "reopen", now)
            state.incident.urgent = False
        held = updated(state.symptoms, symptom)
        awaited = {one.key for one in _failing(held)} | {state.lead}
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
            _withdraw(state, now)

    def _advance(self, state: Lifecycle, context: Context, may_page: bool) -> None:
        incident, now = state.incident, context.now
        failing = _failing(state.symptoms)
        if incident.status in CLOSED:
            if not failing:
                state.symptoms, state.waiting = [], {}
            if not failing or now < self._reopens_at(state):
                return
            _reopen(state, "reopen", now)
            incident.urgent = False
        elif incident.mitigated_until is not None and now >= incident.mitigated_until:
            _reopen(state, "expire", now)
            state.escalations += incident.urgent
        elif state.symptoms and not failing and incident.status != "mitigated":
            state.concluded_up_to = state.symptoms[-1].at
            _close(state, "resolve", "resolved", now)
            return
        due = [one for one in state.symptoms if state.waiting.get(one.key, now + 1) <= now]
        if due and may_page and not incident.urgent and incident.status != "mitigated":
            incident.urgent, state.escalations, state.lead = True, state.escalations + 1, due[0].key
            # Whoever took on a flake has not thereby taken on a break that joined it later.
            if incident.status == "acknowledged" and due[0].signature not in incident.problem.signatures[:1]:
                _record(incident, "reopen", "reopened", now)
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
    _record(incident, "open", "open", now)
    return Lifecycle(incident, lead=symptom.key)


def _pages_again(state: Lifecycle, symptom: Symptom) -> bool:
    """Whoever emptied a disk has not thereby taken on the next time that it fills."""
    is_known = any(one.key == symptom.key and one.bad_runner for one in state.symptoms)
    has_paged = state.incident.urgent and state.incident.status not in (*CLOSED, "mitigated")
    return symptom.relapse and symptom.trusted and has_paged and not is_known


def _failing(symptoms: list[Symptom]) -> list[Symptom]:
    """Of each job's failures only the last needs passes. `symptoms` are in the order of time."""
    last = {(s.history_key, s.runner if s.bad_runner else s.branch): s for s in symptoms}
    return [symptom for symptom in last.values() if not symptom.cleared]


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
        _record(incident, "spread", incident.status, context.now)


def _obey(state: Lifecycle, order: IncidentCommanded, now: float) -> None:
    incident = state.incident
    verb = "ack" if order.verb == "take" and incident.status in UNATTENDED else order.verb
    is_repeat = any(entry.request == order.request for entry in incident.history)
    if is_repeat or objection(incident, verb, order.by):
        return
    details = {"by": order.by, "text": order.text, "fix": order.fix, "request": order.request}
    if verb == "resolve":
        state.concluded_up_to = now
        _close(state, verb, "resolved", now, **details)
    elif verb == "reopen":
        _reopen(state, verb, now, **details)
    else:
        if verb == "reassign" and incident.status == "mitigated":
            _forget_passes(state)
        status = _STATUS_AFTER.get(verb, incident.status)
        _record(incident, verb, status, now, person=order.owner, until=order.until, **details)
        if verb not in ("note", "bisect"):
            incident.owner = order.owner or order.by
        if verb in _STATUS_AFTER:
            incident.mitigated_until = order.until
    if verb in ("reopen", "reassign") and order.origin == "live":
        incident.urgent, state.escalations = True, state.escalations + 1


def _note_page(state: Lifecycle, attempt: PageAttempted, now: float) -> None:
    action: Happening = "page" if attempt.outcome == "delivered" else "page_failed"
    request = short_hash(attempt.incident, attempt.step, action)
    incident = state.incident
    if attempt.action == "trigger" and all(entry.request != request for entry in incident.history):
        text = attempt.channel if action == "page" else f"{attempt.channel}: {attempt.detail[:200]}"
        details = {"person": attempt.person, "text": text, "request": request, "alert": alert_of(attempt)}
        _record(incident, action, incident.status, now, **details)


def _note_bisection(incident: Incident, news: BisectionChanged, language: Language, now: float) -> None:
    bisection = news.bisection
    if all(entry.request != bisection.id for entry in incident.history):
        incident.bisection = bisection
        if bisection.is_over:
            text = history_text(bisection, language)
            _record(incident, "bisected", incident.status, now, text=text, request=bisection.id)


def _close(state: Lifecycle, action: Happening, status: Status, now: float, **details: Any) -> None:
    incident = state.incident
    entry = _record(incident, action, status, now, **details)
    if action == "resolve":
        incident.conclusion = state.last_conclusion = Conclusion(
            incident=incident.id, at=now, by=entry.by, text=entry.text, fix=entry.fix
        )
    incident.mitigated_until, state.closed_at, state.symptoms, state.waiting = None, now, [], {}
    state.held_open = False


def _withdraw(state: Lifecycle, now: float) -> None:
    """An incident that had been concluded before goes back to that."""
    incident = state.incident
    _close(state, "withdraw", "resolved" if state.concluded_up_to else "withdrawn", now)
    incident.conclusion = state.last_conclusion
    incident.earlier = tuple(one for one in incident.earlier if one != incident.conclusion)


def _reopen(state: Lifecycle, action: Happening, now: float, **details: Any) -> None:
    incident = state.incident
    _record(incident, action, "reopened", now, **details)
    if action == "reopen":
        incident.owner = ""  # it goes to whoever is on duty now
    if incident.conclusion:
        incident.earlier = (incident.conclusion, *incident.earlier)
    incident.conclusion = incident.mitigated_until = None
    _forget_passes(state)


def _forget_passes(state: Lifecycle) -> None:
    """The passes that it has already seen must not resolve it."""
    if not _failing(state.symptoms):
        state.concluded_up_to = max([state.concluded_up_to, *(one.at for one in state.symptoms)])
        state.symptoms, state.waiting, state.held_open = [], {}, True


def _record(
    incident: Incident, action: Happening, status: Status, now: float, **details: Any
) -> HistoryEntry:
    number = incident.history[-1].number + 1 if incident.history else 1
    incident.history.append(HistoryEntry(number=number, at=now, action=action, status=status, **details))
    incident.status = status
    return incident.history[-1]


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
