"""Annotations from a server that is an App, through the whole pipeline."""

import pytest

from firstfault.core.events.effects import Attempted, CheckRun, Wanted
from tests.support.action import SHA, finished, type_errors
from tests.support.github_sources import REPO, Source


@pytest.fixture
def app(github):
    github.token = github.add_account("firstfault-app[bot]")
    with Source(github, "app_id = 4711").listening() as source:
        yield source


def fail(github, *places):
    pull = github.pulls.open(REPO, 7, sha=SHA)
    return github.actions.end_run(finished(github, pull, type_errors(*places)))


def annotated(github):
    listed = (row["output"]["annotations"] for row in github.check_runs.rows)
    return [[(one["path"], one["start_line"]) for one in annotations] for annotations in listed]


def test_a_retry_doubles_nothing_and_a_pass_withdraws_them(github, app):
    github.fail(502, "POST", "check-runs", after_write=True)
    run = fail(github, ("a.py", 3), ("b.py", 4))
    app.hear()
    app.restart()
    app.later(60)
    assert annotated(github) == [[("a.py", 3), ("b.py", 4)]]
    answers = [one.outcome for one in app.all(Attempted) if one.destination.startswith("check/")]
    assert answers == ["retry", "delivered"]

    again = github.actions.rerun(run)
    github.actions.run_job(again, "test")
    github.actions.end_run(again)
    app.hear()
    assert annotated(github)[1:] == [[]]
    assert {(row["head_sha"], row["conclusion"]) for row in github.check_runs.rows} == {(SHA, "neutral")}


def test_no_more_are_sent_than_github_takes_at_once(github, app):
    fail(github, *(("a.py", line) for line in range(1, 200)))
    app.hear()
    assert annotated(github) == [[("a.py", line) for line in range(1, 51)]]


def test_a_file_outside_the_repository_gets_no_check_run(github, app):
    fail(github, ("/opt/vendor/a.py", 3), ("../b.py", 4))
    app.hear()
    assert len(github.comments(REPO, 7)) == 1 and annotated(github) == []


def test_without_the_permission_the_comment_still_comes(github, app):
    github.withheld.add("checks:write")
    fail(github, ("a.py", 3))
    app.hear()
    app.later(600)
    (refusal,) = (one for one in app.all(Attempted) if one.outcome != "delivered")
    assert "Give the App Checks: write" in refusal.detail and len(github.comments(REPO, 7)) == 1


def test_a_token_asks_for_no_check_run(github, source):
    fail(github, ("a.py", 3))
    source.hear()
    assert "a.py:3" in source.comment()["body"]
    assert not any(isinstance(wanted.effect, CheckRun) for wanted in source.all(Wanted))
