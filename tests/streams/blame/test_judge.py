import pytest
from msgspec.structs import replace

from firstfault.core.errors import InputError
from firstfault.core.losses import LossCheck
from tests.support.blame import BOOM, DAY, HOUR, NETWORK, Repository, commit, fault

GENERIC = fault("exit 1", "unknown", generic=True)
KNOWN = ("flaky", "known_flake", "flake_rate")
TEST = "tests/test_loader.py::test_shuffle"


@pytest.fixture
def repo():
    return Repository()


def test_without_history_the_blame_is_unknown(repo):
    assert repo.fail(1) == ("unknown", "no_history")


def test_a_failure_that_the_base_branch_does_not_have_is_the_changes(repo):
    repo.job(repo.run())
    assert repo.fail(1) == ("this_change", "new")


def test_harmless_files_lower_suspicion_and_excuse_nothing(repo):
    repo.job(repo.run())
    repo.change(1, ["configs/new.yaml"])
    assert repo.fail(1) == ("unknown", "harmless_files")


def test_a_flake_of_another_pull_request_excuses_with_a_link(repo):
    flaked = repo.flake(1)
    failed = repo.job(repo.run(2), BOOM)
    assert repo.blame(failed) == KNOWN
    finding = repo.newest(failed).findings[0]
    assert finding.evidence[0].url == flaked.job.url
    assert finding.transient


@pytest.mark.parametrize(("times", "days", "blame"), [(1, 6, "flaky"), (1, 8, "unknown"), (2, 29, "flaky")])
def test_one_flake_excuses_for_a_week_and_two_for_a_month(repo, times, days, blame):
    for number in range(times):
        repo.flake(10 + number)
    repo.wait(days * DAY)
    assert repo.fail(2)[0] == blame


def test_a_flake_is_forgotten_after_a_month(repo):
    repo.flake(1)
    repo.wait(31 * DAY)
    assert repo.fail(2) == ("unknown", "no_history")


def test_a_generic_signature_never_excuses(repo):
    repo.flake(1, GENERIC)
    repo.job(repo.run(), GENERIC)
    assert repo.fail(2, GENERIC) == ("unknown", "generic")


def test_a_sibling_job_on_the_same_commit_is_no_evidence(repo):
    run = repo.run(1)
    repo.rerun(repo.job(run, BOOM, name="3.11"))
    assert repo.blame(repo.job(run, BOOM, name="3.12"))[0] == "unknown"


def test_a_flake_of_the_same_pull_request_or_its_branch_is_no_evidence(repo):
    repo.flake(1)
    repo.rerun(repo.job(repo.run(branch="topic-1", trigger="push"), BOOM))
    assert repo.blame(repo.job(repo.run(1, push=1), BOOM)) == ("unknown", "no_history")


def test_an_authors_other_unmerged_work_is_no_evidence(repo):
    repo.change(1, author="author-a")
    repo.change(2, author="author-a")
    repo.flake(1)
    failed = repo.job(repo.run(2), BOOM)
    assert repo.blame(failed)[0] == "unknown"
    repo.change(1, author="author-a", state="merged")
    assert repo.blame(failed) == KNOWN


def test_somebodys_unfinished_commit_is_no_evidence(repo):
    repo.job(repo.run(1), BOOM)
    repo.job(repo.run(1, push=1))
    assert repo.fail(2) == ("unknown", "seen_elsewhere")


def test_a_flake_in_the_files_of_an_unmerged_change_is_that_changes(repo):
    repo.change(1, ["src/loader.py"])
    assert repo.blame(repo.flake(1)) == ("this_change", "rerun_passed", "changed_file")
    assert repo.fail(2)[0] == "unknown"


def test_broken_and_then_fixed_is_not_flaky(repo):
    repo.job(repo.run(), BOOM)
    broken = repo.job(repo.run(1), BOOM)
    repo.job(repo.run())
    repo.rerun(broken)
    assert repo.fail(2)[0] == "unknown"


def test_a_leg_with_the_same_name_is_not_a_passing_rerun(repo):
    failed = repo.job(repo.run(1), BOOM)
    again = repo.rerun(failed, BOOM)
    repo.send(replace(repo.verdict(again.job.run), job_key="other leg"))
    assert "rerun_passed" not in repo.blame(failed)


def test_a_runner_cannot_plant_evidence_where_the_ci_reports(repo):
    repo.job(repo.run(9))
    repo.flake(1, trusted=False)
    repo.job(repo.run(), BOOM, trusted=False)
    assert repo.fail(2) == ("unknown", "no_history")


def test_a_fork_cannot_plant_evidence_with_a_second_run_or_a_branch_named_main(repo):
    repo.job(repo.run(1), BOOM)
    repo.job(repo.run(1))
    repo.job(repo.run(trigger="pull_request"), BOOM)
    assert repo.fail(2)[0] == "unknown"


def test_a_second_run_is_no_evidence_in_a_backfill_either(repo):
    repo.job(repo.run(1), BOOM, origin="import")
    repo.job(repo.run(1), origin="import")
    assert repo.fail(2)[0] == "unknown"


