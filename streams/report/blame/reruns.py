"""Automatic reruns: one processor finds the runs that have earned one, and the next grants it."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from firstfault.core.bounds import trimmed
from firstfault.core.events.effects import Rerun, Wanted
from firstfault.core.events.github import RunEnded
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import FAILED, Run, short_hash
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.blame import RerunSettings
from firstfault.core.times import DAY, HOUR
from firstfault.streams.history.job_results import MEMORY
from firstfault.streams.report.blame.findings import RERUN_CURES
from firstfault.streams.report.blame.messages import Blamed
from firstfault.streams.report.blame.verdicts import newest_verdict

STALE_AFTER = 6 * HOUR  # nobody is still waiting for a run that ended earlier
MAX_JOBS_BYTES = 450 * 1024  # about 8,000
MAX_HEADS = 1_000

Status = Literal["waiting", "fine", "curable", "real"]


class JobStatus(Struct, array_like=True):
    version: int
    attempt: int
    name: str  # hashed
    id: str
    status: Status


class RunState(Struct, omit_defaults=True):
    jobs: dict[str, JobStatus] = {}
    ended: RunEnded | None = None
    asked: int = 0  # the last attempt that earned a rerun
    announced: bool = False
    overflowed: bool = False  # a job that found no room may be a real failure


class RunSeen(Message, frozen=True, kw_only=True):
    run: Run
    at: float
    earned: bool = False


@dataclass(frozen=True)
class EndedRuns(Processor[RunState, RunEnded | Verdict | Blamed]):
    settings: RerunSettings
    name = "rerun-run"
    emits = (RunSeen,)

    def keys(self, message: RunEnded | Verdict | Blamed) -> list[str]:
        news = _news(message)
        return [_run(news).key] if self.settings.enabled and news and _run(news).pr is not None else []

    def handle(
        self, state: RunState | None, message: RunEnded | Verdict | Blamed, context: Context
    ) -> Outcome[RunState]:
        news = _news(message)
        assert news
        state = state or RunState()
        if isinstance(news, Verdict):
            _apply(state, news)
        elif state.ended is None or _worth(state.ended) < _worth(news):
            state.ended = news
        emit = [] if state.announced else [RunSeen(run=_run(news), at=news.at)]
        state.announced = bool(_run(news).sha) or state.announced
        if state.ended and news.origin == "live" and self._earned(state, state.ended, context.now):
            state.asked = state.ended.run.attempt
            emit.append(RunSeen(run=state.ended.run, at=news.at, earned=True))
        return Outcome(state, emit, context.now + 3 * DAY)

    def _earned(self, state: RunState, ended: RunEnded, now: float) -> bool:
        attempt, jobs = ended.run.attempt, state.jobs.values()
        if ended.origin != "live" or ended.result not in FAILED or now - ended.at > STALE_AFTER:
            return False
        if not state.asked < attempt <= self.settings.per_run or state.overflowed:
            return False
        if any(job.attempt > attempt for job in jobs) or not {job.id for job in jobs}.issuperset(ended.jobs):
            return False
        statuses = {job.status for job in jobs}
        return "curable" in statuses and statuses <= {"curable", "fine"}


def _news(message: RunEnded | Verdict | Blamed) -> RunEnded | Verdict | None:
    return message if isinstance(message, RunEnded) else newest_verdict(message)


def _run(news: RunEnded | Verdict) -> Run:
    return news.run if isinstance(news, RunEnded) else news.job.run


def _worth(ended: RunEnded) -> tuple[int, bool]:
    return ended.run.attempt, ended.origin == "live"


def _apply(state: RunState, verdict: Verdict) -> None:
    """Keep each job's latest attempt: one that was not run again still stands as it ended."""
    key, name = short_hash(verdict.job_key, length=12), short_hash(verdict.job.name, length=12)
    known = state.jobs.get(key)
    if known is None or known.version < verdict.version:
        attempt = verdict.job.run.attempt
        state.jobs[key] = JobStatus(verdict.version, attempt, name, verdict.job.id, _status(verdict))
    latest = max((job.attempt for job in state.jobs.values() if job.name == name), default=0)
    jobs = {key: job for key, job in state.jobs.items() if job.name != name or job.attempt == latest}
    state.jobs = trimmed(jobs, MAX_JOBS_BYTES)
    state.overflowed |= len(state.jobs) < len(jobs)


def _status(verdict: Verdict) -> Status:
    if not verdict.settled:
        return "waiting"
    if verdict.result not in FAILED:
        return "real" if verdict.result == "unknown" else "fine"
    roots = [finding for finding in verdict.findings if finding.role == "root_cause"]
    blames = {finding.blame for finding in roots if finding.step not in verdict.quarantined_steps}
    if roots and not blames:
        return "fine"
    return "curable" if verdict.origin == "live" and blames and blames <= RERUN_CURES else "real"


class Head(Struct, array_like=True):
    """Two accounts of a pull request's newest commit. Either can be behind, so both must agree."""

    reported: str = ""  # by the code host; "closed" once it is
    reported_at: float = 0.0
    run: str = ""  # the newest
    run_sha: str = ""


class Budget(Struct, omit_defaults=True):
    heads: dict[int, Head] = {}  # least recently used first
    granted: dict[str, float] = {}


@dataclass(frozen=True)
class Reruns(Processor[Budget, PullRequestChanged | RunSeen]):
    settings: RerunSettings
    name = "rerun-budget"
    emits = (Wanted,)

    def keys(self, message: PullRequestChanged | RunSeen) -> list[str]:
        if isinstance(message, RunSeen):
            return [message.run.repo.key]
        return [message.repo.key] if self.settings.enabled else []

    def handle(
        self, state: Budget | None, message: PullRequestChanged | RunSeen, context: Context
    ) -> Outcome[Budget]:
        state, now = state or Budget(), context.now
        emit = []
        if isinstance(message, PullRequestChanged):
            head = _head(state, message.pr)
            if message.at >= head.reported_at:
                head.reported_at = message.at
                head.reported = message.head if message.state == "open" else "closed"
        elif message.run.pr is not None:
            run, head = message.run, _head(state, message.run.pr)
            if run.sha and (len(run.id), run.id) >= (len(head.run), head.run):
                head.run, head.run_sha = run.id, run.sha.lower()
            if message.earned and {head.reported, head.run_sha} <= {run.sha.lower(), ""}:
                emit = self._grant(state, message, now)
        return Outcome(state, emit, now + MEMORY)

    def _grant(self, state: Budget, seen: RunSeen, now: float) -> list[Wanted]:
        run = seen.run
        state.granted = {key: at for key, at in state.granted.items() if now - at < DAY}
        if len(state.granted) >= self.settings.per_day:
            return []
        state.granted[short_hash(run.attempt_key)] = now
        # The version never changes, so the outbox delivers an attempt's rerun once, whatever is replayed.
        return [
            Wanted(at=seen.at, effect=Rerun(repo=run.repo, run_id=run.id, attempt=run.attempt), version=1)
        ]


def _head(state: Budget, pr: int) -> Head:
    head = state.heads[pr] = state.heads.pop(pr, Head())
    if len(state.heads) > MAX_HEADS:
        del state.heads[next(iter(state.heads))]
    return head
