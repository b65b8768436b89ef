"""Everything that the simulated repository takes for granted. Only the flakes come from measured data."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

MINUTE = 60.0
HOUR = 3600.0
DAY = 24 * HOUR


class FlakeProfile(NamedTuple):
    rate: float
    errors: int  # different ways in which it fails


@dataclass(frozen=True)
class Assumptions:
    flakes: tuple[FlakeProfile, ...]  # each new flaky test is drawn from these
    days: int = 90
    authors: int = 40
    runners: int = 12
    modules: int = 300  # with ten tests each
    pull_requests_a_day: float = 20.0  # a third of that at weekends

    flaky_tests: int = 30  # at any time; a new one follows each fix
    tolerated_rate: float = 0.1  # a test that fails more often than this has been disabled
    flake_life: float = 10_000 * DAY  # the mean time until one is fixed
    flake_patience: int = 10_000  # or until it has failed this often
    generic_flakes: float = 0.0  # their error says nothing, so they can never be excused

    regressions: float = 0.2  # of pushes
    regression_stays: float = 0.3  # into the next push
    # What a regression does. A race fails half of the time, and a lookalike prints a network or disk error.
    regression_kinds: tuple[tuple[str, float], ...] = (
        ("lint", 0.2),
        ("build", 0.1),
        ("test", 0.45),
        ("train", 0.1),
        ("generic", 0.07),
        ("lookalike", 0.04),
        ("race", 0.04),
    )
    in_changed_module: float = 0.7  # otherwise it shows in code that the pull request leaves alone
    hits_flaky_test: float = 0.1  # of test regressions: ten times what chance would give
    same_error_as_flake: float = 0.3  # of those

    base_break_every: float = 6 * DAY  # and lasts 1 to 10 hours
    relanded: float = 0.5  # of the reverted changes: they come back at once, still broken
    bad_runner_every: float = 12 * DAY  # for 4 to 24 hours, failing 70% of its jobs
    outage_every: float = 10 * DAY  # for 30 to 90 minutes, failing 60% of all jobs
    blips: float = 0.0  # of jobs: a lone network error
    lost_runners: float = 0.0  # of jobs

    reruns_unrelated: float = 0.8  # how often people rerun, whatever we tell them
    reruns_regression: float = 0.25
    reruns_base: float = 0.5


def harsh(given: Assumptions) -> Assumptions:
    """Flakes of every rate come and go, and many failures leave no evidence that could excuse them."""
    return replace(
        given,
        tolerated_rate=1.0,
        flake_life=45 * DAY,
        flake_patience=40,
        generic_flakes=0.05,
        blips=0.002,
        lost_runners=0.001,
    )


def corpus_flakes(folder: Path) -> tuple[FlakeProfile, ...]:
    """Read the flaky tests that FlakeFlagger found in 10,000 reruns of each."""
    with (folder / "flakeflagger" / "test_results.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["IsFlaky"] == "1"]
    return tuple(
        FlakeProfile(
            int(row["NumFailingRuns"]) / (int(row["NumFailingRuns"]) + int(row["NumPassingRuns"])),
            int(row["UniqueFailingExceptionTypes"]),
        )
        for row in rows
    )
