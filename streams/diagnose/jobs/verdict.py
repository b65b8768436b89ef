"""Works out a job's verdict from all that is known about it."""

from msgspec.structs import replace

from firstfault.core.events.jobs import LOG
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import ARTIFACT_PREFIX, FAILED, Result, Step
from firstfault.core.losses import MOVED, PASSING, LossCheck
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.streams.diagnose.jobs.commands import command_steps, worst
from firstfault.streams.diagnose.jobs.failures import failure_set
from firstfault.streams.diagnose.jobs.quarantine import (
    quarantined_consoles,
    quarantined_steps,
    with_quarantined,
)
from firstfault.streams.diagnose.jobs.reading import Reading, has_finished_log
from firstfault.streams.diagnose.jobs.selection import MAX_FINDINGS, job_findings
from firstfault.streams.diagnose.jobs.state import JobState
from firstfault.streams.diagnose.jobs.tests import count_unlisted, job_tests, knock_on_tests
from firstfault.streams.diagnose.losses.reader import merge_checks


def verdict_of(state: JobState, job_key: str, settings: DiagnosisSettings) -> Verdict:
    """Return the verdict with no version or time, so that equal ones compare equal."""
    readings = _counted_readings(state)
    result = _result(state, readings)
    steps = _steps(state, readings)
    if quarantined_consoles(state):
        result, steps = "failure" if result == "success" else result, with_quarantined(steps, state)
    report = state.report
    waiting = _awaits_lines(state, readings)
    checks = _loss_checks(readings)
    failed_tests, retried_tests = job_tests(readings)
    unlisted = count_unlisted(failed_tests, readings)
    verdict = Verdict(
        at=0.0,
        version=0,
        repo=state.job.run.repo,
        job_key=job_key,
        job=state.job,
        result=result,
        settled=result != "running" and (not waiting or state.abandoned),
        partial=any(reading.partial for reading in readings) or (state.abandoned and waiting),
        truncated=unlisted > 0 or state.overflowed or any(reading.truncated for reading in readings),
        ci_reported=bool(report and report.trusted),
        ci_ended=bool(report and report.trusted and report.result != "running"),
        source=_source(readings),
        queued_at=report.queued_at if report else None,
        started_at=(report and report.started_at) or state.first_at,
        finished_at=None if result == "running" else _finished_at(state),
        steps=tuple(steps),
        streams=tuple(reading.stream for reading in readings),
        failed_tests=failed_tests,
        unlisted_tests=unlisted,
        retried_tests=retried_tests,
        quarantined_steps=quarantined_steps(state),
        tests_reported=sum(reading.tests_reported for reading in readings),
        loss_checks=tuple(checks),
        analysis=next((reading.analysis for reading in readings), ""),
        unread=_unread(state, readings),
    )
    findings = job_findings(verdict, state, readings, settings)
    truncated = verdict.truncated or len(findings) == MAX_FINDINGS
    knocked_on = knock_on_tests(failed_tests, readings, findings)
    verdict = replace(verdict, findings=findings, truncated=truncated, knock_on_tests=knocked_on)
    if not (findings or verdict.settled):
        return verdict
    lost = verdict.partial or state.overflowed or len(findings) == MAX_FINDINGS
    lost |= any(reading.truncated and not reading.is_report for reading in readings)
    return replace(verdict, failures=failure_set(verdict, readings, whole=not lost))


def _counted_readings(state: JobState) -> list[Reading]:
    """The finished log replaces the live consoles; rank files add to either."""
    readings = _without_second_copy(list(state.readings.values()))
    if has_finished_log(readings):
        kept = quarantined_consoles(state)  # the log has them as having passed, if it has them at all
        readings = [one for one in readings if one.stream.kind != "console" or one.stream.id in kept]
    started = {command.step: command.started_at for command in state.commands.values()}

    def order(reading: Reading) -> tuple[float, bool, int, str, str]:
        stream = reading.stream
        return (
            started.get(stream.step, 0.0),
            reading.is_report,
            -1 if stream.rank is None else stream.rank,
            stream.source,
            stream.id,
        )

    return sorted(readings, key=order)


