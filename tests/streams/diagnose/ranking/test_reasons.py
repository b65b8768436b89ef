import pytest

from firstfault.core.events.verdicts import Verdict
from tests.support.runners import diagnosis_rig, import_log, make_job
from tests.support.suspects import routine, suspects_of_steps, traceback, winner

STACK = ["", "Thread 0x00007f (most recent call first):", '  File "a.py", line 3 in send']


@pytest.mark.parametrize(
    "hollow",
    [
        "FAILED",
        "Error: build failed.",
        "=========== Run finished ===========",
        "+ echo 'fatal: the export is stale'",
        "make[1]: Leaving directory '/src'",
        "Traceback (most recent call last):",
    ],
)
def test_a_line_that_says_nothing_is_not_chosen(hollow):
    reason = "the vocabulary has 312 entries too many"
    assert winner([*routine(20), reason, hollow]).text == reason


@pytest.mark.parametrize(
    "said",
    [
        ["terminate called after throwing an instance of 'std::length_error'", "  what():  vector::reserve"],
        ["F0301 10:15:02.113 811 shape.cc:61] Check failed: rank == 2 (3 vs. 2)"],
        ["OMP: Error #15: libomp.so cannot be loaded twice"],
    ],
)
def test_an_abort_is_explained_by_what_was_said_before_it(said):
    lines = [*said, "Fatal Python error: Aborted", *STACK, "run.sh: line 2: 9 Aborted  (core dumped) python"]
    rig = diagnosis_rig()
    import_log(rig, make_job(), "\n".join([*lines, ""]), result="failure")
    first = rig.last(Verdict).findings[0]
    assert (first.text, first.category) == (said[-1], "crash")


@pytest.mark.parametrize(
    "report",
    [
        "RuntimeError: the inference service exited early",
        "TimeoutError: timed out waiting for the server",
        "openai.InternalServerError: Error code: 500",
        "AssertionError: the launch returned a non-zero code, see the logs",
    ],
)
def test_a_harness_only_reports_its_servers_error(report):
    harness = ["ERROR: test_serves (tests.test_api.Api)", *traceback(report), "FAILED (errors=1)"]
    polling = ["waiting"] * 50
    assert winner([*traceback("KeyError: 'heads'"), *polling, *harness]).text == "KeyError: 'heads'"
    assert winner([*polling, *harness]).text == report
    survived = [*traceback("KeyError: 'heads'"), "Falling back to the default"]
    assert winner([*survived, *polling, *harness]).text == report


def test_a_log_that_is_cut_off_in_a_silent_step_quotes_an_earlier_one():
    said = ["##[error]Error saving the cache", "##[error]Access to the bucket was denied"]
    assert suspects_of_steps((said, "success"), (["", ""], "unknown"))[0].text == said[1]
