"""Describes the lines that could be the first fault. Training and ranking share this code.

A feature's name is its key in model.json, and is what `analyze --explain` prints.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstfault.core.identity import FAILED
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.passages import Section
from firstfault.streams.diagnose.ranking.cues import CUES, bits
from firstfault.streams.diagnose.ranking.line_table import Flags, Floats, Ints, LineTable
from firstfault.streams.diagnose.ranking.model import Features
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.ranking.tracebacks import Chain
from firstfault.streams.diagnose.ranking.traits import ALARM, FAMILIES, LOUD, Traits, running_total

Columns = dict[str, NDArray[Any] | list[Any]]

_HAN = lazy_regex("[\\u4e00-\\u9fff]")
_ROW_WORDS = 5  # in a table of results
_TAIL = 12  # a section's last lines are candidates whatever they say
_SUGGESTIVE = ALARM | bits("located", "wrong", "trouble", "comparison", "warning")
_TROUBLED = ALARM | bits("frame", "source", "comparison", "located", "relay", "tally")
_SELF_CONTAINED = bits(
    "compile", "link", "crash", "failed_test", "cross", "assertion", "lint", "located", "colon"
)
_CUE_BITS = np.array([bits(cue.name) for cue in CUES])
_KINDS = 9  # the first families are kinds of error
_FILLER = (
    "relay",
    "referral",
    "tally",
    "frame",
    "exit",
    "epilogue",
    "timing",
    "source",
    "ruler",
    "bare",
    "usage",
    "advice",
    "tidying",
    "command",
)

# Stretches of the section around a line, by their edges. The line itself is between 0 and 1.
_EDGES = np.array([-(10**6), -16, -4, -1, 0, 1, 2, 5, 17, 10**6])
_STRETCHES = (
    "long before it",
    "some lines before it",
    "shortly before it",
    "right before it",
    "on the line",
    "right after it",
    "shortly after it",
    "some lines after it",
    "long after it",
)
_OWN = _STRETCHES.index("on the line")
_STRETCH_SCALE = np.array([0.3, 0.4, 0.6, 1, 1.44, 1, 0.6, 0.4, 0.3], np.float32)[:, None]
_NEIGHBOURS = (*FAMILIES, "an error of its own", "a known cause")
_HEADING = _NEIGHBOURS.index("a heading of failures")
_FIXED_NAMES = (
    *(f"it {cue.meaning}" for cue in CUES),
    *(f"{family} {stretch}" for stretch in _STRETCHES for family in _NEIGHBOURS),
)


def candidates(table: LineTable, traits: Traits, chains: Sequence[Chain]) -> Ints:
    """Return the places of the lines that are worth scoring."""
    section = table.sections[traits.rows]
    wanted = (traits.marks & _SUGGESTIVE).astype(np.bool_)
    wanted[1:] |= traits.has("heading", "failed_test", "numbered")[:-1]
    wanted[:-1] |= traits.has("trace", "frame", "source", "usage")[1:]
    wanted |= section.searchsorted(section, "right") - np.arange(len(section)) <= _TAIL
    wanted &= ~traits.has("frame", "source", "epilogue", "bare") & (traits.lengths > 3) & ~traits.in_chain
    wanted &= ~np.isin(traits.rows, list(table.samples)) | (traits.marks & ALARM != 0)
    wanted &= ~traits.has("referral") | traits.has("relay", "failed", "wrong")
    wanted &= ~traits.has("ruler") | (traits.marks & ALARM != 0)
    wanted |= traits.has("heading", "failed_test") & ~traits.in_chain
    known = [row for row, rule in table.rules.items() if rule.strength != "harmless" and table.words[row]]
    wanted[traits.rows.searchsorted([*known, *(chain.head for chain in chains)])] = True
    return wanted.nonzero()[0]


def describe(
    table: LineTable,
    traits: Traits,
    places: Ints,
    raised: set[int],
    seen: Mapping[int, int],
    sections: Sequence[Section],
) -> Features:
    """`raised` holds the rows that are a traceback's exception."""
    rows, section = traits.rows[places], table.sections[traits.rows]
    start, stop = section.searchsorted(section[places]), section.searchsorted(section[places], "right")
    edges = np.minimum(np.maximum(places[:, None] + _EDGES, start[:, None]), stop[:, None])
    lone = _lone_lines(traits, section)
    # A complaint that the step left behind is not its first error, and explains no later one.
    left_behind = lone & (traits.strong | traits.cause)
    left_behind &= section.searchsorted(section, "right") - np.arange(len(section)) > _TAIL // 2
    neighbours = np.column_stack([traits.families, traits.strong, traits.cause])
    totals = running_total(neighbours & ~left_behind[:, None])[edges]
    counts = totals[:, 1:] - totals[:, :-1]
    counts[:, _OWN] = neighbours[places]
    before, after = totals[:, _OWN] - totals[:, 0], totals[:, -1] - totals[:, _OWN + 1]
    under_heading = counts[:, _OWN - 3 : _OWN, _HEADING].any(axis=1)
    columns = {
        **_section_columns(table.numbers[rows], section[places], sections),
        **_ending_columns(
            traits, places, stop, lone[places], np.array([row in raised for row in rows.tolist()])
        ),
        **_order_columns(traits, places, section[places], before, after),
        **_look_columns(table, traits, places, edges[:, _OWN - 1], edges[:, _OWN + 2] - 1),
        **_known_columns(table, rows.tolist(), seen, listed=under_heading),
    }
    values = np.concatenate(
        [
            (traits.marks[places, None] & _CUE_BITS).astype(np.bool_),
            (np.log1p(counts) * _STRETCH_SCALE).reshape(len(places), -1),
            np.array(list(columns.values()), np.float32).T,
        ],
        axis=1,
    )
    return Features((*_FIXED_NAMES, *columns), values)


