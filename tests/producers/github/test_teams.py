import pytest

from firstfault.cli.doctor.github_reads import check_teams
from firstfault.core.identity import Repo
from firstfault.streams.report.gate.gates import TEAMS_EVERY
from firstfault.streams.report.gate.reviews import MAX_COMMENTS, MAX_OUTSIDERS
from tests.support.gates import DIVERGED, DRIFTED, OLD, proposal, training
from tests.support.github_sources import REPO, Source, job_log

TEAM = "example/training"
SETTINGS = """
[[gates]]
repo = "example/models"
groups = [{name = "training", members = ["@Example/Training"]}]
expect = [{cases = ["sft"], hardware = "A100"}]
[[precision.names]]
case = "sft"
hardware = "A100"
"""


class Review:
    def __init__(self, source, values=DRIFTED):
        self.source, self.github = source, source.github
        self.pull = self.github.pulls.open(REPO, 7, sha="c" * 40)
        run = self.github.actions.start_run(REPO, self.pull)
        self.github.actions.run_job(run, "train", log=job_log(training(values), exit_code=0))
        source.hear()

    def by(self, login, state="APPROVED"):
        self.source.later(5)
        self.github.pulls.review(self.pull, login, state)
        self.source.hear()
        return self.is_open

    @property
    def is_open(self):
        return self.github.statuses(REPO, "c" * 40)[0]["state"] == "success"


@pytest.fixture
def source(github):
    many = [f"member-{n}" for n in range(120)]
    github.teams.members = {TEAM: [*many, "author-a", "Reviewer-A", "example/kernels"]}
    github.teams.members["example/kernels"] = ["reviewer-b"]
    with Source(github, SETTINGS).listening() as listening:
        listening.send(proposal(listening, OLD))
        yield listening


@pytest.mark.parametrize("member", ["reviewer-a", "reviewer-b"])
def test_the_team_is_asked_and_only_a_member_other_than_the_author_approves(source, github, member):
    review = Review(source)
    assert github.requested_reviewers(REPO, 7) == ["example/Training"]
    assert "`@Example/Training`" in source.comment()["body"]
    assert review.pull["user"]["login"] == "author-a"
    assert [review.by(login) for login in ("outsider-a", "author-a", member)] == [False, False, True]
    assert not review.by(member, "CHANGES_REQUESTED")


def test_an_approval_counts_only_while_its_reviewer_is_a_member(source, github):
    review = Review(source)
    assert not review.by("reviewer-c")
    github.teams.members[TEAM].append("reviewer-c")
    assert review.by("outsider-a", "COMMENTED")
    github.teams.members[TEAM].remove("reviewer-c")
    assert not review.by("outsider-a", "COMMENTED")


def test_a_removed_members_approval_ends_though_nothing_happens_to_the_pull_request(source, github):
    review = Review(source)
    assert review.by("reviewer-a")
    source.later(TEAMS_EVERY + 60)
    assert review.is_open
    github.teams.members[TEAM].remove("Reviewer-A")
    source.later(TEAMS_EVERY + 60)
    assert not review.is_open


def test_an_outage_of_the_look_up_opens_nothing_and_loses_no_approval(source, github):
    review = Review(source)
    github.fail(503, path="/members", times=1_000)
    assert not review.by("reviewer-a")
    github.recover()
    source.later(60)
    assert review.is_open


def test_an_outage_of_the_look_up_does_not_keep_a_withdrawn_approval(source, github):
    review = Review(source)
    assert review.by("reviewer-a")
    github.fail(503, path="/members", times=1_000)
    assert not review.by("reviewer-a", "CHANGES_REQUESTED")
    github.recover()
    source.later(60)
    assert not review.is_open


def test_a_refused_look_up_opens_nothing_and_doctor_says_why(source, github):
    def doctor():
        return str(list(check_teams(source.client, Repo(REPO), source.settings.gates[0].teams)))

    review = Review(source)
    assert "123 member(s)" in doctor()
    github.withheld.add("members")
    assert not review.by("reviewer-a")
    assert "Members: read" in doctor()


def test_a_member_accepts_a_diverged_case_and_outsiders_cannot_crowd_that_out(source, github):
    review = Review(source, DIVERGED)
    assert not review.by("reviewer-a")
    for login, opens in (("outsider-a", False), ("reviewer-b", True)):
        github.pulls.comment(review.pull, login, "/firstfault accept sft")
        source.hear()
        assert review.is_open == opens
    source.later(5)
    for n in range(max(MAX_COMMENTS, MAX_OUTSIDERS) + 1):
        github.pulls.review(review.pull, f"outsider-{n}")
        github.pulls.comment(review.pull, f"outsider-{n}", "/firstfault accept " + "x" * 280)
    source.hear(github.take_deliveries()[-1:])
    assert review.is_open
