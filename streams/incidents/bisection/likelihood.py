"""How well runs fit the idea that some of them had the culprit's code and the others did not.

Each function gives the log of the odds against all runs being alike. Neither the rate at which a failure
shows nor the noise of a KPI is known, so each is averaged over what it could be.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import fmean

# How often bad code shows the difference, and how likely each rate is. More trust in "always" saves a few
# runs, and confirms an innocent commit whenever a flake happens to look steady for that long.
_RATES = ((1.0, 0.5), *(((tenth + 0.5) / 10, 0.05) for tenth in range(10)))
# The same for good code.
_BACKGROUND = ((0.0, 0.94), (0.03, 0.04), (0.15, 0.02))
_SHIFTS = (1.0, 3.0, 10.0, 100.0, 10_000.0)  # of a KPI, in units of its noise


def of_failures(before: Sequence[float], after: Sequence[float]) -> float:
    """A run is 1 if it showed the difference."""
    good, bad, every = ((sum(runs), len(runs) - sum(runs)) for runs in (before, after, [*before, *after]))
    return _of_rates(*good, _BACKGROUND) + _of_rates(*bad, _RATES) - _of_rates(*every, _RATES)


def of_values(before: Sequence[float], after: Sequence[float]) -> float:
    """The Bayes factor of a two-sample t test."""
    count, mean = len(before) + len(after), fmean([*before, *after])
    spread = sum((value - mean) ** 2 for value in (*before, *after))
    if not (before and after and spread):
        return 0.0
    weight = len(before) * len(after) / count
    explained = min(weight * (fmean(after) - fmean(before)) ** 2 / spread, 1.0)
    scales = (weight * shift**2 for shift in _SHIFTS)
    return log_sum(
        -math.log(1 + scale) / 2 - (count - 1) / 2 * math.log(1 - explained * scale / (1 + scale))
        for scale in scales
    ) - math.log(len(_SHIFTS))


def log_sum(logs: Iterable[float]) -> float:
    terms = list(logs)
    most = max(terms)
    return most + math.log(sum(math.exp(term - most) for term in terms))


@lru_cache(maxsize=4096)
def _of_rates(shown: float, quiet: float, rates: tuple[tuple[float, float], ...]) -> float:
    return log_sum(
        math.log(weight) + shown * math.log(rate or 1) + quiet * math.log(1 - rate or 1)
        for rate, weight in rates
        if (rate > 0 or not shown) and (rate < 1 or not quiet)
    )