def test_a_rerun_that_only_a_runner_claims_excuses_nothing(repo):
    failed = repo.job(repo.run(1), BOOM)
    repo.rerun(failed, trusted=False)
    assert repo.blame(failed) == ("unknown", "no_history")


def test_a_job_that_the_ci_has_renamed_is_judged_by_the_cis_account(repo):
    run = repo.run(1)
    live = repo.job(run, BOOM, name="test", trusted=False)
    repo.send(replace(repo.verdict(run, BOOM, name="Test (3.11)"), job_key=live.job_key))
    repo.rerun(live, trusted=False)
    assert repo.fail(2)[0] == "unknown"


def test_runners_are_believed_where_nobody_else_reports(repo):
    repo.job(repo.run(1), BOOM, trusted=False)
    repo.job(repo.run(1), trusted=False)
    assert repo.fail(2, trusted=False) == KNOWN


def test_a_known_flake_that_names_a_changed_file_is_not_excused(repo):
    repo.flake(1)
    repo.change(2, ["src/loader.py"])
    assert repo.fail(2) == ("this_change", "changed_file")


def test_a_rare_flake_that_fails_twice_running_is_not_excused(repo):
    repo.flake(1)
    for pr in range(10, 20):
        repo.job(repo.run(pr))
    first = repo.job(repo.run(2), BOOM)
    assert repo.blame(first) == KNOWN
    assert repo.blame(repo.rerun(first, BOOM)) == ("unknown", "too_often")
    assert repo.blame(first) == ("unknown", "rerun_failed", "too_often")


def test_a_flake_with_little_history_is_not_excused_once_its_rerun_has_failed_too(repo):
    repo.flake(1)
    first = repo.job(repo.run(2), BOOM)
    second = repo.rerun(first, BOOM)
    assert repo.blame(second) == ("unknown", "too_often")
    assert repo.blame(first) == ("unknown", "rerun_failed", "too_often")
    repo.rerun(second)
    assert repo.blame(second) == ("flaky", "rerun_passed")


FAILED = fault("shuffle", "test_failure", text=f"FAILED {TEST} - assert 1 == 2")


def retried(repo, *errors, pr=None, **fields):
    """A job passes, though the test needed a retry."""
    forgiven = (replace(error, role="forgiven") for error in errors)
    return repo.job(repo.run(pr), *forgiven, result="success", retried_tests=(TEST,), **fields)


def test_a_retry_on_the_base_branch_excuses_the_error_that_it_printed(repo):
    passed = retried(repo, FAILED, BOOM)
    assert repo.fail(1, FAILED, failed_tests=(TEST,)) == ("flaky", "known_flake", "retried")
    assert repo.fail(2, BOOM) == ("this_change", "new")
    assert repo.newest(passed) == passed


def test_a_retry_that_printed_no_error_is_only_a_doubt(repo):
    retried(repo)
    assert repo.fail(1, FAILED, failed_tests=(TEST,)) == ("unknown", "seen_elsewhere", "retried")
    assert "Rerun the failed jobs first" in repo.comments(1)[-1]
    assert repo.fail(2, FAILED, failed_tests=(TEST, "tests/test_model.py::test_width"))[0] != "flaky"


@pytest.mark.parametrize("claim", [{"pr": 5}, {"trusted": False}])
def test_the_retries_that_a_pull_request_or_a_runner_claims_are_no_evidence(repo, claim):
    repo.job(repo.run())
    retried(repo, FAILED, **claim)
    assert repo.fail(1, FAILED, failed_tests=(TEST,)) == ("this_change", "new")


def test_a_retry_is_withdrawn_with_its_verdict(repo):
    passed = retried(repo, FAILED)
    failed = repo.job(repo.run(1), FAILED, failed_tests=(TEST,))
    repo.send(replace(passed, version=passed.version * 2, retried_tests=()))
    assert repo.blame(failed) == ("this_change", "new")


def test_a_job_that_fails_beside_a_retry_still_gets_its_own_blame(repo):
    failed = repo.job(repo.run(), BOOM, retried_tests=(TEST,))
    assert repo.blame(failed) == ("unknown", "no_history")
    assert "retried" in repo.fail(1, FAILED, failed_tests=(TEST,))


def test_a_flake_that_suddenly_fails_for_everyone_is_not_excused(repo):
    repo.flake(1)
    for pr in range(10, 40):
        repo.job(repo.run(pr))
    blames = [repo.fail(pr)[0] for pr in range(2, 8)]
    assert (blames[0], blames[-1]) == ("flaky", "unknown")


def test_one_error_gets_one_blame_in_all_of_a_commits_jobs(repo):
    repo.flake(1, name="shard 1")
    run = repo.run(2)
    first = repo.job(run, BOOM, name="shard 2")
    assert repo.blame(first)[0] == "flaky"
    second = repo.job(run, BOOM, name="shard 1")
    assert repo.blame(first)[0] == repo.blame(second)[0]


def test_a_flaky_test_beside_another_failed_test_is_not_excused(repo):
    repo.flake(1, failed_tests=(TEST,))
    assert repo.fail(2, failed_tests=(TEST,)) == KNOWN
    assert repo.fail(3, failed_tests=(TEST, "tests/test_model.py::test_width"))[:2] == (
        "unknown",
        "also_fails",
    )