def _loss_checks(readings: list[Reading]) -> list[LossCheck]:
    """Of equal checks the first stays, and only the CI's own log can open a gate.

    An artifact speaks where the job printed no losses, or printed passing ones that it shows to have moved.
    """
    logs_first = sorted(readings, key=lambda one: not (one.stream.trusted and one.stream.kind == "finished"))
    checks = [check for reading in logs_first for check in reading.loss_checks]
    uploaded = [check for check in checks if check.stream.startswith(ARTIFACT_PREFIX)]
    printed = merge_checks([check for check in checks if check not in uploaded])
    chosen = {(check.case, check.hardware): check for check in printed}
    for check in uploaded:
        known = chosen.setdefault((check.case, check.hardware), check)
        is_silent = known.verdict == "incomplete" and not known.compared
        if is_silent or (known.verdict in PASSING and check.verdict in MOVED):
            chosen[check.case, check.hardware] = check
    return list(chosen.values())


def _without_second_copy(readings: list[Reading]) -> list[Reading]:
    """A job may send its reports with `--junit`, and upload the same ones."""

    def tests(reports: list[Reading]) -> tuple[int, set[str]]:
        return sum(one.tests_reported for one in reports), {t for one in reports for t in one.failed_tests}

    uploaded = [one for one in readings if one.is_report and one.stream.id.startswith(ARTIFACT_PREFIX)]
    others = [one for one in readings if one not in uploaded]
    return others if uploaded and tests(uploaded) == tests([o for o in others if o.is_report]) else readings


def _unread(state: JobState, readings: list[Reading]) -> tuple[str, ...]:
    """The agent may have streamed the log that the CI could not give."""
    has_log = any(reading.ended and reading.stream.kind != "rank" for reading in readings)
    return tuple(name for name in state.report.unread if name != LOG or not has_log) if state.report else ()


def _source(readings: list[Reading]) -> str:
    """The path of the job's own log, or else of its first file."""
    own = next((reading.stream.source for reading in readings if reading.stream.kind != "rank"), "")
    return own or next((reading.stream.source for reading in readings), "")


def _awaits_lines(state: JobState, readings: list[Reading]) -> bool:
    awaited = set(state.report.streams if state.report else ())
    if not has_finished_log(readings):
        awaited |= state.awaited - {stream for stream, command in state.commands.items() if command.lost}
    if state.overflowed:
        awaited &= state.readings.keys()  # the others may have come and gone
    return any(stream not in state.readings or not state.readings[stream].ended for stream in awaited)


def _result(state: JobState, readings: list[Reading]) -> Result:
    reported = state.report.result if state.report else "running"
    if reported not in ("running", "unknown"):
        return reported
    logs = [reading.result for reading in readings if reading.stream.kind == "finished"]
    if reported == "unknown" and not state.commands:
        if _awaits_lines(state, readings) and not state.abandoned:
            return "running"
        shown = worst(logs or (reading.result for reading in readings))
        tests_failed = any(reading.is_report and reading.result in FAILED for reading in readings)
        return "failure" if shown == "unknown" and tests_failed else shown
    return worst(logs) if worst(logs) != "unknown" else _runners_result(state, is_over=reported == "unknown")


def _runners_result(state: JobState, is_over: bool) -> Result:
    if state.finished and state.finished[0] != "unknown":
        return state.finished[0]
    results = [command.result for command in state.commands.values()]
    is_over = is_over or state.abandoned or state.finished is not None or "error" in results
    return worst(results) if is_over else "running"


def _steps(state: JobState, readings: list[Reading]) -> list[Step]:
    seen = [step for reading in readings for step in reading.steps] or command_steps(state.commands.values())
    if not (state.report and state.report.steps and state.report.result != "running"):
        return seen
    exit_codes = {step.name: step.exit_code for step in seen}
    reported = [replace(step, exit_code=exit_codes.get(step.name)) for step in state.report.steps]
    names = {step.name for step in reported}
    # A step that was wrapped under another name than the CI's still has findings to account for.
    wrapped = {reading.stream.step for reading in readings if not reading.is_report}
    return reported + [s for s in command_steps(state.commands.values()) if s.name in wrapped - names]


def _finished_at(state: JobState) -> float:
    if state.report and state.report.finished_at:
        return state.report.finished_at
    signs = [command.last_sign_at for command in state.commands.values()]
    return max([state.first_at, *signs, *(state.finished[1:] if state.finished else ())])
