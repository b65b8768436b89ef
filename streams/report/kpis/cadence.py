"""Whether results come at regular times, and how long a pause is then too long."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from firstfault.core.kpis import KpiPoint
from firstfault.core.times import DAY

_MIN_GAPS = 5
_RECENT_RUNS = 30
_LONG_WEEKEND = 4 * DAY
_LEAST_PATIENCE = 3 * 3600.0  # a queue can hold up any job for this long


class Cadence(NamedTuple):
    period: float
    patience: float


def cadence_of(points: Sequence[KpiPoint]) -> Cadence | None:
    # Reruns and matrix legs are not beats of their own.
    beats = {point.run: point.at for point in reversed(points[-_RECENT_RUNS:])}
    gaps = [later - earlier for earlier, later in pairwise(sorted(beats.values()))]
    if len(gaps) < _MIN_GAPS or (period := median(gaps)) < 60:
        return None
    if sum(abs(gap - period) <= period / 5 for gap in gaps) < 0.7 * len(gaps):
        return None
    # Nights and weekends are part of a rhythm. Earlier silences are not.
    pause = max((gap for gap in gaps if gap <= _LONG_WEEKEND), default=0.0)
    return Cadence(period, max(2.5 * period, pause + period, _LEAST_PATIENCE))
