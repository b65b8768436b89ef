"""Whether the numbers in an error are like those seen before: `0.8991 > 0.9` is unlike `0.0312 > 0.9`."""

from collections.abc import Sequence
from math import sqrt

Values = Sequence[float]

MAX_CODE = 1_000
NEAR = 0.1


def is_like(values: Values, seen: Sequence[Values]) -> bool:
    """Each value must lie among those seen in its place, give or take about as much as they missed by.

    The more that have been seen, the better their range speaks for itself, and the less is added to it.
    """
    seen = [other for other in seen if len(other) == len(values)]
    if not seen:
        return False
    columns = list(zip(*seen, strict=True))
    # What a comparison holds its value against is the same every time.
    limits = {value for value, column in zip(values, columns, strict=True) if set(column) == {value}}
    # Statuses and dimensions are no measurements: 503 is not nearly 500.
    are_codes = all(value % 1 == 0 for value in seen[0])
    for place, (value, column) in enumerate(zip(values, columns, strict=True)):
        is_first_change = len(set(column)) == 1 and value != column[0]
        is_code = are_codes and abs(value) < MAX_CODE and not _falls_short_alike(value, column[0], limits)
        if is_first_change and (len(column) > 2 or is_code):
            return False
        margin = max(_margin(other[place], limits or set(other)) for other in seen) / sqrt(len(seen))
        low, high = min(column), max(column)
        # However much it missed by, a value of half or twice the size is another matter.
        if (
            not max(low - margin, min(low / 2, low * 2))
            <= value
            <= min(high + margin, max(high * 2, high / 2))
        ):
            return False
    return True


def _falls_short_alike(value: float, other: float, limits: set[float]) -> bool:
    """Whether `other` is a count that only just missed its limit, and `value` is on the same side of it."""
    near = (limit for limit in limits if abs(other - limit) <= NEAR * abs(limit))
    return any((value - limit) * (other - limit) > 0 for limit in near)


def _margin(value: float, limits: set[float]) -> float:
    """Twice the miss. A very near miss may have been luck, so up to ten times, within 2% of the value."""
    miss = min((abs(value - limit) for limit in limits if limit != value), default=0.01 * abs(value))
    return min(10 * miss, max(2 * miss, 0.02 * abs(value)))
