"""Logs go through diagnosis and blame, and every member of a job's set needs an excuse."""

from itertools import count

import pytest
from msgspec.structs import replace

from firstfault.core.events.effects import Comment, Wanted
from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import FailureSet
from firstfault.core.findings import EXCUSES
from firstfault.core.identity import Job, Run
from tests.support.blame import fault
from tests.support.runners import REPO, TRACEBACK, pipeline_rig, run_job
from tests.support.tool_outputs import legacy_errors, mypy_output, pytest_output, type_error

NEAR = ("test_accuracy", "assert 0.8991 > 0.9")
FLAKE = pytest_output(NEAR)
PASSING = pytest_output()
RETRIED = "tests/test_all.py::test_accuracy RERUN\n=== 41 passed, 1 rerun in 3.1s ===\n"


class Project:
    def __init__(self, passing=PASSING):
        self.rig, self.numbers = pipeline_rig(), count(1)
        self.job(passing, 0, on_main=True)

    def job(self, output, status=1, *, on_main=False, run=None):
        number = next(self.numbers)
        where = {"branch": "main"} if on_main else {"pr": number, "branch": "topic", "base_branch": "main"}
        self.run = run or Run(REPO, str(number), sha=f"{number:040x}", **where)
        self.rig.wait(600)
        run_job(self.rig, Job(self.run, "unit"), output, status)
        return self

    def flake(self, output=FLAKE, status=1):
        return self.job(output, status).job(PASSING, 0, run=replace(self.run, attempt=2))

    def main_fails(self, output, status=1):
        return self.job(output, status, on_main=True)

    @property
    def findings(self):
        verdicts = (verdict for verdict in self.rig.all(Verdict) if verdict.job.run == self.run)
        return [f for f in max(verdicts, key=lambda v: v.version).findings if f.role == "root_cause"]

    @property
    def comment(self):
        effects = (wanted.effect for wanted in self.rig.all(Wanted))
        return [e for e in effects if isinstance(e, Comment) and e.pr == self.run.pr][-1].bodies[0]

    def excuses(self, output, status=1):
        excused = {finding.blame in EXCUSES for finding in self.job(output, status).findings}
        assert ("Unrelated to this change" in self.comment) == (excused == {True})
        (answer,) = excused
        return answer


NAN = "".join(f"loss: {'nan' if n > 3 else 2.5}, global_step: {n}\n" for n in range(1, 9))
HIDDEN = {
    "another test": (pytest_output(NEAR, ("test_width", "assert 3 == 4")), 1),
    "another error": (pytest_output(("test_accuracy", "KeyError: 'labels'")), 1),
    "a far miss": (pytest_output(("test_accuracy", "assert 0.4 > 0.9")), 1),
    "a far miss in a second run": (FLAKE + pytest_output(("test_accuracy", "assert 0.4 > 0.9")), 1),
    "a silent status": (FLAKE, 2),
    "a crash": (FLAKE, 134),
    "a plain sentence": (FLAKE + "the export has other weights\n", 1),
    "a sentence between runners": (FLAKE + "the export has other weights\n" + PASSING, 1),
    "a traceback before": (TRACEBACK + FLAKE, 1),
    "a type error before": (mypy_output(type_error("src/a.py")) + FLAKE, 1),
    "a NaN": (NAN + FLAKE, 1),
    "an abort before": ("terminate called after throwing an instance of 'Oops'\n" + FLAKE, 1),
    "a missing program before": ("run.sh: line 3: expor: command not found\n" + FLAKE, 1),
    "a plugin's error": (FLAKE.replace("=" * 20 + " short", "ERROR: 3 unused snapshots\n=== short"), 1),
    "an unexpected success": (FLAKE.replace("=" * 20 + " short", "UNEXPECTED SUCCESS: test_b\n=== short"), 1),
    "too little coverage": (
        FLAKE.replace("=" * 20 + " short", "FAIL Required test coverage of 90% not reached.\n=== short"),
        1,
    ),
}


@pytest.mark.parametrize("history", [Project.flake, Project.main_fails])
@pytest.mark.parametrize(("output", "status"), HIDDEN.values(), ids=HIDDEN)
def test_nothing_hides_beside_a_known_failure(history, output, status):
    project = history(Project(), FLAKE)
    assert project.excuses(pytest_output(("test_accuracy", "assert 0.8980 > 0.9")))
    assert not project.excuses(output, status)


@pytest.mark.parametrize("history", [Project.flake, Project.main_fails])
@pytest.mark.parametrize(
    ("ending", "known", "other"),
    [
        ("    assert {}\nAssertionError\n", "is_sorted", "is_finite"),
        ("    f()\nAssertionError: Not close!\n\nGreatest absolute difference: {}\n", 0.00011, 7.5),
        ("    f()\nRuntimeError: Cannot load:\n\tMissing key(s) in state_dict: {}\nbye\n", "bias", "weight"),
    ],
)
def test_a_scripts_error_is_more_than_its_first_line(history, ending, known, other):
    output = 'Traceback (most recent call last):\n  File "/w/train.py", line 4, in main\n' + ending
    project = history(Project(), output.format(known))
    assert project.excuses(output.format(known))
    assert not project.excuses(output.format(other))


