"""Scores the blocks of the candidates, and says which of them are worth showing."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from firstfault.streams.diagnose.ranking.candidates import Candidates, points_of
from firstfault.streams.diagnose.ranking.cues import bits
from firstfault.streams.diagnose.ranking.extents import extent
from firstfault.streams.diagnose.ranking.model import Model
from firstfault.streams.diagnose.ranking.preferences import Preference, is_decisive
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.ranking.traits import LOUD

# How many points an earlier error of the same kind may trail by and still take a later one's place.
_SIBLING_MARGIN = 1.5
_COMPILER_MARGIN = 7.0
_COPY_MARGIN = 3.0
_RIVAL_MARGIN = 0.7  # a runner-up is shown if it is at least half as likely as the winner
_COMPANION_MARGIN = 9.0
_SAME_REPORT_ROWS = 15
_COMPILER = "compiler"
_MAX_RIVALS = 2
_MAX_COMPANIONS = 16
_MAX_REASONS = 4


class ScoredBlock(NamedTuple):
    score: float
    head: int
    section: int
    candidate: int  # the index of the block's best line among the candidates
    preferences: list[Preference]  # that apply to this line
    note: str = ""


class Pick(NamedTuple):
    scored: ScoredBlock
    first: int
    last: int


@dataclass
class Scoring:
    candidates: Candidates
    model: Model

    def scored_blocks(self, wanted: Container[int]) -> list[ScoredBlock]:
        """Score the blocks of the `wanted` heads, best first. The chances of a block's lines add up."""
        candidates, rows, heads = self.candidates, self.candidates.rows, self.candidates.heads
        chosen = [index for index, head in enumerate(heads) if head in wanted]
        preferences = {index: candidates.judge.preferences(rows[index], heads[index]) for index in chosen}
        scores = self.model.line.scores(candidates.features)[chosen] + points_of(preferences.values())
        pooled: dict[int, tuple[float, int]] = {}
        for score, index in sorted(
            zip(scores.tolist(), chosen, strict=True), key=itemgetter(0), reverse=True
        ):
            head = heads[index]
            known = pooled.get(head)
            pooled[head] = (float(np.logaddexp(known[0], score)), known[1]) if known else (score, index)
        found = [
            ScoredBlock(score, head, candidates.table.section_of[head], index, preferences[index])
            for head, (score, index) in pooled.items()
        ]
        return sorted(found, key=lambda scored: -scored.score)

    def picks(self, scored_blocks: list[ScoredBlock], *, alone: bool) -> list[Pick]:
        """Return the winner among one section's blocks, and unless `alone`, what deserves to join it."""
        picks = [self._extended(self._earliest(scored_blocks[0], scored_blocks))]
        if alone:
            return picks
        best = scored_blocks[0].score
        for scored in scored_blocks[1:]:
            if scored.score < best - _RIVAL_MARGIN or len(picks) > _MAX_RIVALS:
                break
            if self._adds_something(scored, picks):
                picks.append(self._extended(scored))
        picks += self._companions([e for e in scored_blocks if e.score >= best - _COMPANION_MARGIN], picks)
        return picks

    def why(self, scored: ScoredBlock) -> tuple[str, ...]:
        candidates = self.candidates
        features, row = candidates.features, candidates.rows[scored.candidate]
        # What sets the line apart is its difference from the average candidate.
        own = features.values[scored.candidate]
        usual = features.values.mean(axis=0) if len(candidates.rows) > 1 else 0
        gains = (own - usual) * self.model.line.vector(features)
        gains[own == 0] = 0
        strongest = [i for i in np.argsort(-gains)[:_MAX_REASONS].tolist() if gains[i] >= 0.05]
        reasons = [f"{reason} ({points:+.1f})" for reason, points in scored.preferences]
        reasons += [f"{features.names[i]} ({gains[i]:+.1f})" for i in strongest]
        if row != scored.head:
            reasons.insert(0, f"its block was scored by line {candidates.table.numbers[row]}")
        return (*reasons, scored.note) if scored.note else tuple(reasons)

    def _earliest(self, winner: ScoredBlock, scored_blocks: list[ScoredBlock]) -> ScoredBlock:
        """Of errors of one kind the first is the fault, and the others often follow from it."""
        table, kind, first = self.candidates.table, self._kind(winner), winner
        blocks = self.candidates.blocks
        has_report = kind == "test" and blocks.opening(winner.head) != winner.head
        margin = _COMPILER_MARGIN if kind == _COMPILER else _SIBLING_MARGIN
        for other in scored_blocks:
            behind = winner.score - other.score
            if behind > max(margin, _COPY_MARGIN):
                break
            if other.head >= first.head or (has_report and blocks.opening(other.head) == other.head):
                continue
            # A launcher replays the end of a rank's log, and other ranks repeat its error.
            is_copy = kind not in ("", "test") and table.words[other.head] == table.words[winner.head]
            # A tool that ends on its verdict has given the particulars just above.
            is_copy |= (
                winner.head - other.head <= _SAME_REPORT_ROWS
                and winner.head in table.rules
                and kind == table.rules[winner.head].name == self._kind(other)
            )
            if is_copy or (kind and behind <= margin and self._kind(other) == kind):
                first = other
        if first is winner:
            return winner
        note = f"it comes before the like error at line {table.numbers[winner.head]}"
        return first._replace(score=winner.score, note=note)

    def _kind(self, scored: ScoredBlock) -> str:
        table, head = self.candidates.table, scored.head
        marks, rule = table.marks[head], table.rules.get(head)
        if rule and rule.strength != "cause":
            return ""
        if rule and marks & bits("compile", "link") and rule.category in ("compile_error", "type_check"):
            return _COMPILER
        if (marks | table.marks[self.candidates.blocks.opening(head)]) & bits(
            "failed_test", "numbered", "cross"
        ):
            return "test"
        if head in self.candidates.blocks.chains:
            return "traceback"
        if marks & bits("located", "lint", "compile"):
            return "place"
        # Programs log exceptions that they survive, so an earlier one proves nothing.
        return rule.name if rule and rule.category != "exception" else ""

    def _adds_something(self, scored: ScoredBlock, picks: list[Pick]) -> bool:
        table, head = self.candidates.table, scored.head
        if not table.marks[head] & LOUD and table.strength(head) != "cause":
            return False
        if table.strength(head) in ("symptom", "wrapper") or table.marks[head] & bits("relay", "tally"):
            return False
        if self._kind(scored) == self._kind(picks[0].scored) == _COMPILER:
            return False
        return not any(
            pick.first <= head <= pick.last
            or shape(table.words[head]) == shape(table.words[pick.scored.head])
            for pick in picks
        )

    def _companions(self, scored_blocks: list[ScoredBlock], picks: list[Pick]) -> list[Pick]:
        """Other ranks' errors and other decisive faults are shown however far they trail."""
        table = self.candidates.table
        if not table.has_speakers and not any(is_decisive(r, table.ruleset) for r in table.rules.values()):
            return []
        taken = {pick.scored.head for pick in picks}
        known = {role for head in taken for role in self._roles(head)}
        found: list[Pick] = []
        for scored in scored_blocks:
            roles = {*self._roles(scored.head), *self._roles(self.candidates.rows[scored.candidate])}
            if scored.head not in taken and roles - known and len(found) < _MAX_COMPANIONS:
                found.append(self._extended(scored))
            if scored.head in taken or (found and found[-1].scored is scored):
                known |= roles
        return found

    def _roles(self, row: int) -> Iterator[str | bytes]:
        table = self.candidates.table
        rule = table.rules.get(row)
        if rule and is_decisive(rule, table.ruleset):
            yield rule.category
        speaker = table.speaker(row)
        is_rank = speaker.startswith(b"[")
        if is_rank and (table.strength(row) == "cause" or row in self.candidates.blocks.chains):
            yield speaker

    def _extended(self, scored: ScoredBlock) -> Pick:
        candidates = self.candidates
        if report := candidates.blocks.pytest_reports.get(scored.head):
            return Pick(scored, report.first, report.last)
        first, last = extent(candidates.table, candidates.traits, scored.head, self.model)
        if chain := candidates.blocks.chains.get(scored.head):
            first, last = min(first, chain.first), max(last, chain.last)
        while candidates.blocks.patches.get(last + 1) == scored.head:
            last += 1
        verdict = candidates.blocks.verdicts.get(scored.head, scored.head)
        return Pick(scored, min(first, verdict, candidates.blocks.opening(scored.head)), max(last, verdict))
