"""Which attempts of a job still count. `run_lists.py` has the same rule in SQL."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from firstfault.core.identity import FAILED, Result

T = TypeVar("T")


class Leg(NamedTuple):
    """One attempt of a job, or of the legs of a matrix that share its name and ended alike."""

    name: Hashable
    attempt: int
    result: Result
    fails_loss_check: bool
    precedence: tuple[int, ...] = ()  # the higher wins, whatever its attempt
    copies: int = 1

    @property
    def rank(self) -> tuple[int, ...]:
        """A skipped job undoes no result."""
        return self.result != "skip", *self.precedence, self.attempt

    @property
    def passed(self) -> bool:
        return self.result == "success" and not self.fails_loss_check

    @property
    def failed(self) -> bool:
        return self.result in FAILED or (self.result == "success" and self.fails_loss_check)


def not_replaced(jobs: Iterable[T], as_leg: Callable[[T], Leg]) -> list[T]:
    """Leave out the attempts that a rerun has replaced."""
    jobs = list(jobs)
    if len(jobs) < 2:
        return jobs
    pairs = [(job, as_leg(job)) for job in jobs]
    named = defaultdict(list)
    for _, leg in pairs:
        named[leg.name].append(leg)
    counting = {name: _ranks_that_count(legs) for name, legs in named.items()}
    return [job for job, leg in pairs if leg.rank in counting[leg.name]]


def _ranks_that_count(legs: Sequence[Leg]) -> set[tuple[int, ...]]:
    """A cancelled rerun undoes no failure."""
    if tried := [leg for leg in legs if leg.result != "cancellation"]:
        oldest = _oldest_that_counts(tried)
        if any(leg.failed and leg.rank >= oldest for leg in tried):
            return {leg.rank for leg in tried if leg.rank >= oldest}
    return {max(leg.rank for leg in legs)}


def _oldest_that_counts(legs: Sequence[Leg]) -> tuple[int, ...]:
    """Nothing says which leg a rerun is of, so an attempt counts until as many were rerun as failed in it."""
    last = max(leg.rank for leg in legs)
    for rank in sorted({leg.rank for leg in legs if leg.failed and leg.rank[:-1] == last[:-1]}):
        failed = sum(leg.copies for leg in legs if leg.failed and leg.rank == rank)
        rerun = sum(leg.copies for leg in legs if leg.rank == last or (leg.passed and leg.rank > rank))
        if failed > rerun:
            return rank
    return last
