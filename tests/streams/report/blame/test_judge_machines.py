"""Outages and bad runners."""

import pytest

from tests.support.blame import BOOM, DAY, HOUR, NETWORK, fault

TEST = "tests/test_loader.py::test_shuffle"


def test_a_transient_line_needs_the_same_fault_elsewhere_at_that_time(repo):
    repo.flake(9, NETWORK)
    repo.wait(2 * HOUR)
    first = repo.job(repo.run(1), NETWORK)
    assert repo.blame(first) == repo.fail(2, NETWORK) == ("unknown", "looks_transient", "flake_rate")
    assert repo.fail(3, NETWORK, name="other") == ("infrastructure", "outage")
    assert repo.blame(first) == ("infrastructure", "outage", "flake_rate")


def test_one_authors_pull_requests_make_no_outage(repo):
    for pr in (1, 2):
        repo.change(pr, author="author-a")
        repo.fail(pr, NETWORK)
    assert repo.fail(3, NETWORK)[0] == "unknown"


def test_a_runner_that_fails_what_others_pass_is_infrastructure_until_it_recovers(repo):
    first = repo.job(repo.run(1), BOOM, runner="gpu-3")
    repo.fail(2, runner="gpu-3")
    repo.job(repo.run(3), runner="gpu-1")
    assert repo.fail(4, runner="gpu-3") == ("infrastructure", "bad_runner")
    assert repo.blame(first)[0] == "unknown"
    for pr in (5, 6, 7):
        repo.job(repo.run(pr), runner="gpu-3")
    assert repo.fail(8, runner="gpu-3")[0] == "unknown"


def test_a_lone_lost_runner_is_not_excused(repo):
    lost = fault("heartbeat", "runner_lost", generic=True, transient=True)
    assert repo.fail(1, lost, result="error") == ("unknown", "looks_transient")


ECC = fault("ecc", "gpu_fault", text=f"FAILED {TEST} - uncorrectable ECC error", transient=True)


@pytest.mark.parametrize("error", [ECC, NETWORK])
def test_a_machines_fault_that_a_rerun_cures_is_no_flake(repo, error):
    assert repo.blame(repo.flake(1, error)) == ("infrastructure", "rerun_passed")
    repo.wait(2 * DAY)
    repo.change(2, ["README.md"])
    assert repo.fail(2, error)[:2] == ("infrastructure", "known_flake")


def spoil(repo, runner):
    repo.job(repo.run(), runner="gpu-1")
    for pr in (1, 2):
        repo.fail(pr, ECC, runner=runner, name="train")
    repo.wait(2 * HOUR)


def test_a_bad_runner_is_known_in_a_job_that_seldom_runs(repo):
    spoil(repo, "gpu-2")
    repo.wait(12 * HOUR)
    assert repo.fail(3, ECC, runner="gpu-2") == ("infrastructure", "bad_runner")


def test_the_test_that_a_machines_fault_struck_shares_its_blame_and_others_stay_in_doubt(repo):
    spoil(repo, "gpu-2")
    assert repo.fail(3, ECC, runner="gpu-2", failed_tests=(TEST,)) == ("infrastructure", "bad_runner")
    both = (TEST, "tests/test_model.py::test_width")
    assert repo.fail(4, ECC, runner="gpu-2", failed_tests=both)[:2] == ("unknown", "also_fails")


def test_a_machines_fault_in_a_changed_file_is_neither_excused_nor_held_against_the_change(repo):
    spoil(repo, "gpu-2")
    repo.change(3, ["src/loader.py"])
    assert repo.fail(3, ECC, runner="gpu-2") == ("unknown", "bad_runner", "changed_file")
    repo.change(4, ["tests/test_loader.py"])
    assert repo.fail(4, ECC, runner="gpu-2", failed_tests=(TEST,))[0] == "unknown"


def test_a_network_error_in_a_changed_file_is_the_changes_once_it_repeats(repo):
    repo.change(1, ["src/loader.py"])
    first = repo.job(repo.run(1), NETWORK)
    assert repo.blame(first) == ("unknown", "changed_file", "looks_transient")
    assert repo.blame(repo.rerun(first, NETWORK)) == ("this_change", "changed_file")


def test_one_other_job_proves_an_outage_once_its_rerun_has_passed(repo):
    other = repo.job(repo.run(1), NETWORK)
    run = repo.run(2)
    jobs = [repo.job(run, NETWORK, name=name) for name in ("unit", "train")]
    assert {repo.blame(job)[0] for job in jobs} == {"unknown"}
    repo.rerun(other)
    assert {repo.blame(job) for job in jobs} == {("infrastructure", "outage")}


def test_a_merge_during_an_outage_has_not_broken_the_base_branch_unless_the_fault_lasts(repo):
    repo.job(repo.run())
    failed = repo.job(repo.run(1), NETWORK)
    repo.change(1, state="merged")
    repo.job(repo.run(), NETWORK)
    assert repo.blame(failed) == (
        "unknown",
        "looks_transient",
    )  # that run holds the change, so is no evidence
    repo.wait(7 * HOUR)
    repo.job(repo.run(), NETWORK)
    assert repo.blame(failed) == ("this_change", "base_broke")


def test_a_merge_has_not_broken_a_base_branch_that_passes_on_a_rerun(repo):
    failed = repo.job(repo.run(1), BOOM)
    repo.change(1, state="merged")
    base = repo.job(repo.run(), BOOM)
    assert repo.blame(failed) == ("this_change", "base_broke")
    repo.rerun(base)
    assert repo.blame(failed)[0] == "unknown"


def test_runs_that_name_no_pull_request_are_no_evidence_of_an_outage(repo):
    failed = repo.job(repo.run(2), NETWORK)
    for branch, trigger in [("main", "issue_comment"), ("queue/2", "merge_group"), ("topic-1", "push")]:
        repo.job(repo.run(branch=branch, trigger=trigger), NETWORK, name="other")
    assert repo.blame(failed) == ("unknown", "looks_transient")
