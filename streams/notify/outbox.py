"""Decides when each destination is written to. The dispatcher does the writing, and answers with Attempted.

A destination is in one of three phases, and has one deadline:

    sending   an Attempt is out. It is repeated until answered, since a crash may have lost it.
    waiting   the last try failed. Newer versions wait too, so that they cannot defeat a rate limit.
    idle      nothing to do. The version is remembered, so that a replay sends nothing.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from firstfault.core.backoff import Backoff
from firstfault.core.events.bisection import Dispatch
from firstfault.core.events.effects import UNSENT, Attempt, Attempted, Unsent, Wanted
from firstfault.core.events.explanations import AskModel
from firstfault.core.events.github import ReadJob
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import short_hash
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY

REMIND_AFTER = 5.0
BACKOFF = Backoff(2.0, 300.0)
LONGEST_RETRY_AFTER = 2 * 3600.0
# Each is about a day. They count tries, not time, so that our own outage gives up on nothing.
MAX_FAILURES = 300
MAX_REMINDERS = 17_000
MAX_MODEL_FAILURES = 4  # a try that timed out may have been charged for
MAX_MODEL_RESTARTS = 10  # and so may one whose answer a restart lost
KEEP_EFFECT = 600.0  # after delivery, to undo a late write by a worker that lost the partition
REMEMBER = 30 * DAY
REMEMBER_JOB = 4 * DAY  # there are very many, and GitHub redelivers for only 3 days


class Destination(msgspec.Struct, omit_defaults=True):
    version: int  # the highest seen
    wanted: Wanted | None = None
    phase: Literal["sending", "waiting", "idle"] = "idle"
    deadline: float = 0.0
    number: int = 0  # of the current try
    sent_digest: str = ""  # of the effect in the last Attempt
    sent_since: int = 0  # every Attempt from this version on had that effect
    shown_digest: str = ""  # of the effect that is there now; empty once a later try may have changed it
    delivered: int | None = None
    delivered_at: float = 0.0
    memo: str = ""
    failures: int = 0  # in a row, whatever the version
    failures_before: int = 0  # how many of them came before this version
    reminders: int = 0
    restarts: int = 0  # of the host, while a question to a model was out
    unsent: bool = False  # it has a row in UNSENT


class Outbox(Processor[Destination, Wanted | Attempted]):
    name = "outbox"
    emits = (Attempted, Attempt, TableUpdate)

    def keys(self, message: Wanted | Attempted) -> Iterable[str]:
        return (message.partition_key,) if message.origin == "live" else ()

    def handle(
        self, state: Destination | None, message: Wanted | Attempted, context: Context
    ) -> Outcome[Destination]:
        emit: Sequence[Message] = ()
        if isinstance(message, Wanted):
            if state is None or message.version > state.version:
                state = state or Destination(message.version)
                emit = _want(state, message, context)
        elif state is None:
            return Outcome(None)
        else:
            emit = _answered(state, message, context)
        return Outcome(state, emit, state.deadline)

    def on_deadline(self, state: Destination, tick: Tick, context: Context) -> Outcome[Destination]:
        if state.wanted is None:
            return Outcome(None, _record_unsent(state, None, context) if state.unsent else ())
        emit = _due(state, tick, context)
        return Outcome(state, emit, state.deadline)


def _want(state: Destination, wanted: Wanted, context: Context) -> Sequence[Message]:
    state.version, state.wanted, state.failures_before = wanted.version, wanted, state.failures
    return _send(state, context) if state.phase == "idle" else ()


def _answered(state: Destination, answer: Attempted, context: Context) -> Sequence[Message]:
    if answer.outcome == "delivered":
        return _delivered(state, answer, context)
    if state.phase != "sending" or answer.number != state.number:
        return ()
    if answer.outcome == "retry":
        return _failed(state, answer, context)
    if answer.version != state.version:
        return _send(state, context)
    recorded: Sequence[Message] = ()
    if answer.outcome == "withheld" and state.wanted:
        recorded = _record_unsent(state, Unsent(state.wanted.effect, answer.at, answer.detail), context)
    return (*recorded, *_drop(state, context))


def _record_unsent(state: Destination, row: Unsent | None, context: Context) -> Sequence[Message]:
    state.unsent = row is not None
    return (UNSENT.update(context.key, row, version=context.version(), at=context.now),)


def _delivered(state: Destination, answer: Attempted, context: Context) -> Sequence[Message]:
    if state.delivered is not None and answer.version < state.delivered:
        if state.phase != "idle" or answer.at <= state.delivered_at:
            return ()
        # An older version was written over the newer one.
        state.number, state.shown_digest, state.delivered_at = state.number + 1, "", answer.at
        return _send(state, context) if state.wanted else ()
    awaited = state.phase == "sending" and (answer.version, answer.number) == (state.version, state.number)
    if answer.version == state.delivered and not awaited:
        return ()
    state.delivered, state.memo = answer.version, answer.memo
    state.delivered_at = max(state.delivered_at, answer.at)
    state.failures = state.failures_before = state.restarts = 0
    if answer.version >= state.sent_since:
        state.shown_digest = state.sent_digest
    return _send(state, context) if state.wanted else ()


def _failed(state: Destination, answer: Attempted, context: Context) -> Sequence[Message]:
    state.number += 1
    state.failures += 1
    most = MAX_MODEL_FAILURES if _is_question(state) else MAX_FAILURES
    if state.failures - state.failures_before >= most:
        return _give_up(state, f"gave up after {most} tries: {answer.detail}", context)
    backoff = BACKOFF.after(state.failures, int(short_hash(context.key, state.number, length=2), 16) / 256)
    asked = min(answer.retry_after or 0.0, LONGEST_RETRY_AFTER)
    state.phase, state.deadline = "waiting", context.now + max(backoff, asked)
    return ()


def _is_question(state: Destination) -> bool:
    return state.wanted is not None and isinstance(state.wanted.effect, AskModel)


def _due(state: Destination, tick: Tick, context: Context) -> Sequence[Message]:
    if state.phase == "idle":
        return _drop(state, context)
    if state.phase == "waiting":
        return _send(state, context)
    if _is_question(state) and tick.since > state.deadline - REMIND_AFTER:
        state.restarts += 1
    if state.reminders >= MAX_REMINDERS or state.restarts >= MAX_MODEL_RESTARTS:
        return _give_up(state, "gave up: no attempt was ever answered", context)
    return _send(state, context, state.reminders + 1)


def _send(state: Destination, context: Context, reminders: int = 0) -> Sequence[Message]:
    assert state.wanted is not None
    if isinstance(state.wanted.effect, Dispatch) and state.sent_digest and not state.shown_digest:
        return _give_up(state, "not tried again, since the first try may have started the run", context)
    digest = short_hash(msgspec.json.encode(state.wanted.effect).decode())
    if digest == state.shown_digest:
        state.phase, state.deadline = "idle", context.now + KEEP_EFFECT
        return ()
    state.phase, state.deadline, state.reminders = "sending", context.now + REMIND_AFTER, reminders
    state.shown_digest = ""
    if digest != state.sent_digest:
        state.sent_digest, state.sent_since = digest, state.version
    return (Attempt(wanted=state.wanted, memo=state.memo, number=state.number),)


def _drop(state: Destination, context: Context) -> Sequence[Message]:
    remember = REMEMBER_JOB if state.wanted and isinstance(state.wanted.effect, ReadJob) else REMEMBER
    state.wanted, state.phase, state.deadline = None, "idle", context.now + remember
    state.number += 1
    state.failures = state.failures_before = state.restarts = 0
    return ()


def _give_up(state: Destination, detail: str, context: Context) -> Sequence[Message]:
    record = Attempted(
        at=context.now,
        destination=context.key,
        version=state.version,
        outcome="refused",
        detail=detail,
        number=state.number,
    )
    _drop(state, context)
    return (record,)
