"""What a flake is: a failure whose rerun passes. The view `flake_failures_of` says the same in SQL."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from firstfault.core.times import HOUR

# A new run of a commit is a rerun up to the next night's. Any later, and the world has changed.
RERUN_WITHIN = 36 * HOUR


class LegAttempt(Protocol):
    """One attempt of a job, or one of its matrix legs where those share a name."""

    @property
    def run(self) -> str: ...
    @property
    def attempt(self) -> int: ...
    @property
    def sha(self) -> str: ...
    @property
    def pr(self) -> int | None: ...
    @property
    def runner(self) -> str: ...
    @property
    def started_at(self) -> float: ...
    @property
    def passed(self) -> bool: ...


A = TypeVar("A", bound=LegAttempt)


def has_flaked(failed: LegAttempt, history: Sequence[LegAttempt]) -> bool:
    """`history` holds the results of the same job that the caller believes."""
    return any(rerun.passed for rerun in reruns_of(failed, history))


def reruns_of(first: LegAttempt, history: Sequence[A]) -> list[A]:
    """Nothing says which leg a rerun is of. So passes count only in attempts whose legs have all passed,
    and only once they are as many as the legs that failed.
    """
    reruns = [later for later in history if is_rerun(later, first)]
    not_passed = {(leg.run, leg.attempt) for leg in reruns if not leg.passed}
    reruns = [leg for leg in reruns if not leg.passed or (leg.run, leg.attempt) not in not_passed]
    failed = sum(not leg.passed and (leg.run, leg.attempt) == (first.run, first.attempt) for leg in history)
    return (
        reruns if sum(leg.passed for leg in reruns) >= failed else [leg for leg in reruns if not leg.passed]
    )


def is_rerun(later: LegAttempt, first: LegAttempt) -> bool:
    """A pull request tests a merge, so its code is not that of a push of the same commit."""
    if (later.sha or later.run, later.pr) != (first.sha or first.run, first.pr):
        return False
    is_soon = later.run == first.run or later.started_at - first.started_at <= RERUN_WITHIN
    return is_soon and precedes(first, later)


def precedes(first: LegAttempt, second: LegAttempt) -> bool:
    if first.run == second.run:
        return first.attempt < second.attempt
    # Run numbers break a tie, as between logs that were imported without times.
    return (first.started_at, len(first.run), first.run) < (second.started_at, len(second.run), second.run)
