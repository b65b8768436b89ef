"""One training's comparison while it runs.

Recent steps stay open, since a resumed run prints them again and the later value counts. Older ones are
folded into the tally, which keeps the state small.
"""

from msgspec import Struct, field

from firstfault.core.losses import values_digest
from firstfault.streams.precision.curve import Point
from firstfault.streams.precision.tally import Expected, Gap, Tally, gap, measure, tallied

OPEN_STEPS = 1_000  # at least this many can be printed again
_FOLD = 100
_QUOTES = 3  # of each kind


class Quote(Struct, frozen=True, array_like=True, gc=False):
    line: int
    text: str


class Progress(Struct, omit_defaults=True):
    training: int = 0
    folded: Tally = field(default_factory=Tally)
    folded_through: int = -1
    recent: dict[int, float] = {}
    widest: Gap = Gap.NONE
    mismatches: dict[int, Quote] = {}  # the lines of the earliest, by step
    non_finite: dict[int, Quote] = {}
    last: Quote | None = None

    def tally(self, expected: Expected) -> Tally:
        return tallied(self.folded, sorted(self.recent.items()), expected)


def add(progress: Progress, point: Point, expected: Expected) -> bool:
    """Return whether the step may have changed the verdict."""
    step, value = point.step, point.value
    first, progress.last = progress.last is None, Quote(point.line, point.text)
    if not expected.concerns(step):
        return first
    baseline = expected.values.get(step)
    found = gap(value, baseline, expected.rules)
    corrected = False
    if step <= progress.folded_through:
        _add_late(progress.folded, point, found, expected)
    else:
        corrected = bool(progress.mismatches.pop(step, None) or progress.non_finite.pop(step, None))
        if expected.records(step) or found is Gap.NON_FINITE:
            progress.recent[step] = value
        else:
            progress.recent.pop(step, None)
        _fold(progress, expected)
    if found >= Gap.DRIFT:
        quotes = progress.non_finite if found is Gap.NON_FINITE else progress.mismatches
        quotes[step] = progress.last
        if len(quotes) > _QUOTES:
            del quotes[max(quotes)]
    widened = found > progress.widest
    progress.widest = max(progress.widest, found)
    return first or corrected or widened


def _add_late(tally: Tally, point: Point, found: Gap, expected: Expected) -> None:
    """The step's first value is folded in for good, but a bad second one must still fail the check."""
    if found < Gap.DRIFT:
        return
    measure(tally, point.step, point.value, expected.values.get(point.step), expected.rules)
    if tally.first_mismatch is not None:
        tally.mismatched = max(tally.mismatched, 1)
    tally.digest = values_digest([(point.step, point.value)], tally.digest)


def _fold(progress: Progress, expected: Expected) -> None:
    if len(progress.recent) >= OPEN_STEPS + _FOLD:
        oldest = [(step, progress.recent.pop(step)) for step in sorted(progress.recent)[:_FOLD]]
        progress.folded, progress.folded_through = tallied(progress.folded, oldest, expected), oldest[-1][0]
