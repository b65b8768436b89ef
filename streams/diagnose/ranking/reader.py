"""Reads a stream for blocks that may say why it failed.

`feed` only decides what to keep, which is cheap. All judging happens in `ranked`, on what was kept.
"""

from bisect import bisect_left
from collections.abc import Sequence

from msgspec import Struct, field

from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.ranking import context_buffer
from firstfault.streams.diagnose.ranking.candidates import Knowledge
from firstfault.streams.diagnose.ranking.context_buffer import ALARM_BYTES, Alarm, ContextBuffer
from firstfault.streams.diagnose.ranking.cues import ALARM_SCANNER, ALARMS
from firstfault.streams.diagnose.ranking.model import builtin_model
from firstfault.streams.diagnose.ranking.preferences import is_decisive
from firstfault.streams.diagnose.ranking.rank import rank
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.ranking.suspect import Suspect
from firstfault.streams.diagnose.rules.ruleset import RuleSet

MAX_SHAPES = 2_000
_FIRST_FEW = 3  # of each kind in a section: the first error is the likeliest cause
_FIRST_BONUS = 2
_COMMON = 4  # times that a shape is seen before it counts as noise
_COMMON_PENALTY = 2
_WATCHED_LINES = 60  # after a known error, while its block may still be growing

_FATAL_WORTH = 11  # the CI says that the section failed
_DECISIVE_WORTH = 8
_RULE_WORTHS = {"cause": 6, "symptom": 4, "wrapper": 3}
_PATTERN_WORTHS = [
    _FATAL_WORTH if cue.name in ("exit", "stalled", "time_limit") else cue.level + 1
    for cue in ALARMS
    for _ in cue.patterns
]


class Suspects(Struct):
    buffer: ContextBuffer = field(default_factory=ContextBuffer, name="keeper")
    shapes: dict[int, int] = {}  # how often each was seen, up to 127
    kinds: dict[int, int] = {}  # alarms of each kind in the open section
    watch_until: int = 0  # 0 until a rule knows a cause or a symptom


def feed(state: Suspects, passage: Passage, rules: RuleSet) -> bool:
    """Take in a passage, and say whether it may have added or changed a suspect that a rule knows."""
    if not passage.text:
        return False
    if passage.section != state.buffer.section:
        state.kinds = {}
    ends = context_buffer.line_ends(passage.text)
    alarms = _alarms(state, passage, ends, rules)
    context_buffer.keep(state.buffer, passage, ends, alarms)
    return passage.line <= state.watch_until


def has_known_error(state: Suspects) -> bool:
    """Without one every suspect is a guess, and guesses are not shown while a command runs."""
    return state.watch_until > 0


def ranked(
    state: Suspects, sections: Sequence[Section], rules: RuleSet, passing: frozenset[int], started: int = 0
) -> list[Suspect]:
    """Return the best few suspects of the log, and at least one for each failed or unfinished section."""
    return rank(state.buffer, sections, Knowledge(rules, state.shapes, passing, started), builtin_model())


def _alarms(state: Suspects, passage: Passage, ends: Sequence[int], rules: RuleSet) -> list[Alarm]:
    # What a progress bar overwrote is scanned as a line of its own.
    text = passage.text.replace(b"\r", b"\n")
    alarms: list[Alarm] = []
    found, last_known = _loudest(text, rules)
    if last_known is not None:
        state.watch_until = passage.line + bisect_left(ends, last_known) + _WATCHED_LINES
    for start, (loudness, kind, end) in sorted(found.items()):
        line, part = passage.line + bisect_left(ends, start), text[start : min(end, start + ALARM_BYTES)]
        worth = _worth(state, part, loudness, kind)
        if alarms and alarms[-1].line == line:
            if worth <= alarms[-1].worth:
                continue
            alarms.pop()
        alarms.append(Alarm(line, part, worth, worth == _FATAL_WORTH))
    return alarms


def _loudest(text: bytes, rules: RuleSet) -> tuple[dict[int, tuple[int, int, int]], int | None]:
    """Return the worth, kind and end of each alarming line by its start, and where the last known error is.

    The kind is the index of its loudest pattern, or below 0 where only a rule knows the line.
    """
    found: dict[int, tuple[int, int, int]] = {}
    known = []
    for pattern, start, end in ALARM_SCANNER.scan(text):
        if start not in found or _PATTERN_WORTHS[pattern] > found[start][0]:
            found[start] = _PATTERN_WORTHS[pattern], pattern, end
    for rule, start, end in rules.scan(text, {start: end for start, (_, _, end) in found.items()}):
        if rule.strength == "harmless":
            found.pop(start, None)
            continue
        worth = _DECISIVE_WORTH if is_decisive(rule, rules) else _RULE_WORTHS[rule.strength]
        by_cue, kind, _ = found.get(start) or (0, -worth, end)
        found[start] = max(worth, by_cue), kind, end
        if rule.strength != "wrapper":
            known.append(start)
    return found, max(known, default=None)


def _worth(state: Suspects, text: bytes, loudness: int, kind: int) -> int:
    key = shape(text)
    seen = state.shapes.get(key, 0)
    if seen or len(state.shapes) < MAX_SHAPES:
        state.shapes[key] = min(seen + 1, 127)
    if loudness == _FATAL_WORTH:
        return loudness
    earlier = state.kinds.get(kind, 0)
    if earlier < _FIRST_FEW and (seen < _COMMON or not earlier):
        state.kinds[kind] = earlier + 1
        return loudness + _FIRST_BONUS
    return loudness if seen < _COMMON else max(loudness - _COMMON_PENALTY, 1)
