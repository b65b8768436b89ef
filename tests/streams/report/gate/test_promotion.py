import pytest
from msgspec.structs import replace

from firstfault.core.baselines import BASELINES
from firstfault.core.events.baselines import BaselineChanged, PromotionRefused
from firstfault.core.events.effects import Wanted
from firstfault.core.events.verdicts import Verdict
from firstfault.streams.report.gate.promotion import GRACE_SECONDS
from tests.support.gates import (
    DIVERGED,
    DRIFTED,
    OLD,
    PullRequest,
    baseline,
    gated_rig,
    policy,
    proposal,
    training,
)
from tests.support.runners import TRACEBACK, pipeline_rig

CHECKER = """Starting loss check with log file: ./sft.txt
Ground truth file: ./sft_gt_loss.txt, Tolerance: 0.0
Target Check Step: 3

Checking Step 3:
  Log Loss: 3.00020000
  GT  Loss: 3.00000000

Check Failed!
"""


@pytest.fixture
def rig():
    return gated_rig()


def approved(rig, values=DRIFTED, number=7, **log):
    pr = PullRequest(rig, number)
    pr.log(values, **log)
    pr.approve()
    assert pr.state == "success"
    return pr


def refusals(rig):
    return [(event.pr, event.refusal) for event in rig.all(PromotionRefused)]


def test_a_merge_promotes_and_records_where_the_values_came_from(rig):
    pr = approved(rig, runner="gpu-3")
    assert baseline(rig) == (1, OLD)
    pr.merge()
    ((_, row),) = BASELINES.scan(rig.tables)
    assert (row.version, row.by, row.pr, row.sha, row.environment) == (2, "author-a", 7, pr.head, "gpu-3")
    assert row.reason == "merged, approved by reviewer-a, reviewer-c"
    assert row.losses.export() == b"1 4.0\n2 3.5001\n3 3.0002\n"
    assert pr.comments[-1].startswith("### ✅ Baseline updated")


def test_replaying_everything_after_a_roll_back_promotes_nothing_and_tells_nobody(rig):
    approved(rig).merge()
    rig.send(proposal(rig, OLD))
    wanted = rig.all(Wanted)
    rig.wait(2 * GRACE_SECONDS)
    rig.publish([replace(event, origin="replay") for event in rig.events if not isinstance(event, Wanted)])
    assert (baseline(rig), refusals(rig), rig.all(Wanted)) == ((3, OLD), [], wanted)


def test_closing_promotes_nothing(rig):
    rig.send(approved(rig).change("closed"))
    rig.wait(2 * GRACE_SECONDS)
    assert (baseline(rig), refusals(rig)) == ((1, OLD), [])


@pytest.mark.parametrize("together", [False, True])
def test_of_two_that_collide_the_second_is_refused(rig, together):
    first, second = approved(rig), approved(rig, (4.0, 3.5003, 3.0), 8)
    merges = first.change("merged"), second.change("merged")
    for batch in [merges] if together else zip(merges):
        rig.publish(batch)
    rig.wait(2 * GRACE_SECONDS)
    assert (baseline(rig), refusals(rig)) == ((2, DRIFTED), [(8, "baseline_moved")])
    assert "the baseline of `sft` on `A100` moved before the merge" in second.comments[-1]


def test_two_with_the_same_values_do_not_collide(rig):
    first, second = approved(rig), approved(rig, number=8)
    rig.send(first.change("merged"), second.change("merged"))
    rig.wait(2 * GRACE_SECONDS)
    assert (baseline(rig), refusals(rig)) == ((2, DRIFTED), [])
    assert second.comments[-1].startswith("### ✅ Baseline updated")


@pytest.mark.parametrize(("logged", "expected"), [(DRIFTED, (2, DRIFTED)), (DIVERGED, (1, OLD))])
def test_a_log_after_the_merge_promotes_only_the_approved_values(rig, logged, expected):
    pr = PullRequest(rig)
    pr.stream(DRIFTED)
    pr.approve()
    pr.merge()
    assert "follows once the CI's own log confirms" in pr.comments[-1]
    rig.wait(GRACE_SECONDS)
    rig.wait(GRACE_SECONDS)
    assert (baseline(rig), refusals(rig)) == ((1, OLD), [(7, "unconfirmed")])
    pr.log(logged)
    assert baseline(rig) == expected


