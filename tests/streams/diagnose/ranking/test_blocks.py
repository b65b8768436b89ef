import pytest

from firstfault.streams.diagnose.ranking.blocks import Blocks
from firstfault.streams.diagnose.ranking.context_buffer import runs
from firstfault.streams.diagnose.ranking.line_table import LineTable
from firstfault.streams.diagnose.rules.ruleset import builtin_rules
from tests.support.suspects import read_steps, routine, winner

PROVOKED = ["java.io.IOException: the disk is away", *["\tat shop.StoreTest.retries(StoreTest.java:8)"] * 20]
CTEST_SUMMARY = [
    "50% tests passed, 1 tests failed out of 2",
    "",
    "The following tests FAILED:",
    "\t  1 - store (Failed)",
    "Errors while running CTest",
]


@pytest.mark.parametrize(
    ("report", "index"),
    [
        (
            [
                "[ERROR] shop.StoreTest.saves -- Time elapsed: 0.1 s <<< ERROR!",
                "java.lang.IllegalStateException: the store is closed",
                "\tat shop.StoreTest.saves(StoreTest.java:19)",
            ],
            1,
        ),
        (["[ERROR] The forked VM terminated without properly saying goodbye."], 0),
    ],
)
def test_an_exception_that_a_passing_test_printed_loses_to_the_runners_report(report, index):
    assert winner([*PROVOKED, *report, "[INFO] BUILD FAILURE"]).text == report[index]


def test_a_messages_opening_does_not_depend_on_what_was_asked_before():
    report = [
        "[ERROR] shop.StoreTest.saves -- Time elapsed: 0.1 s <<< ERROR!",
        "java.io.IOException: no disk",
    ]
    state, _ = read_steps((report, "failure"))
    fresh, used = (Blocks(LineTable(list(runs(state.buffer)), builtin_rules()), []) for _ in range(2))
    assert used.first_reports == {0: 0}
    assert fresh.opening(1) == used.opening(1) == 0


def test_ctests_closing_list_leads_to_the_message_in_that_tests_output():
    output = [
        "1/2 Test #1: store ....***Failed    0.02 sec",
        "/src/store_test.cc:31: Failure",
        "Value of: store.empty()",
        *routine(40),
        "    Start 2: cart",
        "2/2 Test #2: cart ....   Passed    0.01 sec",
    ]
    assert winner([*output, *CTEST_SUMMARY]).text == "Value of: store.empty()"


def test_ctests_closing_list_does_not_lead_into_another_tests_output():
    output = [
        "1/2 Test #1: store ....***Failed    0.02 sec",
        "    Start 2: cart",
        "ValueError: this one is provoked",
        *routine(40),
    ]
    assert "store" in winner([*output, *CTEST_SUMMARY]).text


def test_a_complaint_in_a_tests_name_is_not_its_message():
    report = ["FAIL ./store.test.js", "  ● store › cannot be opened twice", "", "    TypeError: lock is null"]
    assert winner(report).line == 4


def test_valgrinds_report_is_read_behind_its_prefix():
    report = [
        "Invalid read of size 8",
        "   at 0x10: main (a.c:2)",
        "",
        "HEAP SUMMARY:",
        "no leaks are possible",
    ]
    assert winner([f"==71== {line}" for line in report]).line == 1


def test_a_numbered_line_of_progress_does_not_own_the_next_suites_output():
    progress = ["  store", "    1) opens", "  cart", "TypeError: this one is provoked", "    ✔ complains"]
    report = ["", "  1 failing", "", "  1) store", "       opens:", "     Error: the lock is taken"]
    assert winner([*progress, *report]).text == report[-1]
