"""What one stream contributes to the conclusions about its whole job."""

from collections.abc import Sequence

from msgspec import Struct

from firstfault.streams.findings.surroundings import Context, Surroundings
from firstfault.streams.passages import Section

_MAX_PASSED = 200


class SectionTrace(Struct, frozen=True, kw_only=True, omit_defaults=True):
    step: str | None = None
    first_line: int
    outputs: tuple[str, ...] = ()  # files and folders that it set out to write
    training_step: int | None = None
    finished_line: int | None = None
    failed_rank: int | None = None  # the first to fail, by the launcher's account


class Traces(Struct, frozen=True, kw_only=True, omit_defaults=True):
    sections: tuple[SectionTrace, ...] = ()
    passed: tuple[tuple[int, int], ...] = ()  # the lines of sections that passed

    def section_at(self, line: int, step: str | None) -> SectionTrace | None:
        return next((s for s in reversed(self.sections) if s.first_line <= line and s.step == step), None)


def traces(state: Surroundings, sections: Sequence[Section]) -> Traces:
    known = [
        _trace(sections[index], state.contexts[index])
        for index in sorted(state.contexts)
        if index < len(sections)
    ]
    passed: list[tuple[int, int]] = []
    follows_a_pass = False
    for section in sections:
        if section.result == "success":
            passed.append((passed.pop()[0] if follows_a_pass else section.first_line, section.last_line))
        follows_a_pass = section.result == "success"
    return Traces(sections=tuple(known), passed=tuple(passed[:_MAX_PASSED]))


def _trace(section: Section, context: Context) -> SectionTrace:
    return SectionTrace(
        step=section.step,
        first_line=section.first_line,
        outputs=tuple(context.outputs),
        training_step=context.training_step,
        finished_line=context.finished_line,
        failed_rank=context.death.rank if context.death else None,
    )
