import random

import pytest
from msgspec.structs import replace

from firstfault.core.events.blame import BlameJudged
from firstfault.core.events.effects import Attempted, Comment
from firstfault.core.events.feedback import AnalysisChanged, Claim, Correction, CorrectionsRead
from firstfault.core.events.github import Reactions, Thumb
from firstfault.core.identity import Job, Repo
from firstfault.sinks.clickhouse.accuracy import accuracy, disputes
from firstfault.streams.report.blame.rates import wilson
from tests.support.clickhouse_events import LONG_AGO, REPO, RUN, finding, verdict, write

RAISED = Claim(
    finding="aaaaaa", category="exception", rule="raised", analysis="v1", text="b", excerpt=("a", "b")
)
DNS = Claim(finding="bbbbbb", category="network", rule="dns", analysis="v2", text="c")
LOSSES = Claim(category="loss_diff", rule="loss", analysis="v2")


def claimed(pr, version, *claims):
    return AnalysisChanged(at=LONG_AGO, repo=REPO, pr=pr, version=version, causes=len(claims), claims=claims)


def edited(pr, version, at, outcome="delivered"):
    destination = Comment(repo=REPO, pr=pr, bodies=()).destination
    return Attempted(at=LONG_AGO + at, destination=destination, version=version, outcome=outcome)


def thumbs(pr, at, *cast):
    cast = tuple(Thumb(user, content, LONG_AGO + when) for user, content, when in cast)
    return Reactions(at=LONG_AGO + at, repo=REPO, pr=pr, comment_id=pr, thumbs=cast)


def said(pr, comment, at, author, *corrections):
    fields = {"comment_id": comment, "author": author, "insider": author != "outsider"}
    return CorrectionsRead(at=LONG_AGO + at, repo=REPO, pr=pr, corrections=corrections, **fields)


def judged(key, right):
    call = {"finding": "cccccc", "category": "network", "rule": "dns", "signature": "s", "blame": "flaky"}
    result = {"outcome": "rerun_passed" if right else "rerun_failed", "right": right}
    return BlameJudged(at=LONG_AGO, repo=REPO, job_key=key, job=Job(RUN, key), analysis="v2", **call | result)


def write_garbled(store, *events):
    """Twice each, in any order, and in batches that ClickHouse has not merged."""
    events = random.Random(6).sample(events * 2, len(events) * 2)
    for start in range(3):
        write(store, *events[start::3])


def test_a_model_is_scored_by_the_votes_cast_while_its_guess_was_shown(store):
    write_garbled(
        store,
        *(claimed(1, 10, RAISED), edited(1, 10, 1000)),
        *(replace(claimed(1, 20, RAISED), model="model-a"), edited(1, 20, 2000)),
        thumbs(1, 3000, ("early", "+1", 1500), ("a", "+1", 2500), ("b", "-1", 2500), ("c", "-1", 2600)),
    )
    scores = {
        (s.dimension, s.name): (s.votes_up, s.votes_down, s.rate) for s in accuracy(store, REPO).accuracy
    }
    assert scores["model", "model-a"] == (1, 2, 1 / 3)
    assert scores["all", "all"] == (2, 2, 1 / 2)


def test_a_vote_goes_to_the_analysis_that_was_on_the_page(store):
    write_garbled(
        store,
        *(claimed(1, 10, RAISED), edited(1, 10, 1000), edited(1, 11, 1100)),
        *(claimed(1, 20, LOSSES), edited(1, 20, 1200, "retry")),  # it never got there
        *(claimed(1, 30, DNS), edited(1, 31, 2000), edited(1, 31, 2500)),
        *(claimed(1, 40), edited(1, 40, 3000)),
        thumbs(1, 1600, ("removed", "-1", 1500)),
        thumbs(
            1,
            4000,
            ("before-our-records", "+1", 0),
            ("slow-clock", "+1", 998),
            ("during-the-retries", "-1", 1500),
            *(("both", "+1", 1500), ("both", "-1", 1600)),
            *(("came-round", "-1", 1999), ("Came-Round", "+1", 2001)),
            ("on-green", "+1", 3001),
        ),
        *(claimed(2, 10, DNS), edited(2, 10, 0), thumbs(2, 5, ("removed", "+1", 1)), thumbs(2, 6)),
    )
    assert store.query("SELECT voter, version, vote, rule FROM votes ORDER BY voter, version") == [
        ("before-our-records", 0, 1, ""),
        ("both", 10, 0, "raised"),
        ("came-round", 10, -1, "raised"),
        ("came-round", 30, 1, "dns"),
        ("during-the-retries", 10, -1, "raised"),
        ("on-green", 40, 1, ""),
        ("slow-clock", 10, 1, "raised"),
    ]
    overall = accuracy(store, REPO).accuracy[0]
    assert (overall.dimension, overall.votes_up, overall.votes_down) == ("all", 2, 2)
    assert [(d.finding, d.right_category, d.excerpt) for d in disputes(store, REPO)] == [
        ("aaaaaa", "", ["a", "b"])
    ]


