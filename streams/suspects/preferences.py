"""Fixed points that are added to a candidate's learned score.

They hold what old public logs cannot teach. Training takes them as given, so new rules and a team's own
count without training again.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from firstfault.core.identity import FAILED
from firstfault.streams.passages import Section
from firstfault.streams.rules.ruleset import Rule, RuleSet
from firstfault.streams.suspects.blocks import Blocks
from firstfault.streams.suspects.cues import bits
from firstfault.streams.suspects.shapes import shape
from firstfault.streams.suspects.sheet import Sheet

# A job that prints one of these has hardly ever failed of something else.
_DECISIVE_CATEGORIES = frozenset(
    {"gpu_oom", "gpu_fault", "host_oom", "disk_full", "collective", "dataloader_crash", "checkpoint_missing"}
    | {"loss_nan", "loss_diff", "approval_missing", "kpi_regression", "merge_conflict", "runner_lost", "hang"}
)
_STRUCTURED = bits("compile", "link", "crash", "failed_test", "assertion", "exception", "lint", "annotation")
_REASON = re.compile(rb".{40,}?: [A-Za-z]+(?: [^ ]+){3}")
_SURVIVAL_LINES = 40


class Preference(NamedTuple):
    reason: str
    points: float


_TEAM = Preference("one of the team's rules knows it as a cause", 8)
_DECISIVE = Preference("a rule knows it as a fault that ends a job", 5)
_ONLY_TRACE = Preference("it is all that the log shows of a process's death", 3)
_OWN_REASON = Preference("this wrapper gives a reason, and nothing else does", 3)
_TRACEBACK = Preference("it belongs to a Python traceback", 1.5)
_FATAL = Preference("a rule knows it as a compiler's error or a crash", 1.5)
_SYMPTOM = Preference("causes go before symptoms", -2)
_WRAPPER = Preference("wrappers go last", -2)
_HARMLESS = Preference("a rule knows it as harmless", -2)
_VICTIM = Preference("it follows from another process's failure", -4)
_SURVIVED = Preference("the program went on, and died of another exception", -4)
_LEFT_WANTING = Preference("it misses a file after an earlier program died", -4)
_BYSTANDER = Preference("it is not in the step that failed", -4)
LONE = Preference("it is a lone line in a step that is still running", -4)
_TEAM_HARMLESS = Preference("one of the team's rules knows it as harmless", -12)
_PASSING = Preference("passing runs print it too", -12)


def is_decisive(rule: Rule | None, rules: RuleSet) -> bool:
    if rule is None or rule.strength != "cause":
        return False
    return rule.category in _DECISIVE_CATEGORIES or rule.name in rules.team_names


class Judge:
    """Says which preferences apply to the candidates of one sheet."""

    def __init__(
        self,
        sheet: Sheet,
        blocks: Blocks,
        sections: Sequence[Section],
        rules: RuleSet,
        passing: frozenset[int],
    ) -> None:
        self._sheet, self._blocks, self._rules, self._passing = sheet, blocks, rules, passing
        self._results = [section.result for section in sections]
        self._any_failed = not FAILED.isdisjoint(self._results)
        self._explained = self._explained_sections()
        self._overruled = self._overruled_exceptions()

    def preferences(self, row: int, head: int, section: int) -> list[Preference]:
        """A cause counts on any line of a block. The block is a symptom or wrapper only if its head is."""
        found = self._for_cause(row, head) or self._for_lesser(head, explained=section in self._explained)
        result = self._results[section]
        overruled = self._overruled.get(head)
        if overruled is _LEFT_WANTING or (overruled and not found):
            found = [overruled]
        elif head in self._blocks.raised:
            found.append(_TRACEBACK)
        elif result == "running" and not self._sheet.marks[head] & _STRUCTURED:
            found += [LONE] if all(points < 0 for _, points in found) else []
        if self._any_failed and result not in FAILED:
            found.append(_BYSTANDER)
        if self._passes(head):
            found.append(_PASSING)
        return found

    def _for_cause(self, row: int, head: int) -> list[Preference]:
        rule = self._sheet.rules.get(row)
        if rule is None or rule.strength != "cause":
            return []
        if rule.name in self._rules.team_names:
            return [_TEAM]
        if rule.category in _DECISIVE_CATEGORIES:
            shrugged_off = head not in self._blocks.raised and self._sheet.marks[row] & bits(
                "warning", "excused"
            )
            return [] if shrugged_off else [_DECISIVE]
        return [_FATAL] if rule.category in ("compile_error", "crash") else []

    def _for_lesser(self, head: int, *, explained: bool) -> list[Preference]:
        rule = self._sheet.rules.get(head)
        if rule is None or rule.strength == "cause":
            return []
        if rule.strength == "harmless":
            return [_TEAM_HARMLESS if rule.name in self._rules.team_names else _HARMLESS]
        if rule.strength == "wrapper":
            return [_OWN_REASON if not explained and self._gives_a_reason(head) else _WRAPPER]
        if rule.category in _DECISIVE_CATEGORIES or rule.category == "crash":
            return [_VICTIM if explained else _ONLY_TRACE]
        return [_SYMPTOM] if explained else []

    def _gives_a_reason(self, row: int) -> bool:
        """Build tools such as Maven put a plugin's whole message after their own."""
        sheet = self._sheet
        return (
            not sheet.marks[row] & bits("exit", "exception") and _REASON.match(sheet.words[row]) is not None
        )

    def _passes(self, row: int) -> bool:
        return bool(self._passing) and shape(self._sheet.texts[row]) in self._passing

    def _explained_sections(self) -> set[int]:
        """Return the sections with an error that could have taken other processes down."""
        sheet = self._sheet
        causes = [
            row
            for row, rule in sheet.rules.items()
            if rule.strength == "cause" and (sheet.marks[row] & _STRUCTURED or is_decisive(rule, self._rules))
        ]
        causes += [row for row in self._blocks.raised if not sheet.strength(row)]
        return set(sheet.sections[[row for row in causes if not self._passes(row)]].tolist())

    def _overruled_exceptions(self) -> dict[int, Preference]:
        """Of two exceptions that one speaker printed far apart in a step, find the one that matters less."""
        sheet, blocks, overruled = self._sheet, self._blocks, dict[int, Preference]()
        own = [
            row
            for row in sorted(blocks.raised)
            if sheet.strength(row) in ("", "cause") and blocks.opening(row) == row and not self._passes(row)
        ]
        for first, later in pairwise(own):
            if sheet.span(first) != sheet.span(later) or sheet.speaker(first) != sheet.speaker(later):
                continue
            if sheet.words[later] == sheet.words[first]:  # a launcher's replay
                continue
            ran = sheet.numbers[blocks.chains[later].first] - sheet.numbers[blocks.chains[first].last]
            if sheet.words[later].startswith(b"FileNotFoundError") and self._ended_its_process(first):
                overruled[later] = _LEFT_WANTING
            elif ran >= _SURVIVAL_LINES:
                start = sheet.span(first)[0]
                overruled |= {row: _SURVIVED for row in own if start <= row <= first}
        return overruled

    def _ended_its_process(self, raised: int) -> bool:
        """A traceback that a handler logged starts at the handler's frame, not at the program's."""
        opening = self._blocks.chains[raised].first
        outermost = self._sheet.words[min(opening + 1, raised)]
        return outermost.rstrip().endswith((b"in <module>", b"in _run_module_as_main"))
