"""Keeps a job's state within its room, however many steps, ranks and failures it has."""

from functools import partial
from heapq import nlargest

from msgspec.structs import replace

from firstfault.core.bounds import drop, first_that_fit, fitting, trimmed
from firstfault.core.findings import Finding
from firstfault.core.identity import FAILED
from firstfault.core.losses import PASSING
from firstfault.streams.diagnose.findings.traces import Traces
from firstfault.streams.diagnose.jobs.reading import Reading
from firstfault.streams.diagnose.jobs.state import JobState
from firstfault.streams.diagnose.tests.counts import hash_of, hashed

MAX_READINGS_BYTES = 460 * 1024
MAX_COMMANDS_BYTES = 80 * 1024
MAX_STEPS_BYTES = 60 * 1024
MAX_IDS_BYTES = 20 * 1024
TESTS_NAMED = 10  # by a reading that has to give up the others
SURE_FINDINGS = 5  # these stay whatever else the readings take


def trim(state: JobState) -> None:
    """Whatever is left out whole marks the job as overflowed. What failed goes last."""
    before = _size(state)
    found = (finding for reading in state.readings.values() for finding in reading.findings)
    with_the_best = partial(_with_only, nlargest(SURE_FINDINGS, found, key=lambda finding: finding.score))
    steps = (
        _without_versions,
        _without_ids,
        _with_leads_only,
        _without_hashes,
        _unless_quiet,
        _without_failures,
        with_the_best,
        _bare,
        drop,
    )
    state.readings = trimmed(state.readings, MAX_READINGS_BYTES, *steps, worth=_worth)
    state.commands = trimmed(
        state.commands, MAX_COMMANDS_BYTES, worth=lambda c: (c.result in FAILED, c.result != "success")
    )
    unread = sorted(s for s in state.awaited if s not in state.readings or not state.readings[s].ended)
    state.awaited = set(fitting(unread, MAX_IDS_BYTES))
    if report := state.report:
        state.report = replace(
            report,
            steps=tuple(fitting(report.steps, MAX_STEPS_BYTES, worth=lambda step: step.result in FAILED)),
            streams=tuple(first_that_fit(report.streams, MAX_IDS_BYTES)),
        )
    state.overflowed |= _size(state) < before or len(state.awaited) < len(unread)


def _size(state: JobState) -> int:
    reported = len(state.report.steps) + len(state.report.streams) if state.report else 0
    return len(state.readings) + len(state.commands) + reported


def _worth(reading: Reading) -> tuple[bool, bool, float]:
    differs = any(check.verdict not in PASSING for check in reading.loss_checks)
    return reading.stream.trusted, differs, max((finding.score for finding in reading.findings), default=-1.0)


def _without_versions(reading: Reading) -> Reading:
    return replace(reading, versions={}) if reading.versions else reading


def _without_ids(reading: Reading) -> Reading:
    if len(reading.failed_tests) <= TESTS_NAMED:
        return reading
    return replace(
        reading,
        failed_tests=reading.failed_tests[:TESTS_NAMED],
        all_failed=reading.all_failed or hashed(map(hash_of, reading.failed_tests)),
        tests_by_step={s: [n for n in own if n < TESTS_NAMED] for s, own in reading.tests_by_step.items()},
    )


def _with_leads_only(reading: Reading) -> Reading:
    leads = {finding.step: finding for finding in reversed(reading.findings)}
    if len(leads) == len(reading.findings):
        return reading
    return replace(reading, findings=[f for f in reading.findings if f is leads[f.step]], truncated=True)


def _without_hashes(reading: Reading) -> Reading:
    tests = reading.all_failed
    return replace(reading, all_failed=replace(tests, hashes=b"")) if tests else reading


def _without_failures(reading: Reading) -> Reading:
    return replace(reading, failures=b"", failures_whole=False) if reading.failures else reading


def _unless_quiet(reading: Reading) -> Reading | None:
    tells = (
        reading.findings or reading.failed_tests or reading.loss_checks or reading.stream.kind == "finished"
    )
    return reading if tells or not reading.ended else None


def _with_only(best: list[Finding], reading: Reading) -> Reading:
    findings = [finding for finding in reading.findings if finding in best]
    return replace(
        reading,
        findings=findings,
        traces=reading.traces if findings else Traces(),
        retried_tests=[],
        last_line=(reading.last_line[0], ""),
        truncated=reading.truncated or findings != reading.findings,
    )


def _bare(reading: Reading) -> Reading:
    return replace(reading, loss_checks=[check.without_values() for check in reading.loss_checks])
