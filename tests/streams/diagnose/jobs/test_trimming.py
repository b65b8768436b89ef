"""A job of any size has exact counts, and its state fits."""

import msgspec
import pytest
from msgspec.structs import replace

from firstfault.core.events.effects import Wanted
from firstfault.core.events.jobs import JobReported
from firstfault.core.events.test_results import JUnitResult
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Stream
from firstfault.producers.files.junit.events import report_events
from firstfault.producers.files.junit.report import JUnitReport
from firstfault.streams.diagnose.jobs import trimming
from firstfault.streams.diagnose.jobs.state import JobState
from firstfault.streams.report.summary.json import job_json
from firstfault.transport.records import MAX_VALUE_BYTES
from firstfault.transport.workspace import Write
from tests.support.runners import TRACEBACK, Command, Text, diagnosis_rig, finish, make_job, pipeline_rig

JOB = make_job()
LISTED = "FAILED tests/operators/test_matrices.py::test_product_matches_the_reference[shape-{}] - assert 0\n"
SUMMARY = "=== short test summary info ===\n"


def lines(form, numbers):
    return "".join(form.format(n) for n in numbers)


def count(rig):
    return rig.last(Verdict).failed_test_count


def test_the_comment_and_the_json_count_every_failed_test():
    rig = pipeline_rig()
    Command(rig, JOB).print(SUMMARY + lines(LISTED, range(300))).exit(1)
    assert "300 failed tests" in rig.last(Wanted).effect.bodies[0]
    job = job_json(rig.last(Verdict))
    assert (job["failed_test_count"], job["truncated"]) == (300, True)


MANY = range(1500)
HEADINGS = "=== FAILURES ===\n" + lines("____ test_product_matches_the_reference[shape-{}] ____\n", MANY)
PROGRESS = lines(LISTED[7:].replace("- assert 0", "FAILED [ 50%]"), MANY)
OUTPUTS = {
    "named three times": (PROGRESS + HEADINGS + SUMMARY + lines(LISTED, MANY), 1500),
    "no summary": (PROGRESS + HEADINGS, 1500),
    "quiet": (HEADINGS + SUMMARY + lines(LISTED, MANY), 1500),
    "one description": ("TAP version 13\n" + lines("not ok {} should be equal\n", MANY), 1500),
    "run again": (lines(LISTED, MANY) + "Attempt 1 failed. Reason: 1\n" + lines(LISTED, range(900)), 900),
    "passed again": (
        lines("--- FAIL: TestCase{} (0.1s)\n", MANY)
        + lines("PASS a.TestCase{} (re-run 1)\n", range(1400, 1500)),
        1400,
    ),
}


@pytest.mark.parametrize("output", OUTPUTS)
def test_each_test_counts_once_where_its_id_has_no_room(output):
    rig, (text, expected) = diagnosis_rig(), OUTPUTS[output]
    Command(rig, JOB).print(text).exit(1)
    assert count(rig) == expected


def test_ranks_and_steps_that_share_tests_count_them_once():
    rig = diagnosis_rig()
    for rank in range(3):
        Text(rig, JOB, "rank", step="gpu", rank=rank).print(lines(LISTED, range(400))).end()
    Command(rig, JOB, "cpu").print(lines(LISTED, range(350, 700))).exit(1)
    assert count(rig) == 700


def test_a_report_and_the_log_of_its_tests_count_them_once():
    rig, report = diagnosis_rig(), JUnitReport()
    report.add(JUnitResult(LISTED.split()[1].format(n), "failed") for n in range(2000))
    rig.send(*report_events([report], JOB, Stream("junit", "rank"), rig.now))
    assert count(rig) == 2000
    Command(rig, JOB).print(lines(LISTED, range(2000))).exit(1)
    assert count(rig) == 2000


def seventy_steps(rig):
    for step in range(70):
        Command(rig, JOB, f"step {step}").print(lines(LISTED, range(300 * step, 300 * step + 300))).exit(1)


def test_seventy_steps_of_failed_tests_are_counted_and_survive_an_outage():
    rig = diagnosis_rig()
    seventy_steps(rig)
    Command(rig, JOB, "last")
    rig.outage(120)
    finish(rig, JOB)
    assert count(rig) == 21_000
    assert rig.last(Verdict).findings[0].category == "test_failure"


def test_a_state_that_was_stored_at_the_limit_shrinks_at_its_next_deadline():
    rig = diagnosis_rig()
    Command(rig, JOB, "tests").print(lines(LISTED, range(100))).exit(1)
    Command(rig, JOB, "last")
    rows, key = rig.stages[0][1], rig.last(Verdict).job_key
    state = msgspec.msgpack.decode(rows.get("job", key).state, type=JobState)
    reading = next(reading for reading in state.readings.values() if reading.failed_tests)
    reading.failed_tests = [f"{n:0100}" for n in range(9000)]
    reading.failed_tests[0] += "x" * (MAX_VALUE_BYTES - len(msgspec.msgpack.encode(state)) - 2)
    rows.apply([Write("job", key, replace(rows.get("job", key), state=msgspec.msgpack.encode(state)))])
    rig.wait(3600)
    assert (rig.last(Verdict).result, count(rig)) == ("failure", 9000)


def test_streams_that_find_no_room_leave_the_failure_and_excuse_nothing(monkeypatch):
    monkeypatch.setattr(trimming, "MAX_READINGS_BYTES", 1500)
    monkeypatch.setattr(trimming, "MAX_COMMANDS_BYTES", 600)
    rig = diagnosis_rig()
    Command(rig, JOB, "train").print(TRACEBACK).exit(1)
    for step in range(20):
        Command(rig, JOB, f"step {step}").print("fine\n").exit(0)
    finish(rig, JOB)
    verdict = rig.last(Verdict)
    assert (verdict.result, verdict.settled, verdict.truncated) == ("failure", True, True)
    assert verdict.findings[0].text == "KeyError: 'hidden_size'"


def test_sources_are_joined_in_a_run_of_thousands_of_jobs():
    rig = diagnosis_rig()
    rig.in_batches(
        JobReported(at=rig.now, job=make_job(f"leg {n}", id=str(n)), result="skip") for n in range(2100)
    )
    Command(rig, make_job("test", runner="gpu-1"))
    rig.send(JobReported(at=rig.now, job=make_job("Test", id="x", runner="gpu-1"), started_at=rig.now))
    assert len({verdict.job_key for verdict in rig.all(Verdict)}) == 2101
