"""Short ways to write what the dashboards read, for their tests and their benchmark."""

from firstfault.core.events.baselines import BaselineChanged
from firstfault.core.events.blame import BlameJudged
from firstfault.core.events.effects import Attempted
from firstfault.core.events.feedback import AnalysisChanged, Claim, Correction, CorrectionsRead
from firstfault.core.events.github import Reactions, Thumb
from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.events.kpis import KpiChanged
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.pages import PageAttempted
from firstfault.core.findings import Words
from firstfault.core.incidents import Conclusion, HistoryEntry, Incident, Problem
from firstfault.core.kpis import Kpi, KpiChange, KpiPoint, KpiRule, KpiSeries
from tests.support.clickhouse_events import REPO

_RULE = KpiRule(better="lower", threshold=0.1, min_change=0.05, warmup=None, active=True)
_STATUS_AFTER = {
    "open": "open",
    "ack": "acknowledged",
    "resolve": "resolved",
    "reopen": "reopened",
    "withdraw": "withdrawn",
}


def kpi(name, value, series_id):
    return Kpi(name=name, source="declared", value=value, rule=_RULE, series_id=series_id)


def curve(job, values, baseline, stream="console"):
    """The losses behind the job's first check, from step 1."""
    check, steps = job.loss_checks[0], tuple(range(1, len(values) + 1))
    return LossPoints(
        at=job.at,
        repo=job.repo,
        job=job.job,
        stream=stream,
        stream_kind="console",
        case=check.case,
        hardware=check.hardware,
        steps=steps,
        values=tuple(values),
        lines=steps,
        baseline_values=tuple(baseline),
    )


def baseline(case, version, at, repo=REPO, **fields):
    fields = {"branch": "main", "hardware": "a100", "action": "merge", "by": "reviewer-a"} | fields
    values = {"digest": "", "steps": 3, "last_loss": 1.0}
    return BaselineChanged(at=at, repo=repo, case=case, version=version, request="", **values, **fields)


def kpi_change(key, at, name, version=1, status="open", repo=REPO, **series):
    """A rise from 2 to 2.5 in the job `train`, first seen in run 7."""
    good, bad = (KpiPoint(job_key="", run=run, sha=run * 40, at=at, value=0.0) for run in "67")
    levels = {"before": 2.0, "after": 2.5, "noise": 0.0, "last_good": good, "first_bad": bad, "evidence": ()}
    change = KpiChange(id=key, kind="regression", status=status, cause="code", **levels)
    series = {"branch": "main", "workflow": "CI", "hardware": "a100"} | series
    series = KpiSeries(job="train", name=name, source="declared", **series)
    return KpiChanged(at=at, repo=repo, version=version, series=series, rule=_RULE, change=change)


def comment(job, pr, votes, model=""):
    """A comment on the job's first finding, and then each person's thumb: true for up."""
    found, at, repo = job.findings[0], job.started_at, job.repo
    about = {"analysis": job.analysis, "workflow": job.job.run.workflow, "url": job.job.url}
    claim = Claim(finding=found.id, category=found.category, rule=found.rule, text=found.text, **about)
    thumbs = tuple(
        Thumb(user=person, content="+1" if up else "-1", created_at=at + 60) for person, up in votes.items()
    )
    return [
        AnalysisChanged(at=at, repo=repo, pr=pr, version=1, causes=1, claims=(claim,), model=model),
        Attempted(at=at, destination=f"comment/{repo.key}/{pr}", version=1, outcome="delivered"),
        Reactions(at=at + 60, repo=repo, pr=pr, comment_id=pr, thumbs=thumbs),
    ]


def correction(job, pr, author, category, note=""):
    said = (Correction(job.findings[0].id, category, note=note),)
    place = {"repo": job.repo, "pr": pr, "comment_id": author}
    return CorrectionsRead(at=job.started_at + 120, author=author, insider=True, corrections=said, **place)


def outcome(job, right):
    found = job.findings[0]
    return BlameJudged(
        at=job.started_at + 180,
        repo=job.repo,
        job_key=job.job_key,
        job=job.job,
        finding=found.id,
        **{name: getattr(found, name) for name in ("category", "rule", "signature", "blame")},
        analysis=job.analysis,
        outcome="rerun_passed" if right else "rerun_failed",
        right=right,
    )


def incident(key, opened_at, acts=(), *, urgent=True, by="oncall-a", repo=REPO, **problem):
    """The incident after `acts`, which are pairs of an action and its time."""
    history = [
        HistoryEntry(
            number=number, at=at, action=action, status=_STATUS_AFTER[action], by=by if number else ""
        )
        for number, (action, at) in enumerate([("open", opened_at), *acts])
    ]
    last = history[-1]
    problem = {"category": "crash", "workflow": "CI", "branch": "main"} | problem
    state = Incident(
        id=key,
        repo=repo,
        status=last.status,
        opened_at=opened_at,
        problem=Problem(kind="base", title=Words(f"Trouble {key}", ""), **problem),
        urgent=urgent,
        owner=last.by,
        conclusion=Conclusion(incident=key, at=last.at, by=by, text=by and "Reverted")
        if last.status == "resolved"
        else None,
        history=history,
    )
    return IncidentChanged(at=last.at, repo=repo, version=len(history), incident=state)


def page_try(key, at, outcome, repo=REPO, channel="chat"):
    who = {"channel": channel, "person": "oncall-a", "action": "trigger"}
    detail = "" if outcome == "delivered" else "HTTP 500"
    return PageAttempted(at=at, repo=repo, incident=key, outcome=outcome, detail=detail, **who)
