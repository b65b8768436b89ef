"""A failed command that the quarantine may let exit with 0. It stays a failure, whatever the CI then says."""

from msgspec.structs import replace

from firstfault.core.identity import FAILED, Step
from firstfault.streams.diagnose.jobs.commands import command_steps
from firstfault.streams.diagnose.jobs.state import JobState


def command_alone(state: JobState, console: str) -> JobState:
    """The job, had it run nothing else. The agent names a command's files and reports after its console."""

    def is_own(stream: str) -> bool:
        return stream == console or stream.startswith(f"{console}-")

    return JobState(
        job=state.job,
        first_at=state.first_at,
        commands={stream: command for stream, command in state.commands.items() if stream == console},
        readings={stream: reading for stream, reading in state.readings.items() if is_own(stream)},
        awaited={console, *filter(is_own, state.awaited)},
        finished=("unknown", state.last_at),
        overflowed=state.overflowed,
    )


def quarantined_consoles(state: JobState) -> set[str]:
    return {stream for stream, command in state.commands.items() if command.quarantined}


def with_quarantined(steps: list[Step], state: JobState) -> list[Step]:
    """Fail the steps that the CI saw pass, and add those that it knows under another name."""
    failed = {s.name: s for s in command_steps(c for c in state.commands.values() if c.quarantined)}
    names = {step.name for step in steps}
    known = (
        replace(step, result="failure", exit_code=1)
        if step.name in failed and step.result == "success"
        else step
        for step in steps
    )
    return [*known, *(step for name, step in failed.items() if name not in names)]


def quarantined_steps(state: JobState) -> tuple[str | None, ...]:
    """Those that nothing else has failed. None stands for the whole job."""
    commands, report = state.commands.values(), state.report
    failed = {command.step for command in commands if command.result in FAILED and not command.quarantined}
    if report:
        failed |= {step.name for step in report.steps if step.result in FAILED}
        failed |= {None} if report.result in FAILED else set()
    return tuple(dict.fromkeys(c.step for c in commands if c.quarantined and c.step not in failed))
