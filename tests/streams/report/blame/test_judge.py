import pytest
from msgspec.structs import replace

from benchmarks.simulation.faults import with_failures
from firstfault.core.errors import InputError
from firstfault.core.events.pull_requests import PullRequestChanged
from tests.support.blame import BOOM, DAY, Repository, commit, fault
from tests.support.runners import REPO

GENERIC = fault("exit 1", "unknown", generic=True)
KNOWN = ("flaky", "known_flake", "flake_rate")
TEST = "tests/test_loader.py::test_shuffle"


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


def announce(repo, pr, paths):
    where = {"repo": REPO, "pr": pr, "head": commit(pr), "base": "main"}
    repo.send(PullRequestChanged(at=repo.now, state="open", author=f"author-{pr}", paths=paths, **where))


@pytest.mark.parametrize("excuse", ["flaky", "broken_on_base"])
@pytest.mark.parametrize("paths", [(), ("src/other.py",)])
def test_nothing_is_excused_until_the_changed_files_are_known(repo, excuse, paths):
    repo.flake(1) if excuse == "flaky" else repo.job(repo.run(), BOOM)
    announce(repo, 2, None)
    failed = repo.job(repo.run(2), BOOM)
    assert repo.blame(failed)[:2] == ("unknown", "files_unknown")
    announce(repo, 2, paths)
    assert repo.blame(failed)[0] == excuse


def test_a_change_of_unknown_files_is_cleared_by_its_rerun_but_proves_no_flake_for_others(repo):
    announce(repo, 1, None)
    assert repo.blame(repo.flake(1)) == ("flaky", "rerun_passed")
    assert repo.fail(2) == ("unknown", "no_history")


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
    assert repo.fail(2) == ("this_change", "changed_file", "flake_rate")


def test_a_rare_flake_that_fails_twice_running_is_not_excused(repo):
    repo.flake(1)
    for pr in range(10, 20):
        repo.job(repo.run(pr))
    first = repo.job(repo.run(2), BOOM)
    assert repo.blame(first) == KNOWN
    assert repo.blame(repo.rerun(first, BOOM)) == ("unknown", "too_often", "flake_rate")
    assert repo.blame(first) == ("unknown", "rerun_failed", "too_often", "flake_rate")


def test_a_flake_with_little_history_is_not_excused_once_its_rerun_has_failed_too(repo):
    repo.flake(1)
    first = repo.job(repo.run(2), BOOM)
    second = repo.rerun(first, BOOM)
    assert repo.blame(second) == ("unknown", "too_often", "flake_rate")
    assert repo.blame(first) == ("unknown", "rerun_failed", "too_often", "flake_rate")
    repo.rerun(second)
    assert repo.blame(second) == ("flaky", "rerun_passed")


FAILED = fault("shuffle", "test_failure", text=f"FAILED {TEST} - assert 1 == 2")


def retried(repo, *errors, pr=None, **fields):
    """A job passes, though the test needed a retry."""
    forgiven = (replace(error, role="forgiven") for error in errors)
    return repo.job(repo.run(pr), *forgiven, result="success", retried_tests=(TEST,), **fields)


def test_a_retry_on_the_base_branch_excuses_the_error_that_it_printed(repo):
    passed = retried(repo, FAILED, BOOM)
    assert repo.fail(1, FAILED, failed_tests=(TEST,)) == ("flaky", "known_flake", "retried", "flake_rate")
    assert repo.fail(2, BOOM) == ("this_change", "new")
    assert repo.newest(passed) == passed


def test_a_retry_that_printed_no_error_is_only_a_doubt(repo):
    retried(repo)
    assert repo.fail(1, FAILED, failed_tests=(TEST,)) == (
        "unknown",
        "seen_elsewhere",
        "retried",
        "flake_rate",
    )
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
    repo.send(with_failures(replace(passed, version=passed.version * 2, retried_tests=())))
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
        "new_among",
    )


def test_a_flaky_test_that_fails_in_a_new_way_is_not_excused(repo):
    repo.flake(1, failed_tests=(TEST,))
    assert repo.fail(2, fault("other"), failed_tests=(TEST,))[0] == "unknown"


def test_a_second_certain_error_in_the_step_is_not_hidden(repo):
    repo.flake(1)
    assert repo.fail(2, BOOM, fault("other", certain=True))[:2] == ("unknown", "new_among")


def test_a_lesser_finding_is_noise_only_if_the_flake_printed_it_too(repo):
    repo.flake(1, BOOM, GENERIC)
    assert repo.fail(2, BOOM, GENERIC) == KNOWN
    assert repo.fail(3, BOOM, fault("other"))[:2] == ("unknown", "new_among")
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
