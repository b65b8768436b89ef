"""Incidents, with their history."""

from msgspec import Struct

from firstfault.core.bisection import Tested
from firstfault.core.incidents import SuspectMerge


class ConclusionAnswer(Struct):
    at: str
    incident: str | None
    by: str | None
    text: str | None
    fix: str | None


class EntryAnswer(Struct):
    at: str
    action: str
    by: str | None
    person: str | None
    text: str | None
    fix: str | None


class BisectionAnswer(Struct):
    ending: str  # also "running" and "stopped"
    says: str
    culprit: str | None
    pr: int | None
    probes: int
    evidence: tuple[Tested, ...]


class IncidentAnswer(Struct):
    id: str
    status: str
    urgent: bool
    opened_at: str
    owner: str | None
    mitigated_until: str | None
    title: str
    kind: str
    category: str
    branch: str | None
    runner: str | None
    last_good: str | None
    first_bad: str | None
    signatures: tuple[str, ...]
    jobs: tuple[str, ...]
    prs: tuple[int, ...]
    evidence: tuple[str, ...]
    urls: tuple[str, ...]
    suspects: tuple[SuspectMerge, ...]
    version_changes: str | None
    runbook: str
    runbook_url: str | None
    conclusion: ConclusionAnswer | None
    earlier: list[ConclusionAnswer]
    history: list[EntryAnswer]
    bisection: BisectionAnswer | None = None


class IncidentList(Struct):
    incidents: list[IncidentAnswer]
