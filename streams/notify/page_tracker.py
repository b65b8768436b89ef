"""Follows the outbox: records each try at a page, and keeps Alertmanager's alerts alive. It does no I/O.

Alertmanager forgets an alert that is not sent again. Those resends go to the dispatcher as Attempts with
numbers below zero, whose answers the outbox passes over, since it has seen their version delivered.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from firstfault.core.events.effects import Attempt, Attempted, Wanted
from firstfault.core.events.pages import Action, Page, PageAttempted
from firstfault.core.events.system import Tick
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.oncall import Alertmanager, Channel
from firstfault.core.times import DAY

RESEND_FOR = {"trigger": 90 * DAY, "acknowledge": 90 * DAY, "resolve": 300.0, "notice": 0.0}
REMEMBER = 2 * DAY
REMEMBERED_TRIES = 16


class Tracked(Struct, omit_defaults=True):
    page: Page  # the last that the outbox sent
    version: int
    since: int  # every version from this one on was that same page
    tried: list[tuple[int, Action, int]] = []  # version, action and step: an answer can be for an older one
    recorded: list[tuple[int, int]] = []  # version and number: an answer can come twice
    memo: str = ""
    resends: int = 0
    resend_outcome: str = "delivered"
    resend_until: float = 0.0
    deadline: float = 0.0


class PageTracker(Processor[Tracked, Attempt | Attempted]):
    name = "page-tracker"
    emits = (PageAttempted, Attempt)

    def __init__(self, channels: Sequence[Channel]) -> None:
        self._intervals = {c.name: c.resend_interval for c in channels if isinstance(c, Alertmanager)}

    def keys(self, message: Attempt | Attempted) -> Iterable[str]:
        if isinstance(message, Attempt):
            return (message.wanted.partition_key,) if isinstance(message.wanted.effect, Page) else ()
        is_page = message.origin == "live" and message.destination.startswith("page/")
        return (message.destination,) if is_page else ()

    def handle(
        self, state: Tracked | None, message: Attempt | Attempted, context: Context
    ) -> Outcome[Tracked]:
        emit: Sequence[Message] = ()
        if isinstance(message, Attempt):
            state = _sent(state, message.wanted, context.now)
        elif state is None:
            return Outcome(None)
        else:
            emit = self._answered(state, message, context.now)
        return Outcome(state, emit, state.deadline)

    def on_deadline(self, state: Tracked, tick: Tick, context: Context) -> Outcome[Tracked]:
        if not (state.resend_until and state.page.channel in self._intervals):
            return Outcome(None)
        state.resends += 1
        wanted = Wanted(at=context.now, effect=state.page, version=state.version)
        self._schedule(state, context.now)
        return Outcome(
            state, [Attempt(wanted=wanted, memo=state.memo, number=-state.resends)], state.deadline
        )

    def _answered(self, state: Tracked, answer: Attempted, now: float) -> Sequence[Message]:
        if answer.number < 0:
            # Of the resends, only a change of fortune is worth a record.
            if answer.version != state.version or answer.outcome == state.resend_outcome:
                return ()
            state.resend_outcome = answer.outcome
        elif (answer.version, answer.number) in state.recorded:
            return ()
        else:
            state.recorded = [*state.recorded, (answer.version, answer.number)][-REMEMBERED_TRIES:]
            if answer.outcome == "delivered" and answer.version >= state.since:
                state.memo, state.resend_outcome = answer.memo, "delivered"
                state.resend_until = now + RESEND_FOR[state.page.action]
                self._schedule(state, now)
        page = state.page
        tried = (entry for entry in reversed(state.tried) if entry[0] <= answer.version)
        _, action, step = next(tried, state.tried[0])
        record = PageAttempted(
            at=answer.at,
            repo=page.repo,
            incident=page.incident,
            channel=page.channel,
            person=page.person,
            action=action,
            step=step,
            outcome=answer.outcome,
            detail=answer.detail or answer.memo,
        )
        return (record,)

    def _schedule(self, state: Tracked, now: float) -> None:
        interval = self._intervals.get(state.page.channel)
        if interval and now + interval <= state.resend_until:
            state.deadline = now + interval
        else:
            state.resend_until, state.deadline = 0.0, now + REMEMBER


def _sent(state: Tracked | None, wanted: Wanted, now: float) -> Tracked:
    page = wanted.effect
    assert isinstance(page, Page)
    state = state or Tracked(page, wanted.version, wanted.version)
    if page != state.page:
        state.since = wanted.version
    state.page, state.version, state.resend_until, state.deadline = page, wanted.version, 0.0, now + REMEMBER
    if (entry := (wanted.version, page.action, page.step)) not in state.tried:
        state.tried = [*state.tried, entry][-REMEMBERED_TRIES:]
    return state
