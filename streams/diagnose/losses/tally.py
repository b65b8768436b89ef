"""Compares losses with a baseline one step at a time, in constant space."""

import math
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise

import numpy as np
from msgspec import Struct, structs

from firstfault.core.losses import MAX_OBSERVED, LossCheck, LossVerdict, Series, values_digest
from firstfault.core.rounding import EXACT, FINE, Rounding
from firstfault.core.settings.precision import Comparison
from firstfault.streams.diagnose.losses.by_step import ByStep


class Gap(IntEnum):
    """How far one loss is from its baseline."""

    NONE = 0
    TOLERATED = 1
    DRIFT = 2
    DIVERGED = 3
    NON_FINITE = 4


def agree(observed: float, baseline: float, ours: Rounding, theirs: Rounding) -> bool:
    """Whether they are equal as far as the coarser one shows."""
    if observed == baseline:
        return True
    if not (math.isfinite(observed) and math.isfinite(baseline)):
        return False
    unit = max(ours.unit(observed), theirs.unit(baseline))
    # Parsing the digits rounds once more.
    return unit > 0 and (
        abs(observed - baseline) <= unit / 2 * (1 + 1e-6) or _is_float32_of(observed, baseline)
    )


def _is_float32_of(one: float, other: float) -> bool:
    """numpy prints a float32 with the fewest digits that tell it from its neighbours."""
    if not math.isclose(one, other, rel_tol=1e-7) or abs(one) > 1e38:
        return False
    single = np.float32(one)
    return {one, other} == {float(single), float(str(single))}


def gap(
    observed: float,
    baseline: float | None,
    rules: Comparison,
    ours: Rounding = EXACT,
    theirs: Rounding = EXACT,
) -> Gap:
    if not math.isfinite(observed) or (baseline is not None and not math.isfinite(baseline)):
        return Gap.NON_FINITE
    if baseline is None or agree(observed, baseline, ours, theirs):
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
        self.rounding = baseline.rounding if baseline else EXACT
        values = ByStep(baseline.steps, baseline.values) if baseline else ByStep((), ())
        steps = values.steps
        self._only = frozenset(rules.steps)
        chosen = {step: values[step] for step in sorted(self._only) if step in values}
        self.values: Mapping[int, float] = values if values and not self._only else chosen
        self.last_step = max(self.values, default=0)
        self.lacks_baseline = not self.values or len(self.values) < len(self._only)
        self._schedule = (rules.log_every, 2 * rules.log_every) if rules.log_every else _schedule(steps)
        # As in 0, 10, 20, or in the 49, 99 of Lightning's files.
        self._from_zero = bool(steps) and (
            steps[0] == 0 or (len(steps) > 1 and steps[1] == 2 * steps[0] + 1 > 3)
        )

    def records(self, step: int) -> bool:
        """Whether the step belongs in the digest, and in a new baseline."""
        return (not self._only or step in self._only) if self.lacks_baseline else step in self.values

    def step_of(self, count: int) -> int:
        """Place the `count`th record of a log that prints no step numbers."""
        *_, before, last = schedule = self._schedule
        return (
            schedule[count - 1]
            if count <= len(schedule)
            else last + (count - len(schedule)) * (last - before)
        )

    def step_of_bar(self, count: int) -> int:
        """A progress bar counts the steps that are done, where a baseline may number them from 0."""
        return count - self._from_zero

    def may_misplace(self, records: int) -> bool:
        """Whether so many records without step numbers may come from a run that logs more often."""
        guessed = records > 0 and not (self.rules.log_every or self._only)
        return guessed and self.step_of(records) > self.last_step


def _schedule(steps: Sequence[int]) -> Sequence[int]:
    """The baseline's steps, if they are every record of a run logged at a fixed interval and at its end."""
    if len(steps) < 2:
        return 1, 2
    *intervals, last = (after - before for before, after in pairwise(steps[1:] if len(steps) > 2 else steps))
    every = intervals[0] if intervals else max(last, steps[1] - steps[0])
    starts = ((0, every), (1, every), (1, 1 + every), (every, 2 * every))
    whole = set(intervals) <= {every} and last <= every and tuple(steps[:2]) in starts
    return steps if whole else (1, 2)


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
    resolution: float = 0.0  # the greatest unit of rounding on either side
    unequal: bool = False  # some values agree only as printed
    coarse_run: bool = False
    coarse_baseline: bool = False


def tallied(
    tally: Tally, points: Iterable[tuple[int, float]], expected: Expected, rounding: Rounding = EXACT
) -> Tally:
    """Return the tally with these steps added. They come in order, after any that it holds."""
    tally = structs.replace(tally)
    recorded = []
    for step, value in points:
        found = measure(tally, step, value, expected, rounding)
        if step in expected.values:
            tally.compared += 1
            tally.mismatched += found >= Gap.DRIFT
        if expected.records(step):
            recorded.append((step, value))
    tally.digest = values_digest(recorded, tally.digest)
    if tally.observed is not None:
        few = len(tally.observed) + len(recorded) <= MAX_OBSERVED
        tally.observed = (*tally.observed, *recorded) if few else None
    return tally


def measure(tally: Tally, step: int, value: float, expected: Expected, rounding: Rounding) -> Gap:
    """Note how far off one step is, without counting it."""
    baseline = expected.values.get(step)
    found = gap(value, baseline, expected.rules, rounding, expected.rounding)
    tally.widest = max(tally.widest, found)
    if found is Gap.NON_FINITE:
        tally.first_non_finite = _earlier(tally.first_non_finite, step)
    elif expected.records(step):
        _note_rounding(tally, value, baseline, expected, rounding)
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


def _note_rounding(
    tally: Tally, value: float, baseline: float | None, expected: Expected, rounding: Rounding
) -> None:
    baseline, rules = value if baseline is None else baseline, expected.rules
    ours, theirs = rounding.unit(value), expected.rounding.unit(baseline)
    harmless = max(FINE, rules.atol + rules.rtol * abs(baseline))
    tally.resolution = max(tally.resolution, ours, theirs)
    tally.unequal |= value != baseline
    tally.coarse_run |= ours > harmless
    tally.coarse_baseline |= theirs > harmless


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
    found = verdict(tally.widest, lacks_baseline=expected.lacks_baseline, short=check.final and short)
    if found == "identical" and (tally.unequal or tally.resolution > FINE):
        found = "equal_as_printed"
    return structs.replace(
        check,
        verdict=found,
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
        resolution=tally.resolution,
        too_coarse="run" if tally.coarse_run else "baseline" if tally.coarse_baseline else "",
        digest=tally.digest,
        observed=tally.observed or (),
    )


def verdict(widest: Gap, *, lacks_baseline: bool = False, short: bool = False) -> LossVerdict:
    if widest is Gap.NON_FINITE:
        return "non_finite"
    if lacks_baseline:
        return "no_baseline"
    if widest is Gap.DIVERGED:
        return "diverged"
    if short:
        return "incomplete"
    if widest is Gap.DRIFT:
        return "drift"
    return "within_tolerance" if widest is Gap.TOLERATED else "identical"
