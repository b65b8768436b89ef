"""Holds a probe's losses, as they are printed, against those of the good end."""

from dataclasses import dataclass, field

from firstfault.core.bisection import Drift, Place, ProbeLosses
from firstfault.core.events.losses import LossPoints
from firstfault.core.settings.precision import Comparison
from firstfault.streams.diagnose.losses.tally import Gap, gap


@dataclass
class DriftFinder:
    rules: Comparison
    reference: ProbeLosses | None  # None in the run that gives it
    losses: ProbeLosses = field(default_factory=ProbeLosses)
    drift: Drift | None = None
    reached: Place | None = None

    def add(self, points: LossPoints) -> None:
        self.losses.roundings[points.training] = points.rounding
        reference, only = self.reference or self.losses, self.rules.steps
        for step, value in zip(points.steps, points.values, strict=True):
            place = points.training, step
            self.losses.values[place] = value
            if self.drift or place not in reference.values or (only and step not in only):
                continue
            self.reached, expected = max(place, self.reached or place), reference.values[place]
            far = gap(value, expected, self.rules, points.rounding, reference.roundings[points.training])
            if far >= Gap.DRIFT and repr(value) != repr(expected):  # both may overflow at the same step
                self.drift = Drift(place, repr(value))
