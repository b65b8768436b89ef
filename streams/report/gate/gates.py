"""The processor that keeps one pull request's gate: its status, its reviews and what its merge promotes."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

import msgspec

from firstfault.core.events.baselines import BaselineChanged, PromotionRefused, PromotionRequested
from firstfault.core.events.bisection import CulpritConfirmed
from firstfault.core.events.effects import CommitStatus, Wanted
from firstfault.core.events.explanations import ModelAnswered
from firstfault.core.events.github import ReadPull, RunEnded
from firstfault.core.events.pull_requests import (
    GateOverridden,
    PullRequestChanged,
    PullRequestCommented,
    PullRequestReviewed,
    TeamsRead,
)
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import short_hash
from firstfault.core.messages import Message, Origin
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.gate import GateSettings
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.times import DAY
from firstfault.streams.history.pull_requests import KEEP_PULL_REQUEST
from firstfault.streams.report.baselines.messages import NotKept
from firstfault.streams.report.gate.activity import end_run
from firstfault.streams.report.gate.cases import GateRules
from firstfault.streams.report.gate.decision import decide
from firstfault.streams.report.gate.promotion import apply_promotion_outcome, promote
from firstfault.streams.report.gate.review_requests import ReviewsNeeded
from firstfault.streams.report.gate.reviews import apply_comment, apply_review
from firstfault.streams.report.gate.state import Gate, apply_change, apply_results
from firstfault.streams.report.gate.status import State, describe, status_context, status_state
from firstfault.streams.report.gate.trusted_results import ResultsArrived
from firstfault.streams.report.gate.view import GATES, GateDecided, GateView
from firstfault.streams.report.gate.watch import Reconsider

KEEP_OPEN_GATE = 180 * DAY  # longer than the rest of a pull request, since no push repeats its approvals
MAX_NOT_KEPT = 100
TEAMS_EVERY = 900.0  # no event of a repository says that somebody has left a team

News = (
    PullRequestChanged
    | PullRequestReviewed
    | PullRequestCommented
    | TeamsRead
    | ResultsArrived
    | Reconsider
    | BaselineChanged
    | PromotionRefused
    | RunEnded
    | NotKept
    # These change nothing, but the edit that shows them needs the gate's view.
    | ModelAnswered
    | CulpritConfirmed
)


@dataclass(frozen=True)
class Gates(Processor[Gate, News]):
    policies: Mapping[str, GateSettings]  # by repository
    expected: Mapping[str, Container[str]]  # the `case_key`s of each
    precision: PrecisionSettings
    connected: bool
    name = "gate"
    emits = (
        GateOverridden,
        GateDecided,
        ReviewsNeeded,
        PromotionRequested,
        PromotionRefused,
        Wanted,
        TableUpdate,
    )

    def keys(self, message: News) -> list[str]:
        pr = _number(message)
        return [f"{message.repo.key}/{pr}"] if pr and message.repo.key in self.policies else []

    def handle(self, state: Gate | None, message: News, context: Context) -> Outcome[Gate]:
        state = state or Gate(repo=message.repo, pr=_number(message) or 0)
        _apply(state, message, self.policies[state.repo.key], self.expected[state.repo.key], context.now)
        routine = isinstance(message, Reconsider | RunEnded | NotKept | TeamsRead)
        return self._decided(state, message.origin, context, routine=routine)

    def on_deadline(self, state: Gate, tick: Tick, context: Context) -> Outcome[Gate]:
        if state.change is None or context.now >= _expiry(state) or state.repo.key not in self.policies:
            return Outcome(None, list(_forget(state, context)))
        # Only silence that we were there to hear counts.
        state.activity.at = max(state.activity.at, tick.since)
        outcome, now = self._decided(state, state.change.origin, context, routine=True), context.now
        if not (_rests_on_teams(state) and now >= state.people.teams_at + TEAMS_EVERY):
            return outcome
        read = ReadPull(repo=state.repo, pr=state.pr, heard_at=now)
        again = Wanted(at=now, effect=read, version=int(now * 1_000_000))
        return Outcome(state, [*outcome.emit, again], outcome.deadline)

    def _decided(self, state: Gate, origin: Origin, context: Context, *, routine: bool) -> Outcome[Gate]:
        now = context.now
        state.version = context.version(state.version)
        rules = GateRules(self.policies[state.repo.key], self.precision, context.tables, self.connected)
        state.activity.at = state.activity.at or now
        view = decide(state, rules, now, shows=origin == "live")
        emit: list[Message] = []
        if state.change and state.merged:
            emit += promote(state, state.change, view, now)
            view = decide(state, rules, now, shows=False) if emit else view
        emit += _publish(state, view, origin, context, routine)
        times = [state.refuse_at or 0.0, state.activity.give_up_at(view.head) if state.change else 0.0]
        if _rests_on_teams(state):
            times += [state.people.teams_at + TEAMS_EVERY, now + TEAMS_EVERY]
        return Outcome(state, emit, min([_expiry(state), *(time for time in times if time > now)]))


def _rests_on_teams(gate: Gate) -> bool:
    """Whether it may be open only because somebody was a member."""
    people, is_open = gate.people, gate.change is not None and gate.change.state == "open"
    spoke = {*people.reviews, *(comment.author for comment in people.comments.values())}
    return is_open and gate.shows_success and not all(map(spoke.isdisjoint, people.teams.values()))


def _number(news: News) -> int | None:
    return news.run.pr if isinstance(news, RunEnded) else news.pr


def _apply(gate: Gate, news: News, policy: GateSettings, expected: Container[str], now: float) -> None:
    match news:
        case PullRequestChanged():
            apply_change(gate, news, now)
        case PullRequestReviewed():
            apply_review(gate.people, news, policy, now)
        case PullRequestCommented():
            apply_comment(gate.people, news, policy, now)
        case TeamsRead() if news.at >= gate.people.teams_at:
            gate.people.teams, gate.people.teams_at = news.members, news.at
        case ResultsArrived():
            apply_results(gate, news.results, expected, now)
        case RunEnded():
            end_run(gate.activity, news, now)
        case NotKept():
            gate.not_kept = list(dict.fromkeys([*gate.not_kept, news.recording]))[-MAX_NOT_KEPT:]
        case BaselineChanged() | PromotionRefused():
            apply_promotion_outcome(gate, news)
    if not isinstance(news, Reconsider | NotKept | TeamsRead):
        gate.heard_at = now


def _expiry(gate: Gate) -> float:
    is_open = gate.change is not None and gate.change.state == "open"
    return gate.heard_at + (KEEP_OPEN_GATE if is_open else KEEP_PULL_REQUEST)


def _forget(gate: Gate, context: Context) -> Iterator[Message]:
    gate.version = context.version(gate.version)
    yield GATES.update(context.key, None, version=gate.version, at=context.now)
    if gate.shows_success:  # nothing would withdraw it later
        yield from _status(gate, "pending", "The results have expired; push or rerun", context.now)


def _publish(
    gate: Gate, view: GateView, origin: Origin, context: Context, routine: bool
) -> Iterator[Message]:
    now, state = context.now, status_state(view)
    digest = short_hash(msgspec.msgpack.encode(view))
    is_new, gate.view_digest = digest != gate.view_digest, digest
    if is_new:
        yield GATES.update(context.key, view, version=gate.version, at=now)
    if is_new or not routine:
        yield GateDecided(at=now, origin=origin, repo=gate.repo, pr=gate.pr, view=view)
    if view.override and (record := short_hash(view.head, view.override)) != gate.override:
        gate.override, by, reason = record, view.override.by, view.override.reason
        yield GateOverridden(
            at=view.override.at,
            origin=origin,
            repo=gate.repo,
            pr=gate.pr,
            sha=view.head,
            by=by,
            reason=reason,
        )
    # Imports and replays tell nobody anything, but even they must not leave a closed gate showing green.
    if origin == "live" or (gate.shows_success and state != "success"):
        yield from _status(gate, state, describe(view), now)
    if origin == "live":
        yield from _ask_for_reviews(gate, view)


def _status(gate: Gate, state: State, description: str, now: float) -> Iterator[Wanted]:
    change = gate.change
    if change is None or change.state != "open":
        return
    context = status_context(change.base)
    status = CommitStatus(
        repo=gate.repo, sha=change.head, context=context, state=state, description=description
    )
    if (digest := short_hash(status)) != gate.status_digest:
        gate.status_digest, gate.shows_success = digest, state == "success"
        yield Wanted(at=now, effect=status, version=gate.version)


def _ask_for_reviews(gate: Gate, view: GateView) -> Iterator[ReviewsNeeded]:
    if view.phase != "approval" or view.merged or (gate.change and gate.change.draft):
        return
    if groups := tuple(g for g in view.missing_groups if g.members and g.name not in gate.asked):
        gate.asked += [group.name for group in groups]
        yield ReviewsNeeded(repo=gate.repo, pr=gate.pr, groups=groups, version=gate.version)
