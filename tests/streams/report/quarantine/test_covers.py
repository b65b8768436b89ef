"""From a command's output to whether it may exit with 0, and what is recorded if it does."""

import pytest
from msgspec.structs import replace

from firstfault.core.events.covers import CommandQuarantined
from firstfault.core.events.effects import Comment, Wanted
from firstfault.core.events.jobs import CommandFinished, JobFinished
from firstfault.core.events.verdicts import JobPassed
from firstfault.core.identity import Step
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.times import DAY
from firstfault.streams.history.job_results import result_of
from tests.support.quarantine import FLAKE, TEST, team_with_an_entry
from tests.support.runners import TRACEBACK, Command, Text, import_log
from tests.support.tool_outputs import mypy_output, pytest_output, type_error

OUTPUT = pytest_output(FLAKE)


@pytest.fixture
def team():
    return team_with_an_entry()


@pytest.mark.parametrize(
    "where", [{"pr": 7}, {}, {"branch": "gh-readonly-queue/main/pr-7-c0ffee", "trigger": "merge_group"}]
)
def test_a_known_error_with_like_values_is_covered(team, where):
    team.job(pr=7)
    cover = team.ask(team.job(**where), pytest_output(("test_accuracy", "assert 0.8987 > 0.9")))
    assert cover.covered
    assert f"{TEST} (owner reviewer-a, until 2027-02-14)" in cover.reason


def test_a_test_that_flakes_with_the_network_is_covered():
    reset = ("test_accuracy", "ConnectionResetError: [Errno 104] Connection reset by peer")
    team = team_with_an_entry(failure=reset)
    assert team.ask(team.job(pr=7), pytest_output(reset)).covered
    after = "curl: (56) Recv failure: Connection reset by peer\n"
    assert not team.ask(team.job(pr=7), pytest_output(reset, after=after)).covered


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (pytest_output(("test_accuracy", "KeyError: 'labels'")), "not with this: KeyError"),
        (pytest_output(("test_accuracy", "assert 0.0312 > 0.9")), "not with this"),
        (pytest_output(("test_accuracy", "assert nan > 0.9")), "not with this"),
        (pytest_output(FLAKE, ("test_other", FLAKE[1])), "test_other is not quarantined"),
        (OUTPUT + TRACEBACK, "more than failed tests"),
        (OUTPUT + "coverage is below the minimum\n", "more than failed tests: coverage"),
        (mypy_output(type_error("src/a.py")) + OUTPUT, "more than failed tests"),
        ("loss: 2.5, global_step: 1\nloss: nan, global_step: 2\n" + OUTPUT, "more than failed tests"),
        (OUTPUT.replace("======== 1", "!!!!! stopping after 1 failures !!!!!\n======== 1"), "stopped early"),
        (OUTPUT.replace("1 failed", "2 failed"), "not every failure"),
        (f"FAILED {TEST}\n==== 1 failed in 1.0s ====\n", "not every failure"),
        ("make: *** [all] Error 1\n", "no failed test"),
    ],
    ids=range(12),
)
def test_anything_else_in_the_output_keeps_the_status(team, output, reason):
    cover = team.ask(team.job(pr=7), output)
    assert not cover.covered
    assert reason in cover.reason


def test_an_error_line_is_harmless_only_if_the_base_branch_prints_it_when_it_passes(team):
    noise = "ERROR: could not load the optional profiler\n"
    Command(team.rig, team.job(pr=7)).print(noise + pytest_output()).exit(0)
    assert "profiler" in team.ask(team.job(pr=7), noise + OUTPUT).reason
    Command(team.rig, team.job()).print(noise + pytest_output()).exit(0)
    assert team.ask(team.job(pr=7), noise + OUTPUT).covered


@pytest.mark.parametrize("status", [2, 124, 139])
def test_only_the_status_1_is_covered(team, status):
    assert "status 1" in team.ask(team.job(pr=7), status=status).reason


@pytest.mark.parametrize(
    "path", ["tests/test_all.py", "src/checks.py", "src/all.py", "tests/conftest.py", "conftest.py"]
)
def test_a_change_that_bears_on_the_test_gets_no_cover(team, path):
    assert f"edits {path}" in team.ask(team.job(pr=7, paths=("README.md", path))).reason
    assert team.ask(team.job(pr=8, paths=("docs/conftest.py",))).covered