@pytest.mark.parametrize(
    ("error", "reason"),
    [("KeyError: 'labels'", "but not with this error"), ("assert 0.03 > 0.9", "not with values like these")],
)
def test_the_comment_says_how_a_test_fails_otherwise_than_on_main(error, reason):
    project = Project().main_fails(FLAKE)
    assert not project.excuses(pytest_output(("test_accuracy", error)))
    assert reason in project.comment


def test_an_ending_that_the_flake_had_too_is_no_doubt():
    output = FLAKE + "make: *** [Makefile:3: test] Error 1\n"
    project = Project().flake(output, 2)
    assert project.excuses(output.replace(":3:", ":9:"), 2)
    assert not project.excuses(output + "make: *** [Makefile:5: export] Error 1\n", 2)


def test_a_plugins_own_report_counts_like_what_follows_the_runner():
    def with_report(output, line):
        *above, totals = output.splitlines(keepends=True)
        return "".join([*above, f"{' snapshot report ':-^80}\n{line}\n", totals])

    project = Project(with_report(PASSING, "3 snapshots passed.")).flake()
    assert project.excuses(with_report(FLAKE, "4 snapshots passed."))
    assert not project.excuses(with_report(FLAKE, "3 snapshots passed. 1 snapshot unused."))


def test_what_passing_runs_print_is_no_doubt():
    upload = "ConnectionError: no cache\nUploaded 12 files\n"
    assert Project(PASSING + upload).flake().excuses(FLAKE + upload.replace("12", "14"))


@pytest.mark.parametrize("tests", [4, 45])
def test_the_base_branchs_tests_are_known_in_any_order_and_in_part(tests):
    broken = [(f"test_norm[{n}]", f"RuntimeError: no kernel for {n}") for n in range(tests)]
    project = Project().main_fails(pytest_output(*broken))
    assert project.excuses(pytest_output(*broken[::-1]))
    assert project.excuses(pytest_output(*broken[1:3]))
    assert not project.excuses(pytest_output(*broken[1:], ("test_norm[0]", "KeyError: 'eps'")))
    assert not project.excuses(pytest_output(*broken, ("test_new", "KeyError: 'eps'")))
    assert f"1 new error; {tests} others also fail on main" in project.comment.partition("\n\n")[0]
    assert "test_new" in project.findings[0].cause.en


@pytest.mark.parametrize("errors", [30, 3_000])
def test_the_comment_leads_with_the_one_new_diagnostic(errors):
    project = Project().main_fails(mypy_output(*legacy_errors(errors)))
    moved, new = legacy_errors(errors, line=14)[::-1], type_error("src/optim/adamw.py", 5, "beta")
    assert project.excuses(mypy_output(*moved))
    assert not project.excuses(mypy_output(*moved[:-9], new, *moved[-9:]))
    assert (project.findings[0].text, project.findings[0].blame) == (new, "this_change")
    assert f"1 new error; {errors} others also fail on main" in project.comment.partition("\n\n")[0]
    assert f"```text\n{new}\n```" in project.comment


def test_a_new_test_is_not_quoted_with_anothers_error():
    known = "--- FAIL: TestLearns (0.00s)\n    model_test.go:12: accuracy is low\n"
    project = Project().main_fails(known + "FAIL\n")
    assert not project.excuses(known + "--- FAIL: TestSaves (0.00s)\nFAIL\n")
    assert project.findings[0].cause.en == "The test `TestSaves` failed."


def test_a_second_equal_diagnostic_in_a_file_is_new():
    project = Project().main_fails(mypy_output(type_error("a.py", 1)))
    assert not project.excuses(mypy_output(type_error("a.py", 1), type_error("a.py", 50)))


def test_a_count_that_differs_from_the_base_branchs_is_another_failure():
    project = Project().main_fails(pytest_output(("test_rows", "assert 99 == 100")))
    assert not project.excuses(pytest_output(("test_rows", "assert 98 == 100")))


@pytest.mark.parametrize("tests", [1, 45])
def test_a_flake_and_broken_tests_each_have_their_own_excuse(tests):
    broken = [(f"test_{n}", "assert 3 == 4") for n in range(tests)]
    project = Project().flake().main_fails(pytest_output(*broken))
    assert project.excuses(pytest_output(*broken, NEAR))
    assert project.findings[0].blame == "broken_on_base"


def test_retries_on_main_excuse_the_error_with_which_all_tries_have_failed_there():
    project = Project()
    for _ in range(6):
        project.job(RETRIED, 0, on_main=True)
    assert not project.excuses(FLAKE)
    assert "It flaked in 6 of this job's last 7 runs" in project.comment
    project.main_fails(FLAKE).job(PASSING, 0, on_main=True)
    assert project.excuses(FLAKE)
    assert "It flaked in 6 of" in project.comment
    assert not project.excuses(pytest_output(("test_accuracy", "KeyError: 'labels'")))


def test_history_without_sets_excuses_no_test(repo):
    failed = fault("shuffle", "test_failure", text="FAILED t.py::test_a - assert 0")
    repo.flake(1, failed, failed_tests=("t.py::test_a",), failures=FailureSet())
    assert repo.fail(2, failed, failed_tests=("t.py::test_a",))[0] not in EXCUSES
