"""Turns what was kept of a log into suspects."""

from collections.abc import Mapping, Sequence

import numpy as np

from firstfault.core.findings import MAX_TEXT
from firstfault.streams.passages import Section
from firstfault.streams.rules.ruleset import RuleSet
from firstfault.streams.suspects.cues import CUES
from firstfault.streams.suspects.keeper import Keeper, runs
from firstfault.streams.suspects.shapes import shape
from firstfault.streams.suspects.sheet import read_sheet
from firstfault.streams.suspects.suspect import Suspect
from firstfault.streams.suspects.tracebacks import chains

_STRENGTH = {"cause": 6.0, "symptom": 1.0, "wrapper": -2.0, "harmless": -8.0}


def rank(
    keeper: Keeper,
    seen: Mapping[int, int],
    sections: Sequence[Section],
    rules: RuleSet,
    passing: frozenset[int],
) -> list[Suspect]:
    kept = list(runs(keeper))
    if not kept:
        return []
    sheet = read_sheet(kept, rules)
    scores = (sheet.cues * np.array([cue.level for cue in CUES])).max(axis=1) + 0.0
    scores -= 3.5 * sheet.has("exit", "relay", "trace", "warning") + 99 * sheet.blank
    for row, rule in sheet.rules.items():
        scores[row] += _STRENGTH[rule.strength]
    blocks = {chain.head: (chain.first, chain.last) for chain in chains(sheet)}
    scores[list(blocks)] += 3
    for row in (scores > 0).nonzero()[0]:
        scores[row] -= 8 * (shape(sheet.texts[row]) in passing)
    suspects = []
    for index in np.unique(sheet.sections).tolist():
        rows = (sheet.sections == index).nonzero()[0]
        row = int(rows[scores[rows].argmax()])
        if sheet.blank[row] or (sections[index].result == "success" and sheet.strength(row) != "cause"):
            continue
        first, last = blocks.get(row, (row, min(row + 3, int(rows[-1]))))
        block = {
            int(sheet.numbers[r]): sheet.texts[r].decode(errors="ignore") for r in range(first, last + 1)
        }
        line = int(sheet.numbers[row])
        suspects.append(
            Suspect(
                section=index,
                line=line,
                text=block[line][:MAX_TEXT],
                lines=(min(block), max(block)),
                block=tuple(block.items()),
                score=float(1 / (1 + np.exp(2 - scores[row] / 2))),
            )
        )
    return sorted(suspects, key=lambda s: (sections[s.section].result == "success", -s.score))
