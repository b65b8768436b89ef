"""The findings of one stream: the ranker's suspects, classified, signed and advised."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from firstfault.core.findings import MAX_EXCERPT, MAX_TEXT, Finding
from firstfault.core.identity import Stream
from firstfault.streams.findings.classify import Reading, classify
from firstfault.streams.findings.exit_codes import signal_of
from firstfault.streams.findings.ranks import is_victim, with_ranks
from firstfault.streams.findings.surroundings import Context, Surroundings, feed
from firstfault.streams.findings.traces import Traces, traces
from firstfault.streams.findings.wording import circumstances, joined
from firstfault.streams.passages import Section
from firstfault.streams.rules.ruleset import RuleSet
from firstfault.streams.suspects.suspect import Suspect

__all__ = ["Surroundings", "Traces", "feed", "stream_findings", "traces"]

# A program seldom survives these, so they are worth showing while its step still runs.
_FATAL = frozenset(
    {"gpu_oom", "gpu_fault", "host_oom", "disk_full", "collective", "dataloader_crash", "checkpoint_missing"}
    | {"loss_nan", "crash", "compile_error", "merge_conflict", "runner_lost"}
)
_CERTAIN_SCORE = 0.5
_RANK = re.compile(r"\[(?:rank ?|default|\d+,)(\d{1,6})\]|\bRank (\d{1,6})[:\]]", re.IGNORECASE)


class _Read(NamedTuple):
    suspect: Suspect
    reading: Reading


def stream_findings(
    suspects: Sequence[Suspect],
    state: Surroundings,
    sections: Sequence[Section],
    stream: Stream,
    rules: RuleSet,
) -> list[Finding]:
    """Return findings in the suspects' order, except that an error takes the place of its own echoes."""
    reads = [_read(suspect, rules) for suspect in suspects]
    for index, context in state.contexts.items():
        if index < len(sections) and (death := _unexplained_death(index, context, reads)):
            reads.append(_read(death, rules))

    findings: dict[tuple[int, str], Finding] = {}
    for suspect, reading in reads:
        context = state.contexts.get(suspect.section) or Context()
        suspect, reading = _original(_Read(suspect, reading), reads, context)
        finding = _finding(suspect, reading, context, sections[suspect.section], stream)
        key = suspect.section, reading.signature
        findings[key] = with_ranks(findings[key], [finding]) if key in findings else finding
    return sorted(findings.values(), key=lambda finding: -finding.score)


def _read(suspect: Suspect, rules: RuleSet) -> _Read:
    return _Read(suspect, classify(suspect.block, suspect.line, suspect.text, rules))


def _unexplained_death(section: int, context: Context, reads: Sequence[_Read]) -> Suspect | None:
    """A rank that dies of a signal may print nothing, which leaves only the launcher's report."""
    death = context.death
    if not death or not death.code or death.code > 0 or signal_of(death.code) in (None, "SIGTERM"):
        return None
    if any(read.suspect.section == section and read.reading.line == death.line for read in reads):
        return None
    text = death.text if str(death.code) in death.text else f"{death.text}… code {death.code} "
    why = ("the launcher reports that this rank died of a signal",)
    lines = death.line, death.line
    return Suspect(section=section, line=death.line, text=text, lines=lines, block=(), score=0.01, why=why)


def _original(read: _Read, reads: Sequence[_Read], context: Context) -> _Read:
    """Swap a replayed copy for its original, and what a launch's failure caused for that failure."""
    suspect, reading = read
    siblings = [other for other in reads if other.suspect.section == suspect.section and other is not read]
    if context.replays(suspect.line) and not (context.death and context.death.rank):
        better = [
            o
            for o in siblings
            if o.reading.signature == reading.signature and not context.replays(o.suspect.line)
        ]
    elif reading.rule == "dataloader.queue_killed":
        better = [
            o for o in siblings if o.reading.category == "dataloader_crash" and o.reading.strength == "cause"
        ]
    elif _echoes_a_launch(reading, suspect, context):
        better = [
            o for o in siblings if _explains_a_launch(o.reading) and o.reading.signature != reading.signature
        ]
        better = [
            o for o in better if reading.rule != "launcher.signal" or o.reading.category == reading.category
        ]
    else:
        return read
    if not better:
        return read
    best = max(
        better, key=lambda other: (other.reading.strength == "cause", not context.replays(other.suspect.line))
    )
    return _Read(replace(best.suspect, score=max(suspect.score, best.suspect.score)), best.reading)


def _echoes_a_launch(reading: Reading, suspect: Suspect, context: Context) -> bool:
    if reading.rule.startswith("launcher.") or is_victim(reading.rule):
        return True
    return context.death is not None and reading.strength in (None, "wrapper")


def _explains_a_launch(reading: Reading) -> bool:
    if reading.category in ("loss_diff", "approval_missing"):
        return False
    return reading.strength == "cause" or reading.rule in ("launcher.signal", "dataloader.queue_killed")


def _finding(
    suspect: Suspect, reading: Reading, context: Context, section: Section, stream: Stream
) -> Finding:
    rank = _rank(suspect, reading, context, stream)
    finished = context.finished_before(suspect.line)
    training_step = context.training_step if context.training_line < suspect.line else None
    checks_results = reading.category in ("loss_diff", "approval_missing", "kpi_regression", "unknown")
    when = None if checks_results else circumstances(rank, training_step, finished=finished)
    # Frameworks are known to abort at random while they tear down.
    at_teardown = finished and reading.category == "crash" and reading.generic and not is_victim(reading.rule)
    why = (
        f"rule {reading.rule} ({reading.strength}) matched line {reading.line}"
        if reading.rule
        else "no rule knows it"
    )
    return Finding(
        category=reading.category,
        signature=reading.signature,
        generic=reading.generic,
        transient=reading.transient or at_teardown,
        stream=stream.id,
        step=section.step,
        rank=rank,
        line=suspect.line,
        text=suspect.text[:MAX_TEXT],
        lines=suspect.lines,
        excerpt=_excerpt(suspect),
        step_line=suspect.line - section.first_line + 1,
        cause=joined(reading.cause, when),
        advice=reading.advice,
        rule=reading.rule,
        score=suspect.score,
        certain=_is_certain(suspect, reading, context) and not finished,
        why=(*suspect.why, why),
    )


def _is_certain(suspect: Suspect, reading: Reading, context: Context) -> bool:
    if reading.strength != "cause":
        return (
            reading.strength == "symptom"
            and reading.category in _FATAL
            and reading.category != "compile_error"
        )
    return reading.category in _FATAL or context.death is not None or suspect.score >= _CERTAIN_SCORE


def _rank(suspect: Suspect, reading: Reading, context: Context, stream: Stream) -> int | None:
    if stream.rank is not None:
        return stream.rank
    for text in (dict(suspect.block).get(reading.line, ""), suspect.text):
        if named := _RANK.search(text[:200]):
            return int(named[1] or named[2])
    death = context.death
    if death is None or reading.category in ("loss_diff", "approval_missing"):
        return None
    if context.replays(suspect.line) or reading.rule.startswith("launcher."):
        return death.rank
    if suspect.line > death.line or reading.strength is None:
        return None
    # Paddle's console mirrors rank 0. torchrun's mixes all ranks, so only its verdict says whose error it is.
    if context.replay_first is not None:
        return 0
    return None if is_victim(reading.rule) else death.rank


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