def _section_columns(numbers: Ints, indexes: Ints, sections: Sequence[Section]) -> Columns:
    first, last, failed = np.array([(s.first_line, s.last_line, s.result in FAILED) for s in sections]).T
    since, until = np.maximum(numbers - first[indexes], 0), np.maximum(last[indexes] - numbers, 0)
    return {
        "an earlier step failed": indexes > (failed.argmax() if failed.any() else len(sections)),
        "its distance from the step's start": np.log1p(since) / 4,
        "its distance from the step's end": np.log1p(until) / 4,
        "it comes late in the step": (since + 1) / (since + until + 1),
    }


def _lone_lines(traits: Traits, section: Ints) -> Flags:
    """Flag the lines that are no report of their own, and that nothing troubled follows at once."""
    noisy, after = (
        running_total((traits.marks & _TROUBLED != 0) & ~traits.has("warning")),
        np.arange(len(section)) + 1,
    )
    calm = noisy[np.minimum(after + 3, section.searchsorted(section, "right"))] == noisy[after]
    lone: Flags = calm & (traits.marks & _SELF_CONTAINED == 0) & ~traits.in_chain
    lone[:-1] &= traits.indents[1:] <= traits.indents[:-1]
    return lone


def _ending_columns(traits: Traits, places: Ints, stop: Ints, lone: Flags, heads: Flags) -> Columns:
    telling = ~(traits.has(*_FILLER) | traits.in_chain)
    telling[places[heads]] = True
    said = running_total(telling)
    said_later, tells = said[stop] - said[places + 1], telling[places]
    suggestive = traits.marks & (_SUGGESTIVE | bits("negation", "request")) != 0
    complains = telling & suggestive & ~traits.has("warning", "passed", "excused")
    complaints = running_total(complains & (traits.marks & _SUGGESTIVE != 0))
    return {
        "the step ends on this complaint": complains[places] & (said_later == 0),
        "it is a lone complaint, and not the last": lone & (complaints[stop] > complaints[places + 1]),
        "it is among the step's last lines": stop - places <= 6,
        "it is the step's very last line": stop - places == 1,
        "the amount of output after it": np.log1p(said_later) / 3,
        "only summaries follow it": tells & (said_later == 0),
        "little output follows it": tells / (1 + said_later / 3),
        "the step went on after this lone complaint": lone * np.minimum(np.log1p(said_later) / 3, 1),
        "it is the underlying exception of a Python traceback": heads,
        "the step ends soon after its traceback": heads / (1 + said_later / 10),
    }


