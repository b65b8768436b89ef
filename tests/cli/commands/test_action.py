"""The Action's command, against the local GitHub. tests/end_to_end/test_action.py runs it in a runner."""

import logging
import time
from itertools import count
from typing import NamedTuple

import pytest

from firstfault.cli.commands import action
from firstfault.cli.main import dispatch
from firstfault.core.settings.section import Duration
from firstfault.producers.github.snapshot import MAX_PASSING_LOGS
from firstfault.transport.github.connect import connect
from tests.support.action import (
    RUNNER,
    SHA,
    STEPS,
    commands_in,
    comment_text,
    finished,
    runner_environment,
    type_errors,
)
from tests.support.gates import DIVERGED, OLD, training
from tests.support.github_sources import REPO, job_log

OLD_ERRORS = [("old.py", line) for line in range(1, 31)]
CRASH = job_log(
    """Traceback (most recent call last):
  File "/home/runner/work/models/models/train.py", line 17, in main
    width = config["hidden_size"]
KeyError: 'hidden_size'
"""
)
RULE = """
[[rules]]
name = "team.width"
pattern = "KeyError: 'hidden_size'"
category = "model_config"
cause = { en = "No width.", zh = "缺少宽度。" }
advice.en = "Give one."
examples = ["KeyError: 'hidden_size'"]
"""


class Report(NamedTuple):
    summary: str
    printed: list

    def places(self, level="error"):
        shown = (one.properties for one in self.printed if one.name == level and "file" in one.properties)
        return [(properties["file"], int(properties["line"])) for properties in shown]

    @property
    def trouble(self):
        return "\n".join(one.data for one in self.printed if "file" not in one.properties)


@pytest.fixture
def pull(github):
    ticks = count(time.time() - 3_600)
    github.clock = lambda: next(ticks)
    return github.pulls.open(REPO, 7, sha=SHA, files=[("new.py", "new.py", "@@ -0,0 +1 @@\n+x")])


@pytest.fixture
def report(github, tmp_path, monkeypatch, capsys):
    def unpaced(settings, environ):
        return connect(github.settings(token_env=settings.token_env, write_interval=Duration(0)), environ)

    monkeypatch.setattr(action, "connect", unpaced)
    monkeypatch.setattr(action, "PAUSES", (0.0, 0.0))
    monkeypatch.setattr(action.pattern_cache, "install", lambda: None)

    def run_action(run, *flags, may_write=True, name="firstfault", ref=""):
        summary = tmp_path / "summary.md"
        summary.write_text("")
        for variable, value in runner_environment(github, run, may_write).items():
            monkeypatch.setenv(variable, value)
        monkeypatch.setenv("GITHUB_REF", ref)
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
        own = github.actions.start_job(run, name, RUNNER)
        with monkeypatch.context() as patched:
            patched.setattr(logging.root, "handlers", [])
            assert dispatch(["action", *flags]) == 0
        github.actions.end_job(own, log="done\n")
        github.actions.end_run(run)
        printed = capsys.readouterr()
        assert printed.err == ""
        return Report(summary.read_text().removesuffix("\n"), commands_in(printed.out))

    return run_action


def test_a_failure_gets_a_comment_a_summary_and_an_annotation(github, pull, report):
    finished(github)
    told = report(finished(github, pull, CRASH), name="Explain")
    assert told.summary == comment_text(github)
    assert "Probably this change" in told.summary and "1 failed" in told.summary
    assert (told.places(), told.trouble) == ([("train.py", 17)], "")


def test_only_what_the_base_branch_lacks_is_an_error(github, pull, report):
    finished(github, log=type_errors(*OLD_ERRORS))
    told = report(finished(github, pull, type_errors(*OLD_ERRORS, ("new.py", 71), ("other.py", 72))))
    assert "2 new errors" in told.summary and "30 others" in told.summary
    assert told.places() == [("new.py", 71), ("other.py", 72)]


def test_of_very_many_new_errors_none_of_the_old_is_annotated(github, pull, report):
    finished(github, log=type_errors(*OLD_ERRORS))
    told = report(finished(github, pull, type_errors(*OLD_ERRORS, *(("z.py", n) for n in range(40, 80)))))
    assert [file for file, _ in told.places()] == ["z.py"] * 10
    assert "40 new errors" in told.summary and "old.py" not in told.summary


