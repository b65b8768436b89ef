import pytest
from msgspec.structs import replace

from firstfault.streams.diagnose.ranking import reader
from firstfault.streams.diagnose.ranking.shapes import shape
from firstfault.streams.diagnose.rules.ruleset import builtin_rules
from tests.support.suspects import read_steps, routine, traceback, winner

GRUMBLES = [
    "ERROR: the upload of usage figures was rejected, the token is invalid",
    "rm: cannot remove 'build': No such file or directory",
    "fatal: No names found, cannot describe anything.",
]
NOT_FOUND = "ERROR: No matching distribution found for widget"
TORCHRUN_TABLE = [
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
    "=" * 60,
    "train.py FAILED",
    "-" * 60,
    "Failures:",
    "  <NO_OTHER_FAILURES>",
    "-" * 60,
    "Root Cause (first observed failure):",
    "=" * 60,
]


def retry(left):
    return f"WARNING: Retrying (Retry(total={left}, read=None)) after 'Temporary failure in name resolution'"


@pytest.mark.parametrize(
    "error", ["docker: toomanyrequests: slow down", "train.py: error: unrecognized arguments: --lrr"]
)
def test_complaints_that_the_step_outlived_lose_to_its_last_error(error):
    assert winner([*GRUMBLES, *routine(25), error]).text == error


def test_a_compilers_error_is_not_outlived():
    error = "a.cc:3:9: error: 'total' was not declared in this scope"
    assert winner([error, *routine(40), "error: the archive has no members"]).text == error


def test_a_step_that_was_killed_long_after_its_complaints_is_explained_by_its_status():
    status = "##[error]Process completed with exit code 137."
    state, sections = read_steps(([*GRUMBLES, *routine(40), status], "failure"))
    sections = [replace(sections[0], exit_code=137)]
    assert reader.ranked(state, sections, builtin_rules(), frozenset())[0].text == status


def test_a_passing_log_leaves_the_new_error_ahead_of_routine_lines():
    new, usual = "ERROR: the upload failed", "ERROR: the schema check failed"
    lines = [new, *["working"] * 20, usual, *["working"] * 20]
    assert winner(lines, passing=[shape(usual.encode())]).text == new


def test_an_exception_that_was_logged_with_a_fallback_loses():
    logged = ["ERROR: apex is not available, falling back", *traceback("ImportError: No module named 'apex'")]
    assert winner([*logged, *routine(5), *traceback("KeyError: 'size'")]).text == "KeyError: 'size'"


def test_an_exception_in_a_destructor_loses_to_the_one_that_ended_the_program():
    ignored = [
        "Exception ignored in: <function Adam.__del__ at 0x7f>",
        *traceback("AttributeError: no handle"),
    ]
    assert winner([*traceback("TypeError: bad size"), *ignored]).text == "TypeError: bad size"


def test_torchruns_table_is_no_list_of_failed_tests():
    report = "E api.py:869] failed (exitcode: 3) local_rank: 2 (pid: 7) of binary: python"
    assert winner([report, *TORCHRUN_TABLE]).line <= 2
    assert winner([*traceback("KeyError: 'a'"), *routine(9), report, *TORCHRUN_TABLE]).text == "KeyError: 'a'"


def test_a_package_is_missing_only_if_its_index_answered():
    assert winner([retry(1), retry(0), NOT_FOUND]).text == retry(0)
    assert winner([retry(4), NOT_FOUND]).text == NOT_FOUND


def test_a_list_of_reasons_leads_to_its_last():
    reasons = ["  Caused by: Request failed after 3 retries", "  Caused by: 503 Service Unavailable"]
    assert winner(["error: Failed to fetch the index", *reasons]).text == reasons[-1]
