"""The processor that sets the gate's status on each commit of a repository's merge queues."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bounds import drop, trimmed
from firstfault.core.events.blame import is_blamed
from firstfault.core.events.effects import CommitStatus, Wanted
from firstfault.core.events.github import GroupRunsListed, MergeGroupsSeen, ReadGroup, RunEnded
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo, short_hash
from firstfault.core.messages import Message, Origin, PullRequestMessage
from firstfault.core.processing import MAX_STATE_BYTES, Context, Outcome, Processor
from firstfault.core.settings.gate import GateSettings
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.times import DAY
from firstfault.streams.report.gate.cases import GateRules
from firstfault.streams.report.gate.merge_groups import GroupRun, QueuedCommit, apply_verdict, end_run
from firstfault.streams.report.gate.queue_decision import QueueEntry, Refusal, rule
from firstfault.streams.report.gate.status import status_context
from firstfault.streams.report.gate.view import GATES, NO_GATE, GateDecided, GateView

RUNS_START_WITHIN = 30.0  # of their group's being built
FORGET_SECONDS = 3 * DAY
FORGET_ENDED_SECONDS = 3600.0  # by then a merge's losses are the baseline
MAX_GROUPS_BYTES = MAX_STATE_BYTES - 16 * 1024

News = MergeGroupsSeen | GroupRunsListed | RunEnded | Verdict | GateDecided


class GroupRuled(PullRequestMessage, frozen=True, kw_only=True):
    """For the comment: the status of a pull request's newest group has changed."""

    at: float
    origin: Origin = "live"
    sha: str
    refusal: Refusal | None
    view: GateView  # of the pull request itself


class Queue(Struct, omit_defaults=True):
    repo: Repo
    groups: dict[str, QueuedCommit] = {}  # by commit
    version: int = 0


@dataclass(frozen=True)
class Queues(Processor[Queue, News]):
    policies: Mapping[str, GateSettings]  # by repository
    precision: PrecisionSettings
    name = "gate-queue"
    emits = (GroupRuled, Wanted)

    def keys(self, message: News) -> list[str]:
        if isinstance(message, Verdict):
            concerns = message.ci_reported and bool(message.job.run.queued) and not is_blamed(message)
        else:
            concerns = not isinstance(message, RunEnded) or bool(message.run.queued)
        return [message.repo.key] if concerns and message.repo.key in self.policies else []

    def handle(self, state: Queue | None, message: News, context: Context) -> Outcome[Queue]:
        if isinstance(message, MergeGroupsSeen) and message.origin == "live":
            state = state or Queue(message.repo)
        if state is None:
            return Outcome(None)
        return self._ruled(state, message, context)

    def on_deadline(self, state: Queue, tick: Tick, context: Context) -> Outcome[Queue]:
        return self._ruled(state, None, context) if state.repo.key in self.policies else Outcome(None)

    def _ruled(self, state: Queue, news: News | None, context: Context) -> Outcome[Queue]:
        now = context.now
        rules = GateRules(self.policies[state.repo.key], self.precision, context.tables, connected=True)
        state.version = context.version(state.version)
        matters = news is None or _apply(state, news, rules, now)
        matters |= _forget(state, now)
        emit = [*_ask_for_runs(state, now), *_publish(state, rules, now)] if matters else []
        return Outcome(state if state.groups else None, emit, _deadline(state))


def _apply(queue: Queue, news: News, rules: GateRules, now: float) -> bool:
    """Return whether a status may have changed."""
    groups = queue.groups
    match news:
        case MergeGroupsSeen():
            for place in news.groups if news.origin == "live" else ():
                group = groups.setdefault(
                    place.sha, QueuedCommit(place=place, built_at=news.at, heard_at=now)
                )
                if news.destroyed:
                    group.ended_at = group.ended_at or now
        case GateDecided():
            own = [group for group in groups.values() if group.place.pr == news.pr]
            for group in own:
                group.view = news.view
            return bool(own)
        case GroupRunsListed() if news.sha in groups:
            group = groups[news.sha]
            group.listed, group.runs = True, {run: GroupRun() for run in news.runs} | group.runs
        case RunEnded() if news.run.sha in groups:
            end_run(groups[news.run.sha], news)
        case Verdict() if news.job.run.sha in groups:
            group = groups[news.job.run.sha]
            before = group.is_over, dict(group.results)
            apply_verdict(group, news, rules)
            return before != (group.is_over, group.results)
    return True


def _forget(queue: Queue, now: float) -> bool:
    """Return whether anything had to give way for lack of room."""
    groups = {sha: group for sha, group in queue.groups.items() if now < _expiry(group)}
    lighter = (lambda group: replace(group, view=None), _emptied, drop)
    queue.groups = trimmed(
        groups, MAX_GROUPS_BYTES, *lighter, worth=lambda group: (group.ended_at is None, group.built_at)
    )
    return queue.groups != groups


def _emptied(group: QueuedCommit) -> QueuedCommit:
    return replace(group, runs={}, settled=set(), results={}, overflowed=True)


def _ask_for_runs(queue: Queue, now: float) -> Iterator[Wanted]:
    for group in queue.groups.values():
        if _will_ask(group) and now >= group.heard_at + RUNS_START_WITHIN:
            group.asked = True
            yield Wanted(
                at=now, effect=ReadGroup(repo=queue.repo, group=group.place, heard_at=now), version=1
            )


def _publish(queue: Queue, rules: GateRules, now: float) -> Iterator[Message]:
    entries = {sha: _entry(queue.repo, group, rules, now) for sha, group in queue.groups.items()}
    newest = {group.place.pr: group for group in sorted(queue.groups.values(), key=lambda g: g.built_at)}
    for sha, group in queue.groups.items():
        if group.ended_at is not None:
            continue
        ruling, place = rule(queue.repo, _line(entries, sha), rules), group.place
        if (digest := short_hash(ruling)) == group.status_digest:
            continue
        group.status_digest = digest
        status = CommitStatus(
            repo=queue.repo,
            sha=sha,
            context=status_context(place.base),
            state=ruling.state,
            description=ruling.description,
        )
        yield Wanted(at=now, effect=status, version=queue.version)
        if newest[place.pr] is group:
            view = entries[sha].view
            yield GroupRuled(at=now, repo=queue.repo, pr=place.pr, sha=sha, refusal=ruling.refusal, view=view)


def _entry(repo: Repo, group: QueuedCommit, rules: GateRules, now: float) -> QueueEntry:
    view = group.view or GATES.get(rules.tables, f"{repo.key}/{group.place.pr}") or NO_GATE
    group.head = group.head or view.head
    if view.merged:
        group.ended_at, group.runs, group.settled, group.results = group.ended_at or now, {}, set(), {}
    return QueueEntry(group, view)


def _line(entries: Mapping[str, QueueEntry], sha: str) -> list[QueueEntry]:
    """Return the groups that one is built on, first in line first, and then itself."""
    line: dict[str, QueueEntry] = {}
    while sha in entries and sha not in line:
        line[sha] = entries[sha]
        sha = entries[sha].group.place.parent
    return list(reversed(line.values()))


def _will_ask(group: QueuedCommit) -> bool:
    return not group.asked and group.ended_at is None


def _expiry(group: QueuedCommit) -> float:
    return group.ended_at + FORGET_ENDED_SECONDS if group.ended_at else group.heard_at + FORGET_SECONDS


def _deadline(queue: Queue) -> float | None:
    times = (g.heard_at + RUNS_START_WITHIN if _will_ask(g) else _expiry(g) for g in queue.groups.values())
    return min(times, default=None)