def test_corrections_follow_their_comment_and_none_vanishes(store):
    reread = Claim(finding="aaaaaa", category="crash", rule="signal", analysis="v2")
    write_garbled(
        store,
        *(claimed(1, 10, RAISED), edited(1, 10, 100)),
        *(claimed(1, 20, reread), edited(1, 20, 200)),
        *(claimed(1, 30, DNS, LOSSES), edited(1, 30, 300)),
        said(1, "early", 199, "author-a", Correction("aaaaaa", "lint")),
        said(1, "edited", 310, "reviewer-a", Correction("bbbbbb")),
        said(1, "edited", 320, "reviewer-a", Correction("aaaaaa", "network", "flaky", "the mirror")),
        *(said(1, "gone", 330, "author-a", Correction("bbbbbb")), said(1, "gone", 330, "")),
        said(1, "mistyped", 340, "author-a", Correction("bbbbb"), Correction("")),
        said(1, "stranger", 350, "outsider", Correction("bbbbbb")),
        said(2, "wrong-page", 360, "author-a", Correction("bbbbbb")),
    )
    assert store.query("SELECT comment_id, status, rule FROM corrections ORDER BY comment_id") == [
        ("early", "counted", "raised"),
        ("edited", "counted", "signal"),
        ("mistyped", "unknown_finding", ""),
        ("mistyped", "unknown_finding", ""),
        ("stranger", "outsider", "dns"),
        ("wrong-page", "unknown_finding", ""),
    ]
    assert [one.finding for one in accuracy(store, REPO).uncounted] == ["bbbbbb", "bbbbbb", "bbbbb", ""]
    (one,) = disputes(store, REPO)
    assert (one.rule, one.right_category, one.right_blame, one.note) == (
        "signal",
        "network",
        "flaky",
        "the mirror",
    )


def test_accuracy_credits_rules_narrowly_and_stays_apart_from_coverage(store):
    write_garbled(
        store,
        *(claimed(1, 10, RAISED), edited(1, 10, 0)),
        thumbs(1, 9, ("reviewer-a", "+1", 1), ("reviewer-b", "+1", 1), ("author-a", "-1", 1)),
        *(said(1, comment, 5, "Author-A", Correction("aaaaaa")) for comment in ("once", "twice")),
        *(claimed(2, 10, DNS, LOSSES), edited(2, 10, 0), thumbs(2, 9, ("author-a", "-1", 1))),
        *(judged("one", True), judged("two", True), judged("three", False)),
        verdict("known", analysis="v1", findings=(finding(rule="raised"),)),
        verdict("second", analysis="v1", findings=(finding("unknown"), finding(rule="raised"))),
        verdict("catch-all", analysis="v1", findings=(finding("unknown", rule="wrapper.exit_status"),)),
        verdict("silent", analysis="v1"),
        verdict("revised", 1, analysis="v1", findings=(finding(rule="raised"),)),
        verdict("revised", 2, analysis="v1", result="success"),
    )
    answer = accuracy(store, REPO)
    assert {
        (s.dimension, s.name): (s.votes_up, s.votes_down, s.corrections, s.outcomes_right, s.agreed, s.judged)
        for s in answer.accuracy
    } == {
        ("all", "all"): (2, 2, 1, 2, 4, 7),
        ("category", "exception"): (2, 1, 1, 0, 2, 3),
        ("rule", "raised"): (2, 1, 1, 0, 2, 3),
        ("version", "v1"): (2, 1, 1, 0, 2, 3),
        ("category", "network"): (0, 0, 0, 2, 2, 3),
        ("rule", "dns"): (0, 0, 0, 2, 2, 3),
        ("version", "v2"): (0, 1, 0, 2, 2, 4),
    }
    for score in answer.accuracy:
        assert (score.low, score.high) == pytest.approx(wilson(score.agreed, score.judged))
    assert [(c.version, c.known_jobs, c.failed_jobs) for c in answer.coverage] == [("v1", 1, 4)]
    other = accuracy(store, Repo("acme/other"))
    assert other.accuracy == other.coverage == disputes(store, Repo("acme/other")) == []
