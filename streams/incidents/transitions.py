"""An incident's state, and the changes that its history records.

open, reopened -> acknowledged -> mitigated -> reopened, when the mitigation expires
any of these   -> resolved     -> reopened, by hand, or by a new failure once the cool-down is over
"""

from typing import Any

from msgspec import Struct, field

from firstfault.core.events.bisection import BisectionChanged
from firstfault.core.events.incidents import IncidentCommanded
from firstfault.core.events.pages import PageAttempted, alert_of
from firstfault.core.findings import Language
from firstfault.core.identity import short_hash
from firstfault.core.incidents import (
    UNATTENDED,
    Conclusion,
    Happening,
    HistoryEntry,
    Incident,
    Status,
    objection,
)
from firstfault.streams.history.bisection_wording import history_text
from firstfault.streams.incidents.symptoms import Symptom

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


def still_failing(symptoms: list[Symptom]) -> list[Symptom]:
    """Of each job's failures only the last needs passes. `symptoms` are in the order of time."""
    last = {(s.history_key, s.runner if s.bad_runner else s.branch): s for s in symptoms}
    return [symptom for symptom in last.values() if not symptom.cleared]


def obey(state: Lifecycle, order: IncidentCommanded, now: float) -> None:
    incident = state.incident
    verb = "ack" if order.verb == "take" and incident.status in UNATTENDED else order.verb
    is_repeat = any(entry.request == order.request for entry in incident.history)
    if is_repeat or objection(incident, verb, order.by):
        return
    details = {"by": order.by, "text": order.text, "fix": order.fix, "request": order.request}
    if verb == "resolve":
        state.concluded_up_to = now
        close(state, verb, "resolved", now, **details)
    elif verb == "reopen":
        reopen(state, verb, now, **details)
    else:
        if verb == "reassign" and incident.status == "mitigated":
            _forget_passes(state)
        status = _STATUS_AFTER.get(verb, incident.status)
        record(incident, verb, status, now, person=order.owner, until=order.until, **details)
        if verb not in ("note", "bisect"):
            incident.owner = order.owner or order.by
        if verb in _STATUS_AFTER:
            incident.mitigated_until = order.until
    if verb in ("reopen", "reassign") and order.origin == "live":
        incident.urgent, state.escalations = True, state.escalations + 1


def note_page(state: Lifecycle, attempt: PageAttempted, now: float) -> None:
    action: Happening = "page" if attempt.outcome == "delivered" else "page_failed"
    request = short_hash(attempt.incident, attempt.step, action)
    incident = state.incident
    if attempt.action == "trigger" and all(entry.request != request for entry in incident.history):
        text = attempt.channel if action == "page" else f"{attempt.channel}: {attempt.detail[:200]}"
        details = {"person": attempt.person, "text": text, "request": request, "alert": alert_of(attempt)}
        record(incident, action, incident.status, now, **details)


def note_bisection(incident: Incident, news: BisectionChanged, language: Language, now: float) -> None:
    bisection = news.bisection
    if all(entry.request != bisection.id for entry in incident.history):
        incident.bisection = bisection
        if bisection.is_over:
            text = history_text(bisection, language)
            record(incident, "bisected", incident.status, now, text=text, request=bisection.id)


def close(state: Lifecycle, action: Happening, status: Status, now: float, **details: Any) -> None:
    incident = state.incident
    entry = record(incident, action, status, now, **details)
    if action == "resolve":
        incident.conclusion = state.last_conclusion = Conclusion(
            incident=incident.id, at=now, by=entry.by, text=entry.text, fix=entry.fix
        )
    incident.mitigated_until, state.closed_at, state.symptoms, state.waiting = None, now, [], {}
    state.held_open = False


def withdraw(state: Lifecycle, now: float) -> None:
    """An incident that had been concluded before goes back to that."""
    incident = state.incident
    close(state, "withdraw", "resolved" if state.concluded_up_to else "withdrawn", now)
    incident.conclusion = state.last_conclusion
    incident.earlier = tuple(one for one in incident.earlier if one != incident.conclusion)


def reopen(state: Lifecycle, action: Happening, now: float, **details: Any) -> None:
    incident = state.incident
    record(incident, action, "reopened", now, **details)
    if action == "reopen":
        incident.owner = ""  # it goes to whoever is on duty now
    if incident.conclusion:
        incident.earlier = (incident.conclusion, *incident.earlier)
    incident.conclusion = incident.mitigated_until = None
    _forget_passes(state)


def _forget_passes(state: Lifecycle) -> None:
    """The passes that it has already seen must not resolve it."""
    if not still_failing(state.symptoms):
        state.concluded_up_to = max([state.concluded_up_to, *(one.at for one in state.symptoms)])
        state.symptoms, state.waiting, state.held_open = [], {}, True


def record(incident: Incident, action: Happening, status: Status, now: float, **details: Any) -> HistoryEntry:
    number = incident.history[-1].number + 1 if incident.history else 1
    incident.history.append(HistoryEntry(number=number, at=now, action=action, status=status, **details))
    incident.status = status
    return incident.history[-1]
