"""What a set's authors marked in a log, and how a diagnosis is graded against it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from benchmarks.shared import CORPUS

SETS = ("logchunks", "cidiff", "logdx", "logsage")
_GRADED_FINDINGS = 3


class Quote(NamedTuple):
    """The part of a log that one finding points to."""

    line: int
    block: range


class Grade(NamedTuple):
    place: int | None  # of the first finding that names a right line, from 1
    overlap: float  # F1 between the quoted blocks and the excerpt that they fit best

    def within(self, places: int) -> bool:
        return self.place is not None and self.place <= places


@dataclass(frozen=True)
class Label:
    source: str
    project: str
    log: Path
    excerpts: list[set[int]]  # each is a complete answer by itself
    right_lines: set[int]

    def grade(self, quotes: Sequence[Quote]) -> Grade:
        quotes = quotes[:_GRADED_FINDINGS]
        places = (place for place, quote in enumerate(quotes, 1) if quote.line in self.right_lines)
        quoted = set(chain.from_iterable(quote.block for quote in quotes))
        return Grade(next(places, None), max(_f1(quoted, excerpt) for excerpt in self.excerpts))


def inclusive(first: int, last: int) -> range:
    return range(first, last + 1)


def read_labels(source: str) -> Iterator[Label]:
    folder = CORPUS / source
    for entry in map(json.loads, (folder / "labels.jsonl").read_text("utf-8").splitlines()):
        log, spans = folder / entry["log"], [set(inclusive(*span)) for span in entry["lines"]]
        marked = set().union(*spans)
        statuses = {
            number
            for number, text in enumerate(log.read_bytes().split(b"\n"), 1)
            if number in marked and _is_closing_status(text)
        }
        yield Label(
            source,
            # The sets name one project in different ways, such as `prettier` and `prettier/prettier`.
            entry["project"].rpartition("/")[2].lower(),
            log,
            excerpts=spans if entry.get("alternatives") else [marked],
            right_lines=marked if statuses == marked else marked - statuses,
        )


def _is_closing_status(text: bytes) -> bool:
    """GitHub and Travis end every failed step with the same sentence, so finding it takes no skill."""
    after_command = text.partition(b"The command ")[2]
    return b" exited with " in after_command or b"Process completed with exit code" in text


def _f1(quoted: set[int], excerpt: set[int]) -> float:
    agreed, disputed = len(quoted & excerpt), len(quoted ^ excerpt)
    return agreed / (agreed + disputed / 2)
