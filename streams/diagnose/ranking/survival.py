"""Tells from what followed an error whether the program survived it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.passages import Section
from firstfault.streams.diagnose.ranking.blocks import Blocks
from firstfault.streams.diagnose.ranking.cues import bits
from firstfault.streams.diagnose.ranking.line_table import LineTable
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.ranking.traits import ALARM, LOUD, PLAYED_DOWN, SUMMARY
from firstfault.streams.diagnose.rules.categories import FATAL

_QUIET_LINES = 15  # without an alarm, after which a step has evidently gone on
_WORK_LINES = 5  # alike but for their numbers, which cleaning up after a crash does not print
_CLOSING_LINES = 8
_PROBE_REACH = 6
_TIME_LIMIT_STATUS = 124
_STOPPING_STATUSES = {124, 134, 137, 139, 143, 241, 245, 247, 250}  # a time limit, or a signal
# Tests, compilers and linters go on after an error that fails the step, and so does a dead process's parent.
_LASTING = bits("compile", "link", "crash", "failed_test", "lint", "heading", "numbered", "cross", "located")
_ENDING = bits("exit", "stalled", "time_limit")
_LASTING_CATEGORIES = ("test_failure", "loss_nan", "loss_diff", "kpi_regression", "approval_missing", "lint")
_LASTING_STATES = ("disk_full", "timeout", "hang")
_IGNORED = lazy_regex(rb"\] Error \d+ \(ignored\)")
# What a test runner prints after a test's own output.
_VERDICT = lazy_regex(
    rb"(?:(?P<passed>PASSED|XFAIL|ok)|FAILED|FAIL|ERROR)(?: +\[ *\d+%\])?$|(?P<ok>\[ +OK \] )"
)
_AFTERWORD = SUMMARY | bits("command", "ruler", "warning", "timing", "bare", "tidying", "advice")
_ROUTINE = bits("passed", "none_failed", "progress", "frame", "source", "secondhand")
_COMPLAINT = bits("wrong", "negation", "request", "unable", "refused", "fatal", "error_label", "error_level")


class Survival:
    def __init__(
        self, table: LineTable, blocks: Blocks, sections: Sequence[Section], passes: Callable[[int], bool]
    ) -> None:
        """`passes` says of a row whether passing runs print it too."""
        self._table, self._blocks, self._sections, self._passes = table, blocks, sections, passes
        self.stopped = {i for i, s in enumerate(sections) if (s.exit_code or 0) in _STOPPING_STATUSES}
        self.timed_out = {
            index
            for index, section in enumerate(sections)
            if section.result == "timeout" or section.exit_code == _TIME_LIMIT_STATUS
        } | set(table.sections[table.rows_with("time_limit")].tolist())
        alarms = sorted({*(table.cues & ALARM).nonzero()[0].tolist(), *table.rules})
        self._recoveries = set(table.rows_with("recovered"))
        self.last_trouble = table.last_by_section(alarms, self._is_trouble)
        self._last_error = table.last_by_section(alarms, self._is_new_error)
        self._quiet = self._quiet_stretches(alarms)
        self._resumed = {
            index: row
            for row, index in zip(self._quiet, table.sections[self._quiet].tolist(), strict=True)
            if index in self.stopped or row <= self.last_trouble.get(index, 0)
        }
        self._working = self._last_work()
        self._forgiving = [row for row in table.rows_with("excused") if _IGNORED.search(table.words[row])]
        self._probes = table.rows_with("probe")
        self._configured = table.rows_with("configured")
        self._verdicts = [
            row
            for row in table.rows_with("passed", "failed", "failed_test", "error_level", "excused")
            if table.marks[row] & bits("failed_test") or _VERDICT.match(table.words[row])
        ]
        self._last_words = {index: self._last_word(index) for index in set(table.section_of)}

    def went_on(self, row: int) -> bool:
        """Say whether a quiet stretch lies between a row and its step's last trouble, or its being killed."""
        return row < self._resumed.get(self._table.section_of[row], 0)

    def ended_quietly(self, section: int) -> bool:
        return section in self.stopped and self.last_trouble.get(section, -1) < self._resumed.get(section, 0)

    def outlived(self, head: int) -> bool:
        """Say whether the program visibly went on after this error, whatever became of it later."""
        if self.is_probe(head):
            return True
        if self._lasts(head):
            return False
        ran_to_its_limit = self._table.section_of[head] in self.timed_out and head not in self._blocks.raised
        went_on = self.recovered(head) or self.worked_on(head) or self._passed_anyway(head)
        return ran_to_its_limit or went_on or self._fell_quiet(head)

    def gave_way(self, head: int) -> bool:
        """Say whether the program outlived this error, and went on to another or to a last word."""
        table, section, end = self._table, self._table.section_of[head], self._ends(head)[1]
        if self._lasts(head):
            return False
        recovered, worked_on, was_logged = self.recovered(head), self.worked_on(head), self._was_logged(head)
        was_handled = ((recovered or worked_on) and was_logged) or self._passed_anyway(head)
        if was_handled and self._last_error.get(section, 0) > end + 1:
            return True
        last = self._last_words[section]
        if last is None or last <= end + 1:
            return False
        # A closing "evaluation failed" or "no results found" may well be about this very error.
        if table.marks[last] & bits("failed", "missing"):
            return recovered and was_logged
        if recovered or worked_on:
            return True
        if head not in self._blocks.raised:
            return self._is_slighter(head, last) and self._fell_quiet(head)
        if not was_logged or not self._complains(last):
            return False
        is_fatal = table.marks[last] & bits("fatal", "tools_error") and not self._blocks.chains[head].uncaught
        return self._fell_quiet(head) or (bool(is_fatal) and last > end + 2)

    def is_last_word(self, row: int) -> bool:
        """Say whether a step ended on this row, after a traceback that it survived."""
        if row != self._last_words[self._table.section_of[row]]:
            return False
        start, _ = self._table.span(row)
        return any(start <= head < row and self.gave_way(head) for head in self._blocks.raised)

    def recovered(self, head: int) -> bool:
        """A handler says beside the error that it goes on, as in "falling back to"."""
        table, (first, last) = self._table, self._ends(head)
        if self._recoveries.isdisjoint(range(first - 1, last + 4)):
            return False
        start, stop = table.run(head)
        is_traceback = head in self._blocks.raised
        above = [first - 1] if is_traceback and self._was_logged(head) else []
        below = [row for row in range(last + 1, min(last + 4, stop)) if table.lengths[row]][:1]
        # A traceback's own message may advise a retry. It has not made one.
        near = [*above, *below] if is_traceback else [head, *below]
        return any(row >= start and row in self._recoveries for row in near)

    def worked_on(self, head: int) -> bool:
        table = self._table
        return self._ends(head)[1] < self._working.get((table.section_of[head], table.speaker(head)), 0)

    def is_probe(self, head: int) -> bool:
        """CMake, Meson and configure compile small programs to see what fails. make may ignore a failure."""
        table = self._table
        if not table.marks[head] & bits("compile", "link", "failed_test", "lint"):
            return False
        if _any_between(self._forgiving, head, self._last_error.get(self._table.section_of[head], 0)):
            return True
        if b"CMake Error" in table.words[head]:
            return False
        return _any_between(self._probes, head - _PROBE_REACH - 1, head + 1) or _any_between(
            self._configured, head, min(head + _PROBE_REACH + 1, table.span(head)[1])
        )

    def _ends(self, head: int) -> tuple[int, int]:
        chain = self._blocks.chains.get(head)
        return (chain.first, chain.last) if chain else (head, head)

    def _lasts(self, head: int) -> bool:
        table, rule = self._table, self._table.rules.get(head)
        if rule and (
            rule.strength in ("symptom", "wrapper")
            or rule.category in _LASTING_CATEGORIES + _LASTING_STATES
            or rule.name in table.ruleset.team_names
        ):
            return True
        if head not in self._blocks.raised and table.marks[head] & (_LASTING | _ENDING | bits("assertion")):
            return True
        return self._blocks.opening(head) != head

    def _is_slighter(self, error: int, last_word: int) -> bool:
        """A request that failed may be a logger's or a tracker's, and blaming it would excuse the step."""
        table, rule = self._table, self._table.rules.get(error)
        if last_word < self.last_trouble.get(self._table.section_of[error], 0):
            return False
        if rule and rule.category in FATAL | {"merge_conflict"}:
            return False
        is_request = rule is not None and rule.transient and table.is_logged(error)
        return is_request or bool(table.marks[last_word] & bits("wrong"))

    def _passed_anyway(self, head: int) -> bool:
        """Tests provoke errors on purpose. A runner that shows their output then says that they passed."""
        later = bisect_right(self._verdicts, head)
        if later == len(self._verdicts) or self._verdicts[later] >= self._table.span(head)[1]:
            return False
        verdict = _VERDICT.match(self._table.words[self._verdicts[later]])
        return bool(verdict and verdict.lastgroup)

    def _was_logged(self, head: int) -> bool:
        if head not in self._blocks.raised or not self._blocks.chains[head].uncaught:
            return True
        first, kinds = self._ends(head)[0], ALARM | bits("wrong", "negation", "trouble", "recovered")
        return first > self._table.run(head)[0] and bool(self._table.marks[first - 1] & kinds)

    def _fell_quiet(self, head: int) -> bool:
        """Where several processes print, the lines that follow may all be the others'."""
        table, last, stop = self._table, self._ends(head)[1], self._table.span(head)[1]
        if speaker := table.speaker(head):
            own = [row for row in range(last + 1, stop) if table.speaker(row) == speaker]
            return sum(not table.marks[row] & ALARM and not table.indents[row] for row in own) > _QUIET_LINES
        return _any_between(self._quiet, head, stop)

    def _last_work(self) -> dict[tuple[int, bytes], int]:
        """By section and speaker, return the last row from which several lines of work follow."""
        table, found = self._table, dict[tuple[int, bytes], int]()
        counts: Counter[tuple[tuple[int, bytes], int]] = Counter()
        for row in reversed(table.rows_with("work")):
            key = table.section_of[row], table.speaker(row)
            if key not in found and not table.marks[row] & ALARM and not table.indents[row]:
                kind = key, shape(table.words[row])
                counts[kind] += 1
                if counts[kind] == _WORK_LINES:
                    found[key] = row
        return found

    def _quiet_stretches(self, alarms: Sequence[int]) -> list[int]:
        """Return the first row of each. A traceback's frames sound no alarm, but are not quiet either."""
        table, starts = self._table, []
        rows = sorted({*alarms, *self._blocks.chains})
        places = zip(rows, table.numbers[rows].tolist(), table.sections[rows].tolist(), strict=True)
        for (row, number, index), (_, next_number, next_index) in pairwise([*places, (0, 0, -1)]):
            until = next_number if next_index == index else self._sections[index].last_line
            if until - number > _QUIET_LINES and row + 1 < table.span(row)[1]:
                starts.append(row + 1)
        return starts

    def _last_word(self, section: int) -> int | None:
        """Find the sentence that a step ends on, if it is neither routine nor part of a traceback."""
        table = self._table
        start, stop = table.sections.searchsorted([section, section + 1]).tolist()
        closing = [row for row in range(max(start, stop - 3 * _CLOSING_LINES), stop) if table.lengths[row]]
        said = []
        for row in reversed(closing[-_CLOSING_LINES:]):
            marks, words = table.marks[row], table.words[row]
            if row in self._blocks.chains or table.indents[row] or table.strength(row) == "symptom":
                break
            if marks & _AFTERWORD or table.strength(row) in ("wrapper", "harmless"):
                continue
            if row > start and shape(words) == shape(table.words[row - 1]):
                break
            is_routine = marks & _ROUTINE or table.is_mild(row)
            if len(words.split()) > 2 and (self._complains(row) or not is_routine):
                said.append(row)
        return next(filter(self._complains, said), said[0] if said else None)

    def _complains(self, row: int) -> bool:
        return bool(self._table.marks[row] & _COMPLAINT) and not self._table.marks[row] & bits("secondhand")

    def _is_new_error(self, row: int) -> bool:
        table, marks = self._table, self._table.marks[row]
        if row not in self._blocks.raised and (row not in table.rules or row in self._blocks.chains):
            return False
        if table.strength(row) == "wrapper" or marks & (SUMMARY | bits("secondhand", "tidying")):
            return False
        return self._is_trouble(row) and not self.recovered(row)

    def _is_trouble(self, row: int) -> bool:
        marks, strength = self._table.marks[row], self._table.strength(row)
        sounds_so = strength == "symptom" or (not strength and marks & (LOUD | bits("patch")))
        gave_up = strength == "wrapper" and not marks & bits("exit") and self._follows_a_complaint(row)
        gave_up |= row in self._blocks.raised
        is_error = strength == "cause" or gave_up or (sounds_so and not marks & SUMMARY)
        return bool(is_error) and not marks & PLAYED_DOWN and not self._passes(row)

    def _follows_a_complaint(self, wrapper: int) -> bool:
        """A build tool that gives up right after a mild complaint shows that it was not so mild."""
        above = self._table.marks[max(wrapper - 3, self._table.run(wrapper)[0]) : wrapper]
        return any(marks & ALARM and not marks & SUMMARY for marks in above)


def _any_between(rows: Sequence[int], low: int, high: int) -> bool:
    """Say whether any of the sorted rows is above `low` and below `high`."""
    return bisect_right(rows, low) < bisect_left(rows, high)
