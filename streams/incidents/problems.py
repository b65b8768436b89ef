"""Sums up an incident's symptoms, and looks up what is known around them."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from firstfault.core.findings import Words, as_code
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import Repo
from firstfault.core.incidents import (
    INCIDENTS,
    MAX_NAMES,
    Conclusion,
    Incident,
    Kind,
    Problem,
    SuspectMerge,
    incident_key,
)
from firstfault.streams.history.merges import merges_of
from firstfault.streams.incidents.symptoms import Symptom

T = TypeVar("T")

MAX_SUSPECTS = 20
MAX_EARLIER = 3


def describe(lead: Symptom, symptoms: Sequence[Symptom], repo: Repo, tables: GlobalTables) -> Problem:
    kind = _kind(lead)
    ranged = (s for s in symptoms if s.first_bad and s.signature == lead.signature)
    first = min(ranged, key=lambda s: (s.first_bad.at if s.first_bad else 0, s.at), default=lead)
    everyone = [lead, *symptoms]
    return Problem(
        kind=kind,
        category="runner" if kind == "runner" else lead.category,
        title=_title(kind, lead),
        scheduled=lead.scheduled,
        workflow=lead.workflow,
        branch=lead.branch,
        runner=lead.runner if kind == "runner" else "",
        signatures=_distinct((s.signature for s in everyone if not s.generic), MAX_NAMES),
        jobs=_distinct((s.job for s in everyone), MAX_NAMES),
        prs=_distinct((s.pr for s in everyone if s.pr), MAX_NAMES),
        last_good=first.last_good.sha if first.last_good else "",
        first_bad=first.first_bad.sha if first.first_bad else "",
        suspects=() if kind == "runner" else _suspects(first, repo, tables),
        version_changes=first.version_changes or lead.version_changes,
        evidence=lead.evidence,
        urls=_distinct((s.url for s in (lead, *reversed(symptoms)) if s.url), 3),
    )


def earlier_conclusions(incident: Incident, tables: GlobalTables) -> tuple[Conclusion, ...]:
    """What a person wrote comes before "it passed again", and the newer before the older."""
    signatures, runner = set(incident.problem.signatures), incident.problem.runner
    found = {
        conclusion
        for _, other in INCIDENTS.scan(tables, incident_key(incident.repo))
        if signatures.intersection(other.problem.signatures) or (runner and other.problem.runner == runner)
        for conclusion in (other.conclusion, *other.earlier)
        if conclusion
    }
    found.update(incident.earlier)
    return tuple(sorted(found, key=lambda c: (not c.by, -c.at, c.incident))[:MAX_EARLIER])


def _kind(lead: Symptom) -> Kind:
    if lead.bad_runner:
        return "runner"
    if lead.source != "job":
        return lead.source
    by_category: dict[str, Kind] = {"hang": "hang", "loss_diff": "loss", "kpi_regression": "kpi"}
    return by_category.get(lead.category, "base" if lead.branch else "pull_requests")


def _title(kind: Kind, lead: Symptom) -> Words:
    job, says = as_code(lead.job), lead.says
    if kind == "runner":
        runner = as_code(lead.runner)
        return Words(f"The runner {runner} is at fault: {says.en}", f"机器 {runner} 异常：{says.zh}")
    if lead.source != "job":
        return says
    if lead.branch:
        branch = as_code(lead.branch)
        return Words(f"{job} on {branch}: {says.en}", f"{branch} 上的 {job}：{says.zh}")
    if lead.spread:
        return Words(f"{job} on several pull requests: {says.en}", f"多个 PR 的 {job}：{says.zh}")
    return Words(f"{job}: {says.en}", f"{job}：{says.zh}")


def _suspects(first: Symptom, repo: Repo, tables: GlobalTables) -> tuple[SuspectMerge, ...]:
    """The pull requests that were merged after the last good commit was queued, up to the first bad one."""
    good, bad, merges = first.last_good, first.first_bad, merges_of(repo, tables)
    if first.source == "promotion" and first.pr:
        return (SuspectMerge(first.pr, next((merge.author for merge in merges if merge.pr == first.pr), "")),)
    if not good or not bad or (good.sha and good.sha == bad.sha):
        return ()
    between = sorted((merge for merge in merges if good.at < merge.at <= bad.at), key=lambda one: -one.at)
    return tuple(SuspectMerge(merge.pr, merge.author) for merge in between[:MAX_SUSPECTS])


def _distinct(values: Iterable[T], most: int) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))[:most]
