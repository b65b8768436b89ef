"""Works out which of the API's steps a line of a GitHub Actions log opens.

The log has no step names. Steps run in order, and the API gives their times in whole seconds, so several
steps, and the inner steps of a composite action, may all fit one timestamp.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from firstfault.core.identity import FAILED, Step

SET_UP_JOB = "Set up job"
POST = "Post job cleanup"
ACTION = re.compile(r"Run (?:[\w.-]+/[\w./-]+@\S+|\./\S*|docker://\S+)")
_RUNNERS_OWN = re.compile(
    r"Set up (?:job|runner)|Complete (?:job|runner)|(?:Initialize|Stop) containers"
    r"|(?:Build|Pull) (?:\S+/\S+@\S+|\S+/\S+:\S+)"
)


class Opener(NamedTuple):
    title: str
    at: float | None
    # The step that is open may be a composite action, whose inner steps print openers too.
    may_be_inner: bool = False
    # There is more than time to suggest that: the open step has yet to print anything, or to fail.
    likely_inner: bool = False


def step_opened(steps: Sequence[Step], current: int, opener: Opener) -> int | None:
    """Return the index of the step that begins here, or None if no later step does."""
    later = [index for index in _ran_after(steps, current) if _may_print(steps, index, opener.title)]
    timely = [index for index in later if _covers(steps[index], opener.at)]
    # A step without a name of its own is named after its opener.
    if timely and steps[timely[0]].name == opener.title:
        return timely[0]
    if opener.may_be_inner and current >= 0 and _covers(steps[current], opener.at):
        named_otherwise = timely and _is_named_after_action(steps[timely[0]])
        if not timely or opener.likely_inner or named_otherwise:
            return None
    named = [index for index in timely if steps[index].name == opener.title]
    if named and (len(timely) == len(named) or opener.at is not None):
        return named[0]
    if timely:
        return timely[0]
    # The clocks disagree. Order is all that is left.
    return later[0] if later and not opener.may_be_inner else None


def step_at(steps: Sequence[Step], at: float | None) -> int | None:
    """Return the step in which a log without its head begins."""
    if at is None:
        return None
    return next((index for index in _ran_after(steps, -1) if _covers(steps[index], at)), None)


def failed_step_at(steps: Sequence[Step], current: int, at: float | None) -> int | None:
    """Return the later step that an error belongs to, when quick steps have put the count behind."""
    if at is None or (current >= 0 and steps[current].result in FAILED):
        return None
    for index in _ran_after(steps, current):
        step = steps[index]
        if step.result in FAILED and step.finished_at is not None and 0 <= at - step.finished_at < 1:
            return index
    return None


def _ran_after(steps: Sequence[Step], current: int) -> list[int]:
    return [index for index in range(current + 1, len(steps)) if steps[index].result != "skip"]


def _covers(step: Step, at: float | None) -> bool:
    if at is None or step.started_at is None:
        return True
    return step.started_at <= at and (step.finished_at is None or at < step.finished_at + 1)


def _may_print(steps: Sequence[Step], index: int, title: str) -> bool:
    name = steps[index].name
    # A workflow's own step may be called "Post results".
    is_post = name.startswith("Post ") and any(step.name == name[5:] for step in steps[:index])
    if title == POST:
        return name.startswith("Post ")
    if title.startswith("Run "):
        return not is_post and not _RUNNERS_OWN.fullmatch(name)
    return name == title


def _is_named_after_action(step: Step) -> bool:
    return ACTION.fullmatch(step.name) is not None
