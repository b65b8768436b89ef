"""The findings of one stream: the ranker's suspects, classified, signed and advised."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from firstfault.core.findings import MAX_EXCERPT, MAX_TEXT, Finding
from firstfault.core.identity import Stream
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.classification import Classification
from firstfault.streams.diagnose.findings.classify import classify
from firstfault.streams.diagnose.findings.exit_codes import decode_exit
from firstfault.streams.diagnose.findings.guesses import guess
from firstfault.streams.diagnose.findings.last_output import STOP
from firstfault.streams.diagnose.findings.ranks import with_ranks
from firstfault.streams.diagnose.findings.reproduce import reproducing
from firstfault.streams.diagnose.findings.silent_ranks import Explained, silent_death
from firstfault.streams.diagnose.findings.surroundings import TIMEOUT_BANNER, SectionContext, Surroundings
from firstfault.streams.diagnose.findings.wording import circumstances, joined
from firstfault.streams.diagnose.passages import Section
from firstfault.streams.diagnose.prefixes import RANK
from firstfault.streams.diagnose.ranking.suspect import Suspect
from firstfault.streams.diagnose.rules.categories import FATAL, RESULT_CHECKS
from firstfault.streams.diagnose.rules.ruleset import RuleSet

_CERTAIN_SCORE = 0.5
_RANK = lazy_regex(rf"{RANK}|\[[Rr]ank ?(\d{{1,6}})\]|\bRank (\d{{1,6}})[:,\]]")  # NCCL's and Megatron's too
# How torch.multiprocessing, mpirun and srun name the process that died.
_SPAWNED = lazy_regex(
    r"(?:-- Process|ProcessExitedException: process|noticed that process rank"
    r"|srun: error: \S+ task) (\d{1,6})[ :]"
)


def stream_findings(
    suspects: Sequence[Suspect],
    state: Surroundings,
    sections: Sequence[Section],
    stream: Stream,
    rules: RuleSet,
    failed_tests: Mapping[int, Sequence[str]],
) -> list[Finding]:
    """Return one finding for each distinct failure of a section, in the suspects' order.

    `failed_tests` are by section.
    """
    copies: dict[tuple[int, str], list[Finding]] = {}
    led: set[int] = set()
    for suspect, meaning in _classified(suspects, state, rules, failed_tests):
        context, section = state.contexts.get(suspect.section) or SectionContext(), sections[suspect.section]
        if suspect.section not in led:
            led.add(suspect.section)
            meaning = _with_exit_status(meaning, context.status or section.exit_code)
        finding = _finding(suspect, meaning, context, section, stream)
        tests = failed_tests.get(suspect.section, ())
        finding = replace(finding, guess=guess(finding, suspect.block, section, tests))
        finding = replace(finding, reproduce=reproducing(finding, meaning.test, section.script))
        if finding.text == STOP:
            finding = replace(finding, excerpt=(*state.last_output.lines, STOP))
        copies.setdefault((suspect.section, meaning.signature), []).append(finding)
    return [_original(group, state.contexts.get(index)) for (index, _), group in copies.items()]


def _classified(
    suspects: Sequence[Suspect],
    state: Surroundings,
    rules: RuleSet,
    failed_tests: Mapping[int, Sequence[str]],
) -> list[Explained]:
    found = []
    for suspect in suspects:
        block = {**dict(suspect.block), suspect.line: suspect.text}
        block |= {line: text for line, text in state.relayed.items() if line in block}
        context = state.contexts.get(suspect.section)
        if context and context.timeout_line == suspect.lines[1] + 1:
            block[context.timeout_line] = TIMEOUT_BANNER
        meaning = classify(sorted(block.items()), suspect.line, rules, failed_tests.get(suspect.section, ()))
        if meaning.line != suspect.line and _yields_to(meaning, suspect.text, rules):
            # A heading such as Paddle's "Error Message Summary:" is not the line to quote, nor is a victim's.
            suspect = replace(suspect, line=meaning.line, text=block[meaning.line])
        found.append((suspect, meaning))
    deaths = [
        silent_death(section, context, [pair for pair in found if pair[0].section == section])
        for section, context in state.contexts.items()
    ]
    return found + [death for death in deaths if death]


def _yields_to(meaning: Classification, line: str, rules: RuleSet) -> bool:
    rule = rules.match(line)
    if rule and rule.name.startswith("victim.") and meaning.strength == "cause":
        return True
    if meaning.category == "crash" and rule is None:  # what a program says before it aborts tells more
        return line.rstrip().endswith(":")
    return meaning.category in FATAL and not (rule and rule.strength == "cause")


def _with_exit_status(meaning: Classification, code: int | None) -> Classification:
    """Where a section's best lines name no cause, an exit status such as 124 or 137 still may."""
    says_nothing = meaning.category == "unknown" or meaning.rule in ("victim.terminated", "compile.failed")
    if says_nothing and code and (ending := decode_exit(code)).category in FATAL:
        return replace(ending, rule="wrapper.exit_status", strength="wrapper", line=meaning.line)
    return meaning


