"""Works out what differs between the two ends, and reads each later run for that same difference."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from firstfault.core.bisection import Answer, Difference, Drift, Place, Probe, ProbeFault
from firstfault.core.kpis import worse_by
from firstfault.core.settings.kpis import direction_of
from firstfault.streams.diagnose.failures.values import is_like
from firstfault.streams.incidents.bisection.likelihood import of_values

MAX_ROUNDS = 10  # a failure that shows half of the time then goes unseen once in a thousand searches
TRIES = 2  # of a commit that cannot tell, in case the fault was the machine's
_SMALLEST_MOVE = 0.025  # of a KPI that nobody named
_KPI_ROUNDS, _KPI_ODDS = 3, math.log(100)


class Next(NamedTuple):
    sha: str
    until: Place | None = None  # the run may stop once its losses have drifted or got this far


class Ends(NamedTuple):
    good: Sequence[Probe]
    bad: Sequence[Probe]


def compare_ends(good: str, bad: str, ends: Ends, kpi: str) -> Difference | Next | Answer:
    """A failure comes before the losses, and those before a KPI, unless one is named."""
    if len(ends.good) < TRIES and not any(map(_ran, ends.good)):
        return Next(good)
    if not ends.bad:
        return Next(bad)
    if not kpi and (fault := _new_fault(ends)):
        return Difference(fault=fault)
    for sha, runs in ((bad, ends.bad), (good, ends.good)):
        if not any(kpi in run.kpis if kpi else _ran(run) for run in runs):
            return Next(sha) if len(runs) < 2 * TRIES else Answer(ending="cannot_run")
    behind = good if len(ends.good) <= len(ends.bad) else bad
    drift = None if kpi else next((run.drift for run in ends.bad if run.drift), None)
    if drift and _are_repeatable(ends, drift):
        repeated = min(len(ends.good), len(ends.bad)) > 1
        return Difference(drift=drift) if repeated else Next(behind, drift.place)
    odds, moved = max(_kpi_odds(ends, kpi), default=(0.0, ""))
    if odds >= _KPI_ODDS:
        return Difference(kpi=moved)
    is_in_doubt = odds > 0 or any(run.faults for run in ends.bad)
    if len(ends.bad) < MAX_ROUNDS * (1 + is_in_doubt):
        return Next(behind)
    unread = bool(kpi) or not any(run.reached for run in ends.bad)
    return Answer(ending="no_difference", noisy_losses=drift is not None, unread_losses=unread)


def shows_fault(probe: Probe, fault: ProbeFault, ends: Ends) -> bool | None:
    """None if it failed in another way, which may have kept this failure from showing."""
    seen = [own.values for run in ends.bad for own in run.faults if own.key == fault.key]
    # Numbers that change between runs of the bad end itself say nothing.
    steady = all(is_like(values, seen[:1]) for values in seen)
    if any(own.key == fault.key and (not steady or is_like(own.values, seen)) for own in probe.faults):
        return True
    # What fails at the good end, and beside this failure at the bad end, does not hide it.
    beside = _keys([run for run in ends.bad if fault.key in _keys([run])])
    harmless = _keys(ends.good) & beside - {fault.key}
    return False if probe.passed or (probe.faults and probe.whole and _keys([probe]) <= harmless) else None


def shows_drift(probe: Probe, drift: Drift, same_value: bool) -> bool | None:
    """None if its losses drifted earlier, or never got that far."""
    if probe.drift and probe.drift.place == drift.place:
        return probe.drift == drift or not same_value
    if probe.drift:
        return False if probe.drift.place > drift.place else None
    return False if probe.reached and probe.reached >= drift.place else None


def kpi_values(probes: Sequence[Probe], name: str) -> list[float]:
    return [probe.kpis[name] for probe in probes if name in probe.kpis]


def _ran(probe: Probe) -> bool:
    return probe.passed or bool(probe.reached and not probe.faults)


def _keys(probes: Sequence[Probe]) -> set[str]:
    return {fault.key for probe in probes for fault in probe.faults}


def _new_fault(ends: Ends) -> ProbeFault | None:
    """One that the bad end has shown twice. One that the good end shares counts only if there is no other."""
    old, new = (Counter(fault.key for run in runs for fault in run.faults) for runs in ends)
    repeated = [fault for run in ends.bad for fault in run.faults if new[fault.key] > 1]
    return min(repeated, key=lambda fault: old[fault.key], default=None)


def _are_repeatable(ends: Ends, drift: Drift) -> bool:
    """Whether each end agrees with itself about that step."""
    verdicts = ({shows_drift(run, drift, False) for run in runs if _ran(run)} for runs in ends)
    return all(len(own) == 1 for own in verdicts)


def _kpi_odds(ends: Ends, named: str) -> Iterator[tuple[float, str]]:
    for name in [named] if named else sorted({name for run in ends.bad for name in run.kpis}):
        before, after = kpi_values(ends.good, name), kpi_values(ends.bad, name)
        if min(len(before), len(after)) >= _KPI_ROUNDS:
            better = direction_of(name)
            worse = worse_by(median(after), median(before), better)
            if named or (worse if better else abs(worse)) >= _SMALLEST_MOVE:
                yield of_values(before, after), name
