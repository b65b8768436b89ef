"""One training's comparison while it runs.

Recent steps stay open, since a resumed run prints them again and the later value counts. Older ones are
folded into the tally, which keeps the state small.
"""

from msgspec import Struct, field

from firstfault.core.losses import values_digest
from firstfault.core.rounding import EXACT, Rounding, finest
from firstfault.streams.diagnose.losses import offsets
from firstfault.streams.diagnose.losses.curve import Point
from firstfault.streams.diagnose.losses.tally import Expected, Gap, Tally, gap, measure, tallied

OPEN_STEPS = 1_000  # at least this many can be printed again
_FOLD = 100
_QUOTES = 3  # of each kind


class Quote(Struct, frozen=True, array_like=True, gc=False):
    line: int
    text: str


class LiveComparison(Struct, omit_defaults=True):
    training: int = 0
    folded: Tally = field(default_factory=Tally)
    folded_through: int = -1
    recent: dict[int, float] = {}
    widest: Gap = Gap.NONE
    mismatches: dict[int, Quote] = {}  # the lines of the earliest, by step
    non_finite: dict[int, Quote] = {}
    last: Quote | None = None
    shown: Rounding | None = None  # the most digits of any value so far
    shifts: offsets.StepOffsets = field(default_factory=offsets.StepOffsets)

    @property
    def rounding(self) -> Rounding:
        return self.shown or EXACT

    def tally(self, expected: Expected) -> Tally:
        return tallied(self.folded, sorted(self.recent.items()), expected, self.rounding)


def add(progress: LiveComparison, point: Point, expected: Expected) -> bool:
    """Return whether the step may have changed the verdict."""
    step, value = point.step, point.value
    first, progress.last = progress.last is None, Quote(point.line, point.text)
    reread = _note_form(progress, point, expected)
    found = gap(value, expected.values.get(step), expected.rules, progress.rounding, expected.rounding)
    corrected = False
    if step <= progress.folded_through:
        _add_late(progress, point, found, expected)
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
    return first or reread or corrected or widened


def _note_form(progress: LiveComparison, point: Point, expected: Expected) -> bool:
    """Return whether earlier steps may now read differently, with more digits or another numbering."""
    shifts, before = progress.shifts, progress.rounding
    offset = offsets.found(shifts, before, expected, final=False) if progress.mismatches else None
    progress.shown = finest(progress.shown, point.rounding)
    after = progress.rounding
    offsets.note(shifts, point.step, point.value, after, expected)
    if after != before:
        return True
    return bool(progress.mismatches) and offsets.found(shifts, after, expected, final=False) != offset


def _add_late(progress: LiveComparison, point: Point, found: Gap, expected: Expected) -> None:
    """The step's first value is folded in for good, but a bad second one must still fail the check."""
    if found < Gap.DRIFT:
        return
    tally = progress.folded
    measure(tally, point.step, point.value, expected, progress.rounding)
    if tally.first_mismatch is not None:
        tally.mismatched = max(tally.mismatched, 1)
    tally.digest = values_digest([(point.step, point.value)], tally.digest)


def _fold(progress: LiveComparison, expected: Expected) -> None:
    if len(progress.recent) >= OPEN_STEPS + _FOLD:
        oldest = [(step, progress.recent.pop(step)) for step in sorted(progress.recent)[:_FOLD]]
        progress.folded = tallied(progress.folded, oldest, expected, progress.rounding)
        progress.folded_through = oldest[-1][0]
