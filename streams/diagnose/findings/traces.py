"""What one stream contributes to the conclusions about its whole job."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from firstfault.core.findings import Finding
from firstfault.core.text.command_paths import command_paths
from firstfault.streams.diagnose.findings.surroundings import SectionContext, Surroundings
from firstfault.streams.diagnose.passages import Section

_MAX_PASSED = 200


class SectionTrace(Struct, frozen=True, kw_only=True, omit_defaults=True):
    step: str | None = None
    lines: tuple[int, int] = (0, 0)
    outputs: tuple[str, ...] = ()  # files and folders that it set out to write
    inputs: tuple[str, ...] = ()  # those that its command gave it to load
    training_step: int | None = None
    training_line: int = 0
    finished_line: int | None = None
    failed_rank: int | None = None  # the first to fail, by the launcher's account
    quiet_ranks: tuple[int, ...] = ()  # the others that it stopped, and that had raised nothing


class Traces(Struct, frozen=True, kw_only=True, omit_defaults=True):
    sections: tuple[SectionTrace, ...] = ()
    passed: tuple[tuple[int, int], ...] = ()  # the lines of sections that passed


def traces(state: Surroundings, sections: Sequence[Section]) -> Traces:
    known = [
        _trace(section, state.contexts.get(index) or SectionContext())
        for index, section in enumerate(sections)
        if index in state.contexts or (section.script and section.result != "success")
    ]
    passed: list[tuple[int, int]] = []
    follows_a_pass = False
    for section in sections:
        if section.result == "success":
            passed.append((passed.pop()[0] if follows_a_pass else section.first_line, section.last_line))
        follows_a_pass = section.result == "success"
    return Traces(sections=tuple(known), passed=tuple(passed[:_MAX_PASSED]))


def trace_of(finding: Finding, traces: Mapping[str, Traces]) -> SectionTrace:
    """Return what is known of the section that holds a finding."""
    sections = traces[finding.stream].sections if finding.stream in traces else ()
    return next((s for s in sections if s.lines[0] <= finding.line <= s.lines[1]), SectionTrace())


def after_training(finding: Finding, traces: Mapping[str, Traces]) -> bool:
    """Whether its section had already said that the training was complete."""
    finished = trace_of(finding, traces).finished_line
    return finished is not None and finished < finding.line


def _trace(section: Section, context: SectionContext) -> SectionTrace:
    paths = command_paths(section.script.decode(errors="ignore"))
    return SectionTrace(
        step=section.step,
        lines=(section.first_line, section.last_line),
        outputs=(*context.outputs, *paths.outputs),
        inputs=paths.inputs,
        training_step=context.training_step,
        training_line=context.training_line,
        finished_line=context.finished_line,
        failed_rank=context.death.rank if context.death else None,
        quiet_ranks=tuple(sorted(rank for rank in context.ranks if not context.may_have_raised(rank))),
    )
