"""Finds the candidates of a log, each with its features and a judge of what speaks for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firstfault.streams.diagnose.passages import Section
from firstfault.streams.diagnose.ranking.blocks import Blocks
from firstfault.streams.diagnose.ranking.context_buffer import LineSpan
from firstfault.streams.diagnose.ranking.features import candidates, describe
from firstfault.streams.diagnose.ranking.line_table import Floats, LineTable
from firstfault.streams.diagnose.ranking.model import Features
from firstfault.streams.diagnose.ranking.preferences import Judge, Preference
from firstfault.streams.diagnose.ranking.tracebacks import chains
from firstfault.streams.diagnose.ranking.traits import Traits
from firstfault.streams.diagnose.rules.ruleset import RuleSet


class Knowledge(NamedTuple):
    rules: RuleSet
    seen: Mapping[int, int]  # how often the log printed each shape
    passing: frozenset[int]
    started: int = 0  # the line where the latest run began, if the log may hold earlier ones


@dataclass
class Candidates:
    table: LineTable
    traits: Traits
    blocks: Blocks
    rows: list[int]  # the candidates
    heads: list[int]  # for each, the row that speaks for its block
    features: Features
    judge: Judge

    @property
    def points(self) -> Floats:
        return points_of(map(self.judge.preferences, self.rows, self.heads))


def points_of(preferences: Iterable[list[Preference]]) -> Floats:
    return np.array([sum([points for _, points in some]) if some else 0 for some in preferences], np.float32)


def find_candidates(
    runs: Sequence[LineSpan], sections: Sequence[Section], knowledge: Knowledge
) -> Candidates | None:
    """Return None where no line is worth scoring."""
    if not runs:
        return None
    table = LineTable(runs, knowledge.rules)
    found = chains(table)
    traits = Traits(table, found)
    places = candidates(table, traits, found)
    if not len(places):
        return None
    rows: list[int] = traits.rows[places].tolist()
    blocks = Blocks(table, found)
    heads = [blocks.head(row) for row in rows]
    features = describe(table, traits, places, blocks.raised, knowledge.seen, sections)
    judge = Judge(table, blocks, sections, knowledge.passing, knowledge.started)
    return Candidates(table, traits, blocks, rows, heads, features, judge)
