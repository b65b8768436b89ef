"""The kept lines of a log as a table: one row a line, with its cues and the rule that knows it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from firstfault.streams.rules.ruleset import Rule, RuleSet
from firstfault.streams.suspects.cues import ALARM_SCANNER, COLUMN, CUES, HINT_SCANNER

Flags = NDArray[np.bool_]
Ints = NDArray[np.intp]
Floats = NDArray[np.float32]

# What launchers, build tools and loggers put before another program's lines.
_SPEAKER = (
    rb"\[(?:rank|default)\d+\]: ?|\[\d+,\d+\]<std(?:out|err)>: ?"  # torchrun, mpirun
    rb"|#\d+ \d+\.\d+ |\d{1,4}: (?![ \d])|\(\w+ pid=\d+[^)\n]*\) "  # BuildKit, ctest and srun, Ray
)
_CLOCK = rb"\[\d\d:\d\d:\d\d\](?:\[Step \d+/\d+\])? ?|\d\d:\d\d:\d\d(?:\.\d+)? "
_PREFIX = re.compile(rb"\n(?:%s|%s)+" % (_SPEAKER, _CLOCK))
_SPEAKER_ONLY = re.compile(rb"\[(?:rank|default)\d+\]|\[\d+,\d+\]|#\d+ |\(\w+ pid=\d+")


@dataclass
class Sheet:
    texts: list[bytes]
    bodies: list[bytes]  # the texts without their prefixes
    numbers: Ints
    sections: Ints
    cues: Flags  # rows by cues
    rules: dict[int, Rule]  # by row

    def __len__(self) -> int:
        return len(self.texts)

    def has(self, *names: str) -> Flags:
        flags = self.cues[:, COLUMN[names[0]]]
        for name in names[1:]:
            flags = flags | self.cues[:, COLUMN[name]]
        return flags

    def row_has(self, row: int, *names: str) -> bool:
        return any(self.cues[row, COLUMN[name]] for name in names)

    def strength(self, row: int) -> str:
        rule = self.rules.get(row)
        return rule.strength if rule else ""

    def speaker(self, row: int) -> bytes:
        """Name the rank or process that printed a row, where a prefix shows it."""
        found = _SPEAKER_ONLY.search(self.texts[row], 0, len(self.texts[row]) - len(self.bodies[row]))
        return found[0] if found else b""

    def span(self, row: int) -> tuple[int, int]:
        """Return the first row of a row's section, and the row after its last."""
        return int(self.section_start[row]), int(self.section_stop[row])

    @cached_property
    def section_start(self) -> Ints:
        return self.sections.searchsorted(self.sections, "left")

    @cached_property
    def section_stop(self) -> Ints:
        return self.sections.searchsorted(self.sections, "right")

    @cached_property
    def lengths(self) -> Ints:
        """Of the bodies, without their indentation."""
        return np.fromiter(map(len, map(bytes.lstrip, self.bodies)), np.intp, len(self))

    @cached_property
    def indents(self) -> Ints:
        return np.fromiter(map(len, self.bodies), np.intp, len(self)) - self.lengths

    @cached_property
    def blank(self) -> Flags:
        return self.lengths == 0


def read_sheet(runs: Sequence[tuple[int, int, bytes]], rules: RuleSet) -> Sheet:
    """Build the table from (section, first line, lines joined by newlines), given in order."""
    text = b"\n".join([lines for _, _, lines in runs])
    counts = np.array([lines.count(b"\n") + 1 for _, _, lines in runs])
    offsets = np.array([line for _, line, _ in runs]) - (counts.cumsum() - counts)
    texts = text.split(b"\n")
    plain = _PREFIX.sub(b"\n", b"\n" + text)[1:]
    bodies = texts if len(plain) == len(text) else plain.split(b"\n")
    rows = _rows_by_offset(bodies)
    cues = np.zeros((len(texts), len(CUES)), np.bool_)
    for scanner in (ALARM_SCANNER, HINT_SCANNER):
        found, columns = scanner.scan(plain + b"\n"), scanner.columns
        cues[[rows[start] for _, start, _ in found], [columns[pattern] for pattern, _, _ in found]] = True
    if bodies is not texts:
        rows = _rows_by_offset(texts)
    return Sheet(
        texts=texts,
        bodies=bodies,
        numbers=offsets.repeat(counts) + np.arange(len(texts)),
        sections=np.array([section for section, _, _ in runs]).repeat(counts),
        cues=cues,
        rules={rows[start]: rule for rule, start, _ in rules.scan(text + b"\n")},
    )


def _rows_by_offset(lines: list[bytes]) -> dict[int, int]:
    return {size + row: row for row, size in enumerate(accumulate(map(len, lines), initial=0))}
