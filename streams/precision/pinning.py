"""Finds a case's baseline, and holds on to that version while the case runs."""

from functools import lru_cache

from msgspec import Struct

from firstfault.core import baselines
from firstfault.core.baselines import BASELINES, EVERY_CASE, PackedLosses
from firstfault.core.losses import LossCheck, values_digest
from firstfault.core.settings.precision import Comparison
from firstfault.streams.precision.diff import numbered
from firstfault.streams.precision.setup import Setup
from firstfault.streams.precision.tally import Expected


class Pin(Struct, frozen=True, omit_defaults=True):
    key: str
    branch: str
    version: int
    count: int  # of the steps to compare
    metric: str = ""


def find(setup: Setup, case: str, hardware: str, rules: Comparison) -> Pin | None:
    run = setup.job.run
    branches = baselines.baseline_branches(run, setup.settings.default_branch)
    for key in (
        *(baselines.baseline_key(run.repo, branch, case, hardware) for branch in branches),
        EVERY_CASE,
    ):
        if row := BASELINES.get(setup.facts, key):
            return Pin(key, row.branch, row.version, len(rules.steps) or row.losses.count, row.losses.metric)
    return None


def any_baseline(setup: Setup) -> bool:
    prefixes = (EVERY_CASE, f"{setup.job.run.repo.key}/")
    return any(next(setup.facts.scan(BASELINES.name, prefix), None) for prefix in prefixes)


def expected(setup: Setup, pin: Pin | None, rules: Comparison) -> Expected | None:
    """Return None if the pinned version is no longer in the store."""
    if pin is None:
        return _expected(None, rules)
    row = baselines.baseline_version(setup.facts, pin.key, pin.version)
    return _expected(row.losses, rules) if row else None


@lru_cache(maxsize=32)
def _expected(losses: PackedLosses | None, rules: Comparison) -> Expected:
    return Expected(numbered(losses.series(), None, rules) if losses else None, rules)


def equal_earlier_version(setup: Setup, pin: Pin, check: LossCheck, rules: Comparison) -> int | None:
    if not check.mismatched:
        return None
    for row in baselines.earlier_versions(setup.facts, pin.key, pin.version):
        digest = (
            values_digest(_expected(row.losses, rules).values.items()) if rules.steps else row.losses.digest
        )
        if digest == check.digest:
            return row.version
    return None
