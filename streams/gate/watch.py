"""Has the gates of a branch decide again when one of its baselines changes."""

from collections.abc import Container
from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.baselines import BASELINES
from firstfault.core.events.base import Message, Origin
from firstfault.core.events.baselines import BaselineChanged
from firstfault.core.identity import Repo
from firstfault.core.processing import Context, Outcome
from firstfault.streams.gate.view import GATES, GateView

RETRY_SECONDS = 2.0


class Reconsider(Message, frozen=True, kw_only=True):
    origin: Origin
    repo: Repo
    pr: int


class Unseen(Struct):
    """A change that this process's copy of the baselines does not show yet."""

    change: BaselineChanged


@dataclass(frozen=True)
class BaselineWatch:
    gated: Container[str]
    name = "gate-watch"
    state_type = Unseen

    def keys(self, message: Message) -> list[str]:
        return (
            [message.key] if isinstance(message, BaselineChanged) and message.repo.key in self.gated else []
        )

    def handle(self, state: Unseen | None, message: Message, context: Context) -> Outcome[Unseen]:
        known = [state.change] if state else []
        known += [message] if isinstance(message, BaselineChanged) else []
        change = max(known, key=lambda change: change.version)
        row = BASELINES.get(context.facts, change.key)
        if row is None or row.version < change.version:
            return Outcome(Unseen(change), deadline=context.now + RETRY_SECONDS)
        prefix = f"{change.repo.key}/"
        affected = [
            Reconsider(origin=change.origin, repo=change.repo, pr=int(key.removeprefix(prefix)))
            for key, view in GATES.scan(context.facts, prefix)
            if _depends_on(view, change)
        ]
        return Outcome(None, affected)


def _depends_on(view: GateView, change: BaselineChanged) -> bool:
    return (view.base == change.branch and view.phase != "closed") and any(
        (case.case, case.hardware) == (change.case, change.hardware)
        and case.result is not None
        and (not view.merged or (case.changed and not case.promoted))
        for case in view.cases
    )
