"""When the base branch's failure excuses a pull request."""

import pytest

from firstfault.core.losses import LossCheck
from tests.support.blame import BOOM, DAY, commit, fault


def test_the_base_branchs_failure_counts_while_it_is_recent_unfixed_and_in_the_same_job(repo):
    repo.job(repo.run(), BOOM)
    assert repo.fail(1) == ("broken_on_base", "base_fails")
    assert repo.fail(2, name="other")[0] == "unknown"
    assert repo.blame(repo.job(repo.run(3, base_branch="release"), BOOM))[0] == "unknown"
    repo.wait(4 * DAY)
    assert repo.fail(4)[0] == "unknown"
    repo.job(repo.run(), BOOM)
    repo.job(repo.run())
    assert repo.fail(5)[0] == "unknown"


def test_what_the_base_branch_shows_too_is_not_called_new_for_being_in_a_changed_file(repo):
    other, new = fault("other", file="src/model.py", certain=True), fault("new", file="a.py", certain=True)
    repo.job(repo.run(), BOOM, other)
    for pr in (1, 2):
        repo.change(pr, ["src/loader.py"])
    assert repo.fail(1, BOOM, other) == ("unknown", "base_fails", "changed_file")
    lead = repo.newest(repo.job(repo.run(2, base_branch="main"), BOOM, other, new)).findings[0]
    assert (lead.signature, lead.evidence[0].says.en) == ("new", "1 new error; 2 others also fail on main.")


def test_rerunning_an_old_base_commit_does_not_break_the_branch_again(repo):
    old = repo.job(repo.run(), BOOM)
    repo.job(repo.run())
    repo.rerun(old, BOOM)
    assert repo.fail(1)[0] == "unknown"


def test_a_loss_difference_is_the_base_branchs_only_with_the_same_numbers(repo):
    def checks(digest):
        return (LossCheck(step="test", case="sft", hardware="h20", verdict="drift", digest=digest),)

    drift = fault("drift", "loss_diff")
    repo.job(repo.run(), drift, loss_checks=checks("a"))
    assert repo.fail(1, drift, loss_checks=checks("a"))[0] == "broken_on_base"
    assert repo.fail(2, drift, loss_checks=checks("b"))[0] == "unknown"


def land(repo, pr, author):
    repo.change(pr, ["src/a.py", "src/b.py"], author=author, state="merged")
    repo.wait(60)


@pytest.mark.parametrize("author", ["author-a", "author-b"])
def test_a_reverted_change_is_not_excused_by_the_base_branch_that_it_broke(repo, author):
    repo.job(repo.run())
    land(repo, 1, "author-a")
    repo.job(repo.run(), BOOM)
    land(repo, 2, "maintainer")
    repo.change(3, ["src/a.py", "src/b.py"], author=author)
    assert repo.fail(3)[0] == "unknown"
    repo.change(4)
    assert repo.fail(4)[0] == "broken_on_base"


def test_a_reverted_change_is_not_excused_by_the_flake_that_it_brought(repo):
    land(repo, 1, "author-a")
    repo.flake(None)
    repo.change(3, ["src/a.py", "src/b.py"], author="author-a")
    assert repo.fail(3) == ("unknown", "landed_before", "flake_rate")


def test_the_base_branch_at_the_pull_requests_own_commit_is_no_evidence(repo):
    repo.job(repo.run(sha=commit(1)), BOOM)
    assert repo.fail(1)[0] == "unknown"


def test_any_test_of_a_large_set_can_be_named_after_a_changed_file(repo):
    tests = (*(f"tests/test_a.py::test_{number}" for number in range(40)), "tests/test_tokens.py::test_x")
    repo.job(repo.run(), BOOM, failed_tests=tests)
    repo.change(1, ["src/tokens.py"])
    repo.change(2, ["src/other.py"])
    assert [repo.fail(pr, failed_tests=tests)[0] for pr in (1, 2)] == ["unknown", "broken_on_base"]
