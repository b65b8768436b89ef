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


POLLS = ["curl: (56) Recv failure: Connection reset by peer"] * 3
GAVE_UP = "Timed out waiting for the server"
BAD_FLAG = "serve.py: error: argument --dtype: invalid choice: 'int3'"
TREE = [
    "  × Failed to download `torch==2.7.0`",
    "  ├─▶ Failed to extract archive",
    "  ╰─▶ Failed to download distribution due to network timeout.",
]
NO_KERNEL = "[builder] [E] could not find a kernel for the node mul_3"


@pytest.mark.parametrize(
    ("lines", "reason", "category"),
    [
        ([*POLLS, GAVE_UP], GAVE_UP, "timeout"),
        ([BAD_FLAG, *POLLS, GAVE_UP], BAD_FLAG, "workflow_config"),
        (TREE, TREE[-1], "network"),
        ([NO_KERNEL, *traceback("AssertionError: no engine, check the error log")], NO_KERNEL, None),
    ],
)
def test_a_report_leads_to_its_reason(lines, reason, category):
    rig = diagnosis_rig()
    import_log(rig, make_job(), "\n".join([*lines, ""]), result="failure")
    first = rig.last(Verdict).findings[0]
    assert first.text == reason
    assert category in (None, first.category)


@pytest.mark.parametrize(
    ("raised", "between"),
    [
        ("a.InvalidArgumentError: Graph execution error:", ["", "Detected at node 'mul'", "Node: 'mul'"]),
        ("a.CompilationError: at 2:11:", ["def add(x, n):", "    at = arange(0, n)", "         ^"]),
        ("ValueError: Exception encountered when calling Dense.call().", [""]),
        ("AssertionError: ", []),
    ],
)
def test_a_message_below_its_exception_is_quoted_and_told(raised, between):
    rig, message = diagnosis_rig(), "the sizes 10 and 12 are unlike"
    lines = [*traceback(raised), *between, message, "\t [[{{node mul}}]]", ""]
    import_log(rig, make_job(), "\n".join(lines), result="failure")
    first = rig.last(Verdict).findings[0]
    assert (first.text, first.category) == (message, "exception")
    assert first.cause.en.endswith(f"Error`: `{message}`.")


@pytest.mark.parametrize(
    "code",
    [
        ["diff --git a/a.py b/a.py", "@@ -1,2 +1,2 @@", " A = 'CUDA error: out of memory'", "-b=1", "+b = 1"],
        ["--- a.py", "+++ a.py", "@@ -1 +1 @@", "-fail('No space left on device')", "+fail(FULL)"],
        ["    >>> 13  |    fail('CUDA error: out of memory')"],
    ],
)
def test_an_error_in_a_diff_or_a_listing_was_not_raised(code):
    rig = diagnosis_rig()
    import_log(rig, make_job(), "\n".join(["would reformat a.py", *code, ""]), result="failure")
    findings = rig.last(Verdict).findings
    assert findings[0].category == "lint"
    assert {finding.category for finding in findings} <= {"lint", "unknown"}


def test_pytests_bare_exception_leads_to_its_message():
    message = "E       Tokenizer requires the SentencePiece library"
    assert winner(["____ test_load ____", "E       ImportError: ", message]).text == message


@pytest.mark.parametrize(("rule", "case"), [("_", "a-very-long-name"), ("______", "two words")])
def test_a_report_is_read_whatever_its_test_is_called(rule, case):
    rig, error, test = diagnosis_rig(), "E       ValueError: no such head", f"t.py::test_a[{case}]"
    logged = ["---- Captured log call ----", "ERROR    root:t.py:4 no cache: KeyError: 'x'"]
    summary = ["==== short test summary info ====", f"FAILED {test}", "==== 1 failed in 0.1s ===="]
    lines = ["==== FAILURES ====", f"{rule} test_a[{case}] {rule}", error, *logged, *summary, ""]
    import_log(rig, make_job(), "\n".join(lines), result="failure")
    first = rig.last(Verdict).findings[0]
    assert (first.text, first.reproduce) == (error, f"pytest '{test}'")
