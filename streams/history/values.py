"""Whether the numbers in an error are like those seen before: `0.8991 > 0.9` is unlike `0.0312 > 0.9`."""

from collections.abc import Sequence
from math import sqrt

Values = Sequence[float]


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
    for place, (value, column) in enumerate(zip(values, columns, strict=True)):
        if len(column) > 2 and len(set(column)) == 1 and value != column[0]:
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


def _margin(value: float, limits: set[float]) -> float:
    """Twice the miss. A very near miss may have been luck, so up to ten times, within 2% of the value."""
    miss = min((abs(value - limit) for limit in limits if limit != value), default=0.01 * abs(value))
    return min(10 * miss, max(2 * miss, 0.02 * abs(value)))
