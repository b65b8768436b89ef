"""Turns what was kept of a log into suspects."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from firstfault.core.findings import MAX_TEXT
from firstfault.core.identity import FAILED
from firstfault.streams.diagnose.passages import Section
from firstfault.streams.diagnose.ranking.candidates import Candidates, Knowledge, find_candidates
from firstfault.streams.diagnose.ranking.context_buffer import ContextBuffer, LineSpan, ending, runs
from firstfault.streams.diagnose.ranking.model import Model
from firstfault.streams.diagnose.ranking.preferences import LONE, is_decisive
from firstfault.streams.diagnose.ranking.scoring import Pick, ScoredBlock, Scoring
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.ranking.suspect import Suspect, lone_line
from firstfault.streams.diagnose.rules.ruleset import Rule, RuleSet

_PASSED = ("success", "skip")
_OWED = FAILED | {"running", "cancellation"}  # such a section always gets a suspect
_MAX_FORGIVEN = 5
_FORGIVEN_DISCOUNT = 0.1
_LONE_DISCOUNT = 0.5  # the model learned from finished logs, where being last means much
_LAST_LINE_SCORE = 0.001
_BLOCK_EDGE = 15  # lines that a long block keeps at each end, and either side of its head
_CONTEXT_LINES = 64  # around an error in a section that passed
# Scripts try commands and files all the time, and go on without them.
_ROUTINE_CATEGORIES = ("dependency", "permission", "workflow_config", "lint", "exception")


def rank(
    buffer: ContextBuffer, sections: Sequence[Section], knowledge: Knowledge, model: Model
) -> list[Suspect]:
    candidates = find_candidates(worth_reading(buffer, sections, knowledge), sections, knowledge)
    suspects = _scored_suspects(Scoring(candidates, model), sections) if candidates else []
    covered = {suspect.section for suspect in suspects}
    owed = [index for index, section in enumerate(sections) if section.result in _OWED]
    if not owed and all(sections[index].result in _PASSED for index in covered):
        owed = [index for index, section in enumerate(sections) if section.result == "unknown"][-1:]
        if owed and not ending(buffer, owed[0]) and any(section.result == "success" for section in sections):
            # The log is cut off in a step that has printed nothing, so any earlier one is a better guess.
            unsure = [replace(s, result="unknown") if s.result == "success" else s for s in sections]
            return rank(buffer, unsure, knowledge, model)
    suspects += [_last_line(buffer, index, sections[index]) for index in owed if index not in covered]
    return sorted(suspects, key=lambda suspect: (sections[suspect.section].result in _PASSED, -suspect.score))


def worth_reading(buffer: ContextBuffer, sections: Sequence[Section], knowledge: Knowledge) -> list[LineSpan]:
    """Return what was kept of the sections that may have failed, and of the others what is near an error."""
    aside = _PASSED if not any(section.result in FAILED for section in sections) else (*_PASSED, "unknown")
    kept = [run for run in runs(buffer) if run.section < len(sections)]
    passed = [run for run in kept if run.alarming and sections[run.section].result in aside]
    text = b"".join([run.text + b"\n" for run in passed])
    starts = list(accumulate([len(run.text) + 1 for run in passed], initial=0))
    errors = {
        passed[bisect_right(starts, start) - 1]
        for rule, start, end in knowledge.rules.errors(text)
        if _is_real(rule, text[start:end], knowledge.rules)
        and shape(text[start:end]) not in knowledge.passing
    }
    return [
        run
        for run in kept
        if sections[run.section].result not in aside
        or any(
            error.section == run.section and abs(error.line - run.line) <= _CONTEXT_LINES for error in errors
        )
    ]


def _is_real(rule: Rule | None, line: bytes, rules: RuleSet) -> bool:
    """Say whether an error is worth a mention although its step passed."""
    if rule is None or rule.strength != "cause":
        return False
    return (
        rule.category not in _ROUTINE_CATEGORIES
        or b"Error" in line
        or b"Exception" in line
        or is_decisive(rule, rules)
    )


def _scored_suspects(scoring: Scoring, sections: Sequence[Section]) -> list[Suspect]:
    candidates, table = scoring.candidates, scoring.candidates.table
    worth_showing = {
        index: head
        for index, (row, head) in enumerate(zip(candidates.rows, candidates.heads, strict=True))
        if sections[table.section_of[row]].result not in _PASSED
        or _is_real(table.rules.get(row), table.texts[row], table.ruleset)
    }
    by_section: dict[int, list[ScoredBlock]] = {}
    for scored in scoring.scored_blocks(set(worth_showing.values())):
        if scored.candidate in worth_showing:
            by_section.setdefault(scored.section, []).append(scored)
    passed = [index for index in by_section if sections[index].result in _PASSED]
    others = [index for index in by_section if index not in passed]
    owed = [index for index in others[1:] if sections[index].result in _OWED]
    suspects = []
    for index in others[:1] + owed + passed[:_MAX_FORGIVEN]:
        forgiven = index in passed
        for pick in scoring.picks(by_section[index], alone=forgiven):
            score = scoring.model.confidence(pick.scored.score)
            if forgiven:
                score *= _FORGIVEN_DISCOUNT
            elif LONE in pick.scored.preferences:
                score *= _LONE_DISCOUNT
            suspects.append(_suspect(candidates, pick, score, scoring.why(pick.scored)))
    return suspects


def _suspect(candidates: Candidates, pick: Pick, score: float, why: tuple[str, ...]) -> Suspect:
    table, head = candidates.table, pick.scored.head
    rows = [row for row in range(pick.first, pick.last + 1) if row == head or row not in table.samples]
    if speaker := table.speaker(head):
        rows = [row for row in rows if table.speaker(row) in (speaker, b"")]
    if len(rows) > 4 * _BLOCK_EDGE:
        middle = rows.index(head)
        near = rows[max(middle - _BLOCK_EDGE, 0) : middle + _BLOCK_EDGE]
        known = [row for row in rows if table.strength(row) in ("cause", "symptom")]
        rows = sorted({*rows[:_BLOCK_EDGE], *near, *known[:_BLOCK_EDGE], *rows[-_BLOCK_EDGE:]})
    numbers = table.numbers[rows].tolist()
    return Suspect(
        section=pick.scored.section,
        line=int(table.numbers[head]),
        text=_text(table.texts[head])[:MAX_TEXT],
        lines=(numbers[0], numbers[-1]),
        block=tuple(zip(numbers, [_text(table.texts[row]) for row in rows], strict=True)),
        score=round(score, 6),
        why=why,
        outlived=candidates.judge.survival.outlived(head),
    )


def _last_line(buffer: ContextBuffer, index: int, section: Section) -> Suspect:
    line, last = ending(buffer, index) or (section.last_line, b"")
    return lone_line(
        index, line, _text(last), _LAST_LINE_SCORE, "nothing stands out, and this is the step's last line"
    )


def _text(line: bytes) -> str:
    return line.decode(errors="ignore")  # shortening may have cut a character in two
