"""Incidents, their history and the attempts to page as rows."""

from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.events.pages import PageAttempted
from firstfault.core.incidents import paged_incident
from firstfault.sinks.clickhouse.columns import milliseconds, repo_columns
from firstfault.sinks.clickhouse.store import Rows


def incident_rows(event: IncidentChanged) -> Rows:
    incident, repo = event.incident, repo_columns(event.repo)
    problem, conclusion = incident.problem, incident.conclusion
    row = {
        **repo,
        **{name: getattr(incident, name) for name in ("id", "status", "urgent", "owner")},
        **{name: getattr(problem, name) for name in ("kind", "category", "workflow", "branch", "runner")},
        **{name: list(getattr(problem, name)) for name in ("signatures", "jobs", "prs")},
        "version": event.version,
        "updated_at": milliseconds(event.at),
        "opened_at": milliseconds(incident.opened_at),
        "resolved_at": milliseconds(conclusion.at if conclusion else None),
        "mitigated_until": milliseconds(incident.mitigated_until),
        "title": problem.title.en,
        "title_zh": problem.title.zh,
        "last_good_sha": problem.last_good,
        "first_bad_sha": problem.first_bad,
        "url": next(iter(problem.urls), ""),
        "conclusion": conclusion.text if conclusion else "",
        "fix": conclusion.fix if conclusion else "",
    }
    yield "incident_rows", row
    for entry in incident.history:
        own = {name: getattr(entry, name) for name in ("number", "action", "status", "person", "text", "fix")}
        own |= {"incident": incident.id, "at": milliseconds(entry.at), "actor": entry.by}
        yield "incident_entry_rows", {**repo, **own}


def page_attempt_rows(attempt: PageAttempted) -> Rows:
    copied = ("channel", "person", "action", "step", "outcome", "detail")
    own = {name: getattr(attempt, name) for name in copied}
    own["incident"] = paged_incident(attempt.incident)
    yield "page_attempt_rows", {**repo_columns(attempt.repo), **own, "at": milliseconds(attempt.at)}