def _order_columns(traits: Traits, places: Ints, section: Ints, before: Floats, after: Floats) -> Columns:
    strong, kinds = traits.strong[places], traits.families[places, :_KINDS]
    none_before, none_after = before[:, -2] == 0, after[:, -2] == 0
    earlier: Counter[tuple[int, int]] = Counter()
    likes = []
    for key in zip(section.tolist(), (traits.marks[places] & LOUD).tolist(), strict=True):
        likes.append(earlier[key])
        earlier[key] += key[1] != 0
    alike = np.array(likes)
    plain, errors = (traits.marks[places] & _SUGGESTIVE == 0) & ~strong, running_total(traits.strong)
    return {
        "it is a plain line just below an error": plain
        & (errors[places] > errors[np.maximum(places - 4, 0)]),
        "it is a plain line just above an error": plain
        & (errors[np.minimum(places + 3, len(errors) - 1)] > errors[places]),
        "it is the step's first error": strong & none_before,
        "it is the step's last error": strong & none_after,
        "the step has no other error": none_before & none_after,
        "it sounds no alarm, though other lines do": (traits.marks[places] & ALARM == 0)
        & ~(strong | (none_before & none_after)),
        "it is the first of its kind": (kinds & (before[:, :_KINDS] == 0)).any(axis=1),
        "it is the last of its kind": (kinds & (after[:, :_KINDS] == 0)).any(axis=1),
        "an error like it came earlier": alike > 0,
        "the number of earlier errors like it": np.log1p(alike) / 2,
    }


def _look_columns(table: LineTable, traits: Traits, places: Ints, previous: Ints, following: Ints) -> Columns:
    rows, lengths, indents = traits.rows[places], traits.lengths[places], traits.indents[places]
    words = np.array([_count_words(table.words[row]) for row in rows.tolist()])
    openers, ordered = traits.openers[places], np.sort(traits.openers)
    starting_alike = ordered.searchsorted(openers, "right") - ordered.searchsorted(openers)
    passed = traits.has("passed")
    return {
        "it is the odd one among successes": (traits.has("failed") & ~traits.has("failed_test"))[places]
        & (passed[previous] | passed[following])
        & ~passed[places]
        & (words <= _ROW_WORDS),
        "its length": np.log(lengths) / 2 - 2,
        "it is very short": lengths < 16,
        "it is very long": lengths >= 190,
        "it reads like a sentence": np.minimum(words, 10) / 10,
        "it is mostly paths or data": lengths > 20 * words,
        "it is indented": indents > 0,
        "it is indented under the line before": indents > traits.indents[previous],
        "it heads indented lines": indents < traits.indents[following],
        "it starts a paragraph": rows - traits.rows[previous] != 1,
        "it ends a paragraph": traits.rows[following] - rows != 1,
        "many lines start like it": np.log(starting_alike) / 3,
        "the line before starts like it": (openers == traits.openers[previous]) & (previous != places),
        "the next line starts like it": (openers == traits.openers[following]) & (following != places),
    }


def _count_words(line: bytes) -> int:
    """Chinese has no spaces, and about two characters to a word."""
    return len(line.split()) + (0 if line.isascii() else len(_HAN.findall(line.decode(errors="ignore"))) // 2)


def _known_columns(table: LineTable, rows: list[int], seen: Mapping[int, int], listed: Flags) -> Columns:
    shapes = [shape(table.texts[row]) for row in rows]
    strengths = np.array([table.strength(row) for row in rows])
    firsts: dict[int, int] = {}
    repeats = np.array([firsts.setdefault(one, i) != i for i, one in enumerate(shapes)])
    return {
        "a rule knows it as a symptom": strengths == "symptom",
        "a rule knows it as a wrapper": strengths == "wrapper",
        "how often the log repeats it": np.log([seen.get(one, 1) for one in shapes]) / 2,
        "it repeats an earlier line": repeats & ~listed,
        "it is in a closing list of failures": listed,
    }
