"""Compares two whole series."""

from msgspec import structs

from firstfault.core.losses import LossCheck, Series
from firstfault.core.settings.precision import Comparison
from firstfault.streams.precision.tally import Expected, Tally, concluded, tallied


def aligned(observed: Series, baseline: Series, rules: Comparison) -> tuple[Series, Series]:
    """Give step numbers to a side whose log printed none, from `log_every` or from the other side."""
    return _numbered(observed, baseline, rules), _numbered(baseline, observed, rules)


def _numbered(series: Series, other: Series, rules: Comparison) -> Series:
    if not series.counted:
        return series
    return structs.replace(series, steps=tuple(map(Expected(other, rules).step_of, series.steps)))


def diff(observed: Series, baseline: Series, rules: Comparison, *, case: str, hardware: str) -> LossCheck:
    """Check series that are `aligned`, by the same arithmetic as the stream."""
    expected = Expected(baseline, rules)
    tally = tallied(Tally(), zip(observed.steps, observed.values, strict=True), expected)
    return concluded(
        LossCheck(case=case, hardware=hardware, verdict="no_baseline", source="file"), tally, expected
    )
