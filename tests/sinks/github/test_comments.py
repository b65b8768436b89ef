import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import Comment
from firstfault.core.identity import Repo
from firstfault.core.settings.section import Duration
from firstfault.sinks.github.comments import MARKER, send_comment
from firstfault.transport.github.auth import FixedToken
from firstfault.transport.github.client import WORKFLOW_LOGIN, GitHubClient
from tests.support.github_fixtures import github_senders
from tests.support.github_server import Reply

REPO = Repo("acme/trainer")


def comment(*bodies, create=True):
    return Comment(repo=REPO, pr=7, bodies=bodies, create=create)


def worker(github, token=None, **settings):
    environ = {"FIRSTFAULT_GITHUB_TOKEN": token or github.token}
    return github_senders(github.settings(**settings), environ)[Comment]


def texts(github):
    return [row["body"].removeprefix(MARKER + "\n") for row in github.comments(REPO.name, 7)]


def methods(github):
    return [request.method for request in github.writes()]


@pytest.fixture
def send(github):
    return worker(github)


def test_one_comment_is_created_and_then_edited(github, send):
    memo = send(comment("红"), "")
    assert send(comment("green"), memo) == memo
    assert [(str(row["id"]), row["body"]) for row in github.comments(REPO.name, 7)] == [
        (memo, "<!-- firstfault -->\ngreen")
    ]
    assert methods(github) == ["POST", "PATCH"]


def test_unchanged_text_is_not_written_again(github, send):
    assert send(comment("red\n"), "") == worker(github)(comment("red\n"), "")
    assert methods(github) == ["POST"]


@pytest.mark.parametrize("login", ["ci-account", "github-actions[bot]"])
@pytest.mark.parametrize("enterprise", [False, True])
def test_after_a_crash_it_is_found_by_marker_and_author(github, login, enterprise):
    token = github.add_account(login)
    settings = {"api_url": f"{github.url}/api/v3", "host": "github.com"} if enterprise else {}
    others = [
        (f"{MARKER}\ncopied", "author-a"),
        (f"{MARKER}\nanother app", "other[bot]"),
        (f"{MARKER}\nfrom a deleted account", None),
        (f"Another tool with our token quotes\n> {MARKER}", login),
        *((f"remark {number}", "author-a") for number in range(230)),
    ]
    for body, author in others:
        github.comment_store.add(REPO.name, 7, body, author)
    before = texts(github)
    worker(github, token, **settings)(comment("red"), "")
    worker(github, token, **settings)(comment("green"), "")
    assert texts(github) == [*before, "green"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda github: github.time_out("POST"),
        lambda github: github.time_out("POST", seconds=30),
        lambda github: github.time_out("POST", after_write=False),
        lambda github: github.fail(502, "POST", after_write=True),
        lambda github: github.fail(500, "POST"),
    ],
    ids=["hung up", "silent", "never arrived", "502 after the write", "500"],
)
def test_a_create_in_doubt_makes_no_second_comment(github, fault):
    fault(github)
    with pytest.raises(Unavailable):
        worker(github, timeout=Duration(1))(comment("red"), "")
    assert methods(github) == ["POST"]
    worker(github)(comment("redder"), "")
    assert texts(github) == ["redder"]
    assert "DELETE" not in methods(github)


def test_two_workers_that_create_at_once_agree_on_one(github):
    both_listed = threading.Barrier(2, timeout=30)
    github.intercept(lambda work: (both_listed.wait(), work())[1], "POST", times=2)
    with ThreadPoolExecutor() as pool:
        memos = set(pool.map(lambda _: worker(github)(comment("red"), ""), range(2)))
    assert methods(github).count("POST") == 2
    assert [str(row["id"]) for row in github.comments(REPO.name, 7)] == list(memos)


