"""An incident as every process sees it: one cause of trouble, and what has been done about it."""

from typing import Literal

from msgspec import Struct

from firstfault.core.bisection import Bisection
from firstfault.core.findings import Words
from firstfault.core.global_tables import GlobalTable
from firstfault.core.identity import Repo

# "withdrawn": the findings behind it turned out not to count, or to belong to another incident.
Status = Literal["open", "acknowledged", "mitigated", "resolved", "reopened", "withdrawn"]
CLOSED: frozenset[Status] = frozenset({"resolved", "withdrawn"})
UNATTENDED: frozenset[Status] = frozenset({"open", "reopened"})

LATE_PAGE = 3600.0  # seconds. An incident may well be over by the time that a page is this late

Kind = Literal["base", "pull_requests", "hang", "runner", "kpi", "loss", "silence", "promotion"]
Verb = Literal["ack", "take", "note", "mitigate", "reassign", "resolve", "reopen", "bisect"]
Happening = Verb | Literal["open", "spread", "expire", "withdraw", "page", "page_failed", "bisected"]

MAX_NOTE = 2_000  # characters
MAX_NAMES = 50  # in each list of a problem


class HistoryEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of an incident's history."""

    number: int
    at: float
    action: Happening
    status: Status  # after it
    by: str = ""  # the token's name; empty where firstfault itself acted
    text: str = ""
    person: str = ""  # the new owner, or who was paged
    fix: str = ""
    until: float | None = None
    request: str = ""  # tells a repeat from a new entry
    alert: str = ""  # of a page: how an answer to it names it


class SuspectMerge(Struct, frozen=True):
    pr: int
    author: str


class Conclusion(Struct, frozen=True, kw_only=True, omit_defaults=True):
    incident: str
    at: float
    by: str = ""
    text: str = ""  # empty where its jobs passed again and nobody said why
    fix: str = ""


class Problem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is wrong, as far as the evidence says."""

    kind: Kind
    category: str
    title: Words
    scheduled: bool = False
    workflow: str = ""
    branch: str = ""
    runner: str = ""
    signatures: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()  # their names
    prs: tuple[int, ...] = ()  # that it has hit
    last_good: str = ""
    first_bad: str = ""
    suspects: tuple[SuspectMerge, ...] = ()  # merged between those two commits
    version_changes: str = ""  # of packages, images and drivers since the job's last pass
    evidence: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()


class Incident(Struct, kw_only=True, omit_defaults=True):
    id: str
    repo: Repo
    status: Status
    opened_at: float
    problem: Problem
    urgent: bool = False  # worth a page; otherwise it waits for the digest
    owner: str = ""
    mitigated_until: float | None = None
    conclusion: Conclusion | None = None  # while it is resolved
    earlier: tuple[Conclusion, ...] = ()  # for the same signatures
    history: list[HistoryEntry] = []
    bisection: Bisection | None = None  # the latest


INCIDENTS = GlobalTable("incidents", Incident)


def incident_key(repo: Repo, incident: str = "") -> str:
    return f"{repo.key}/{incident}"


def paged_incident(name: str) -> str:
    """A page for somebody who has had an earlier one may name its incident as ID.STEP."""
    return name.partition(".")[0]


def can_be_bisected(incident: Incident) -> bool:
    problem = incident.problem
    has_range = problem.branch and problem.last_good and problem.first_bad not in ("", problem.last_good)
    return (
        bool(has_range) and problem.kind in ("base", "hang", "kpi", "loss") and incident.status not in CLOSED
    )


def objection(incident: Incident, verb: Verb, by: str) -> str | None:
    """Say why this cannot be done to the incident as it stands."""
    closed = incident.status in CLOSED
    if verb == "resolve" and incident.conclusion and not incident.conclusion.by:
        return None  # it resolved by itself, and still lacks a reason
    if verb == "bisect" and not closed:
        if incident.bisection and not incident.bisection.is_over:
            return f"the incident {incident.id} is being bisected"
        return None if can_be_bisected(incident) else f"the incident {incident.id} has no range of commits"
    waits = incident.status in UNATTENDED
    may_take = waits or not (closed or incident.owner == by)
    allowed = {"note": True, "reopen": closed, "ack": waits, "take": may_take}.get(verb, not closed)
    owner = f", and {incident.owner} has it" if incident.owner and not closed else ""
    return None if allowed else f"the incident {incident.id} is {incident.status}{owner}"
