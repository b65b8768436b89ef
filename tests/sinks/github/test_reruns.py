import pytest

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import Rerun
from firstfault.core.identity import Repo
from tests.support.github_fixtures import github_senders

REPO = Repo("acme/trainer")


@pytest.fixture
def run(github):
    started = github.actions.start_run(REPO.name)
    github.actions.run_job(started, "train", "failure")
    return github.actions.end_run(started)


@pytest.fixture
def rerun(github, run):
    send = github_senders(github.settings(), github.environ)[Rerun]
    return lambda: send(Rerun(repo=REPO, run_id=str(run["id"]), attempt=1), "")


def test_a_rerun_whose_answer_was_lost_is_not_repeated(github, run, rerun):
    github.time_out("POST")
    with pytest.raises(Unavailable):
        rerun()
    github.actions.end_run(github.actions.attempts[run["id"]][-1], "failure")
    rerun()
    assert (len(github.actions.attempts[run["id"]]), len(github.writes())) == (2, 1)


def test_a_run_that_is_still_running_is_waited_for(github, run, rerun):
    run["status"] = "in_progress"
    with pytest.raises(Unavailable, match="already running"):
        rerun()
    run["status"] = "completed"
    rerun()
    assert len(github.actions.attempts[run["id"]]) == 2


def test_other_403s_are_told_apart(github, run, rerun):
    run["created_at"] = "2020-01-01T00:00:00Z"
    with pytest.raises(Refused, match="over a month ago"):
        rerun()
    github.accounts[github.token].may_write = False
    with pytest.raises(Refused, match="not accessible"):
        rerun()
    github.secondary_limit(method="POST")
    with pytest.raises(Unavailable, match="rate limit"):
        rerun()