def test_the_ten_annotations_begin_with_the_changed_files(github, pull, report):
    told = report(finished(github, pull, type_errors(*OLD_ERRORS, ("new.py", 71))))
    assert told.places() == [("new.py", 71), *OLD_ERRORS[:9]]


def test_what_the_base_branch_fails_too_is_a_notice(github, pull, report):
    finished(github, log=CRASH)
    told = report(finished(github, pull, CRASH))
    assert "Already broken on the base branch" in told.summary
    assert (told.places(), told.places("notice")) == ([], [("train.py", 17)])


def test_a_forks_main_is_not_the_base_branch(github, pull, report):
    other = github.pulls.open(REPO, 8, sha="c" * 40, fork="outsider/models", branch="main")
    github.actions.end_run(finished(github, other, CRASH))
    assert report(finished(github, pull, CRASH)).places() == [("train.py", 17)]


def test_a_rerun_that_passes_turns_the_comment_green(github, pull, report):
    run = finished(github, pull, CRASH)
    github.actions.run_job(run, "lint")
    report(run)
    again = github.actions.rerun(run)
    github.actions.run_job(again, "test")
    assert report(again).places() == []
    assert "All 2 jobs passed" in comment_text(github) and "on a rerun" in comment_text(github)


def test_a_pull_request_that_never_failed_gets_no_comment(github, pull, report):
    assert "✅" in report(finished(github, pull)).summary
    assert github.writes() == []


def test_a_later_push_replaces_the_comment_though_other_jobs_still_run(github, pull, report):
    report(finished(github, pull, CRASH))
    github.pulls.push(pull, "d" * 40)
    slow = github.actions.start_run(REPO, pull, workflow="Slow")
    waiting = github.actions.start_job(slow, "train", runner=None)
    report(finished(github, pull))
    assert comment_text(github).startswith("### ⏳") and "KeyError" not in comment_text(github)
    github.actions.end_job(waiting, log="done\n")
    report(slow)
    assert "All 2 jobs passed" in comment_text(github)


def test_a_passing_workflow_keeps_anothers_failure_and_waits_for_no_report(github, pull, report):
    first = finished(github, pull, CRASH)
    github.actions.start_job(first, "firstfault", "hosted-2")
    told = report(finished(github, pull, workflow="Docs", name="docs"))
    assert "KeyError" in comment_text(github) and "1 failed, 1 passed" in comment_text(github)
    assert told.places() == []


def test_a_workflow_that_ends_during_the_reading_is_not_undone(github, pull, report):
    slow = github.actions.start_job(github.actions.start_run(REPO, pull, workflow="Slow"), "train")

    def then_it_fails(work):
        reply = work()
        github.actions.end_job(slow, "failure", CRASH)
        return reply

    github.intercept(then_it_fails, path=f"runs/{slow['run_id']}/attempts/1/jobs")
    report(finished(github, pull))
    assert "KeyError" in comment_text(github)


def test_an_outdated_run_leaves_the_comment_alone(github, pull, report):
    run = finished(github, pull, CRASH)
    github.pulls.push(pull, "d" * 40)
    assert "KeyError" in report(run).summary
    assert github.writes() == []


def test_a_push_gets_a_summary_and_annotations(github, pull, report):
    run = github.actions.start_run(REPO)
    github.actions.run_job(run, "test", "failure", CRASH)
    told = report(run)
    assert "KeyError" in told.summary and told.places() == [("train.py", 17)]
    assert github.writes() == []


def test_a_fork_gets_its_summary_and_then_its_comment_from_a_later_workflow(github, pull, report):
    run = finished(github, github.pulls.open(REPO, 8, sha="c" * 40, fork="outsider/models"), CRASH)
    told = report(run, may_write=False)
    assert "KeyError" in told.summary and [one.name for one in told.printed] == ["error", "notice"]
    later = github.actions.start_run(REPO, workflow="Forks", event="workflow_run")
    assert report(later, "--run", str(run["id"])).printed == []
    assert comment_text(github, 8) == told.summary


