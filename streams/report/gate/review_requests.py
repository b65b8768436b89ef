"""Chooses whom to ask for a review, taking turns within each group."""

from msgspec import Struct

from firstfault.core.events.effects import ReviewRequest, Wanted
from firstfault.core.identity import Repo
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.report.gate.view import GroupView

FORGET_SECONDS = 365 * DAY


class ReviewsNeeded(Message, frozen=True, kw_only=True):
    repo: Repo
    pr: int
    groups: tuple[GroupView, ...]
    version: int


class Turns(Struct):
    asked: dict[str, list[str]] = {}  # by group: its members, the longest ago first


class ReviewRequests(Processor[Turns, ReviewsNeeded]):
    name = "review-rotation"
    emits = (Wanted,)

    def keys(self, message: ReviewsNeeded) -> list[str]:
        return [message.repo.key]

    def handle(self, state: Turns | None, message: ReviewsNeeded, context: Context) -> Outcome[Turns]:
        state = state or Turns()
        chosen: list[str] = []
        for group in message.groups:
            # One person's approval serves every group that they sit in.
            if not {name.lower() for name in chosen}.isdisjoint(map(str.lower, group.members)):
                continue
            asked = state.asked.get(group.name, [])
            member = min(group.members, key=lambda name: asked.index(name) if name in asked else -1)
            state.asked[group.name] = [*(name for name in asked if name != member), member]
            chosen.append(member)
        request = ReviewRequest(repo=message.repo, pr=message.pr, reviewers=tuple(chosen))
        wanted = Wanted(at=context.now, effect=request, version=message.version)
        return Outcome(state, [wanted], context.now + FORGET_SECONDS)
