"""Of two errors in one step, finds the one that matters less."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal

from firstfault.streams.diagnose.ranking.blocks import Blocks
from firstfault.streams.diagnose.ranking.cues import bits
from firstfault.streams.diagnose.ranking.line_table import LineTable
from firstfault.streams.diagnose.ranking.reasons import is_hollow
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.ranking.survival import Survival
from firstfault.streams.diagnose.ranking.traits import PLAYED_DOWN, SUMMARY

_SURVIVAL_LINES = 40
_WITNESS_LINES = 300  # between a process's error and its parent's report of it
_COMPLAINT_LINES = 12  # the same for an error that is only a line
_NEAREST_ERRORS = 16
_REPEATED_LINES = 3  # different ones, printed before an error and again after it
_HEARSAY = bits("secondhand", "relay", "referral")
_TAKEN_DOWN = bits("secondhand", "relay", "failed_test", "crash")
_WRITERS_FAULTS = ("network", "crash", "host_oom", "disk_full", "compile_error")

Ground = Literal["ignored", "left_wanting", "survived", "restarted", "secondhand"]


class Overruling:
    """`grounds` holds the overruled errors by their heads. `witnessed` are those that others only report."""

    def __init__(
        self, table: LineTable, blocks: Blocks, survival: Survival, passes: Callable[[int], bool]
    ) -> None:
        self._table, self._blocks, self._survival = table, blocks, survival
        raised = [r for r in sorted(blocks.raised) if table.strength(r) in ("", "cause") and not passes(r)]
        ignored = [row for row in raised if self._line_above(row).startswith(b"Exception ignored ")]
        own = [row for row in raised if row not in ignored]
        self.grounds: dict[int, Ground] = dict.fromkeys(ignored, "ignored")
        self.grounds |= self._by_later_exceptions([row for row in own if blocks.opening(row) == row])
        self.grounds |= dict.fromkeys(self._left_wanting(), "left_wanting")
        self.witnessed: set[int] = set()
        reports = list(
            filter(self._is_hearsay, {*blocks.raised, *table.rows_with("exception", "secondhand")})
        )
        lines = table.rows_with("crash", "fatal", "error_label", "error_level") if reports else []
        errors = [row for row in own if row not in self.grounds and not self._is_hearsay(row)]
        errors += [row for row in lines if self._stands_alone(row) and not passes(row)]
        errors = sorted(row for row in errors if not survival.recovered(row) and not survival.worked_on(row))
        for report in reports:
            place = bisect_left(errors, report)
            nearest = errors[max(place - _NEAREST_ERRORS, 0) : place + _NEAREST_ERRORS]
            if causes := [row for row in nearest if self._may_explain(row, report)]:
                self.grounds[report] = "secondhand"
                self.witnessed.update(causes)

    def _is_hearsay(self, row: int) -> bool:
        """Say whether an exception only tells of another process's failure, or was raised over such a one."""
        table, chain = self._table, self._blocks.chains.get(row)
        rule = table.rules.get(row)
        if (
            rule
            and rule.strength == "cause"
            and rule.category not in ("exception", "network", "test_failure")
        ):
            return bool(table.marks[row] & bits("secondhand")) and rule.category in ("crash", "timeout")
        return any(table.marks[one] & _HEARSAY for one in (row, chain.origin if chain else row))

    def _stands_alone(self, row: int) -> bool:
        table, blocks = self._table, self._blocks
        return (
            row not in blocks.chains
            and row not in blocks.pytest_reports
            and table.strength(row) in ("", "cause")
            and not table.marks[row] & (_HEARSAY | SUMMARY | PLAYED_DOWN | bits("failed_test", "ruler"))
            and not is_hollow(table, row)
            and blocks.head(row) == row
        )

    def _may_explain(self, error: int, report: int) -> bool:
        table, blocks = self._table, self._blocks
        if table.sections[error] != table.sections[report]:
            return False
        is_grave = error in blocks.raised or table.marks[error] & bits("crash")
        if report in blocks.pytest_reports and not is_grave:
            return False
        reach = _WITNESS_LINES if is_grave else _COMPLAINT_LINES
        block = blocks.pytest_reports.get(report) or blocks.chains.get(report)
        first, last = (block.first, block.last) if block else (report, report)
        if error < first:
            return bool(table.numbers[first] - table.numbers[error] <= reach)
        # pytest shows what the test's own server printed below its report.
        is_captured = report in blocks.pytest_reports and error > last
        return is_captured and not any(row in blocks.pytest_reports for row in range(last + 1, error + 1))

    def _by_later_exceptions(self, own: list[int]) -> Iterator[tuple[int, Ground]]:
        table, chains, survival = self._table, self._blocks.chains, self._survival
        for first, later in pairwise(own):
            if table.span(first) != table.span(later) or self._is_hearsay(later):
                continue
            # torch puts the rank only before the exception that ends it.
            ended_a_rank = not table.speaker(first) and table.speaker(later).startswith(b"[rank")
            if table.speaker(first) != table.speaker(later) and not (
                ended_a_rank and not chains[first].uncaught
            ):
                continue
            if table.words[later] == table.words[first]:  # a launcher's replay
                continue
            ran = table.numbers[chains[later].first] - table.numbers[chains[first].last]
            earlier = [row for row in own if table.span(first)[0] <= row <= first]
            if table.words[later].startswith(b"FileNotFoundError") and self._died_of(first):
                yield later, "left_wanting"
            elif self._started_again(first, later):
                yield from ((row, "restarted") for row in earlier)
            elif ran >= _SURVIVAL_LINES or survival.recovered(first) or survival.worked_on(first):
                yield from ((row, "survived") for row in earlier)
            elif chains[later].uncaught and not any(m & _TAKEN_DOWN for m in table.marks[first + 1 : later]):
                yield from ((row, "survived") for row in earlier if not chains[row].uncaught)

    def _died_of(self, raised: int) -> bool:
        return self._blocks.chains[raised].uncaught and not self._survival.recovered(raised)

    def _left_wanting(self) -> Iterator[int]:
        """Yield the files that are missed soon after a download, a build or a process has failed."""
        table, failed = self._table, None
        for row, rule in table.rules.items():
            if rule.name in ("exception.file_missing", "checkpoint.missing"):
                is_near = failed is not None and table.span(failed) == table.span(row)
                if (
                    failed is not None
                    and is_near
                    and table.numbers[row] - table.numbers[failed] <= _SURVIVAL_LINES
                ):
                    yield row
            elif (
                rule.strength == "cause"
                and rule.category in _WRITERS_FAULTS
                and row not in self._blocks.chains
            ):
                is_idle = table.marks[row] & PLAYED_DOWN or table.is_mild(row) or self._survival.outlived(row)
                failed = failed if is_idle else row

    def _started_again(self, first: int, later: int) -> bool:
        """A program that died and is run again prints its opening lines again."""
        table, chains = self._table, self._blocks.chains
        if not chains[first].uncaught:
            return False

        def shapes(start: int, stop: int) -> set[int]:
            rows = (row for row in range(start, stop) if row not in chains and table.lengths[row] > 8)
            return {shape(table.words[row]) for row in rows}

        before = shapes(table.span(first)[0], chains[first].first)
        again = before & shapes(chains[first].last + 1, chains[later].first)
        return len(again) >= min(_REPEATED_LINES, len(before)) > 0

    def _line_above(self, raised: int) -> bytes:
        first = self._blocks.chains[raised].first
        return self._table.words[first - 1] if first > self._table.run(first)[0] else b""
