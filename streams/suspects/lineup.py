"""Lines up the candidates of a log, each with its features and the preferences that apply to it.

Preferences are fixed points beside the learned score. They hold what old public logs cannot teach, and
training takes them as given, so that new rules and a team's own count without training again.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firstfault.core.identity import FAILED
from firstfault.streams.passages import Section
from firstfault.streams.rules.ruleset import Rule, RuleSet
from firstfault.streams.suspects.blocks import Blocks
from firstfault.streams.suspects.cues import bits
from firstfault.streams.suspects.features import candidates, describe
from firstfault.streams.suspects.keeper import Run
from firstfault.streams.suspects.model import Features
from firstfault.streams.suspects.shapes import shape
from firstfault.streams.suspects.sheet import Floats, Sheet, read_sheet
from firstfault.streams.suspects.tracebacks import chains
from firstfault.streams.suspects.traits import Traits, read_traits

# A job that prints one of these has hardly ever failed of something else.
DECISIVE = frozenset(
    {"gpu_oom", "gpu_fault", "host_oom", "disk_full", "collective", "dataloader_crash", "checkpoint_missing"}
    | {"loss_nan", "loss_diff", "approval_missing", "kpi_regression", "merge_conflict", "runner_lost", "hang"}
)
_REASON = re.compile(rb"^.{40,}?: [A-Za-z]+(?: [^ ]+){3}")
_STRUCTURED = bits("compile", "link", "crash", "failed_test", "assertion", "exception", "lint", "annotation")


class Preference(NamedTuple):
    reason: str
    points: float


_DECISIVE = Preference("a rule knows it as a fault that ends a job", 5)
_TEAM = Preference("one of the team's rules knows it as a cause", 8)
_TRACEBACK = Preference("it belongs to a Python traceback", 1.5)
_FATAL = Preference("a rule knows it as a compiler's error or a crash", 1.5)
_VICTIM = Preference("it follows from another process's failure", -4)
_ONLY_TRACE = Preference("it is all that the log shows of a process's death", 3)
_SYMPTOM = Preference("causes go before symptoms", -2)
_WRAPPER = Preference("wrappers go last", -2)
_OWN_REASON = Preference("this wrapper gives a reason, and nothing else does", 3)
_HARMLESS = Preference("a rule knows it as harmless", -2)
_TEAM_HARMLESS = Preference("one of the team's rules knows it as harmless", -12)
_PASSING = Preference("passing runs print it too", -12)
_BYSTANDER = Preference("it is not in the step that failed", -4)
LONE = Preference("it is a lone line in a step that is still running", -4)


class Knowledge(NamedTuple):
    rules: RuleSet
    seen: Mapping[int, int]  # how often the log printed each shape
    passing: frozenset[int]


@dataclass
class Lineup:
    sheet: Sheet
    traits: Traits
    blocks: Blocks
    rows: list[int]  # the candidates
    heads: list[int]  # for each, the row that speaks for its block
    features: Features
    preferences: list[list[Preference]]

    @property
    def points(self) -> Floats:
        return np.array([sum([points for _, points in some]) for some in self.preferences], np.float32)


def line_up(runs: Sequence[Run], sections: Sequence[Section], knowledge: Knowledge) -> Lineup | None:
    """Return None where no line is worth scoring."""
    if not runs:
        return None
    sheet = read_sheet(runs, knowledge.rules)
    found = chains(sheet)
    traits = read_traits(sheet, found)
    places = candidates(sheet, traits, found)
    if not len(places):
        return None
    rows: list[int] = traits.rows[places].tolist()
    blocks = Blocks(sheet, found)
    heads = [blocks.head(row) for row in rows]
    shapes = [shape(sheet.texts[row]) for row in rows]
    raised = {chain.head for chain in found}
    features = describe(
        sheet,
        traits,
        places,
        heads=np.array([row in raised for row in rows]),
        shapes=shapes,
        seen=knowledge.seen,
        sections=sections,
    )
    any_failed = any(section.result in FAILED for section in sections)
    explained = _explained_sections(sheet, raised, knowledge)
    preferences = []
    for row, head, index in zip(rows, heads, sheet.sections[rows].tolist(), strict=True):
        some = _by_rule(sheet.rules.get(row), sheet.rules.get(head), knowledge.rules, index in explained)
        result = sections[index].result
        if some == [_WRAPPER] and index not in explained and _gives_a_reason(sheet, head):
            some = [_OWN_REASON]
        if head in raised:
            some.append(_TRACEBACK)
        elif result == "running" and not sheet.marks[head] & _STRUCTURED and not any(p > 0 for _, p in some):
            some.append(LONE)
        if any_failed and result not in FAILED:
            some.append(_BYSTANDER)
        if knowledge.passing and shape(sheet.texts[head]) in knowledge.passing:
            some.append(_PASSING)
        preferences.append(some)
    return Lineup(sheet, traits, blocks, rows, heads, features, preferences)


def is_decisive(rule: Rule | None, rules: RuleSet) -> bool:
    return bool(
        rule and rule.strength == "cause" and (rule.category in DECISIVE or rule.name in rules.team_names)
    )


def _explained_sections(sheet: Sheet, raised: set[int], knowledge: Knowledge) -> set[int]:
    """Return the sections with an error that could have taken other processes down."""
    causes = [
        row
        for row, rule in sheet.rules.items()
        if is_decisive(rule, knowledge.rules) or (rule.strength == "cause" and sheet.marks[row] & _STRUCTURED)
    ]
    causes += [row for row in raised if not sheet.strength(row)]
    return {int(sheet.sections[row]) for row in causes if shape(sheet.texts[row]) not in knowledge.passing}


def _gives_a_reason(sheet: Sheet, row: int) -> bool:
    """Build tools such as Maven put a plugin's whole message after their own."""
    return _REASON.search(sheet.words[row]) is not None and not sheet.marks[row] & bits("exit", "exception")


def _by_rule(own: Rule | None, head: Rule | None, rules: RuleSet, explained: bool) -> list[Preference]:
    """A cause counts on any line of a block. The block is a symptom or wrapper only if its head is."""
    if own and own.strength == "cause":
        if is_decisive(own, rules):
            return [_TEAM if own.name in rules.team_names else _DECISIVE]
        if own.category in ("compile_error", "crash"):
            return [_FATAL]
    if head is None or head.strength == "cause":
        return []
    if head.strength == "symptom":
        if head.category in DECISIVE or head.category == "crash":
            return [_VICTIM if explained else _ONLY_TRACE]
        return [_SYMPTOM] if explained else []
    if head.strength == "harmless":
        return [_TEAM_HARMLESS if head.name in rules.team_names else _HARMLESS]
    return [_WRAPPER]
