"""Works out which of the API's steps a line of a GitHub Actions log opens.

The log has no step names. Steps run in order, and the API gives their times in whole seconds, so several
steps, and the inner steps of a composite action, may all fit one timestamp.
"""

from collections.abc import Sequence
from typing import NamedTuple

from firstfault.core.identity import FAILED, Step
from firstfault.core.text.regexes import lazy_regex

SET_UP_JOB = "Set up job"
POST = "Post job cleanup"
ACTION = lazy_regex(r"Run (?:[\w.-]+/[\w./-]+@\S+|\./\S*|docker://\S+)")
_RUNNERS_OWN = lazy_regex(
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
    fitting = [index for index in timely if not _is_another_action(steps[index], opener.title)]
    if current >= 0 and _covers(steps[current], opener.at):
        # A step without a name of its own is named after its opener.
        if timely and steps[timely[0]].name == opener.title:
            return timely[0]
        if not timely or (opener.may_be_inner and (opener.likely_inner or timely[:1] != fitting[:1])):
            return None
    # Where no time fits, the clocks disagree, and order is all that is left.
    return next(iter(fitting or timely or later), None)


def step_at(steps: Sequence[Step], at: float | None) -> int | None:
    """Return the step in which a log without its head begins."""
    if at is None:
        return None
    return next((index for index in _ran_after(steps, -1) if _covers(steps[index], at)), None)


def failed_steps_at(steps: Sequence[Step], at: float | None) -> list[int]:
    """Return the failed steps whose last line may have been printed at this time."""
    return [
        index
        for index, step in enumerate(steps)
        if step.result in FAILED
        and at is not None
        and step.finished_at is not None
        and at > step.finished_at - 1
        and _covers(step, at)
    ]


def _ran_after(steps: Sequence[Step], current: int) -> list[int]:
    return [index for index in range(current + 1, len(steps)) if steps[index].result != "skip"]


def _covers(step: Step, at: float | None) -> bool:
    if at is None or step.started_at is None:
        return True
    return step.started_at <= at and (step.finished_at is None or at < step.finished_at + 1)


def _may_print(steps: Sequence[Step], index: int, title: str) -> bool:
    name = steps[index].name
    if title == POST:
        return name.startswith("Post ")
    if title.startswith("Run "):
        # A workflow's own step may be called "Post results".
        is_post = name.startswith("Post ") and any(step.name == name[5:] for step in steps[:index])
        return not is_post and not _RUNNERS_OWN.fullmatch(name)
    return name == title


def _is_another_action(step: Step, title: str) -> bool:
    return step.name != title and "@" in step.name and ACTION.fullmatch(step.name) is not None
