"""The kept lines of a log as a table: one row a line, with its cues and the rule that knows it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.ranking.context_buffer import LineSpan
from firstfault.streams.diagnose.ranking.cues import ALARM_SCANNER, HINT_SCANNER, bits
from firstfault.streams.diagnose.ranking.unwrapping import (
    without_launchers,
    without_loggers,
    without_quoted_code,
    without_samples,
)
from firstfault.streams.diagnose.rules.ruleset import Rule, RuleSet

Flags = NDArray[np.bool_]
Ints = NDArray[np.intp]
Floats = NDArray[np.float32]

# The part of a launcher's prefix that stays the same.
_SPEAKER = lazy_regex(rb"\[\w*(?:,\d+)?\]|#\d+ |pid=\d+|^[\w.-]+ +\||\[pod/[^\]]+")
_LEVEL = lazy_regex(rb"\b(?:(DEBUG|INFO|WARN|WARNING|[IW]\d{3,4}|[IW](?= \S+\]))|ERROR|CRITICAL|FATAL)\b")
_AFTER_PASSES = lazy_regex(rb"=+ (?:short test|FAILURES|ERRORS)|(?:=+ )?\d+ (?:passed|failed)|FAILED ")
_LEVEL_BYTES = len("[WARNING]")
# Words such as "optional" or "ignored" in these are the code's or the argument's.
_INEXCUSABLE = bits("compile", "link", "lint", "tools_error")
_RAISED = bits("exception", "crash", "error_label", "error_level", "fatal", "refused")
_IMPLIED = {
    "test.failed": bits("failed_test"),
    "lint.violation": bits("lint"),
    "compile.error": bits("compile"),
}


class LineTable:
    def __init__(self, runs: Sequence[LineSpan], ruleset: RuleSet) -> None:
        text = b"\n".join([run.text for run in runs])
        logged = without_launchers(text)
        plain = without_loggers(logged)
        self.ruleset, self.texts = ruleset, text.split(b"\n")
        self.has_speakers = len(logged) < len(text)
        self._logged = logged.split(b"\n") if self.has_speakers else self.texts
        self.bodies = plain.split(b"\n") if len(plain) < len(logged) else self._logged  # with no prefix
        self.cues = _cues(self.bodies)  # each row's, as bits
        self.rules = _rules(self.texts, ruleset)
        if self.bodies is not self._logged:
            self.cues |= _cues(self._logged)  # the level counts too
            logged_errors = [row for row in self.rows_with("error_level") if self.is_logged(row)]
            self.cues[[row for row in logged_errors if not self.is_mild(row)]] |= bits("error_label")
        if self.bodies is not self.texts:
            self.rules = dict(sorted((_rules(self.bodies, ruleset) | self.rules).items()))
        self.samples = self._set_samples_aside(plain) if self.rows_with("sample") else set[int]()
        self.cues[self.cues & _INEXCUSABLE != 0] &= ~bits("excused", "recovered")
        for row, rule in self.rules.items():
            self.cues[row] |= _IMPLIED.get(rule.name, 0)
        for row in self.rows_with("listing"):  # an error in quoted code has not been raised
            self.cues[row] = bits("source")
            self.rules.pop(row, None)
        if self.rows_with("diff", "source"):
            self._set_code_aside()
        self.marks: list[int] = self.cues.tolist()
        self.words = list(map(bytes.lstrip, self.bodies))
        self.lengths = _lengths(self.words)  # 0 for a blank line
        self.indents: Ints = _lengths(self.bodies) - self.lengths
        counts = np.array([run.text.count(b"\n") + 1 for run in runs])
        offsets = np.array([run.line for run in runs]) - (counts.cumsum() - counts)
        self.numbers: Ints = offsets.repeat(counts) + np.arange(len(self))
        self.sections: Ints = np.array([run.section for run in runs]).repeat(counts)
        self.section_of: list[int] = self.sections.tolist()  # for single rows, a list is faster
        parted = (self.numbers[1:] != self.numbers[:-1] + 1) | (self.sections[1:] != self.sections[:-1])
        self._run_starts: list[int] = [0, *(parted.nonzero()[0] + 1).tolist(), len(self)]
        _cover_lists(self)
        _cover_passes(self)

    def rows_with(self, *cues: str) -> list[int]:
        rows: list[int] = (self.cues & bits(*cues)).nonzero()[0].tolist()
        return rows

    def last_by_section(self, rows: Sequence[int], wanted: Callable[[int], object]) -> dict[int, int]:
        """Return each section's last wanted row among `rows`. Those before it are not asked about."""
        found: dict[int, int] = {}
        for row in reversed(rows):
            if self.section_of[row] not in found and wanted(row):
                found[self.section_of[row]] = row
        return found

    def __len__(self) -> int:
        return len(self.texts)

    def strength(self, row: int) -> str:
        rule = self.rules.get(row)
        return rule.strength if rule else ""

    def speaker(self, row: int) -> bytes:
        """Name the rank or process that printed a row, where a prefix shows it."""
        prefix = len(self.texts[row]) - len(self._logged[row])
        found = _SPEAKER.search(self.texts[row], 0, prefix) if prefix else None
        return found[0] if found else b""

    def is_logged(self, row: int) -> bool:
        return self.bodies[row] != self._logged[row]

    def is_mild(self, row: int) -> bool:
        """Say whether a row was logged below the level of an error."""
        line = self._logged[row]
        level = _LEVEL.search(line, 0, line.find(self.bodies[row]) + _LEVEL_BYTES)
        return bool(level and level[1])

    def span(self, row: int) -> tuple[int, int]:
        """Return the first row of a row's section, and the row after its last."""
        section = self.section_of[row]
        return bisect_left(self.section_of, section), bisect_right(self.section_of, section)

    def run(self, row: int) -> tuple[int, int]:
        """Do the same for the consecutive lines of one section that a row is among."""
        index = bisect_right(self._run_starts, row)
        return self._run_starts[index - 1], self._run_starts[index]

    def _set_code_aside(self) -> None:
        rests = without_quoted_code(b"\n".join(self.bodies)).split(b"\n")
        rows = [row for row, rest in enumerate(rests) if rest != self.bodies[row]]
        self.cues[rows] &= ~_RAISED
        for row in rows:
            self.rules.pop(row, None)

    def _set_samples_aside(self, plain: bytes) -> set[int]:
        """Judge the lines that hold a sample by their other words, and return their rows."""
        bodies = without_samples(plain).split(b"\n")
        rows = [row for row, body in enumerate(bodies) if body != self.bodies[row]]
        if rows:
            rests = [bodies[row] for row in rows]
            self.cues[rows] = _cues(rests)
            known = _rules(rests, self.ruleset)
            for place, row in enumerate(rows):
                if place not in known:
                    self.rules.pop(row, None)
            self.bodies = bodies
        return set(rows)


