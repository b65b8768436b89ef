import pytest

from firstfault.core.events.verdicts import Verdict
from tests.support.runners import Command, Text, diagnosis_rig, make_job
from tests.support.suspects import routine, traceback, winner

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
ERRORS = [OUT_OF_MEMORY, "ImportError: No module named 'triton'", "TimeoutError: the hub did not answer"]
TIDYING = [f"Removing /tmp/build/part{n}.o" for n in range(30)]
TIME_LIMIT = "##[error]The action 'Train' has timed out after 30 minutes."


def handled(error):
    return {
        "above": ["WARNING: the fast path is broken, will use the slow one", *traceback(error), *TIDYING[:3]],
        "below": [*traceback(error), "Falling back to the reference kernels", *TIDYING[:3]],
        "by working on": [*traceback(error), *routine(25)],
    }


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("how", handled(""))
@pytest.mark.parametrize(
    "last", ["perplexity 41.2 is above 30", "Only 3 of the 5 exports match their source"]
)
def test_the_last_words_win_over_an_exception_that_was_survived(error, how, last):
    assert winner([*handled(error)[how], last, "##[error]Process completed with exit code 1."]).text == last


@pytest.mark.parametrize(
    "after",
    [
        [*TIDYING, "Unable to remove the folder /tmp/build"],
        [*routine(25), "1 of 4 evaluations failed"],
        [*routine(25), "Wrote the report to out/report.json"],
        routine(25),
        ["Skipping the export", "", "The nightly evaluation failed on one model"],
        ["Skipping the export", "", "cp: cannot stat 'out/model.pt': No such file or directory"],
    ],
)
def test_an_exception_stays_the_cause_where_nothing_else_ended_the_step(after):
    assert winner([*traceback("KeyError: 'size'"), *after]).text == "KeyError: 'size'"


def test_another_ranks_work_does_not_show_that_this_one_survived():
    dead = [f"[rank1]: {line}" for line in traceback("KeyError: 'size'")]
    found = winner([*dead, *routine(25), "the barrier was never reached by all"])
    assert (found.text, found.outlived) == (dead[-1], False)


@pytest.mark.parametrize(
    "probe",
    [
        ["conftest.c:9:10: fatal error: numa.h: No such file or directory", "checking for numa.h... no"],
        ["Building C object CMakeFiles/cmTC_9.dir/a.c.o", "a.c:3:1: error: unknown type name '__bf16'"],
    ],
)
def test_a_test_of_the_compiler_is_no_cause(probe):
    error = "curl: (6) Could not resolve host: models.example.org"
    assert winner([*probe, *routine(5), error]).text == error


@pytest.mark.parametrize(
    "remark",
    [
        "2026-03-01 10:15:02,113 - loader - INFO - libfast.so: cannot open shared object file: No such file",
        "W0301 10:15:02.113000 811 hub.py:54] Could not resolve host: hub.example.org",
    ],
)
def test_a_loggers_remark_loses_to_a_later_error(remark):
    assert winner([remark, "ERROR: the recipe names no data set"]).line == 2


@pytest.mark.parametrize(
    "complaint", ["ERROR: the metrics were rejected: 403 Forbidden", "cp: cannot stat 'a': Permission denied"]
)
def test_a_step_that_ran_to_its_time_limit_did_not_die_of_a_complaint(complaint):
    assert winner([complaint, TIME_LIMIT], "timeout").text == TIME_LIMIT


def test_a_process_that_died_explains_a_time_out():
    assert winner([*traceback(OUT_OF_MEMORY), TIME_LIMIT], "timeout").text == OUT_OF_MEMORY


def test_a_program_that_was_started_again_died_of_its_last_error():
    opening = ["reading the settings", "building the model", "opening the data set"]
    log = [*opening, *traceback(OUT_OF_MEMORY), *opening, *traceback("KeyError: 'size'")]
    assert winner(log).text == "KeyError: 'size'"


def findings_of(rig):
    return [finding.text for finding in rig.last(Verdict).findings]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def test_an_earlier_run_in_an_appended_rank_file_is_ignored():
    rig, job, start = diagnosis_rig(), make_job(), "W0101 gpu.cc:119] Please NOTE: device: 0, GPU"
    command = Command(rig, job)
    lines = [start, *routine(90), *traceback(OUT_OF_MEMORY), start, *traceback("KeyError: 'new'")]
    Text(rig, job, "rank", rank=0).print(text_of(lines)).end()
    command.exit(1)
    assert findings_of(rig) == ["KeyError: 'new'"]


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("how", handled(""))
def test_a_running_job_has_no_finding_for_an_error_that_it_outlived(error, how):
    rig = diagnosis_rig()
    command = Command(rig, make_job()).print(text_of(handled(error)[how]))
    assert findings_of(rig) == []
    command.print(text_of(traceback("KeyError: 'size'")))
    assert findings_of(rig) == ["KeyError: 'size'"]