def trained(github, pull, losses):
    run = github.actions.start_run(REPO, pull)
    steps = [{"name": "sft", "number": 1, "status": "completed", "conclusion": "success"}]
    github.actions.run_job(run, "A100", log=job_log(training(losses), 0), steps=steps)
    return run


@pytest.mark.parametrize("path", ["sft.txt", "A100/sft_gt_loss.txt"])
def test_losses_are_checked_against_the_base_branchs_files(github, pull, report, path):
    github.contents.put(f".github/baselines/{path}", training(OLD))
    github.contents.put(".github/baselines/H20/sft.txt", training(DIVERGED))
    github.contents.put(f".github/baselines/{path}", training(DIVERGED), branch="feature")
    github.contents.put("firstfault.toml", "[precision]\natol = 9", branch="feature")
    github.actions.end_run(trained(github, None, OLD))
    assert report(trained(github, pull, DIVERGED)).trouble == ""
    assert "Loss diverged" in comment_text(github)


def test_a_baseline_that_cannot_be_read_is_named(github, pull, report):
    github.contents.put(".github/baselines/sft.txt", "no numbers\n")
    told = report(trained(github, pull, OLD))
    assert "cannot read .github/baselines/sft.txt" in told.trouble
    assert "✅" not in told.summary and "`A100` (`.github/baselines/sft.txt`)" in told.summary


@pytest.mark.parametrize(
    ("status", "path", "unread"),
    [
        (404, "/logs", "log"),
        (503, "/logs", "log"),
        (403, "/contents/", "firstfault"),
        (404, "/blobs/", ".git"),
    ],
)
def test_a_loss_that_could_not_be_checked_is_no_pass(github, pull, report, status, path, unread):
    github.contents.put(".github/baselines/sft.txt", training(OLD))
    report(trained(github, pull, DIVERGED))
    github.pulls.push(pull, "d" * 40)
    github.fail(status, path=path, times=99)
    report(trained(github, pull, DIVERGED))
    assert comment_text(github).startswith("### ⚪ The job passed, but not everything was read")
    assert f"`A100` (`{unread}" in comment_text(github)


@pytest.mark.parametrize("flag", ["--config", "--baselines"])
def test_a_mistyped_path_is_no_pass(github, pull, report, flag):
    told = report(trained(github, pull, DIVERGED), flag, "ci/mistyped")
    assert "main: it has no file" in told.trouble and "ci/mistyped" in told.trouble
    assert told.summary.startswith("### ⚪")


def test_the_late_log_of_a_job_that_passed_is_waited_for(github, pull, report):
    github.fail(404, path="/logs")
    assert "loss not finite" in report(trained(github, pull, [4.0, float("nan")])).summary


def test_settings_and_rules_apply_but_not_those_of_a_server(github, pull, report):
    settings = '[report]\nlanguages = ["zh"]\n[diagnosis]\nrules = ["rules.toml"]\n'
    github.contents.put("ci/ff.toml", f'{settings}[server]\npublic_url = "https://ff.example"')
    github.contents.put("ci/rules.toml", RULE)
    told = report(finished(github, pull, CRASH), "--config", "./ci/ff.toml")
    assert "缺少宽度" in told.summary and "ff.example" not in told.summary


@pytest.mark.parametrize(
    ("settings", "problem"),
    [("[report", "firstfault.toml"), ('[diagnosis]\nrules = ["../x.toml"]', "within the repository")],
)
def test_wrong_settings_cost_only_a_warning(github, pull, report, settings, problem):
    github.contents.put("firstfault.toml", settings)
    assert problem in report(finished(github, pull, CRASH)).trouble
    assert "KeyError" in comment_text(github)


@pytest.mark.parametrize("path", ["/contents/", "/workflows/1/runs", "/pulls/7", "/issues/7/comments"])
def test_the_summary_survives_a_refusal(github, pull, report, path):
    github.fail(403, path=path, times=99)
    told = report(finished(github, pull, CRASH))
    assert "KeyError" in told.summary and "403" in told.trouble


def test_a_late_log_and_a_lost_answer_are_tried_again(github, pull, report):
    github.fail(404, path="/logs")
    github.fail(502, "POST", "/comments", after_write=True)
    assert report(finished(github, pull, CRASH)).trouble == ""
    assert "KeyError" in comment_text(github)


