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
from firstfault.streams.suspects.keeper import Alarm, Keeper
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
_LEVELS = [cue.level + 1 for cue in ALARMS] + [6, 4, 3]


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


def _alarms(state: Suspects, passage: Passage, ends: list[int], rules: RuleSet) -> list[Alarm]:
    # What a progress bar overwrote is scanned as a line of its own.
    text = passage.text.replace(b"\r", b"\n")
    parts: dict[tuple[int, int], list[int]] = {}
    for pattern, start, end in ALARM_SCANNER.scan(text):
        parts.setdefault((start, end), []).append(ALARM_SCANNER.columns[pattern])
    for rule, start, end in rules.scan(text):
        if rule.strength in _RULE_KINDS:
            parts.setdefault((start, end), []).append(_RULE_KINDS[rule.strength])
    alarms: list[Alarm] = []
    for (start, end), kinds in sorted(parts.items()):
        part = text[start : min(end, start + keeping.ALARM_BYTES)]
        fatal = kinds[0] in _FATAL
        worth = _worth(state, part, max(kinds, key=_LEVELS.__getitem__))
        alarm = Alarm(passage.line + bisect_left(ends, start), part, _FATAL_WORTH if fatal else worth, fatal)
        if not alarms or alarms[-1].line != alarm.line:
            alarms.append(alarm)
        elif alarm.worth > alarms[-1].worth:
            alarms[-1] = alarm
    return alarms


def _worth(state: Suspects, text: bytes, kind: int) -> int:
    key = shape(text)
    seen = state.shapes.get(key, 0)
    if seen or len(state.shapes) < MAX_SHAPES:
        state.shapes[key] = min(seen + 1, 127)
    if seen >= _COMMON:
        return max(_LEVELS[kind] - _COMMON_PENALTY, 1)
    earlier = state.kinds.get(kind, 0)
    if earlier >= _FIRST_FEW:
        return _LEVELS[kind]
    state.kinds[kind] = earlier + 1
    return _LEVELS[kind] + _FIRST_BONUS