def _cover_lists(table: LineTable) -> None:
    """RSpec reports the tests that are expected to fail under `Pending:`. A help text may say anything."""
    helps = [row for row in table.rows_with("usage") if not table.indents[row]]
    for firsts, cue in ((table.rows_with("pending"), "excused"), (helps, "usage")):
        for first in firsts:
            for row in range(first + 1, table.span(first)[1]):
                if not table.indents[row] and (table.lengths[row] or cue == "usage"):
                    break
                table.marks[row] = table.cues[row] = bits(cue)
                table.rules.pop(row, None)


def _cover_passes(table: LineTable) -> None:
    """pytest can report the tests that did not fail. Where lines were not kept, that may have ended."""
    for first in table.rows_with("pending"):
        if table.words[first].startswith(b"="):
            below = range(first + 1, table.span(first)[1])
            end = next((row for row in below if _AFTER_PASSES.match(table.bodies[row])), table.run(first)[1])
            for row in range(first + 1, end):
                table.marks[row] = table.cues[row] = bits("excused")
                table.rules.pop(row, None)


def _lengths(lines: list[bytes]) -> Ints:
    return np.fromiter(map(len, lines), np.intp, len(lines))


def _starts(lines: list[bytes]) -> Ints:
    sizes = _lengths(lines)
    starts: Ints = (sizes + 1).cumsum() - sizes - 1
    return starts


def _rules(lines: list[bytes], ruleset: RuleSet) -> dict[int, Rule]:
    hits = ruleset.scan(b"\n".join(lines) + b"\n")
    rows: list[int] = _starts(lines).searchsorted([start for _, start, _ in hits]).tolist()
    return {row: rule for row, (rule, _, _) in zip(rows, hits, strict=True)}


def _cues(lines: list[bytes]) -> Ints:
    text, starts = b"\n".join(lines) + b"\n", _starts(lines)
    cues = np.zeros(len(starts), np.intp)
    for scanner in (ALARM_SCANNER, HINT_SCANNER):
        patterns, ends = scanner.matches(text)
        np.bitwise_or.at(cues, starts.searchsorted(ends) - 1, scanner.bits[patterns])
    return cues
