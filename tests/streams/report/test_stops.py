"""A stop, from the server's word that a loss has diverged to the comment, the blame and the gate."""

import pytest
from msgspec.structs import replace

from firstfault.core.baselines import pack_import
from firstfault.core.errors import InputError
from firstfault.core.events.jobs import CommandStarted, LogChunk
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Stream
from firstfault.core.settings.precision import Comparison
from firstfault.core.stops import DIVERGENCES, Divergences, divergences_key
from firstfault.streams.diagnose.losses.diff import numbered
from firstfault.streams.diagnose.losses.files import parse_series
from tests.support.blame import Repository, fault
from tests.support.gates import OLD, REPO, PullRequest, baseline, gated_rig, proposal, training
from tests.support.stops import stopped

LONG = tuple(3 - step / 37 for step in range(30))
FAR, NEAR = [value + 0.5 for value in LONG], [value + 1e-4 for value in LONG]


@pytest.fixture
def pr():
    rig = gated_rig()
    rig.send(proposal(rig, LONG))
    return PullRequest(rig)


def listed(pr):
    return (DIVERGENCES.get(pr.rig.tables, divergences_key(REPO, pr.run, pr.number)) or Divergences()).streams


def prints(pr, text, line=1, **fields):
    about = {"at": pr.rig.now, "job": pr.job(**fields), "stream": Stream(f"r-{pr.run}", "console")}
    pr.rig.send(CommandStarted(**about), LogChunk(**about, offset=0, line=line, data=text.encode()))
    pr.rig.wait(11)
    return listed(pr)


def test_a_diverged_training_is_listed_until_another_replaces_it(pr):
    assert "diverged from its baseline in 12 of 12 steps" in prints(pr, training(FAR[:12]))[f"r-{pr.run}"]
    assert prints(pr, training(LONG[:3]), line=13) == {}


@pytest.mark.parametrize(
    "values", [FAR[:9], FAR, NEAR[:20], LONG[:20]], ids=["early", "whole", "drift", "equal"]
)
def test_other_trainings_go_on(pr, values):
    assert prints(pr, training(values)) == {}


def test_a_rerun_is_a_full_run(pr):
    assert prints(pr, training(FAR[:12]), attempt=2) == {}


def test_the_author_can_ask_for_full_runs_and_a_stranger_cannot(pr):
    prints(pr, training(FAR[:12]))
    pr.say("stranger-a", "/firstfault full-run")
    assert listed(pr)
    pr.rig.send(replace(pr.comment("author-a", "/firstfault full-run"), insider=True))
    assert not listed(pr)
    assert "no longer stops" in pr.comments[-1]
    pr.push()
    assert prints(pr, training(FAR[:12])) == {}


@pytest.mark.parametrize(
    ("reason", "values", "category"),
    [("diverged", FAR[:12], "loss_diff"), ("nan", [3.0, "nan"], "loss_nan"), ("hang", LONG[:5], "hang")],
)
def test_the_reason_is_the_one_finding(pr, reason, values, category):
    pr.log(values, after=stopped(reason), result="failure")
    assert [(f.category, f.rule) for f in pr.rig.last(Verdict).findings] == [(category, f"stop.{reason}")]
    assert "firstfault stopped the command" in pr.comments[-1]
    assert ("/firstfault full-run" in pr.comments[-1]) == (reason == "diverged")


def test_a_stop_is_not_dated_by_steps_that_came_after_it(pr):
    pr.log([3.0, "nan"], after=stopped("nan") + "loss: nan, global_step: 327\n", result="failure")
    assert "327" not in pr.rig.last(Verdict).findings[0].cause.en


def test_an_error_before_a_hang_is_kept_and_named(pr):
    oom = "[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    pr.log(LONG[:5], after=oom + stopped("hang"), result="failure")
    stop, error = pr.rig.last(Verdict).findings
    assert (stop.rule, error.category) == ("stop.hang", "gpu_oom")
    assert "CUDA out of memory" in stop.cause.en


@pytest.mark.parametrize("result", ["failure", "success"], ids=["failed", "forgiven by the script"])
@pytest.mark.parametrize(("reason", "values"), [("hang", OLD), ("diverged", [value + 1 for value in OLD])])
def test_a_stopped_series_neither_passes_nor_becomes_a_baseline(reason, values, result):
    pr = PullRequest(gated_rig())
    pr.log(values, after=stopped(reason), result=result)
    pr.approve()
    pr.say("reviewer-a", "/firstfault accept sft")
    assert (pr.state, "Cannot be approved" in pr.description) == ("failure", True)
    pr.merge()
    assert baseline(pr.rig) == (1, OLD)


def test_a_stopped_log_cannot_be_imported_either():
    log = training(OLD[:2]) + stopped("hang")
    with pytest.raises(InputError, match="its series is not whole"):
        pack_import(numbered(parse_series(log.encode()), None, Comparison()))
    assert pack_import(
        parse_series((log + "*** Running training ***\n" + training(OLD)).encode())
    ).count == len(OLD)


def test_a_retry_after_the_stop_counts():
    pr = PullRequest(gated_rig())
    pr.log(OLD[:2], after=stopped("hang") + training(OLD))
    assert pr.state == "success"


def test_a_stop_is_no_flake_even_if_declared_or_passed_on_a_rerun():
    repo = Repository(
        '[blame]\nknown_flakes = [{ signature = "0123456789abcdef", owner = "a", expires = 2099-01-01 }]'
    )
    hang = fault("0123456789abcdef", "hang", generic=True)
    assert repo.fail(1, hang)[0] == "flaky"
    failed = repo.job(repo.run(2), replace(hang, rule="stop.hang"))
    assert repo.blame(failed)[0] == "unknown"
    repo.rerun(failed)
    assert repo.blame(failed)[:2] == ("unknown", "rerun_passed")