def test_a_running_job_withdraws_an_error_once_it_has_gone_on():
    rig = diagnosis_rig()
    command = Command(rig, make_job()).print(text_of(traceback(OUT_OF_MEMORY)))
    assert findings_of(rig) == [OUT_OF_MEMORY]
    command.print(text_of(TIDYING))
    assert findings_of(rig) == []


def test_a_running_job_keeps_a_compilers_error_however_long_the_build_goes_on():
    rig, error = diagnosis_rig(), "a.cc:3:9: error: 'total' was not declared in this scope"
    Command(rig, make_job()).print(text_of([error, *[f"[{n}/90] Building a{n}.o" for n in range(40)]]))
    assert findings_of(rig) == [error]


def caught(error):
    return ["Traceback (most recent call last):", '  File "a.py", line 9, in probe', error]


@pytest.mark.parametrize(
    "error", ["ConnectionRefusedError: [Errno 111] Connection refused", "OSError: no card"]
)
@pytest.mark.parametrize("opening", [[], ["Exception in thread Monitor:"], ["ERROR: the probe broke"]])
@pytest.mark.parametrize("rank", ["", "[rank1]: "])
def test_an_exception_that_was_caught_loses_to_one_that_ended_the_program(error, opening, rank):
    fatal = [rank + line for line in traceback("TypeError: bad size")]
    assert winner([*opening, *caught(error), *fatal]).text == fatal[-1]


def test_a_traceback_that_rich_drew_is_one():
    box = ["╭── Traceback (most recent call last) ──╮", "│ /a.py:3 in <module>   │", "╰──────╯"]
    assert winner([*caught("EOFError: the cache is short"), *box, "KeyError: 'a'"]).text == "KeyError: 'a'"


def test_a_file_is_missing_because_its_download_failed():
    error = "curl: (6) Could not resolve host: data.example.org"
    missing = traceback("FileNotFoundError: [Errno 2] No such file or directory: 'train.txt'")
    assert winner([error, *missing]).text == error


def test_a_failure_that_make_ignores_is_no_cause():
    error = "a.py:3: error: Incompatible return value type"
    ignored = ["a.py:1:1: F401 'os' imported but unused", "make: [Makefile:2: lint] Error 1 (ignored)"]
    assert winner([*ignored, error]).text == error


@pytest.mark.parametrize("verdict", ["PASSED", "ok", "[       OK ] Model.Rejects (2 ms)"])
def test_an_error_in_the_output_of_a_test_that_passed_was_provoked(verdict):
    rig = diagnosis_rig()
    command = Command(rig, make_job()).print(text_of([*caught(OUT_OF_MEMORY), verdict]))
    assert findings_of(rig) == []
    command.print(text_of([*caught("KeyError: 'size'"), "FAILED", verdict]))
    assert findings_of(rig) == ["KeyError: 'size'"]


def test_a_trackers_closing_report_does_not_show_that_the_program_survived():
    rig, report = diagnosis_rig(), [f"wandb:   train/metric{n} 0.{n}" for n in range(30)]
    Command(rig, make_job()).print(text_of([*traceback("KeyError: 'size'"), *report]))
    assert findings_of(rig) == ["KeyError: 'size'"]


@pytest.mark.parametrize(
    ("error", "is_the_cause"),
    [
        ("ERROR: could not reach the cache: Connection timed out", False),
        ("CONFLICT (content): Merge conflict in a.py", True),
        ("cp: error writing 'a.bin': No space left on device", True),
    ],
)
def test_only_a_slight_error_gives_way_to_a_much_later_complaint(error, is_the_cause):
    last = "2 of the exports differ from their source"
    assert winner([error, *TIDYING, last]).text == (error if is_the_cause else last)


def test_a_logged_request_that_failed_long_before_the_last_words_is_not_the_cause():
    request = "2025-01-01 10:00:00,120 - ERROR - metrics: POST failed with 503 Service Unavailable"
    assert winner([request, *TIDYING, "3 prompts gave empty answers"]).text == "3 prompts gave empty answers"
    assert winner([request, *TIDYING]).text == request


@pytest.mark.parametrize("part", ["PASSES", "XFAILURES"])
def test_what_pytest_reports_of_tests_that_did_not_fail_is_no_cause(part):
    error = "E       assert 3 == 4"
    passed = [f"==== {part} ====", "____ test_b ____", *caught(OUT_OF_MEMORY)]
    assert winner(["____ test_a ____", error, *passed, "==== 1 failed in 2s ===="]).text == error
    later = [*routine(200), "1 passed in 2s", *routine(200), *traceback("KeyError: 'a'")]
    assert winner([*passed, *later]).text == "KeyError: 'a'"
