"""Reads a stream for blocks that may say why it failed.

`feed` only decides what to keep, which is cheap. All judging happens in `ranked`, on what was kept.
"""

from bisect import bisect_left
from collections.abc import Sequence

from msgspec import Struct, field

from firstfault.streams.passages import Passage, Section
from firstfault.streams.rules.ruleset import RuleSet
from firstfault.streams.suspects import keeper as keeping
from firstfault.streams.suspects.cues import ALARM_SCANNER, ALARMS, COLUMN
from firstfault.streams.suspects.keeper import ALARM_BYTES, Alarm, Keeper
from firstfault.streams.suspects.lineup import Knowledge
from firstfault.streams.suspects.model import builtin_model
from firstfault.streams.suspects.ranking import rank
from firstfault.streams.suspects.shapes import shape
from firstfault.streams.suspects.suspect import Suspect

MAX_SHAPES = 2_000
_FIRST_FEW = 3  # of each kind in a section: the first error is the likeliest cause
_FIRST_BONUS = 2
_COMMON = 4  # times that a shape is seen before it counts as noise
_COMMON_PENALTY = 2
_FATAL_WORTH = 9
_WATCHED_LINES = 60  # after an alarm, while its block may still be growing
_FATAL = (COLUMN["exit"], COLUMN["stalled"])
# Rules count as further kinds of alarm, after the cues.
_RULE_KINDS = {"cause": len(ALARMS), "symptom": len(ALARMS) + 1, "wrapper": len(ALARMS) + 2}
_LEVELS = [_FATAL_WORTH if kind in _FATAL else cue.level + 1 for kind, cue in enumerate(ALARMS)] + [6, 4, 3]


class Suspects(Struct):
    keeper: Keeper = field(default_factory=Keeper)
    shapes: dict[int, int] = {}  # how often each was seen, up to 127
    kinds: dict[int, int] = {}  # alarms of each kind in the open section
    watch_until: int = 0


def feed(state: Suspects, passage: Passage, rules: RuleSet) -> bool:
    """Take in a passage, and say whether it may have added or changed a suspect that says something."""
    if not passage.text:
        return False
    if passage.section != state.keeper.section:
        state.kinds = {}
    ends = keeping.line_ends(passage.text)
    alarms = _alarms(state, passage, ends, rules)
    keeping.keep(state.keeper, passage, ends, alarms)
    if alarms:
        state.watch_until = alarms[-1].line + _WATCHED_LINES
    return passage.line <= state.watch_until


def ranked(
    state: Suspects, sections: Sequence[Section], rules: RuleSet, passing: frozenset[int]
) -> list[Suspect]:
    """Return the best few suspects of the log, and at least one for each failed or unfinished section."""
    return rank(state.keeper, sections, Knowledge(rules, state.shapes, passing), builtin_model())


def shapes(state: Suspects) -> list[int]:
    return list(state.shapes)


def model_version() -> str:
    return builtin_model().version


def _alarms(state: Suspects, passage: Passage, ends: Sequence[int], rules: RuleSet) -> list[Alarm]:
    # What a progress bar overwrote is scanned as a line of its own.
    text = passage.text.replace(b"\r", b"\n")
    alarms: list[Alarm] = []
    for start, (kind, end) in sorted(_loudest(text, rules).items()):
        line, part = passage.line + bisect_left(ends, start), text[start : min(end, start + ALARM_BYTES)]
        worth = _worth(state, part, kind)
        if alarms and alarms[-1].line == line:
            if worth <= alarms[-1].worth:
                continue
            alarms.pop()
        alarms.append(Alarm(line, part, worth, kind in _FATAL))
    return alarms


def _loudest(text: bytes, rules: RuleSet) -> dict[int, tuple[int, int]]:
    """Return the loudest kind of alarm and the end of each alarming line, by its start."""
    found: dict[int, tuple[int, int]] = {}
    columns = ALARM_SCANNER.columns
    for pattern, start, end in ALARM_SCANNER.scan(text):
        if start not in found or _LEVELS[columns[pattern]] > _LEVELS[found[start][0]]:
            found[start] = columns[pattern], end
    for rule, start, end in rules.scan(text):
        kind = _RULE_KINDS.get(rule.strength)
        if kind is None:
            found.pop(start, None)
        elif start not in found or _LEVELS[kind] > _LEVELS[found[start][0]]:
            found[start] = kind, end
    return found


def _worth(state: Suspects, text: bytes, kind: int) -> int:
    key = shape(text)
    seen = state.shapes.get(key, 0)
    if seen or len(state.shapes) < MAX_SHAPES:
        state.shapes[key] = min(seen + 1, 127)
    if kind in _FATAL:
        return _FATAL_WORTH
    if seen >= _COMMON:
        return max(_LEVELS[kind] - _COMMON_PENALTY, 1)
    earlier = state.kinds.get(kind, 0)
    if earlier >= _FIRST_FEW:
        return _LEVELS[kind]
    state.kinds[kind] = earlier + 1
    return _LEVELS[kind] + _FIRST_BONUS
