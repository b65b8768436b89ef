"""The public form of an incident. Every key is always present."""

from datetime import UTC, datetime
from typing import Any

from firstfault.core.answers.incidents import BisectionAnswer, ConclusionAnswer, EntryAnswer, IncidentAnswer
from firstfault.core.bisection import Bisection
from firstfault.core.findings import Language
from firstfault.core.incidents import Conclusion, HistoryEntry, Incident
from firstfault.streams.history.bisection_wording import bisection_summary
from firstfault.streams.incidents.runbooks import runbook
from firstfault.streams.incidents.wording import PageWriter


def incident_answer(incident: Incident, writer: PageWriter) -> IncidentAnswer:
    problem = incident.problem
    return IncidentAnswer(
        id=incident.id,
        status=incident.status,
        urgent=incident.urgent,
        opened_at=_time(incident.opened_at),
        owner=incident.owner or None,
        mitigated_until=_time(incident.mitigated_until) if incident.mitigated_until else None,
        title=problem.title.say(writer.language),
        kind=problem.kind,
        category=problem.category,
        **_or_none(problem, "branch", "runner", "last_good", "first_bad", "version_changes"),
        **{key: getattr(problem, key) for key in ("signatures", "jobs", "prs", "evidence", "urls")},
        suspects=problem.suspects,
        runbook=runbook(problem.category).say(writer.language),
        runbook_url=writer.runbook_link(problem.category) or None,
        conclusion=_conclusion(incident.conclusion) if incident.conclusion else None,
        earlier=[_conclusion(conclusion) for conclusion in incident.earlier],
        history=[_entry(entry) for entry in incident.history],
        bisection=_bisection(incident.bisection, writer.language) if incident.bisection else None,
    )


def _bisection(bisection: Bisection, language: Language) -> BisectionAnswer:
    answer = bisection.answer
    return BisectionAnswer(
        ending=answer.ending if answer else "stopped" if bisection.is_over else "running",
        says=bisection_summary(bisection, language),
        culprit=answer.culprit if answer else None,
        pr=bisection.pr,
        probes=bisection.probes,
        evidence=answer.evidence if answer else (),
    )


def _conclusion(conclusion: Conclusion) -> ConclusionAnswer:
    return ConclusionAnswer(_time(conclusion.at), **_or_none(conclusion, "incident", "by", "text", "fix"))


def _entry(entry: HistoryEntry) -> EntryAnswer:
    return EntryAnswer(_time(entry.at), entry.action, **_or_none(entry, "by", "person", "text", "fix"))


def _or_none(record: object, *fields: str) -> dict[str, Any]:
    return {field: getattr(record, field) or None for field in fields}


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
