"""Fits the ranker's linear models with numpy."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.ranker import examples
from benchmarks.ranker.corpus import Case
from benchmarks.ranker.priors import PRIORS
from firstfault.streams.diagnose.ranking.candidates import Candidates, find_candidates
from firstfault.streams.diagnose.ranking.extents import walks
from firstfault.streams.diagnose.ranking.line_table import Flags, Floats
from firstfault.streams.diagnose.ranking.model import Model, sigmoid
from firstfault.streams.diagnose.ranking.rank import worth_reading
from firstfault.streams.diagnose.ranking.scoring import Scoring

LINE_DECAY = 0.02
UNLISTED_DECAY = 0.05
EXTENT_DECAY = 0.002
LOGS_PER_PROJECT = 4  # a project's logs are much alike, so together they weigh at most this much
EXAMPLE_WEIGHT = 0.5
# The other sets label whole steps, or every error of a step with its wrappers.
EXTENT_SOURCES = ("logchunks", examples.SOURCE)
_ROUNDS = 150
_PACE = 0.1


@dataclass(frozen=True)
class Lesson:
    case: Case
    candidates: Candidates
    right: Flags  # of the candidates
    weight: float


def lessons(cases: Sequence[Case]) -> list[Lesson]:
    sizes = Counter((case.label.source, case.label.project) for case in cases)
    found = []
    for case in cases:
        label, knowledge = case.label, case.knowledge()
        candidates = find_candidates(
            worth_reading(case.state.buffer, case.sections, knowledge), case.sections, knowledge
        )
        if candidates:
            right = np.isin(candidates.table.numbers[candidates.heads], list(label.right_lines))
            weight = EXAMPLE_WEIGHT if label.source == examples.SOURCE else 1
            found.append(
                Lesson(
                    case,
                    candidates,
                    right,
                    weight * min(1, LOGS_PER_PROJECT / sizes[label.source, label.project]),
                )
            )
    return found


def fit(taught: Sequence[Lesson]) -> Model:
    line = _fit_line([lesson for lesson in taught if lesson.right.any() and not lesson.right.all()])
    draft = Model({"line": line, "above": {}, "below": {}, "confidence": {}})
    ranked = [(one, Scoring(one.candidates, draft).scored_blocks({*one.candidates.heads})) for one in taught]
    heads = [
        (lesson, next(scored.head for scored in scored_blocks if lesson.right[scored.candidate]))
        for lesson, scored_blocks in ranked
        if lesson.right.any() and lesson.case.label.source in EXTENT_SOURCES
    ]
    # A label that is a whole step makes any line right, which says nothing of how sure to be.
    winners = [
        (lesson, scored_blocks[0])
        for lesson, scored_blocks in ranked
        if lesson.case.label.source != "logsage"
    ]
    confidence = _fit_logistic(
        ("slope", "bias"),
        np.array([(scored.score, 1) for _, scored in winners], np.float32),
        np.array([lesson.right[scored.candidate] for lesson, scored in winners]),
        np.array([lesson.weight for lesson, _ in winners], np.float32),
        decay=0,
    )
    return Model(
        {
            "line": line,
            "above": _fit_extent(heads, 0),
            "below": _fit_extent(heads, 1),
            "confidence": confidence,
        }
    )


def _fit_line(taught: Sequence[Lesson]) -> dict[str, float]:
    """Maximise the chance that a softmax over a log's candidates gives to its right ones together."""
    values = np.concatenate([lesson.candidates.features.values for lesson in taught])
    points = np.concatenate([lesson.candidates.points for lesson in taught])
    right = np.concatenate([lesson.right for lesson in taught])
    sizes = np.array([len(lesson.right) for lesson in taught])
    starts = sizes.cumsum() - sizes
    weights = np.array([lesson.weight for lesson in taught], np.float32)
    weights = (weights / weights.sum()).repeat(sizes)

    names = taught[0].candidates.features.names
    prior = np.array([PRIORS.get(name, 0) for name in names], np.float32)
    decay = np.where(prior != 0, LINE_DECAY, UNLISTED_DECAY).astype(np.float32)

    def shares(odds: Floats) -> Floats:
        return odds / np.add.reduceat(odds, starts).repeat(sizes)

    def gradient(vector: Floats) -> Floats:
        scores = values @ vector + points
        odds = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes)) + np.float32(1e-20)
        return ((shares(odds) - shares(odds * right)) * weights) @ values + decay * (vector - prior)

    return _descend(names, gradient)


def _fit_extent(heads: Sequence[tuple[Lesson, int]], side: int) -> dict[str, float]:
    """Learn from each line that a labelled block takes in, and from the first that it leaves out."""
    values, inside, weights = [], [], []
    for lesson, head in heads:
        table = lesson.candidates.table
        walk = walks(table, lesson.candidates.traits, head)[side]
        answer = next(answer for answer in lesson.case.label.excerpts if table.numbers[head] in answer)
        goes_on = np.logical_and.accumulate(
            [number in answer for number in table.numbers[walk.rows].tolist()]
        )[1:]
        steps = min(goes_on.sum() + 1, len(goes_on))
        values.append(walk.steps.values[:steps])
        inside.append(goes_on[:steps])
        weights.append(lesson.weight / (1 + np.arange(steps, dtype=np.float32) / 50))
    return _fit_logistic(
        walk.steps.names, *map(np.concatenate, (values, inside, weights)), decay=EXTENT_DECAY
    )


def _fit_logistic(
    names: Sequence[str], values: Floats, right: Flags, weights: Floats, *, decay: float
) -> dict[str, float]:
    weights = weights / weights.sum()
    return _descend(
        names, lambda vector: ((sigmoid(values @ vector) - right) * weights) @ values + decay * vector
    )


def _descend(names: Sequence[str], gradient: Callable[[Floats], Floats]) -> dict[str, float]:
    """Adam on the whole set, from zero: the same data always gives the same weights."""
    vector, mean, square = np.zeros((3, len(names)), np.float32)
    for step in range(1, _ROUNDS + 1):
        slope = gradient(vector)
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope * slope - square)
        pace = _PACE * min(1, 2 * (1 - step / _ROUNDS) + 0.02)
        vector -= pace * (mean / (1 - 0.9**step)) / (np.sqrt(square / (1 - 0.99**step)) + 1e-6)
    return {name: round(weight, 3) for name, weight in zip(names, vector.tolist(), strict=True)}
