"""Finds the line that speaks for a block, such as the message under a test's header."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.ranking.cues import bits
from firstfault.streams.diagnose.ranking.line_table import LineTable
from firstfault.streams.diagnose.ranking.pytest_reports import pytest_reports
from firstfault.streams.diagnose.ranking.reasons import reason_for
from firstfault.streams.diagnose.ranking.tracebacks import Chain

_REACH = 10  # rows from a header to its message
_LONG_REACH = 250  # where frames come between
_TELLING_BYTES = 14
_BARE_OPENER_BYTES = len("stack backtrace:") + 3

_HEADER = bits("failed_test", "numbered", "heading", "cross")
_MESSAGE = bits("exception", "assertion", "crash", "compile", "link", "lint")
_WEAKER_MESSAGE = bits("error_label", "missing", "unable")
_LEADING = _HEADER | bits("exception", "error_label", "crash", "comparison", "footnote", "trace")
_OVER = bits("passed", "exit", "stalled")
_NO_MESSAGE = bits("frame", "source", "warning", "relay", "referral", "trace", "ruler", "exit", "tally")
_REPORT_HEADER = lazy_regex(rb"_+ \S.* _+$|---- .* ----$")
_PYTEST_SUMMARY = lazy_regex(rb"(?:FAILED|ERROR) \S+::.* - ")
_LABEL = lazy_regex(rb"\w+ \w+: *")  # such as "Error Message:"
_PATCH_LINE = lazy_regex(rb"[-+ ]|@@ |diff |index |new file |deleted file |\\ No newline")
_NUMBER = lazy_regex(rb"^(\d+)\) |FAILED (?:\[|- )(\d+)[\])]$")
_CTEST_LISTED = lazy_regex(rb"(\d+) - \S+ \([A-Z][\w ]+\)")
_CTEST_OWN = lazy_regex(rb"Start +\d+: |\d+/\d+ Test +#|\d+% tests passed")
_NAME = lazy_regex(rb"\b[A-Za-z]\w*(?:_|[a-z][A-Z])\w+(?:\[[^\]]*\])?")


class Blocks:
    def __init__(self, table: LineTable, chains: Sequence[Chain]) -> None:
        self._table = table
        self._marks = table.marks
        self._messages: dict[int, int] = {}
        self.verdicts: dict[int, int] = {}  # by the reason for each, which is its block's head
        self.patches = _patches(table)
        self._test_headers = table.rows_with("failed_test", "numbered")
        self.chains = {
            row: chain
            for chain in chains
            for row in range(chain.first, chain.last + 1)
            if table.speaker(row) == chain.speaker
        }
        self.raised = {chain.head for chain in chains}
        self.chains |= {chain.head: chain for chain in chains}
        self.pytest_reports = pytest_reports(table, self.chains)

    def head(self, row: int) -> int:
        """Return the row that says what went wrong in the block that `row` belongs to."""
        table, marks = self._table, self._marks[row]
        if chain := self.chains.get(row):
            # Other output can stray into a traceback, and may be the cause.
            foreign = not marks & bits("exception") and not table.indents[row]
            return row if foreign and table.strength(row) == "cause" else chain.head
        if report := self.pytest_reports.get(row):
            return report.head
        if row in self.patches:
            return self.patches[row]
        if (reason := self._reason(row)) is not None:
            return reason
        if not marks & _LEADING:
            return self._within_ctest(row) if row in table.rules else row
        if (below := self._introduced(row)) is not None:
            return below
        if marks & _HEADER and (message := self._report_of(row)) is not None:
            message = self._within_ctest(message)
            return self._reason(message) or message
        if marks & bits("comparison", "footnote") or (
            marks & bits("trace") and table.lengths[row] <= _BARE_OPENER_BYTES
        ):
            return self._message_above(row)
        return self._innermost_cause(row) if marks & bits("exception", "error_label") else row

    def _reason(self, row: int) -> int | None:
        reason = None if row in self.chains or row in self.pytest_reports else reason_for(self._table, row)
        if reason is not None:
            self.verdicts.setdefault(reason, row)
        return reason

    def _introduced(self, row: int) -> int | None:
        """Follow a logger's words to the traceback under them, and C++'s `terminate` to its `what()`."""
        table = self._table
        if row + 1 == table.run(row)[1]:
            return None
        if table.words[row + 1].startswith(b"what():"):
            return row + 1
        chain = self.chains.get(row + 1)
        if chain is None or table.strength(chain.head) not in ("", "cause"):
            return None
        if chain.uncaught and self._marks[chain.head] & bits("referral"):
            return None
        rule = table.rules.get(row)
        stands_alone = rule is not None and rule.category not in ("exception", "dependency", "test_failure")
        return None if stands_alone else chain.head

    def _within_ctest(self, row: int) -> int:
        """Lead from a name in ctest's closing list to the first error in that test's output."""
        listed = _CTEST_LISTED.match(self._table.words[row])
        if listed is None:
            return row
        start, _ = self._table.span(row)
        result = re.compile(rb"\d+/\d+ Test +#%b: .*\*\*\*" % listed[1])
        above = (r for r in reversed(self._test_headers) if start <= r < row)
        first = next((r for r in above if result.match(self._table.words[r])), row)
        for inner in range(first + 1, row):
            if _CTEST_OWN.match(self._table.words[inner]):
                break
            if self._marks[inner] & bits("failed_test") or self._is_message(inner, _MESSAGE):
                return self.head(inner)
        return row

    @cached_property
    def first_reports(self) -> dict[int, int]:
        """By section, the first failed test with an error under its header, or else the runner's death."""
        firsts: dict[int, int] = {}
        for header in self._test_headers:
            message = self._message_of(header)
            if message != header and self._marks[message] & bits("exception", "assertion", "error_label"):
                firsts.setdefault(self._table.section_of[header], header)
        for row, rule in self._table.rules.items():
            if rule.name == "test.fork_died":
                firsts.setdefault(self._table.section_of[row], row)
        return firsts

    def opening(self, head: int) -> int:
        """Return the nearest test header, or the outermost exception, that has led to this head."""
        if report := self.pytest_reports.get(head):
            return report.first
        return self._openings.get(head, head)

    @cached_property
    def _openings(self) -> dict[int, int]:
        openings = {}
        for row in self._table.rows_with("failed_test", "numbered", "cross", "exception", "error_label"):
            if self._marks[row] & bits("heading"):
                continue
            if (cause := self._innermost_cause(row)) != row:
                openings[cause] = row
            elif self._marks[row] & _HEADER:
                openings[self._message_of(row)] = row
        return openings

    def _report_of(self, header: int) -> int | None:
        """Test runners name a failed test when it ends, above its report, and again in a summary."""
        own = self._message_of(header)
        if own != header:
            return own
        return self._reports.get((self._table.section_of[header], _test_name(self._table.words[header])))

    @cached_property
    def _reports(self) -> dict[tuple[int, bytes], int]:
        """The message of each test's report, by section and test."""
        table, reports = self._table, dict[tuple[int, bytes], int]()
        for row in self._test_headers:
            message, name = self._message_of(row), _test_name(table.words[row])
            if name and (message != row or _REPORT_HEADER.match(table.bodies[row])):
                reports.setdefault((table.section_of[row], name), message)
        return reports

    def _message_of(self, header: int) -> int:
        if header not in self._messages:
            if report := self.pytest_reports.get(header):
                self._messages[header] = report.head
            elif self._marks[header] & _MESSAGE or _PYTEST_SUMMARY.match(self._table.words[header]):
                self._messages[header] = header
            else:
                self._messages[header] = self._message_below(header)
        return self._messages[header]

    def _following(self, row: int, reach: int) -> range:
        return range(row + 1, min(row + 1 + reach, self._table.run(row)[1]))

    def _message_below(self, header: int) -> int:
        table, is_entry = self._table, self._marks[header] & bits("numbered")
        for row in self._following(header, _REACH):
            marks = self._marks[row]
            if is_entry and table.lengths[row] and table.indents[row] < table.indents[header]:
                return header  # the entry was only a line of progress, and this is the next test's output
            if row in self.chains:
                return self.chains[row].head
            # A test's name may well say that something is missing or cannot be done.
            if self._is_message(row, _MESSAGE if marks & _HEADER else _MESSAGE | _WEAKER_MESSAGE):
                return self._innermost_cause(row)
            if marks & _HEADER and self._marks[header] & bits("heading") and not marks & bits("heading"):
                return self._message_of(row)
            if table.strength(row) == "cause" and (
                self._marks[header] & bits("heading") or _REPORT_HEADER.match(table.bodies[header])
            ):
                return row
            if marks & _OVER or (marks & _HEADER and table.indents[row] <= table.indents[header]):
                break
            if marks & bits("comparison") and self._marks[header] & bits("numbered"):
                return row
        is_bare = table.lengths[header] < _TELLING_BYTES or table.words[header].endswith(b": Failure")
        if is_bare or self._marks[header] & bits("heading"):
            # A bare "Failure:" says nothing, so the line under it speaks.
            return next((row for row in self._following(header, 4) if self._is_telling(row)), header)
        return header

    def _message_above(self, detail: int) -> int:
        """Lead from a detail, such as `Expected: 3` or `stack backtrace:`, to the error that it is about."""
        opens_trace = self._marks[detail] & bits("trace")
        for row in range(detail - 1, max(detail - 5, self._table.run(detail)[0] - 1), -1):
            if self._is_message(row, _MESSAGE) or (opens_trace and self._is_telling(row)):
                return row
            if self._marks[row] & _HEADER:
                return row if self._table.lengths[detail] < 2 * _TELLING_BYTES else detail
        return detail

    def _is_message(self, row: int, kinds: int) -> bool:
        marks = self._marks[row]
        return bool(marks & kinds) and not marks & bits("comparison") and self._is_telling(row)

    def _is_telling(self, row: int) -> bool:
        words = self._table.words[row]
        return (
            len(words) >= _TELLING_BYTES
            and not self._marks[row] & _NO_MESSAGE
            and not _LABEL.fullmatch(words)
        )

    def _innermost_cause(self, exception: int) -> int:
        """Follow a JVM trace, or a Rust tool's list of reasons, to its last `Caused by:`."""
        found = exception
        for row in self._following(exception, _LONG_REACH):
            body = self._table.bodies[row]
            if body.lstrip().startswith(b"Caused by: ") and (
                self._marks[row - 1] & bits("frame") or row - 1 == found
            ):
                found = row
            elif not self._marks[row] & bits("frame"):
                break
        return found


def _patches(table: LineTable) -> dict[int, int]:
    """Map the rows of each diff to its first: whatever they say, they only quote a file."""
    found: dict[int, int] = {}
    for first in table.rows_with("patch"):
        if first not in found:
            rows = range(first, table.run(first)[1])
            found |= dict.fromkeys(takewhile(lambda row: _PATCH_LINE.match(table.bodies[row]), rows), first)
    return found


def _test_name(line: bytes) -> bytes:
    """Return the failure's number, or else the last identifier, as in `FAILED a.py::test_tax - KeyError`."""
    if numbered := _NUMBER.search(line):
        return numbered[1] or numbered[2]
    names = _NAME.findall(line.partition(b" - ")[0])
    return names[-1] if names else b""