def _original(copies: Sequence[Finding], context: SectionContext | None) -> Finding:
    """Of equal errors keep the first failing rank's, and never the launcher's replay of one."""
    death = context.death if context else None

    def lateness(copy: Finding) -> tuple[bool, bool, int]:
        replayed = context is not None and context.replays(copy.line)
        many_ranks = any(other.rank != copy.rank for other in copies)
        return death is not None and copy.rank != death.rank, replayed, copy.line if many_ranks else 0

    return with_ranks(min(copies, key=lateness), copies)


def _finding(
    suspect: Suspect, meaning: Classification, context: SectionContext, section: Section, stream: Stream
) -> Finding:
    rank = _rank(suspect, meaning, context) if stream.rank is None else stream.rank
    finished = context.finished_before(suspect.line)
    training_step = context.training_step if context.training_line < suspect.line else None
    is_event = meaning.category not in RESULT_CHECKS and meaning.category != "unknown"
    when = circumstances(rank, training_step, finished=finished) if is_event else None
    # Frameworks are known to crash at random while they tear down.
    at_teardown = finished and meaning.rule in ("launcher.signal", "crash.signal")
    matched = f"rule {meaning.rule} ({meaning.strength}) matches line {meaning.line}"
    return Finding(
        category=meaning.category,
        signature=meaning.signature,
        generic=meaning.generic,
        transient=meaning.transient or at_teardown,
        stream=stream.id,
        step=section.step,
        rank=rank,
        line=suspect.line,
        text=suspect.text[:MAX_TEXT],
        lines=suspect.lines,
        excerpt=_excerpt(suspect),
        step_line=suspect.line - section.first_line + 1,
        cause=joined(meaning.cause, when),
        advice=meaning.advice,
        own_code=meaning.own_code,
        rule=meaning.rule,
        score=suspect.score,
        certain=_is_certain(suspect, meaning, context, section),
        why=(*suspect.why, matched if meaning.rule else "no rule knows these lines"),
    )


def _is_certain(suspect: Suspect, meaning: Classification, context: SectionContext, section: Section) -> bool:
    """Scripts often forgive a crash after training, and an error that training outlives was handled."""
    if context.training_line > suspect.line and not _named_rank(suspect, meaning):
        return False
    if suspect.outlived and section.result not in ("success", "failure"):
        return False
    if context.finished_before(suspect.line) and meaning.category in FATAL:
        return False
    if meaning.category in FATAL:
        return meaning.strength != "wrapper"
    # In a step that passed the score is low by design, and only real errors are suspects at all.
    likely = section.result == "success" or suspect.score >= _CERTAIN_SCORE
    return meaning.strength == "cause" and (context.death is not None or likely)


def _named_rank(suspect: Suspect, meaning: Classification) -> re.Match[str] | None:
    return _RANK.search(dict(suspect.block).get(meaning.line, "")[:200]) or _RANK.search(suspect.text[:200])


def _rank(suspect: Suspect, meaning: Classification, context: SectionContext) -> int | None:
    if named := _named_rank(suspect, meaning):
        return int(named[named.lastindex or 0])
    for number, text in reversed(suspect.block):
        if number <= suspect.line and (spawned := _SPAWNED.search(text[:200])):
            return int(spawned[1])
    death = context.death
    if death is None or meaning.category in RESULT_CHECKS:
        return None
    if context.replays(suspect.line) or meaning.rule.startswith("launcher."):
        return death.rank
    if not context.training_line < suspect.line < death.line or meaning.strength is None:
        return None
    # Paddle's console mirrors rank 0. torchrun's mixes all ranks, so only its report says whose error it is.
    if death.mirrors_rank_0:
        return 0
    return None if meaning.rule.startswith("victim.") else death.rank


def _excerpt(suspect: Suspect) -> tuple[str, ...]:
    """Keep the lines nearest to the telling one that fit."""
    lines = {**dict(suspect.block), suspect.line: suspect.text}
    kept, room = {}, MAX_EXCERPT
    for number in sorted(lines, key=lambda number: abs(number - suspect.line)):
        text = lines[number][:MAX_TEXT]
        room -= len(text) + 1
        if room < 0:
            break
        kept[number] = text
    return tuple(kept[number] for number in sorted(kept))
