"""Fixed points that are added to a candidate's learned score.

They hold what old public logs cannot teach. Training takes them as given, so new rules and a team's own
count without training again.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from firstfault.core.identity import FAILED
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.passages import Section
from firstfault.streams.diagnose.ranking.blocks import Blocks
from firstfault.streams.diagnose.ranking.cues import bits
from firstfault.streams.diagnose.ranking.line_table import LineTable
from firstfault.streams.diagnose.ranking.overruling import Ground, Overruling
from firstfault.streams.diagnose.ranking.reasons import is_hollow
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.ranking.survival import Survival
from firstfault.streams.diagnose.ranking.traits import ALARM, PLAYED_DOWN
from firstfault.streams.diagnose.rules.ruleset import Rule, RuleSet

# A job that prints one of these has hardly ever failed of something else.
_DECISIVE_CATEGORIES = frozenset(
    {"gpu_oom", "gpu_fault", "host_oom", "disk_full", "collective", "dataloader_crash", "checkpoint_missing"}
    | {"loss_nan", "loss_diff", "approval_missing", "kpi_regression", "merge_conflict", "runner_lost", "hang"}
)
_SPECIFIC_CATEGORIES = ("network", "dependency", "workflow_config")
_STRUCTURED = bits("compile", "link", "crash", "failed_test", "assertion", "exception", "lint", "annotation")
_REASON = lazy_regex(rb".{40,}?: [A-Za-z]+(?: [^ ]+){3}")
_TOTAL = lazy_regex(rb"=+ .*\d failed|FAILED \(")  # pytest's and unittest's
_LIST_ENTRY = lazy_regex(rb"\d+[.)] ")
_RELAYED = bits("annotation", "relay")
_RECOVERED = bits("recovered")
_REPORTED = _STRUCTURED | bits("heading", "numbered", "cross", "located", "patch", "stalled", "trace")


class Preference(NamedTuple):
    reason: str
    points: float


_TEAM = Preference("one of the team's rules knows it as a cause", 8)
_DECISIVE = Preference("a rule knows it as a fault that ends a job", 5)
_ONLY_TRACE = Preference("it is all that the log shows of a process's death", 3)
_OWN_REASON = Preference("this wrapper gives a reason, and nothing else does", 3)
_TRACEBACK = Preference("it belongs to a Python traceback", 1.5)
_FATAL = Preference("a rule knows it as a compiler's error or a crash", 1.5)
_SPECIFIC = Preference("a rule knows it as a fault of the network, a package or the workflow", 1)
_BESIDE_TESTS = Preference("it is a command's or a logger's complaint in a step where tests failed", -2)
_BEFORE_REPORTS = Preference("it is an exception that was printed before any test's report", -3)
_AFTER_REPORTS = Preference("it was raised after the tests had failed", -4)
_LAST_WORD = Preference("the step survived a traceback, and ended on this", 2)
_SYMPTOM = Preference("causes go before symptoms", -2)
_WRAPPER = Preference("wrappers go last", -2)
_HARMLESS = Preference("a rule knows it as harmless", -2)
_VICTIM = Preference("it follows from another process's failure", -4)
_OVERRULED: dict[Ground, Preference] = {
    "survived": Preference("the program went on, and died of another exception", -4),
    "ignored": Preference("Python ignored it, in a destructor or at exit", -4),
    "left_wanting": Preference("it misses a file after an earlier program died", -4),
    "secondhand": Preference("it only reports the failure of a process whose own error is shown", -8),
    "restarted": Preference("the program was started again, and died of another exception", -10),
}
_EARLIER_RUN = Preference("it is from an earlier run that wrote to the same file", -12)
_GAVE_WAY = Preference("the program went on, and ended on something else", -10)
_PROBE = Preference("it comes from a test of what the compiler can do", -10)
_RAN_ON = Preference("the step went on until its time limit", -7)
_MILD = Preference("its logger calls it no error, and a real one follows", -4)
_HOLLOW = Preference("it does not say what went wrong", -6)
_OUTLIVED = Preference("the step went on quietly, and ran into other trouble", -3)
_STOPPED_LATER = Preference("the step went on quietly, until it was killed or crashed", -7)
_RETOLD = Preference("it is in the launcher's closing table", -4)
_UNREMARKABLE = Preference("it sounds no alarm, unlike an error that passing runs lack", -4)
_BYSTANDER = Preference("it is not in the step that failed", -4)
LONE = Preference("it is a lone line in a step that is still running", -4)
_TEAM_HARMLESS = Preference("one of the team's rules knows it as harmless", -12)
_PASSING = Preference("passing runs print it too", -12)


def is_decisive(rule: Rule | None, rules: RuleSet) -> bool:
    if rule is None or rule.strength != "cause":
        return False
    return rule.category in _DECISIVE_CATEGORIES or rule.name in rules.team_names


class Judge:
    """Says which preferences apply to the candidates of one table."""

    def __init__(
        self,
        table: LineTable,
        blocks: Blocks,
        sections: Sequence[Section],
        passing: frozenset[int],
        started: int,
    ) -> None:
        self._table, self._blocks, self._rules, self._passing = table, blocks, table.ruleset, passing
        self._started = int(table.numbers.searchsorted(started))
        self._results = [section.result for section in sections]
        self._any_failed = not FAILED.isdisjoint(self._results)
        self.survival = Survival(table, blocks, sections, self._passes)
        self._overruling = Overruling(table, blocks, self.survival, self._passes)
        self._explained = table.last_by_section(sorted({*table.rules, *blocks.raised}), self._explains)
        self._tested = set(table.sections[table.rows_with("failed_test")].tolist())
        totals = [row for row, rule in table.rules.items() if rule.name == "test.summary"]
        totals = [row for row in totals if _TOTAL.match(table.words[row])]
        self._test_totals = dict(zip(table.sections[totals].tolist(), totals, strict=True))
        self._last_crash = max(
            (row for row, rule in table.rules.items() if rule.name == "crash.signal"), default=0
        )
        self._retold = self._launcher_summaries()

    def preferences(self, row: int, head: int) -> list[Preference]:
        """A cause counts on any line of a block. The block is a symptom or wrapper only if its head is."""
        section = self._table.section_of[row]
        found = self._for_cause(row, head) or self._for_lesser(head, explained=section in self._explained)
        result = self._results[section]
        witnessed = head in self._overruling.witnessed
        if not witnessed and (overruled := self._overruled(head, section, found)):
            found = [overruled]
        elif head in self._blocks.raised:
            found.append(_TRACEBACK)
        elif result == "running" and not self._table.marks[head] & _STRUCTURED:
            found += [LONE] if all(points < 0 for _, points in found) else []
        if not found and not witnessed:
            found = self._for_remark(row, head, section)
        if self._is_stray(head, section) and not witnessed and _DECISIVE not in found and _TEAM not in found:
            found.append(_BEFORE_REPORTS)
        found += self._for_ending(row, head, section)
        if row in self._retold and row not in self._blocks.chains:
            found.append(_RETOLD)
        is_troubled = section in self.survival.last_trouble
        if self._passing and is_troubled and self._is_plain(row) and self._is_plain(head):
            found.append(_UNREMARKABLE)
        if self._any_failed and result not in FAILED:
            found.append(_BYSTANDER)
        if self._passes(head):
            found.append(_PASSING)
        return found

    def _for_ending(self, row: int, head: int, section: int) -> Iterator[Preference]:
        if head in self._blocks.raised and head > self._test_totals.get(section, head):
            yield _AFTER_REPORTS
        if self.survival.is_last_word(row):
            yield _LAST_WORD
        if self._is_hollow(head):
            yield _HOLLOW

    def _overruled(self, head: int, section: int, found: list[Preference]) -> Preference | None:
        """What came after an error can outweigh all that speaks for it, except a team's rule."""
        table, survival, ground = self._table, self.survival, self._overruling.grounds.get(head)
        last = survival.last_trouble.get(section, 0)
        if head < self._started <= last:
            return _EARLIER_RUN
        is_error = head in self._blocks.raised or not self._is_plain(head) or table.marks[head] & _RECOVERED
        is_a_reason = head in self._blocks.verdicts and ground != "secondhand"
        if not is_error or _TEAM in found or is_a_reason:
            return None
        if survival.is_probe(head):
            return _PROBE
        if survival.gave_way(head):
            return _GAVE_WAY
        # A fault that ends most jobs yields only to clear signs that this one went on.
        is_firm = found and not survival.recovered(head) and not survival.worked_on(head)
        if ground and not (ground == "survived" and is_firm):
            return _OVERRULED[ground]
        if section in survival.timed_out and _DECISIVE not in found:
            return _RAN_ON if survival.outlived(head) else None
        is_remark = head not in self._blocks.raised and not table.marks[head] & _REPORTED & ~bits("exception")
        is_mild = is_remark and head < last and table.is_mild(head) and not table.is_mild(last)
        return _MILD if is_mild and _DECISIVE not in found else None

    def _for_cause(self, row: int, head: int) -> list[Preference]:
        rule = self._table.rules.get(row)
        if rule is None or rule.strength != "cause":
            return []
        if rule.name in self._rules.team_names:
            return [_TEAM]
        if rule.category in _DECISIVE_CATEGORIES:
            shrugged_off = head not in self._blocks.raised and self._table.marks[row] & PLAYED_DOWN
            # A search for the largest batch runs out of memory on purpose, and then trains.
            probed = (
                rule.category == "gpu_oom"
                and self.survival.went_on(row)
                and self._table.section_of[row] not in self.survival.stopped
                and not self._table.marks[row] & _STRUCTURED
            )
            return [] if shrugged_off or probed else [_DECISIVE]
        if (
            rule.category == "compile_error"
            and self.survival.went_on(row)
            and row < self._last_crash < self._table.span(row)[1]
        ):
            return []  # a feature check's error: what was built has run
        return [_FATAL] if rule.category in ("compile_error", "crash") else []

    def _is_hollow(self, head: int) -> bool:
        """Frames with no header and no exception only show where some thread stood."""
        if (chain := self._blocks.chains.get(head)) and self._table.words[head].startswith(b'File "'):
            return self._table.words[chain.first].startswith(b'File "')
        return head not in self._blocks.pytest_reports and is_hollow(self._table, head)

    def _is_stray(self, head: int, section: int) -> bool:
        """Tests that pass print the exceptions that they provoke. A failed one's is under its header."""
        is_plain_exception = self._table.marks[head] & _STRUCTURED == bits("exception")
        return is_plain_exception and head < self._blocks.first_reports.get(section, 0)

    def _for_lesser(self, head: int, *, explained: bool) -> list[Preference]:
        rule = self._table.rules.get(head)
        if rule is None and self._table.marks[head] & _RELAYED == _RELAYED:
            return [] if self._gives_a_reason(head) else [_WRAPPER]
        if rule is None or rule.strength == "cause":
            return []
        if rule.strength == "harmless":
            return [_TEAM_HARMLESS if rule.name in self._rules.team_names else _HARMLESS]
        if rule.name == "wrapper.exit_status" and self.survival.ended_quietly(self._table.section_of[head]):
            return [_ONLY_TRACE]
        if rule.strength == "wrapper":
            return [_OWN_REASON if not explained and self._gives_a_reason(head) else _WRAPPER]
        if rule.category in _DECISIVE_CATEGORIES or rule.category == "crash":
            return [_VICTIM if explained else _ONLY_TRACE]
        return [_SYMPTOM] if explained else []

    def _for_remark(self, row: int, head: int, section: int) -> list[Preference]:
        """Tests, compilers and linters go on after an error that fails the step. Other programs stop."""
        marks, rule = self._table.marks[row], self._table.rules.get(row)
        if self.survival.went_on(head):
            if row != head or marks & _REPORTED or self._blocks.opening(head) != head:
                return []
            return [_STOPPED_LATER if section in self.survival.stopped else _OUTLIVED]
        is_aside = self._table.is_logged(row) or (rule and rule.name == "exception.file_missing")
        if is_aside and section in self._tested and row == head:
            return [] if marks & _REPORTED or self._blocks.opening(head) != head else [_BESIDE_TESTS]
        is_specific = rule and rule.strength == "cause" and rule.category in _SPECIFIC_CATEGORIES
        # An entry in a checker's list, such as a dead link, is no fault of the job's own.
        is_minor = marks & PLAYED_DOWN or _LIST_ENTRY.match(self._table.words[row])
        # Tests provoke such errors on purpose.
        return [_SPECIFIC] if is_specific and not is_minor and section not in self._tested else []

    def _gives_a_reason(self, row: int) -> bool:
        """Build tools such as Maven put a plugin's whole message after their own."""
        table = self._table
        return (
            not table.marks[row] & bits("exit", "exception") and _REASON.match(table.words[row]) is not None
        )

    def _passes(self, row: int) -> bool:
        return bool(self._passing) and shape(self._table.texts[row]) in self._passing

    def _is_plain(self, row: int) -> bool:
        return not self._table.marks[row] & (ALARM | _REPORTED) and row not in self._table.rules

    def _launcher_summaries(self) -> set[int]:
        """Return the rows of torchrun's closing tables, which look like a test runner's list of failures."""
        table, rows = self._table, set[int]()
        for row, rule in table.rules.items():
            if rule.name == "launcher.failed" and table.words[row].rstrip().endswith(b"ChildFailedError:"):
                summary = range(row + 2, table.run(row)[1])
                rows.update(takewhile(lambda inside: not table.words[inside].startswith(b"===="), summary))
        return rows

    def _explains(self, row: int) -> bool:
        """Say whether a known or raised error could have taken other processes down."""
        rule, is_structured = self._table.rules.get(row), self._table.marks[row] & _STRUCTURED
        if rule and not (rule.strength == "cause" and (is_structured or is_decisive(rule, self._rules))):
            return False
        return not self._passes(row) and not self.survival.gave_way(self._blocks.head(row))
