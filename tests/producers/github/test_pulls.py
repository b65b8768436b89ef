import pytest

from firstfault.core.events.pull_requests import (
    PullRequestChanged,
    PullRequestCommented,
    PullRequestDiff,
    PullRequestReviewed,
)
from tests.support.github_sources import REPO

SHA, NEW_SHA = "a" * 40, "c" * 40


@pytest.fixture
def pull(source, github):
    opened = github.pulls.open(REPO, 7, sha=SHA, files=["train.py", ("old.py", "new.py")])
    source.hear()
    return opened


def test_each_change_is_told_once_and_in_order_even_within_a_second(source, github, pull):
    for change in (
        lambda: github.pulls.push(pull, "0" * 40, ["eval.py"]),
        lambda: github.pulls.review(pull, "reviewer-a"),
        lambda: github.pulls.close(pull, merged=True),
    ):
        change()
        source.hear(github.take_deliveries() * 2)
    changes = source.all(PullRequestChanged)
    assert [(change.state, change.head[0], change.paths) for change in changes] == [
        ("open", "a", ("train.py", "new.py", "old.py")),
        ("open", "0", ("eval.py",)),
        ("merged", "0", ("eval.py",)),
    ]
    assert sorted(changes, key=lambda change: change.precedence) == changes
    assert (changes[0].author, changes[0].base) == ("author-a", "main")


@pytest.mark.parametrize(("count", "known"), [(250, 250), (3_001, None)])
def test_files_are_all_given_or_not_at_all(source, github, count, known):
    github.pulls.open(REPO, 7, sha=SHA, files=[f"data/{n}.json" for n in range(count)])
    source.hear()
    paths = source.last(PullRequestChanged).paths
    assert (paths and len(paths)) == known


def test_the_patches_come_just_before_their_head_under_the_new_names(source, github):
    patch = f"@@ -3 +3 @@\n-token = None\n+token = 'ghp_{'a1B2' * 9}'"
    github.pulls.open(REPO, 7, sha=SHA, files=["logo.png", ("a.py", "moved.py"), ("old.py", "new.py", patch)])
    source.hear()
    diff, change = source.all(PullRequestDiff | PullRequestChanged)
    assert (diff.at, diff.head, diff.base) == (change.at, SHA, "main")
    assert [(hunk.path, hunk.text) for hunk in diff.hunks] == [("new.py", "-token = None\n+token = '***'")]


def test_files_are_never_given_for_another_commit(source, github):
    pull = github.pulls.open(REPO, 7, sha=SHA)
    github.intercept(lambda work: github.pulls.push(pull, NEW_SHA, ["eval.py"]) or work(), path="/files")
    source.hear()
    source.later(2)
    assert [(change.head, change.paths) for change in source.all(PullRequestChanged)] == [
        (NEW_SHA, ("eval.py",))
    ]


def test_reviews_and_their_dismissal(source, github, pull):
    approval = github.pulls.review(pull, "reviewer-a")
    github.pulls.review(pull, "reviewer-b", "PENDING")
    source.hear()
    source.wait(60)
    github.pulls.dismiss(pull, approval)
    source.hear()
    approved, dismissed = source.all(PullRequestReviewed)
    assert (approved.reviewer, approved.state, approved.sha) == ("reviewer-a", "approved", SHA)
    assert (dismissed.id, dismissed.at, dismissed.state) == (approved.id, approved.at, "dismissed")


def test_a_command_says_whether_it_came_from_the_author_or_a_collaborator(source, github, pull):
    github.pulls.permissions["reviewer-a"] = "write"
    for login in ("author-a", "reviewer-a", "passer-by"):
        github.pulls.comment(pull, login, "No.\n/firstfault wrong abc123 network")
    source.hear()
    assert [(said.author, said.insider, said.commands) for said in source.all(PullRequestCommented)] == [
        ("author-a", True, ("wrong abc123 network",)),
        ("reviewer-a", True, ("wrong abc123 network",)),
        ("passer-by", False, ("wrong abc123 network",)),
    ]


def test_an_edit_is_the_editors_and_a_deletion_withdraws_it(source, github, pull):
    comment = github.pulls.comment(pull, "reviewer-a", "Let me look")
    source.wait(5)
    github.pulls.edit_comment(pull, comment, "author-a", "/firstfault approve")
    source.hear()
    github.pulls.delete_comment(pull, comment)
    source.hear()
    edited, deleted = source.all(PullRequestCommented)
    assert (edited.author, edited.commands) == ("author-a", ("approve",))
    assert (deleted.id, deleted.commands) == (edited.id, ()) and deleted.at > edited.at


def test_a_run_brings_in_a_pull_request_that_was_opened_before_we_listened(source, github):
    pull = github.pulls.open(REPO, 7, sha=SHA)
    github.take_deliveries()
    github.actions.start_job(github.actions.start_run(REPO, pull), "train")
    source.hear()
    assert source.last(PullRequestChanged).paths == ("train.py",)
