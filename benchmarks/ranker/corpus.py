"""Labelled logs, read by the same framing and the same reader as in `firstfault analyze`."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from firstfault.core.identity import Stream
from firstfault.streams.framing import framer
from firstfault.streams.passages import Section
from firstfault.streams.rules.ruleset import builtin_rules
from firstfault.streams.suspects import reader
from firstfault.streams.suspects.lineup import Knowledge

CORPUS = Path(os.environ.get("FIRSTFAULT_SHARED", Path(__file__).parents[3] / "shared")) / "corpus"
SETS = ("logchunks", "cidiff", "logdx", "logsage")
_EXIT_STATUS = re.compile(rb"Process completed with exit code|The command .* exited with \d+")


@dataclass(frozen=True)
class Label:
    source: str
    project: str
    log: Path
    answers: list[set[int]]  # any one of these sets of lines is the right excerpt
    telling: set[int]  # the lines that count as a hit

    def score(self, found: list[tuple[int, tuple[int, int]]]) -> tuple[bool, bool, float]:
        """Return hit@1, hit@3 and excerpt F1 for (line, lines) of each finding."""
        hits = [line in self.telling for line, _ in found[:3]]
        shown = numbers(lines for _, lines in found[:3])
        f1 = max(2 * len(shown & answer) / (len(shown) + len(answer)) for answer in self.answers)
        return any(hits[:1]), any(hits), f1


@dataclass(frozen=True)
class Case:
    label: Label
    state: reader.Suspects
    sections: list[Section]

    def knowledge(self) -> Knowledge:
        return Knowledge(builtin_rules(), self.state.shapes, frozenset())


def numbers(ranges: Iterable[Iterable[int]]) -> set[int]:
    return {n for first, last in ranges for n in range(first, last + 1)}


def labels(source: str) -> Iterator[Label]:
    for row in map(json.loads, (CORPUS / source / "labels.jsonl").read_text().splitlines()):
        log = CORPUS / source / row["log"]
        lines, labelled = log.read_bytes().split(b"\n"), numbers(row["lines"])
        # An exit status explains nothing, so it is a hit only where nothing else is labelled.
        telling = {n for n in labelled if not _EXIT_STATUS.search(lines[n - 1][-2000:])} or labelled
        answers = [numbers([lines]) for lines in row["lines"]] if row.get("alternatives") else [labelled]
        # The sets name one project in different ways, such as `prettier` and `prettier/prettier`.
        yield Label(source, row["project"].rpartition("/")[2].lower(), log, answers, telling)


def read(data: bytes) -> tuple[reader.Suspects, list[Section]]:
    framing, state = framer.begin(Stream("log", "finished")), reader.Suspects()
    for passage in framer.feed(framing, 1, data if data.endswith(b"\n") else data + b"\n"):
        reader.feed(state, passage, builtin_rules())
    return state, framer.sections(framing)


def cases() -> list[Case]:
    return [Case(label, *read(label.log.read_bytes())) for source in SETS for label in labels(source)]
