import pytest

from firstfault.core.events.pull_requests import PullRequestCommented
from tests.support.blame import BOOM, Repository, fault
from tests.support.gates import DIVERGED, OLD, PullRequest, gated_rig
from tests.support.runners import REPO

GATED = f"""
[[gates]]
repo = "{REPO.name}"
groups = [{{ name = "training", members = ["reviewer-a"] }}]
expect = [{{ cases = ["sft"], hardware = "A100" }}]
"""


def failed(toml=""):
    repo = Repository(toml)
    repo.change(1)
    repo.job(repo.run(1), BOOM)
    return repo


def say(repo, *commands, comment="1", insider=True):
    repo.now += 1
    about = {"id": comment, "author": "author-1", "commands": commands, "insider": insider}
    repo.send(event := PullRequestCommented(at=repo.now, repo=REPO, pr=1, **about))
    return event


def answers(repo):
    return [line for line in repo.comments(1)[-1].splitlines() if line.startswith("💬")]


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        (f"wrong {BOOM.id[:-1]}", ["not counted", f"Did you mean `{BOOM.id}`?"]),
        ("wrong flaky", ["not counted", "no finding has the id `flaky`"]),
        ("wrong", ["not counted", "names no finding"]),
        (f"worng {BOOM.id}", ["`worng` is not a command", "Did you mean `wrong`?"]),
        (f"wrong {BOOM.id} netwrok", ["was counted", "Did you mean `network`?"]),
        ("accept sft", ["`accept` had no effect", "is closed or has no gate"]),
        ("wrong @everybody<b>x", ["`@everybody<b>x`"]),
    ],
)
def test_a_mistyped_command_is_answered_in_the_comment(command, parts):
    say(repo := failed(), command)
    (answer,) = answers(repo)
    assert [part for part in parts if part not in answer] == []


def test_the_answer_is_translated_and_appears_beside_a_gate():
    say(repo := failed(f'[report]\nlanguages = ["zh", "en"]\n{GATED}'), "wrong 000")
    chinese, english = answers(repo)
    assert "纠正未被记录" in chinese
    assert "not counted" in english


def test_good_commands_and_outsiders_cause_no_edit():
    repo = failed()
    repo.job(repo.run(1), fault("other"))  # the first finding's id is no longer shown, and still works
    edits = len(repo.comments(1))
    say(repo, f"wrong {BOOM.id} flaky it passed", f"wrong {BOOM.id} see above")
    say(repo, "wrong 000", comment="2", insider=False)
    assert len(repo.comments(1)) == edits


@pytest.mark.parametrize(
    "mend",
    [
        lambda repo: say(repo, f"wrong {BOOM.id}"),
        lambda repo: say(repo, f"wrong {BOOM.id}", comment="2"),
        say,
        lambda repo: repo.change(1, push=1),
    ],
    ids=["edit", "second try", "deletion", "push"],
)
def test_the_answer_goes_once_it_is_out_of_date_and_a_repeated_delivery_leaves_it_gone(mend):
    mistake = say(repo := failed(), "wrong 000")
    assert answers(repo)
    mend(repo)
    repo.send(mistake)
    assert answers(repo) == []


def test_every_command_of_a_long_comment_is_answered_or_counted():
    say(repo := failed(), *[f"wrong {BOOM.id}"] * 20, *(f"verb{n}" for n in range(12)))
    *first, last = answers(repo)
    assert [f"`verb{n}`" in answer for n, answer in enumerate(first)] == [True] * 10
    assert "2 more" in last


@pytest.fixture
def pr():
    return PullRequest(gated_rig())


def replies(pr):
    return [line for line in pr.comments[-1].splitlines() if line.startswith("💬")]


@pytest.mark.parametrize(
    "text", [" accept: sft", " Accept `SFT`.", ": accept sft", " **accept** sft on a100"]
)
def test_an_acceptance_is_read_as_people_type_it_and_still_needs_no_answer_after_the_merge(pr, text):
    pr.log(DIVERGED)
    pr.approve()
    pr.say("reviewer-a", f"/firstfault{text}")
    assert (pr.state, replies(pr)) == ("success", [])
    pr.merge()
    assert replies(pr) == []


def test_an_override_may_have_a_colon(pr):
    pr.say("admin-a", "/firstfault override: the pool is down")
    assert (pr.state, pr.view.override.reason, replies(pr)) == ("success", "the pool is down", [])


@pytest.mark.parametrize(
    ("author", "text", "part"),
    [
        ("reviewer-a", "", "a command must follow"),
        ("reviewer-a", "accept", "no diverged case"),
        ("reviewer-a", "accept stf", "Did you mean `sft`?"),
        ("reviewer-a", "accept sft on H100", "Did you mean `sft on A100`?"),
        ("reviewer-a", "acept sft", "Did you mean `accept`?"),
        ("reviewer-d", "accept sft", "a group that approves losses"),
        ("reviewer-a", "override", "administrator"),
    ],
)
def test_a_reviewers_command_that_changes_nothing_is_answered(pr, author, text, part):
    pr.log(DIVERGED)
    pr.approve()
    pr.say(author, f"/firstfault {text}")
    (reply,) = replies(pr)
    assert (pr.state, part in reply) == ("failure", True)


def test_an_acceptance_that_comes_too_early_or_too_late_is_answered(pr):
    pr.say("reviewer-a", "/firstfault accept sft")
    assert "no diverged case" in replies(pr)[0]
    pr.log(DIVERGED)
    assert "after this comment has shown" in replies(pr)[0]
    pr.merge()
    pr.say("reviewer-a", "/firstfault accept sft")
    assert "is closed or has no gate" in replies(pr)[0]


def test_a_command_from_before_the_merge_that_arrives_after_it_is_not_called_late(pr):
    pr.log(DIVERGED)
    override = pr.comment("admin-a", "/firstfault override")
    pr.merge()
    pr.rig.send(override)
    assert (pr.view.phase, replies(pr)) == ("overridden", [])


def test_an_answer_starts_a_comment_and_a_path_or_a_stranger_does_not(pr):
    pr.log(OLD)
    pr.say("reviewer-a", "/firstfault-data/log is full\n/firstfault.toml\n/firstfault/cli")
    pr.say("stranger", "/firstfault help")
    assert pr.comments == []
    pr.say("reviewer-a", "/firstfault help")
    assert "`help` is not a command" in replies(pr)[0]
