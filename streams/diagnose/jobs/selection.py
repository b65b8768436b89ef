"""Chooses a job's findings from those of its streams, and adds those that no line shows."""

from collections.abc import Iterator, Sequence

from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding
from firstfault.core.identity import FAILED
from firstfault.core.losses import LossCheck
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.streams.diagnose.findings import silent
from firstfault.streams.diagnose.findings.job import conclude, with_id
from firstfault.streams.diagnose.findings.stops import with_stops
from firstfault.streams.diagnose.findings.time_limits import with_time_limits
from firstfault.streams.diagnose.findings.traces import SectionTrace, Traces
from firstfault.streams.diagnose.jobs.reading import Reading, has_finished_log
from firstfault.streams.diagnose.jobs.state import JobState
from firstfault.streams.diagnose.jobs.tests import without_repeats
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.diagnose.rules.categories import FATAL

MAX_FINDINGS = 50


def job_findings(
    verdict: Verdict, state: JobState, readings: list[Reading], settings: DiagnosisSettings
) -> tuple[Finding, ...]:
    steps, checks, result = verdict.steps, verdict.loss_checks, verdict.result
    found = [finding for reading in readings for finding in _worth_showing(reading, state)]
    found = [f for f in found if f.rule != LOSS_CHECK_RULE or _speaks_for_its_case(f, checks, found)]
    found = without_repeats(found, readings, steps)
    # A console that printed nothing adds nothing to what the step's files say, or else its exit status.
    told = {finding.step for finding in found if finding.text.strip()}
    found = [f for f in found if f.text.strip() or (f.step not in told and f.category != "unknown")]
    if not has_finished_log(readings):
        found += _from_silence(state, settings)
    elif result in ("timeout", "cancellation"):  # no line of the log shows a silence
        found += [finding for finding in _from_silence(state, settings) if finding.category == "hang"]
    if verdict.settled or result == "running":
        found += _unexplained(found, readings, verdict, state)
    found = with_time_limits(with_stops(found, steps, result), steps, result)
    concluded = conclude(found, _traces(readings, state), steps, result, settings.depends_on)[:MAX_FINDINGS]
    return tuple(with_id(finding, state.job) for finding in concluded)


def _traces(readings: list[Reading], state: JobState) -> dict[str, Traces]:
    """A wrapped command's log does not show its command line, so the agent tells of its paths."""
    wrapped = tuple(
        SectionTrace(step=command.step, outputs=command.paths.outputs, inputs=command.paths.inputs)
        for command in state.commands.values()
        if command.paths
    )
    return {"": Traces(sections=wrapped)} | {reading.stream.id: reading.traces for reading in readings}


def _worth_showing(reading: Reading, state: JobState) -> list[Finding]:
    """Guesses are only for a command that is known to have gone wrong."""
    commands = [command for command in state.commands.values() if command.step == reading.stream.step]
    if reading.stream.id in state.commands:
        commands = [state.commands[reading.stream.id]]
        if reading.ended and commands[0].result == "success":
            return reading.findings  # it was read as having passed, which leaves only real errors
    elif reading.stream.kind == "finished" or (reading.ended and not commands):
        return reading.findings
    went_wrong = any(command.exit_code and not command.cancelled for command in commands)
    return [finding for finding in reading.findings if went_wrong or finding.certain]


def _speaks_for_its_case(measured: Finding, checks: Sequence[LossCheck], found: list[Finding]) -> bool:
    """Each rank measures its own copy of a case, and a training that crashed is short for that reason."""
    own = [check for check in checks if (check.stream, check.step) == (measured.stream, measured.step)]
    crashed = any(
        f.step == measured.step and f.certain and f.category in FATAL | {"exception"} for f in found
    )
    return any(check.verdict != "incomplete" or not crashed for check in own)


def _from_silence(state: JobState, settings: DiagnosisSettings) -> Iterator[Finding]:
    for stream, command in state.commands.items():
        line, text = state.readings[stream].last_line if stream in state.readings else (1, "")
        if command.lost:
            seconds = settings.runner_lost_after
            yield silent.runner_lost(stream=stream, step=command.step, line=line, text=text, seconds=seconds)
        elif command.hung and command.exit_code != 0:
            yield silent.hang(
                stream=stream, step=command.step, line=line, text=text, seconds=settings.hang_after
            )


def _unexplained(
    found: list[Finding], readings: list[Reading], verdict: Verdict, state: JobState
) -> Iterator[Finding]:
    """A failure with no finding would look like no failure at all."""
    failed: dict[str | None, int | None] = {s.name: s.exit_code for s in verdict.steps if s.result in FAILED}
    if verdict.result in FAILED and not failed and not found:
        failed[None] = next(filter(None, (command.exit_code for command in state.commands.values())), None)
    explained = {finding.step for finding in found}
    if None in explained and has_finished_log(readings) and not any(reading.steps for reading in readings):
        return  # the log has the failure, and only does not say in which step
    for step, exit_code in failed.items():
        own = [reading for reading in readings if reading.stream.step == step] or readings
        if step in explained or (
            verdict.result == "running" and not any(r.ended and r.stream.step == step for r in own)
        ):
            continue
        line, text = own[0].last_line if own else (1, "")
        yield silent.exit_only(
            stream=own[0].stream.id if own else "", step=step, line=line, text=text, exit_code=exit_code
        )
