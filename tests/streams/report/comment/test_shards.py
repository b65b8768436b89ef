"""A comment's counts and causes do not depend on how many jobs there are, or on where they are kept."""

import random
from itertools import count

import msgspec
import pytest
from msgspec.structs import replace

from firstfault.core.events.feedback import AnalysisChanged
from firstfault.streams.report.comment import shards
from firstfault.streams.report.comment.comment import comment_bodies
from firstfault.streams.report.comment.head_runs import HeadRuns, SeenRun
from firstfault.streams.report.comment.pull_requests import RENEW_SECONDS, PullRequestReport
from firstfault.streams.report.summary.summary import summarise
from firstfault.streams.report.summary.views import view_of
from firstfault.transport.workspace import StateRow, Write
from tests.support.blame import BOOM, Repository, fault
from tests.support.runners import REPO

WORDY = replace(BOOM, excerpt=tuple(f"  line {n} of a long traceback, {'.' * 60}" for n in range(28)))


@pytest.fixture
def repo():
    return Repository()


def comment(repo):
    return repo.comments(7)[-1]


def test_one_error_among_many_passes_is_explained(repo):
    run = repo.run(7)
    passes = [repo.verdict(run, name=f"unit tests ({n}, {'linux ' * 30})") for n in range(900)]
    repo.in_batches([*passes, repo.verdict(run, WORDY)])
    assert comment(repo).startswith("### ❌ Exception in `test`")
    assert "RuntimeError: boom" in comment(repo)
    assert "1 failed, 900 passed" in comment(repo)


@pytest.mark.parametrize("name", ["leg {}", "test"])
def test_one_error_in_many_jobs_is_one_cause_until_the_last_has_passed(repo, name):
    run = repo.run(7)
    failed = [replace(repo.verdict(run, WORDY, name=name.format(n)), job_key=str(n)) for n in range(260)]
    repo.in_batches(failed)
    assert comment(repo).startswith("### ❌ Exception in 260 jobs")
    assert "and 259 more" in comment(repo)
    assert repo.last(AnalysisChanged).causes == 1
    passed = [replace(v, version=v.version + 10**6, result="success", findings=()) for v in failed]
    repo.in_batches(passed[:-1])
    assert comment(repo).startswith("### ❌ Exception in `test`")
    assert "RuntimeError: boom" in comment(repo)
    repo.in_batches(passed[-1:])
    assert comment(repo).startswith("### ✅ All 260 jobs passed")


def test_legs_that_share_a_name_pass_only_when_as_many_were_rerun_as_failed(repo):
    run = repo.run(7)
    repo.in_batches([replace(repo.verdict(run, BOOM), job_key=str(n)) for n in range(3)])
    for attempt in (2, 3, 4):
        assert comment(repo).startswith("### ❌")
        repo.send(repo.verdict(replace(run, attempt=attempt)))
    assert comment(repo).startswith("### ✅")


@pytest.mark.parametrize("again", [{"attempt": 2}, {"id": "999999"}])
def test_a_cancelled_rerun_undoes_no_failure_even_if_it_was_seen_running(repo, again):
    run = repo.run(7)
    repo.send(repo.verdict(run, BOOM))
    rerun = repo.verdict(replace(run, **again))
    repo.send(replace(rerun, result="running", settled=False))
    assert comment(repo).startswith("### ⏳")
    repo.send(replace(rerun, result="cancellation", version=rerun.version + 1))
    assert comment(repo).startswith("### ❌ Exception in `test`")
    assert "RuntimeError: boom" in comment(repo)
    repo.send(repo.verdict(replace(rerun.job.run, attempt=3)))
    assert comment(repo).startswith("### ✅")


def test_every_rerun_is_counted(repo):
    run = repo.run(7)
    repo.in_batches([repo.verdict(run, fault(f"e{n}"), name=f"leg {n}") for n in range(30)])
    repo.in_batches([repo.verdict(replace(run, attempt=2), name=f"leg {n}") for n in range(30)])
    assert "27 more jobs were rerun" in comment(repo)


def test_every_failed_step_of_a_job_is_counted(repo):
    repo.job(repo.run(7), *(fault(f"e{n}", step=f"step {n}", certain=True) for n in range(30)))
    assert comment(repo).startswith("### ❌ 30 separate failures in one job")


@pytest.mark.parametrize("seed", range(3))
def test_the_shards_add_up_to_the_comment_on_the_whole(repo, seed):
    """Jobs change their results and their names, and verdicts come again late."""
    chance, run, versions, sent = random.Random(seed), repo.run(7), count(10**6, 1000), []
    for _ in range(120):
        errors = [fault(f"e{chance.randrange(25)}", generic=chance.random() < 0.1)] * chance.randrange(2)
        verdict = repo.verdict(run, *errors, name=f"job {chance.randrange(10**6)}")
        sent.append(replace(verdict, job_key=f"job {chance.randrange(60)}", version=next(versions)))
    repo.in_batches([*sent, *chance.sample(sent, 30)])
    newest = {verdict.job_key: repo.newest(verdict) for verdict in sent}.values()
    assert comment(repo) == comment_bodies(summarise(view_of(v, {}) for v in newest), run.sha, ["en"])[0]


def test_jobs_that_found_no_room_allow_no_good_news(repo, monkeypatch):
    monkeypatch.setattr(shards, "MAX_VIEWS_BYTES", 10)
    repo.job(repo.run(7), BOOM)
    assert comment(repo).startswith("### ⚪ Not every result could be counted")


def test_a_failure_lasts_as_long_as_its_pull_request_is_heard_of(repo):
    repo.job(repo.run(7), BOOM)
    for _ in range(10):
        repo.wait(RENEW_SECONDS)
        repo.change(7)
    repo.job(repo.run(7), name="lint")
    assert "1 failed, 1 passed" in comment(repo)


def test_jobs_that_one_state_used_to_hold_still_count(repo):
    run = repo.run(7)
    held = [repo.verdict(run, *[BOOM] * (n == 0), name=f"leg {n}") for n in range(5)]
    runs = HeadRuns({run.id: SeenRun(run.sha, repo.now)}, views={v.job_key: view_of(v, {}) for v in held})
    state = msgspec.msgpack.encode(PullRequestReport(runs, heard_live=True, commented=True))
    repo.stages[0][1].apply([Write("pull-request", f"{REPO.key}/7", StateRow(-1, None, state))])
    repo.job(run, name="lint")
    assert "1 failed, 5 passed" in comment(repo)
    repo.rerun(held[0])
    assert comment(repo).startswith("### ✅ All 6 jobs passed")