def test_a_create_that_lands_late_is_removed_by_the_next_edit(github, send):
    memo = send(comment("red"), "")
    github.comment_store.add(REPO.name, 7, f"{MARKER}\nlate", github.login)
    assert send(comment("green"), memo) == memo
    assert texts(github) == ["green"]


def test_it_looks_again_after_waiting_for_its_turn(github):
    def meanwhile(_seconds):
        if not texts(github):
            github.comment_store.add(REPO.name, 7, f"{MARKER}\nfrom another worker", github.login)

    settings = github.settings(write_interval=Duration(1))
    client = GitHubClient(settings, FixedToken(github.token), lambda: 100.0, meanwhile)
    client.write("POST", REPO, "issues/8/comments", {"body": "takes the first turn"})
    send_comment(client, comment("red"), "")
    assert texts(github) == ["red"]
    assert methods(github) == ["POST", "PATCH"]


def test_a_listing_that_lags_makes_no_second_comment(github, send):
    github.intercept(lambda work: Reply(200, []), "GET", "/comments", times=3)
    send(comment("green"), send(comment("red"), ""))
    assert texts(github) == ["green"]
    assert methods(github) == ["POST", "PATCH"]


def test_a_deleted_comment_is_made_again(github, send):
    memo = send(comment("red"), "")
    github.comment_store.delete(int(memo))
    assert send(comment("green"), memo) not in (memo, "")
    assert texts(github) == ["green"]


def test_without_create_it_only_edits(github, send):
    assert send(comment("green", create=False), "") == ""
    assert github.writes() == []
    memo = send(comment("red"), "")
    assert send(comment("green", create=False), "") == memo
    assert texts(github) == ["green"]
    github.comment_store.delete(int(memo))
    assert send(comment("greener", create=False), memo) == ""
    assert texts(github) == []


def test_shorter_bodies_follow_a_refusal(github, send):
    github.comment_store.max_characters = 100
    memo = send(comment("x" * 65_536, "y" * 200, "short", "shortest"), "")
    assert texts(github) == ["short"]
    assert [request.status for request in github.writes()] == [422, 201]
    send(comment("y" * 200, "edited"), memo)
    assert texts(github) == ["edited"]
    with pytest.raises(Refused, match="Body is too long"):
        send(comment("y" * 200), memo)
    with pytest.raises(Refused, match="65,536 characters"):
        send(comment("x" * 65_536), memo)


def test_a_token_that_may_not_write_is_refused_once(github):
    send = worker(github, github.add_account("fork[bot]", may_write=False))
    with pytest.raises(Refused, match=r"403 to POST .* not accessible"):
        send(comment("long", "short"), "")
    assert methods(github) == ["POST"]


def test_nothing_is_written_while_we_cannot_tell_who_we_are(github):
    github.intercept(lambda work: Reply(200, {"data": None, "errors": [{}]}), "POST", "/graphql")
    with pytest.raises(Unavailable, match="whose token"):
        worker(github, github.add_account("ours[bot]"))(comment("red"), "")
    assert github.writes() == []


def test_the_actions_comment_is_taken_over_and_no_other(github, send):
    others = [("github-actions", f"{MARKER}\nx"), ("other[bot]", f"{MARKER}\nx"), (WORKFLOW_LOGIN, "x")]
    for login, body in [*others, (WORKFLOW_LOGIN, f"{MARKER}\nold")]:
        github.comment_store.add(REPO.name, 7, body, login)
    send(comment("new"), "")
    assert texts(github) == ["x", "x", "x", "new"] and methods(github) == ["PATCH"]


def test_an_account_that_may_not_edit_the_actions_comment_writes_its_own(github):
    theirs = github.comment_store.add(REPO.name, 7, f"{MARKER}\nold", WORKFLOW_LOGIN)
    github.fail(403, path=f"comments/{theirs['id']}", times=99)
    send = worker(github, write_interval=Duration(0.05))
    send(comment("newer"), send(comment("new"), ""))
    assert texts(github) == ["old", "newer"]
