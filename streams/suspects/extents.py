"""Decides how far a block reaches. A model says of each further line whether the block goes on."""

from typing import NamedTuple

import numpy as np

from firstfault.streams.suspects.cues import bits
from firstfault.streams.suspects.features import Columns
from firstfault.streams.suspects.model import Features, Model, Weights, sigmoid
from firstfault.streams.suspects.sheet import Flags, Floats, Ints, Sheet
from firstfault.streams.suspects.traits import FAMILIES, LOUD, Traits, running_total

_REACH_ABOVE = 60
_REACH_BELOW = 120
_NEGLIGIBLE = 0.01
_FIXED_NAMES = (*(f"it is {name}" for name in FAMILIES), *(f"it follows {name}" for name in FAMILIES))
_HEADER = bits("failed_test", "numbered", "cross")
_CLOSING = bits("relay", "tally", "heading", "passed")
_GROUPS = np.array(
    [
        bits("frame", "source", "diff", "comparison"),
        _HEADER,
        bits("passed", "progress"),
        bits("exit", "relay", "tally", "epilogue", "timing"),
    ]
)
_COMING = ("details", "test headers", "routine lines", "summaries", "errors", "like errors", "like starts")
_WINDOWS = np.array([3, 10, 30])
_COMING_NAMES = tuple(f"{what} within {window}" for window in _WINDOWS for what in _COMING)


class Walk(NamedTuple):
    """The lines with text from a block's head outwards, and a description of each but the head."""

    rows: Ints
    steps: Features


def extent(sheet: Sheet, traits: Traits, head: int, model: Model) -> tuple[int, int]:
    """Return the first and last row of the block that is expected to overlap the true one most."""
    up, down = walks(sheet, traits, head)
    above, below = _end_chances(up, model.above), _end_chances(down, model.below)
    up_sizes, down_sizes = head - up.rows[: len(above)], down.rows[: len(below)] - head
    return (
        head - _best_size(up_sizes, above, _median(down_sizes, below)),
        head + _best_size(down_sizes, below, _median(up_sizes, above)),
    )


def walks(sheet: Sheet, traits: Traits, head: int) -> tuple[Walk, Walk]:
    start, stop = sheet.run(head)
    first, place, end = traits.rows.searchsorted([start, head, stop]).tolist()
    return (
        _walk(traits, np.arange(place, max(first - 1, place - _REACH_ABOVE), -1)),
        _walk(traits, np.arange(place, min(end, place + _REACH_BELOW))),
    )


def _walk(traits: Traits, places: Ints) -> Walk:
    rows, marks, openers = traits.rows[places], traits.marks[places], traits.openers[places]
    families, strong = traits.families[places], traits.strong[places]
    alike = (marks & LOUD == marks[0] & LOUD) & (marks & LOUD != 0)
    starts_alike = openers == openers[0]
    step = np.arange(1, len(places))
    total = running_total(np.column_stack([marks[:, None] & _GROUPS != 0, strong, alike, starts_alike]))
    coming = (total[np.minimum(step[:, None] + _WINDOWS, len(places))] - total[step, None]) / _WINDOWS[
        :, None
    ]
    columns = {
        **_layout_columns(traits, places, np.abs(rows[1:] - rows[:-1]) - 1),
        **_opener_columns(openers, starts_alike),
        "it is an error": strong[1:],
        "it follows an error": strong[:-1],
        "it is an error like the head": alike[1:],
        "it ends with a colon": marks[1:] & bits("colon") != 0,
        "it follows a colon": marks[:-1] & bits("colon") != 0,
        "it names a place": marks[1:] & bits("place") != 0,
        "a test's header was passed": np.logical_or.accumulate(marks[:-1] & _HEADER != 0),
        "a summary was passed": np.logical_or.accumulate(marks[:-1] & _CLOSING != 0),
        "always": step > 0,
        "it is next to the head": step == 1,
        "its distance from the head": np.log(step) / 2,
        "little is left": 1 / (len(places) - step),
    }
    parts = [
        families[1:],
        families[:-1],
        np.sqrt(coming).reshape(len(step), len(_COMING_NAMES)),
        np.array(list(columns.values()), np.float32).T,
    ]
    names = (*_FIXED_NAMES, *_COMING_NAMES, *columns)
    return Walk(rows, Features(names, np.concatenate(parts, axis=1, dtype=np.float32)))


def _layout_columns(traits: Traits, places: Ints, blanks: Ints) -> Columns:
    indents, in_chain, sizes = traits.indents[places], traits.in_chain[places], np.log(traits.lengths[places])
    own, previous, parted = indents[1:], indents[:-1], blanks > 0
    return {
        "a blank line comes between": parted,
        "blank lines come between": blanks > 1,
        "paragraphs were passed": np.log1p(parted.cumsum() - parted) / 2,
        "it is indented more than the head": own > indents[0],
        "it is indented less than the head": own < indents[0],
        "it is indented further": own > previous,
        "it is indented less": own < previous,
        "it is at the margin": own == 0,
        "it follows a line at the margin": previous == 0,
        "it returns to the margin": (own == 0) & (previous > 0),
        "it is indented, after a blank line": parted & (own > 0),
        "it goes on with a traceback": in_chain[1:] & in_chain[:-1],
        "it leaves a traceback": ~in_chain[1:] & in_chain[:-1],
        "it is short": sizes[1:] < np.log(16),
        "its length differs": np.abs(sizes[1:] - sizes[:-1]) / 2,
    }


def _opener_columns(openers: Ints, starts_alike: Flags) -> Columns:
    firsts: dict[int, int] = {}
    return {
        "it starts like the head": starts_alike[1:],
        "it starts like the line before": openers[1:] == openers[:-1],
        "it starts like a line of the block": [
            firsts.setdefault(o, i) != i for i, o in enumerate(openers.tolist())
        ][1:],
        "it ends a run of lines like the head": ~starts_alike[1:]
        & starts_alike[:-1]
        & (starts_alike[:-1].cumsum() > 1),
    }


def _end_chances(walk: Walk, weights: Weights) -> Floats:
    """Return the chance that the block ends at each row of the walk, as far as that is likely at all."""
    reached = sigmoid(weights.scores(walk.steps)).cumprod()
    padded = np.concatenate([[1], reached[reached > _NEGLIGIBLE], [0]], dtype=np.float32)
    return padded[:-1] - padded[1:]


def _median(sizes: Ints, chances: Floats) -> int:
    return int(sizes[chances.cumsum().searchsorted(0.5)])


def _best_size(sizes: Ints, chances: Floats, other_side: int) -> int:
    whole = sizes + other_side + 1
    overlap = np.minimum(whole[:, None], whole) / (whole[:, None] + whole)
    return int(sizes[(overlap @ chances).argmax()])
