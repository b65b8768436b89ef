"""Compares two whole series."""

from msgspec import structs

from firstfault.core.losses import LossCheck, Series
from firstfault.core.settings.precision import Comparison
from firstfault.streams.precision.tally import Expected, Tally, concluded, tallied


def aligned(observed: Series, baseline: Series, rules: Comparison) -> tuple[Series, Series]:
    """Give step numbers to a side whose log printed none, from `log_every` or from the other side."""
    return numbered(observed, baseline, rules), numbered(baseline, observed, rules)


def numbered(series: Series, other: Series | None, rules: Comparison) -> Series:
    if not series.counted:
        return series
    return structs.replace(series, steps=tuple(map(Expected(other, rules).step_of, series.steps)))


def diff(observed: Series, baseline: Series, rules: Comparison, *, case: str, hardware: str) -> LossCheck:
    """Check series that are `aligned`, by the same arithmetic as the stream."""
    expected = Expected(baseline, rules)
    tally = tallied(Tally(), zip(observed.steps, observed.values, strict=True), expected)
    blank = LossCheck(case=case, hardware=hardware, verdict="no_baseline", source="file")
    return concluded(blank, tally, expected, len(observed.steps) if observed.counted else 0)
