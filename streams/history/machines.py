"""What an outage and a bad runner are. Each function asks about one error, given the jobs that it failed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from firstfault.core.times import DAY, HOUR
from firstfault.streams.history.flakes import LegAttempt

OTHER_AUTHORS = 2
OUTAGE_WINDOW = HOUR
RUNNER_WINDOW = DAY
RUNNER_SHARE = 0.75
SPREAD_WINDOW = 6 * HOUR
OTHERS_PASS_WITHIN = 3 * DAY
PASSES_TO_RECOVER = 3  # in a row, since a bad runner still passes now and then


class Hit(NamedTuple):
    """A job that the error failed."""

    at: float
    runner: str
    job: str  # the same in every run
    work: int | str  # its pull request or commit
    author: int | str  # or its work, where nobody is named
    sound: bool  # its code is above suspicion, as the base branch's is, or code whose rerun has passed
    url: str


class Error(Protocol):
    @property
    def category(self) -> str: ...
    @property
    def transient(self) -> bool: ...


def outage_victims(error: Error, own: Hit, others: Iterable[Hit]) -> list[Hit]:
    """Return the other work that shows an outage, or nothing.

    A transient error is an outage if it hits two other authors within an hour. For a network error, one
    job of sound code is enough.
    """
    if not error.transient:
        return []
    hour = [hit for hit in others if hit.work != own.work and abs(hit.at - own.at) <= OUTAGE_WINDOW]
    is_proven = error.category == "network" and any(hit.sound for hit in hour)
    return hour if is_proven or _other_authors(own, hour) >= OTHER_AUTHORS else []


def runner_victims(error: Error, own: Hit, hits: Sequence[Hit]) -> list[Hit]:
    """Return the jobs that show a bad runner, or nothing. They count only for an error that `is_local`.

    A runner is bad if its error hits two other authors there within a day. For an error that names the
    hardware, one other author or one job of sound code is enough.
    """
    here = [hit for hit in hits if hit.runner == own.runner and abs(hit.at - own.at) <= RUNNER_WINDOW]
    if not any(hit.sound or hit.author != own.author for hit in here):
        return []
    elsewhere = _failed_elsewhere(own, hits)
    victims = [hit for hit in here if (hit.work, hit.job) not in elsewhere]
    authors = _other_authors(own, victims)
    is_proven = names_hardware(error) and (authors > 0 or any(hit.sound for hit in victims))
    return victims if is_proven or authors >= OTHER_AUTHORS else []


def is_local(error: Error, own: Hit, hits: Sequence[Hit]) -> bool:
    """Whether the error belongs to this runner, going by all of its hits."""
    if not names_hardware(error):
        is_mostly_here = sum(hit.runner == own.runner for hit in hits) >= RUNNER_SHARE * len(hits)
        return is_mostly_here and (own.work, own.job) not in _failed_elsewhere(own, hits)
    if (own.work, own.job) in _failed_elsewhere(own, hits):
        return False
    # Any runner's disk fills in time, so only the last hours tell. A job's reruns count once.
    jobs = {(hit.work, hit.job): hit.runner for hit in hits if abs(hit.at - own.at) <= SPREAD_WINDOW}
    others = [runner for runner in jobs.values() if runner != own.runner]
    return len(set(others)) < 2 or 2 * len(others) <= len(jobs)


def others_pass(runner: str, at: float, job_results: Iterable[LegAttempt]) -> bool:
    """A job that no other runner passes says nothing against this one."""
    passes = (one for one in job_results if one.passed and one.started_at > at - OTHERS_PASS_WITHIN)
    return bool(runner) and any(one.runner not in ("", runner) for one in passes)


def has_recovered(passed: Sequence[bool]) -> bool:
    """`passed` is for the runner's jobs, oldest first."""
    return sum(passed[-PASSES_TO_RECOVER:]) == PASSES_TO_RECOVER


def names_hardware(error: Error) -> bool:
    return error.transient and error.category in ("gpu_fault", "disk_full")


def _failed_elsewhere(own: Hit, hits: Iterable[Hit]) -> set[tuple[int | str, str]]:
    """An error that follows a job from runner to runner is its code's."""
    day = (hit for hit in hits if abs(hit.at - own.at) <= RUNNER_WINDOW)
    return {(hit.work, hit.job) for hit in day if hit.runner != own.runner}


def _other_authors(own: Hit, hits: Iterable[Hit]) -> int:
    return len({hit.author for hit in hits} - {own.author})