def test_a_flaky_test_that_fails_in_a_new_way_is_not_excused(repo):
    repo.flake(1, failed_tests=(TEST,))
    assert repo.fail(2, fault("other"), failed_tests=(TEST,))[0] == "unknown"


def test_a_second_certain_error_in_the_step_is_not_hidden(repo):
    repo.flake(1)
    assert repo.fail(2, BOOM, fault("other", certain=True))[:2] == ("unknown", "also_fails")


def test_a_lesser_finding_is_noise_only_if_the_flake_printed_it_too(repo):
    repo.flake(1, BOOM, GENERIC)
    assert repo.fail(2, BOOM, GENERIC) == KNOWN
    assert repo.fail(3, BOOM, fault("other"))[:2] == ("unknown", "also_fails")
    assert repo.fail(4, GENERIC)[0] == "unknown"


def test_a_log_with_gaps_is_not_excused(repo):
    repo.flake(1)
    assert repo.fail(2, partial=True)[:2] == ("unknown", "partial_log")


def test_a_job_whose_failures_were_cut_is_not_excused(repo):
    repo.flake(1)
    assert repo.fail(2, truncated=True)[:2] == ("unknown", "truncated")


def test_a_check_that_passes_once_it_is_approved_is_not_flaky(repo):
    approval = fault("approve", "approval_missing")
    assert repo.blame(repo.flake(1, approval))[0] == "unknown"
    assert repo.fail(2, approval)[0] == "unknown"


def test_knock_ons_share_the_blame_of_their_cause(repo):
    repo.flake(1)
    missing = fault("gone", "checkpoint_missing", step="tune", role="knock_on", caused_by="test")
    failed = repo.job(repo.run(2), BOOM, missing)
    assert [finding.blame for finding in repo.newest(failed).findings] == ["flaky", "flaky"]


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
    assert repo.fail(3) == ("unknown", "landed_before")


def test_the_base_branch_at_the_pull_requests_own_commit_is_no_evidence(repo):
    repo.job(repo.run(sha=commit(1)), BOOM)
    assert repo.fail(1)[0] == "unknown"


def test_a_transient_line_needs_the_same_fault_elsewhere_at_that_time(repo):
    repo.flake(9, NETWORK)
    repo.wait(2 * HOUR)
    first = repo.job(repo.run(1), NETWORK)
    assert repo.blame(first) == repo.fail(2, NETWORK) == ("unknown", "looks_transient")
    assert repo.fail(3, NETWORK, name="other") == ("infrastructure", "outage")
    assert repo.blame(first) == ("infrastructure", "outage")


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
    repo.job(repo.run(5), runner="gpu-3")
    repo.job(repo.run(6), runner="gpu-3")
    assert repo.fail(7, runner="gpu-3")[0] == "unknown"


def test_a_lone_lost_runner_is_not_excused(repo):
    lost = fault("heartbeat", "runner_lost", generic=True, transient=True)
    assert repo.fail(1, lost, result="error") == ("unknown", "looks_transient")


def declared(what):
    return Repository(f'[[blame.known_flakes]]\n{what}\nowner = "reviewer-a"\nexpires = 2027-01-20')


def test_a_declared_flake_excuses_even_a_generic_signature_until_it_expires():
    repo = declared('signature = "exit 1"')
    assert repo.fail(1, GENERIC) == ("flaky", "declared")
    repo.wait(6 * DAY)
    assert repo.fail(2, GENERIC) == ("unknown", "generic")


def test_a_declared_test_excuses_its_own_error_only():
    repo = declared(f'test = "{TEST}"')
    own = fault("own", text=f"FAILED {TEST} - assert 1 == 2")
    assert repo.fail(1, own, failed_tests=(TEST,)) == ("flaky", "declared")
    assert repo.fail(2, BOOM, failed_tests=(TEST,))[0] == "unknown"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ('signature = "a"\nexpires = 2027-01-20', "owner"),
        ('signature = "a"\nowner = "reviewer-a"', "expires"),
        ('owner = "reviewer-a"\nexpires = 2027-01-20', "a signature or a test"),
    ],
)
def test_an_incomplete_declaration_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        Repository(f"[[blame.known_flakes]]\n{fields}")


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


def test_one_witness_proves_an_outage_once_its_rerun_has_passed(repo):
    witness = repo.job(repo.run(1), NETWORK)
    run = repo.run(2)
    jobs = [repo.job(run, NETWORK, name=name) for name in ("unit", "train")]
    assert {repo.blame(job)[0] for job in jobs} == {"unknown"}
    repo.rerun(witness)
    assert {repo.blame(job) for job in jobs} == {("infrastructure", "outage")}


def test_a_merge_during_an_outage_has_not_broken_the_base_branch_unless_the_fault_lasts(repo):
    repo.job(repo.run())
    failed = repo.job(repo.run(1), NETWORK)
    repo.change(1, state="merged")
    repo.job(repo.run(), NETWORK)
    assert repo.blame(failed) == ("unknown", "looks_transient")  # that run holds the change, so is no witness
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