@pytest.mark.parametrize("path", ["/pulls/7/files", "/attempts/1/jobs", "/logs", "/issues/7/comments"])
def test_any_read_that_fails_for_a_while_is_tried_again(github, pull, report, path):
    github.fail(503, "GET", path, headers={"Retry-After": 0})
    assert report(finished(github, pull, CRASH)).trouble == ""
    assert "KeyError" in comment_text(github)


def test_as_a_step_of_the_failed_job_it_gives_no_good_news(github, pull, report):
    run = finished(github, pull)
    github.actions.start_job(run, "build", RUNNER)["steps"] = STEPS
    told = report(run)
    assert "a job of its own" in told.trouble and "✅" not in told.summary


def test_when_github_is_out_of_reach_it_only_warns(github, pull, report):
    github.use_up_quota(resets_in=7_200)
    told = report(finished(github, pull, CRASH))
    assert "not complete" in told.summary and "rate limit" in told.trouble


@pytest.mark.parametrize("log", [None, CRASH], ids=["passed", "failed"])
def test_without_the_other_workflows_only_a_failure_replaces_the_comment(github, pull, report, log):
    report(other := finished(github, pull, type_errors(("new.py", 71)), workflow="Types"))
    github.fail(503, path=f"runs/{other['id']}/", times=99)
    told = report(finished(github, pull, log))
    assert "reading the commit's other workflows" in told.summary and "✅" not in told.summary
    assert ("KeyError" if log else "new.py:71") in comment_text(github)


def test_a_rate_limit_midway_keeps_what_was_read(github, pull, report):
    run = finished(github, pull, CRASH)
    last = github.actions.run_job(run, "train")
    github.secondary_limit(retry_after=600, path=f"jobs/{last['id']}/logs", times=99)
    summary = report(run).summary
    assert "KeyError" in summary and "not complete" in summary


@pytest.mark.parametrize("paths", [["/attempts/"], ["/workflows/"], ["/user", "/graphql"]])
def test_it_does_without_what_a_host_does_not_serve(github, pull, report, paths):
    finished(github, log=CRASH)
    for path in paths:
        github.fail(404, path=path, times=99)
    assert report(finished(github, pull, CRASH)).trouble == ""
    assert "Already broken on the base branch" in comment_text(github)


def test_a_failed_read_of_the_base_branch_is_tried_again(github, pull, report):
    finished(github, log=CRASH)
    github.fail(503, path="/logs")
    assert "Already broken on the base branch" in report(finished(github, pull, CRASH)).summary


def test_nothing_is_claimed_of_a_base_branch_whose_runs_cannot_be_read(github, pull, report):
    passed = finished(github)
    github.fail(403, path=f"/runs/{passed['id']}/", times=99)
    told = report(finished(github, pull, CRASH.replace("train.py", "other.py")))
    assert "going on without the runs of main" in told.trouble
    assert "No recent passing run of this job on the base branch is known" in comment_text(github)


def test_the_runner_says_which_of_a_branchs_pull_requests_it_is(github, pull, report):
    github.pulls.open(REPO, 8, sha=SHA)
    run = finished(github, pull, CRASH)
    run["pull_requests"] = []
    report(run, ref="refs/pull/7/merge")
    assert "KeyError" in comment_text(github) and not github.comments(REPO, 8)


def test_passing_jobs_cost_a_bounded_number_of_logs(github, pull, report):
    run = finished(github, pull, CRASH)
    for number in range(60):
        github.actions.run_job(run, f"leg {number}")
    summary = report(run).summary
    assert "1 failed, 60 passed" in summary and "(`log`), and 35 more." in summary
    assert len(github.actions.storage.requests) <= MAX_PASSING_LOGS + 1


def test_text_stays_the_data_of_our_own_commands(github, pull, report):
    log = job_log('a,b.py:3: error: Name "50%0A::set-output name=x::y" is not defined  [name-defined]')
    github.contents.put("firstfault.toml", '"a\\n::error::b" = 1')
    told = report(finished(github, pull, log, name="one\n::error::two"))
    assert [one.name for one in told.printed] == ["warning", "error"]
    assert told.places() == [("a,b.py", 3)] and "50%0A::set-output" in told.printed[1].data
