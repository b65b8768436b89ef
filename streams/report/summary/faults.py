"""Groups the problems of many jobs by their cause."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from firstfault.core.findings import Blame, Finding
from firstfault.streams.report.summary.views import FindingView, JobView

# What the author most needs to see comes first.
_URGENCY: tuple[Blame, ...] = ("this_change", "unknown", "broken_on_base", "infrastructure", "flaky")


class JobProblem(NamedTuple):
    job: JobView
    problem: FindingView


@dataclass
class Fault:
    """One root cause, everywhere that it struck, and the steps that it took down."""

    places: list[JobProblem] = field(default_factory=list)
    knock_ons: list[JobProblem] = field(default_factory=list)
    # How many there are of each. The lists may hold only some.
    struck: int = 0
    took_down: int = 0

    @property
    def finding(self) -> Finding:
        return self.places[0].problem.finding


def group_faults(places: Iterable[JobProblem]) -> list[Fault]:
    """Faults that may be the change's come first, then those that a rerun will not cure."""
    places = list(places)
    faults: dict[object, Fault] = {}
    by_step: dict[tuple[int, str | None], Fault] = {}
    for place in sorted(places, key=lambda place: place.problem.finding.role == "knock_on"):
        finding = place.problem.finding
        if fault := finding.role == "knock_on" and by_step.get((id(place.job), finding.caused_by)):
            fault.knock_ons.append(place)
            fault.took_down += place.job.copies
        else:
            # Failures with a generic signature only look alike.
            fault = faults.setdefault(id(place) if finding.generic else finding.signature, Fault())
            fault.places.append(place)
            fault.struck += place.job.copies
        by_step[id(place.job), finding.step] = fault
    for fault in faults.values():
        # One error gets one answer: it is excused only if it is excused everywhere.
        fault.places.sort(key=lambda place: _URGENCY.index(place.problem.finding.blame))
    return sorted(faults.values(), key=lambda f: (_URGENCY.index(f.finding.blame), f.finding.transient))
