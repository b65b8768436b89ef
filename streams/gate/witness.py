"""Sorts a verdict's loss checks into what the CI's own log confirms and what runners only claim.

A verdict's job is pieced together from every source, so a runner can put any pull request and commit on it.
A confirmed result therefore takes both from the trusted log's own events, which come before the verdict.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.events.base import Message, Origin
from firstfault.core.events.jobs import SPOOL_SECONDS
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo, short_hash
from firstfault.core.processing import Context, Outcome
from firstfault.streams.baselines.recordings import checks_from_ci, is_from_ci, recording_key
from firstfault.streams.gate.results import CaseResult, JobResults, result_of

KEEP_SECONDS = 2 * SPOOL_SECONDS
MAX_LOGS = 2_000


class Subject(Struct, frozen=True, array_like=True):
    pr: int
    sha: str
    at: float


class Logs(Struct):
    subjects: dict[str, Subject] = {}  # by the hash of the stream's id


class ResultsArrived(Message, frozen=True, kw_only=True):
    """Follows every verdict about a gated pull request, with or without loss checks."""

    origin: Origin
    repo: Repo
    pr: int
    results: dict[str, JobResults]  # by source


@dataclass(frozen=True)
class Witness:
    gated: Container[str]
    name = "gate-witness"
    state_type = Logs

    def keys(self, message: Message) -> list[str]:
        if isinstance(message, Verdict) or (isinstance(message, LossPoints) and is_from_ci(message)):
            return [message.job.run.attempt_key] if message.repo.key in self.gated else []
        return []

    def handle(self, state: Logs | None, message: Message, context: Context) -> Outcome[Logs]:
        deadline = context.now + KEEP_SECONDS
        if isinstance(message, Verdict):
            return Outcome(state, _sorted_results(message, state or Logs()), deadline)
        if not isinstance(message, LossPoints):
            return Outcome(None)
        state, run = state or Logs(), message.job.run
        if run.pr is not None and len(state.subjects) < MAX_LOGS:
            state.subjects.setdefault(short_hash(message.stream), Subject(run.pr, run.sha[:64], message.at))
        return Outcome(state, deadline=deadline)


def _sorted_results(verdict: Verdict, logs: Logs) -> list[ResultsArrived]:
    run, from_ci = verdict.job.run, checks_from_ci(verdict)
    claimed: list[CaseResult] = []
    confirmed: defaultdict[str, list[CaseResult]] = defaultdict(list)
    for check in verdict.loss_checks:
        if (log := short_hash(check.stream)) in logs.subjects and any(check is one for one in from_ci):
            recording = recording_key(run, check.stream, check.case, check.hardware)
            confirmed[log].append(result_of(verdict, check, recording))
        else:
            claimed.append(result_of(verdict, check))

    def results(subject: Subject, cases: list[CaseResult], *, confirmed: bool) -> JobResults:
        return JobResults(
            confirmed=confirmed,
            version=verdict.version,
            sha=subject.sha.lower(),
            run_id=run.id,
            attempt=run.attempt,
            started_at=subject.at,
            cases=tuple(cases),
        )

    by_pr: defaultdict[int, dict[str, JobResults]] = defaultdict(dict)
    if run.pr is not None:
        subject = Subject(run.pr, run.sha[:64], verdict.started_at)
        by_pr[run.pr][f"job {short_hash(verdict.job_key)}"] = results(subject, claimed, confirmed=False)
    for log, cases in confirmed.items():
        subject = logs.subjects[log]
        by_pr[subject.pr][f"log {short_hash(run.attempt_key, log)}"] = results(subject, cases, confirmed=True)
    return [
        ResultsArrived(origin=verdict.origin, repo=verdict.repo, pr=pr, results=found)
        for pr, found in by_pr.items()
    ]