@pytest.mark.parametrize(
    "fields", [{"pr": 7, "paths": None}, {"pr": 7, "sha": "0ld"}, {"pr": 7, "sha": ""}, {"branch": "topic"}]
)
def test_a_commit_whose_files_are_not_known_gets_no_cover(team, fields):
    assert "not known" in team.ask(team.job(**fields)).reason


def test_an_expired_entry_covers_nothing(team):
    team.rig.now += 30 * DAY
    assert "is not quarantined" in team.ask(team.job(pr=7)).reason


def test_the_answer_is_about_one_command_with_all_of_its_lines_and_files(team):
    job = team.job(pr=7)
    assert not team.ask(job, TRACEBACK, step="lint").covered
    assert team.ask(job).covered
    unfinished = Command(team.rig, job, "unit").print(OUTPUT)
    assert "has arrived" in team.answer(unfinished).reason
    unfinished.chunk("a line that is lost\n")
    unfinished.exit(1)
    assert "has arrived" in team.answer(unfinished).reason
    command = Command(team.rig, job, "unit").print(OUTPUT)
    rank = Text(team.rig, job, "rank", step="unit")
    rank.stream = replace(rank.stream, id=f"{command.stream.id}-1")
    command.end()
    team.rig.send(command.event(CommandFinished, exit_code=1, streams=(rank.stream.id,)))
    assert "has arrived" in team.answer(command).reason
    rank.print(TRACEBACK).end()
    assert "KeyError" in team.answer(command).reason


def report_success(team, job, step, log):
    lines = f"##[group]Run {step}\n##[endgroup]\n{log}Cleaning up orphan processes\n".splitlines()
    text = "".join(f"2027-01-15T08:00:00.0000000Z {line}\n" for line in lines)
    import_log(
        team.rig, job, text, origin="live", trusted=True, result="success", steps=(Step(step, "success"),)
    )


@pytest.mark.parametrize("step", ["unit", "another name", None])
@pytest.mark.parametrize("log", [OUTPUT, ""], ids=["printed", "sent to a file"])
def test_it_stays_the_tests_failure_when_the_ci_reports_a_success(team, step, log):
    passes = len(team.rig.all(JobPassed))
    job = team.job()
    assert team.ask(job, step=step).covered
    team.rig.send(JobFinished(at=team.rig.now, job=job, result="success"))
    assert team.verdict(job).result == "failure"
    report_success(team, job, "unit", log)
    verdict = team.verdict(job)
    assert (verdict.result, verdict.failed_tests, verdict.retried_tests) == ("failure", (TEST,), ())
    assert [f.evidence[0].kind for f in verdict.findings if f.role == "root_cause"] == ["quarantined"]
    result = result_of(verdict, PrecisionSettings(), team.rig.tables)
    assert (result.failed, result.source, result.whole) == (True, "ci", True)
    assert len(team.rig.all(JobPassed)) == passes


def test_a_quarantined_rerun_proves_no_flake_of_another_error(team):
    job, other = team.job(), ("test_accuracy", "KeyError: 'labels'")
    team.run(job, other)
    again = replace(job, run=replace(job.run, attempt=2), id="2")
    assert team.ask(again).covered
    report_success(team, again, "unit", OUTPUT)
    assert not team.ask(team.job(pr=7), pytest_output(other)).covered


def test_the_comment_says_that_it_was_quarantined_unless_the_step_failed_all_the_same(team):
    def comment():
        return [w.effect for w in team.rig.all(Wanted) if isinstance(w.effect, Comment)][-1].bodies[0]

    team.ask(job := team.job(pr=7))
    report_success(team, job, "unit", OUTPUT)
    team.rig.wait(60)
    assert "Unrelated to this change" in comment()
    assert "quarantined, so its step passed" in comment()
    assert "no need to rerun" in comment()
    team.ask(job := team.job(pr=7))
    team.ask(job, TRACEBACK)
    team.rig.wait(60)
    assert "its step passed" not in comment()


def test_a_runner_cannot_say_that_its_command_was_quarantined(team):
    command = Command(team.rig, job := team.job(), "unit").print(OUTPUT)
    command.exit(1)
    team.rig.send(command.event(CommandQuarantined))
    assert team.verdict(job).quarantined_steps == ()