def test_a_review_counts_by_when_it_was_given_and_not_when_it_was_delivered(rig):
    pr = PullRequest(rig)
    pr.log(DRIFTED)
    in_time = pr.review("reviewer-both")
    pr.merge()
    pr.approve()
    assert baseline(rig) == (1, OLD)
    rig.send(in_time)
    assert baseline(rig) == (2, DRIFTED)


def test_an_override_promotes_nothing_and_on_call_hears_of_it(rig):
    pr = PullRequest(rig)
    pr.log(DRIFTED)
    pr.say("admin-a", "/firstfault override urgent")
    pr.merge()
    rig.wait(GRACE_SECONDS)
    assert (baseline(rig), refusals(rig)) == ((1, OLD), [(7, "unapproved")])


def test_a_new_case_gets_its_first_baseline_by_approval():
    rig = pipeline_rig(policy())
    approved(rig).merge()
    assert baseline(rig) == (1, DRIFTED)


@pytest.mark.parametrize(("values", "result"), [((4.0, "nan"), "success"), (OLD, "cancellation")])
def test_a_new_case_must_be_finite_and_whole(values, result):
    pr = PullRequest(pipeline_rig(policy()))
    pr.log(values, result=result)
    assert pr.view.phase == "blocked"


def test_a_long_series_is_promoted_from_its_points_without_the_steps_beyond_the_baseline(rig):
    old = [1 + 1 / step for step in range(1, 6_001)]
    new = [value + 1e-6 for value in old]
    rig.send(proposal(rig, old))
    pr = approved(rig, [*new, 0.5])
    assert rig.last(Verdict).loss_checks[0].observed == ()
    pr.merge()
    assert baseline(rig) == (3, tuple(new))


def test_the_failure_of_a_teams_own_checker_can_be_approved():
    rig = pipeline_rig(policy())
    pr = approved(rig, after=CHECKER, result="failure")
    assert rig.last(Verdict).loss_checks[0].source == "checker"
    pr.merge()
    change = rig.last(BaselineChanged)
    assert (change.version, change.steps, change.last_loss) == (1, 1, 3.0002)


def test_a_checker_that_fails_the_step_beside_a_stored_baseline_is_no_crash(rig):
    pr = approved(rig, after=CHECKER, result="failure")
    assert (rig.last(Verdict).loss_checks[0].source, pr.state) == ("store", "success")
    pr.merge()
    assert baseline(rig) == (2, DRIFTED)


@pytest.mark.parametrize(
    ("values", "after"),
    [(OLD, CHECKER), (DRIFTED, CHECKER + TRACEBACK), (DIVERGED, CHECKER + training(DRIFTED[::-1]))],
    ids=["only the checker objects", "a crash after it", "another training after it"],
)
def test_a_failed_checker_explains_no_other_failure(rig, values, after):
    pr = PullRequest(rig)
    pr.log(values, after=after, result="failure")
    assert [case.standing for case in pr.view.cases] == ["crashed"]


def test_a_guessed_lack_of_approval_does_not_explain_a_failed_step(rig):
    pr = PullRequest(rig)
    pr.log(OLD, after="ERROR: the upload needs an approval from its owner\n", result="failure")
    assert "approval_missing" in [finding.guess for finding in rig.last(Verdict).findings]
    assert [case.standing for case in pr.view.cases] == ["crashed"]


def test_later_news_of_a_merged_pull_request_lets_no_late_approval_count():
    rig = gated_rig()
    pr = PullRequest(rig)
    pr.log(DRIFTED)
    pr.merge()
    rig.wait(7200)
    pr.approve()
    rig.send(pr.change("merged"))
    rig.wait(5)
    assert baseline(rig) == (1, OLD)
