"""Compares losses with a baseline one step at a time, in constant space."""

import math
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise

from msgspec import Struct, structs

from firstfault.core.losses import MAX_OBSERVED, LossCheck, LossVerdict, Series, values_digest
from firstfault.core.settings.precision import Comparison


class Gap(IntEnum):
    """How far one loss is from its baseline."""

    NONE = 0
    TOLERATED = 1
    DRIFT = 2
    DIVERGED = 3
    NON_FINITE = 4


def gap(observed: float, baseline: float | None, rules: Comparison) -> Gap:
    if not math.isfinite(observed) or (baseline is not None and not math.isfinite(baseline)):
        return Gap.NON_FINITE
    if baseline is None or observed == baseline:
        return Gap.NONE
    difference, size = abs(observed - baseline), abs(baseline)
    if difference <= rules.atol + rules.rtol * size:
        return Gap.TOLERATED
    far = difference > rules.diverged_abs and difference > rules.diverged_rel * size
    return Gap.DIVERGED if far else Gap.DRIFT


class Expected:
    """What a run has to print. With no baseline, `values` is empty and every step counts as new."""

    def __init__(self, baseline: Series | None, rules: Comparison) -> None:
        self.rules = rules
        steps = baseline.steps if baseline else ()
        values = dict(zip(steps, baseline.values if baseline else (), strict=True))
        self._only = frozenset(rules.steps)
        self.values: Mapping[int, float] = (
            {step: values[step] for step in sorted(self._only) if step in values} if self._only else values
        )
        self.lacks_baseline = not self.values or len(self.values) < len(self._only)
        self._schedule = (rules.log_every, 2 * rules.log_every) if rules.log_every else _schedule(steps)

    def concerns(self, step: int) -> bool:
        return not self._only or step in self._only

    def records(self, step: int) -> bool:
        """Whether the step belongs in the digest, and in a new baseline."""
        return self.concerns(step) if self.lacks_baseline else step in self.values

    def step_of(self, count: int) -> int:
        """Place the `count`th record of a log that prints no step numbers."""
        first, second, *later = self._schedule
        every = later[0] - second if later else second - first
        return first if count == 1 else second + (count - 2) * every

    def may_misplace(self, records: int) -> bool:
        """Whether so many records without step numbers may come from a run that logs more often."""
        guessed = records > 0 and not (self.rules.log_every or self._only)
        return guessed and self.step_of(records) > max(self.values, default=0)


def _schedule(steps: Sequence[int]) -> tuple[int, ...]:
    """The first steps of a baseline that holds every record of a run logged at a fixed interval."""
    if len(steps) < 2:
        return 1, 2
    intervals = {after - before for before, after in pairwise(steps[1:] if len(steps) > 2 else steps)}
    every = intervals.pop()
    whole = not intervals and tuple(steps[:2]) in ((0, every), (1, every), (1, 1 + every), (every, 2 * every))
    return tuple(steps[:3]) if whole else (1, 2)


class Tally(Struct, omit_defaults=True):
    compared: int = 0
    mismatched: int = 0
    widest: Gap = Gap.NONE
    first_mismatch: int | None = None
    first_non_finite: int | None = None
    max_abs_diff: float = 0.0
    max_rel_diff: float = 0.0
    worst: tuple[Gap, float, int, float, float] | None = None  # then difference, step, observed, baseline
    digest: str = ""
    observed: tuple[tuple[int, float], ...] | None = ()  # None once there are too many


def tallied(tally: Tally, points: Iterable[tuple[int, float]], expected: Expected) -> Tally:
    """Return the tally with these steps added. They come in order, after any that it holds."""
    tally = structs.replace(tally)
    recorded = []
    for step, value in points:
        if not expected.concerns(step):
            continue
        baseline = expected.values.get(step)
        found = measure(tally, step, value, baseline, expected.rules)
        if baseline is not None:
            tally.compared += 1
            tally.mismatched += found >= Gap.DRIFT
        if expected.records(step):
            recorded.append((step, value))
    tally.digest = values_digest(recorded, tally.digest)
    if tally.observed is not None:
        few = len(tally.observed) + len(recorded) <= MAX_OBSERVED
        tally.observed = (*tally.observed, *recorded) if few else None
    return tally


def measure(tally: Tally, step: int, value: float, baseline: float | None, rules: Comparison) -> Gap:
    """Note how far off one step is, without counting it."""
    found = gap(value, baseline, rules)
    tally.widest = max(tally.widest, found)
    if found is Gap.NON_FINITE:
        tally.first_non_finite = _earlier(tally.first_non_finite, step)
    if baseline is None or found is Gap.NONE:
        return found
    if found >= Gap.DRIFT:
        tally.first_mismatch = _earlier(tally.first_mismatch, step)
    if found is not Gap.NON_FINITE:
        difference = abs(value - baseline)
        tally.max_abs_diff = max(tally.max_abs_diff, difference)
        if baseline:
            tally.max_rel_diff = max(tally.max_rel_diff, difference / abs(baseline))
        if tally.worst is None or (found, difference) > tally.worst[:2]:
            tally.worst = (found, difference, step, value, baseline)
    return found


def _earlier(known: int | None, step: int) -> int:
    return step if known is None else min(known, step)


def concluded(check: LossCheck, tally: Tally, expected: Expected, counted: int) -> LossCheck:
    """Fill in a check that so far only says which case it is about, and whether it is final.

    `counted` is the number of the run's records, if they have no step numbers. Equal values prove that
    they were numbered rightly, and close ones do not.
    """
    missing = len(expected.values) - tally.compared
    short = missing > 0 or (tally.widest is Gap.TOLERATED and expected.may_misplace(counted))
    _, _, step, observed, baseline = tally.worst or (None,) * 5
    return structs.replace(
        check,
        verdict=verdict(tally.widest, lacks_baseline=expected.lacks_baseline, short=check.final and short),
        compared=tally.compared,
        mismatched=tally.mismatched,
        first_mismatch=tally.first_mismatch,
        max_abs_diff=tally.max_abs_diff,
        max_rel_diff=tally.max_rel_diff,
        missing=missing,
        first_non_finite=tally.first_non_finite,
        worst_step=step,
        worst_observed=observed,
        worst_baseline=baseline,
        atol=expected.rules.atol,
        rtol=expected.rules.rtol,
        digest=tally.digest,
        observed=tally.observed or (),
    )


def verdict(widest: Gap, *, lacks_baseline: bool = False, short: bool = False) -> LossVerdict:
    if lacks_baseline:
        return "no_baseline"
    if widest is Gap.NON_FINITE:
        return "non_finite"
    if widest is Gap.DIVERGED:
        return "diverged"
    if short:
        return "incomplete"
    if widest is Gap.DRIFT:
        return "drift"
    return "within_tolerance" if widest is Gap.TOLERATED else "identical"
