"""The processor that bisects a repository's incidents on its own runners, one run at a time.

    read the range -> dispatch a probe, and wait for its run (repeated) -> read the culprit's pull request

A probe's run bears its id, so it is known whether or not GitHub ever answered the dispatch.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.bisection import Answer, Bisection, Commit
from firstfault.core.events.bisection import (
    BisectionChanged,
    BisectionReply,
    BisectionRequest,
    CulpritConfirmed,
    Dispatch,
    FindProbe,
    ProbeDiagnosed,
    ReadCulprit,
    ReadRange,
)
from firstfault.core.events.effects import Wanted
from firstfault.core.events.github import RunEnded
from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.events.system import Tick
from firstfault.core.identity import Repo, short_hash
from firstfault.core.incidents import CLOSED, Incident, Kind, can_be_bisected
from firstfault.core.kpis import KPI_LEVELS, level_key
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.bisect import BisectSettings
from firstfault.core.times import DAY
from firstfault.streams.incidents.bisection.commits import CommitRange
from firstfault.streams.incidents.bisection.ends import Next
from firstfault.streams.incidents.bisection.runs import ProbeRun, baseline_moved, probe_run_of, probes_of
from firstfault.streams.incidents.bisection.search import search

LOOK_EVERY = 300.0  # for a probe's run, while there is no result
PATIENCE = 3  # looks that find no run, or one that has ended, before its result is given up
MAX_LOST = 3  # probes in a row
LONGEST_WAIT = 3 * DAY
MAX_SEARCHES, MAX_REMEMBERED, MAX_JOBS = 20, 500, 1_000
REMEMBER = 120 * DAY


class Awaited(Struct):
    sha: str
    looks: int = 0
    best: ProbeRun | None = None
    heard: set[str] = set()  # hashes of its jobs' ids
    expected: set[str] | None = None


class Search(Struct, kw_only=True):
    id: str
    repo: Repo
    incident: str
    kind: Kind
    job: str
    kpi: str
    branch: str
    good: str
    bad: str
    commits: tuple[Commit, ...] = ()
    runs: list[ProbeRun] = []
    dispatched: int = 0
    lost: int = 0
    asked_at: float | None = None  # when it last asked GitHub for something new
    awaited: Awaited | None = None
    answer: Answer | None = None
    stopped: str = ""
    pr: int | None = None
    is_over: bool = False

    @property
    def probe_id(self) -> str:
        return f"{self.id}-{self.dispatched}"


class Searches(Struct):
    queue: list[Search] = []  # the first is under way
    begun: list[str] = []  # ids
    automatic: list[float] = []  # when those of the last day began
    look_at: float = 0.0


News = IncidentChanged | BisectionReply | ProbeDiagnosed | RunEnded


@dataclass(frozen=True)
class Bisections(Processor[Searches, News]):
    settings: Mapping[str, BisectSettings]
    name = "incident-bisection"
    emits = (Wanted, BisectionChanged, CulpritConfirmed)

    def keys(self, message: News) -> list[str]:
        is_ours = not isinstance(message, RunEnded) or message.run.probe
        return [message.repo.key] if is_ours and message.repo.key in self.settings else []

    def handle(self, state: Searches | None, message: News, context: Context) -> Outcome[Searches]:
        state, emit = state or Searches(), list[Message]()
        if isinstance(message, IncidentChanged):
            emit += self._admit(state, message, context)
        elif state.queue and isinstance(message, BisectionReply):
            _take_reply(state.queue[0], message)
        elif state.queue and not isinstance(message, BisectionReply):
            _take_result(state.queue[0], message)
        return self._advanced(state, emit, context)

    def on_deadline(self, state: Searches, tick: Tick, context: Context) -> Outcome[Searches]:
        if not state.queue:
            return Outcome(None)
        own, emit = state.queue[0], list[Message]()
        state.look_at, since = context.now + LOOK_EVERY, own.asked_at or context.now
        if context.key not in self.settings:
            for waiting in state.queue:
                _stop(waiting, "the repository has no [[bisect]] entry any more")
        elif context.now - max(since, tick.since) > LONGEST_WAIT:
            _stop(own, "GitHub gave no result for three days")
        elif own.awaited:
            workflow = self.settings[context.key].workflow
            look = FindProbe(repo=own.repo, id=own.probe_id, workflow=workflow, since=since, at=context.now)
            emit.append(Wanted(at=context.now, effect=look, version=context.version()))
        return self._advanced(state, emit, context)

    def _admit(self, state: Searches, news: IncidentChanged, context: Context) -> Iterator[Message]:
        incident, now = news.incident, context.now
        queued = [own for own in state.queue if own.incident == incident.id]
        for own in queued if incident.status in CLOSED else ():
            if own.answer is None:
                _stop(own, "the incident was closed")
        if queued or news.origin != "live" or not can_be_bisected(incident):
            return
        request = next((entry.request for entry in incident.history if entry.action == "bisect"), "")
        problem = incident.problem
        # One commit range is searched unasked only once, however many incidents it has caused.
        name = short_hash(context.key, request or (problem.last_good, problem.first_bad), length=12)
        state.automatic = [at for at in state.automatic if at > now - DAY]
        is_allowed = len(state.automatic) < self.settings[context.key].automatic_per_day
        if name in state.begun or not (
            request or (incident.urgent and is_allowed and not incident.bisection)
        ):
            return
        state.begun = [*state.begun, name][-MAX_REMEMBERED:]
        state.automatic += [] if request else [now]
        state.queue.append(own := _search_for(incident, name, context))
        if len(state.queue) > MAX_SEARCHES:
            _stop(own, f"{MAX_SEARCHES} other searches are waiting")
        else:
            yield _report(own, now)

    def _advanced(self, state: Searches, emit: list[Message], context: Context) -> Outcome[Searches]:
        now = context.now
        for own in list(state.queue):
            if own is state.queue[0] and not own.is_over and (request := self._next_request(own, context)):
                own.asked_at, state.look_at = now, now + LOOK_EVERY
                emit += [Wanted(at=now, effect=request, version=1), _report(own, now)]
            if own.is_over:
                state.queue.remove(own)
                emit += [_report(own, now), *_for_pull_request(own, now)]
        return Outcome(state, emit, state.look_at if state.queue else now + REMEMBER)

    def _next_request(self, own: Search, context: Context) -> BisectionRequest | None:
        settings, repo = self.settings[context.key], own.repo
        workflow, branch = settings.workflow, own.branch
        if own.asked_at is None:
            return ReadRange(
                repo=repo, id=own.id, workflow=workflow, branch=branch, good=own.good, bad=own.bad
            )
        if not own.commits or own.awaited or own.answer:
            return None
        commits, budget = (
            CommitRange(own.good, own.commits),
            settings.max_probes - own.dispatched + len(own.runs),
        )
        step = search(commits, probes_of(own.runs, commits.bad), budget, own.kpi)
        if isinstance(step, Next):
            own.dispatched, own.awaited = own.dispatched + 1, Awaited(step.sha)
            return Dispatch(
                repo=repo, id=own.probe_id, workflow=workflow, branch=branch, commit=step.sha, job=own.job
            )
        own.answer, own.is_over = step, step.culprit is None
        return ReadCulprit(repo=repo, id=f"{own.id}-culprit", commit=step.culprit) if step.culprit else None


def _search_for(incident: Incident, name: str, context: Context) -> Search:
    problem = incident.problem
    levels = (KPI_LEVELS.get(context.tables, level_key(incident.repo, id)) for id in problem.signatures[:1])
    return Search(
        id=name,
        repo=incident.repo,
        incident=incident.id,
        kind=problem.kind,
        job=problem.jobs[0],
        kpi=next((level.series.name for level in levels if level), ""),
        branch=problem.branch,
        good=problem.last_good,
        bad=problem.first_bad,
    )


def _take_reply(own: Search, reply: BisectionReply) -> None:
    if reply.id == f"{own.id}-culprit":
        own.pr, own.is_over = reply.pr, True
    elif reply.id not in (own.id, own.probe_id):
        return
    elif reply.refusal:
        _stop(own, reply.refusal)
    elif reply.commits and not own.commits:
        own.good, own.commits = reply.good, reply.commits
    elif own.awaited and reply.run in ("missing", "ended"):
        own.awaited.looks += 1
        if own.awaited.looks >= PATIENCE:
            _settle(own, own.awaited)


def _take_result(own: Search, news: ProbeDiagnosed | RunEnded) -> None:
    run, awaited = news.run if isinstance(news, RunEnded) else news.verdict.job.run, own.awaited
    if awaited is None or (run.probe, run.attempt) != (own.probe_id, 1):
        return
    if isinstance(news, RunEnded):
        awaited.expected = {short_hash(job) for job in news.jobs[:MAX_JOBS]}
    elif news.verdict.ci_ended and len(awaited.heard) < MAX_JOBS:
        awaited.heard.add(short_hash(news.verdict.job.id))
        result = probe_run_of(news.verdict, awaited.sha, own.kind, own.job, own.kpi)
        if awaited.best is None or result.rank >= awaited.best.rank:
            awaited.best = result
    if awaited.expected is not None and awaited.expected <= awaited.heard:
        _settle(own, awaited)


def _settle(own: Search, awaited: Awaited) -> None:
    """A probe that was lost says nothing about its commit, but it counts against the budget."""
    own.awaited, own.lost = None, 0 if awaited.best else own.lost + 1
    own.runs += [awaited.best] if awaited.best else []
    if own.lost >= MAX_LOST:
        _stop(own, f"{MAX_LOST} probes in a row gave no result; check the workflow and its `run-name`")
    elif baseline_moved(own.runs):
        _stop(own, "the baseline changed meanwhile")


def _stop(own: Search, reason: str) -> None:
    own.stopped, own.is_over = reason[:400], True


def _report(own: Search, now: float) -> BisectionChanged:
    bisection = Bisection(
        id=own.id,
        probes=own.dispatched,
        is_over=own.is_over,
        answer=own.answer if own.is_over else None,
        pr=own.pr,
        stopped="" if own.answer else own.stopped,
    )
    return BisectionChanged(at=now, repo=own.repo, incident=own.incident, bisection=bisection)


def _for_pull_request(own: Search, now: float) -> Iterator[CulpritConfirmed]:
    if own.pr and own.answer and own.answer.ending == "confirmed":
        yield CulpritConfirmed(
            at=now,
            repo=own.repo,
            pr=own.pr,
            incident=own.incident,
            job=own.job,
            branch=own.branch,
            answer=own.answer,
        )
