"""The histories of a branch, a test and a signature, embedded and over HTTP."""

import pytest
from msgspec.structs import replace

from firstfault.core.identity import short_hash
from firstfault.core.losses import LossCheck
from firstfault.server.pages.display.grid import grid_of
from firstfault.sinks.clickhouse import occurrences
from firstfault.sinks.clickhouse.branches import branch_history, branch_names
from firstfault.sinks.clickhouse.occurrences import Subject
from firstfault.sinks.clickhouse.pull_requests import jobs_of_cases
from tests.support.clickhouse_events import LONG_AGO, finding, verdict, write
from tests.support.incidents import REPO
from tests.support.long_history import DAY, job, main_run, pr_run, sha


def test_a_branch_has_its_own_commits_in_the_order_of_their_pushes(store):
    forks = replace(pr_run("9", 9), branch="main")
    queued = replace(main_run(9), branch=f"gh-readonly-queue/main/pr-9-{sha(9)}")
    check = LossCheck(case="sft", hardware="A100", verdict="drift", stream="")
    write(
        store,
        *job(main_run(1), "unit", LONG_AGO + 90, "late", queued_at=LONG_AGO),
        *job(main_run(2), "unit", LONG_AGO + 10),
        *job(replace(main_run(3), sha=""), "unit", LONG_AGO + 20),
        *job(replace(main_run(1), attempt=2), "unit", LONG_AGO + 200),
        *job(forks, "unit", LONG_AGO + 300, loss_checks=(check,)),
        *job(queued, "unit", LONG_AGO + 300),
    )
    newest, _ = branch_history(store, REPO, "main", "", 2)
    older, jobs = branch_history(store, REPO, "main", newest.next, 2)
    assert [commit.name for commit in newest.items + older.items] == ["#30003", sha(2), sha(1)]
    assert sorted((one.attempt, one.text) for one in jobs) == [(1, "late"), (2, "")]
    assert branch_names(store, REPO) == ["main"]
    assert jobs_of_cases(store, REPO, 9, forks.sha)["sft", "A100"][0].id == "9"


def test_a_failure_is_counted_once_a_job_among_the_jobs_that_it_hits(store):
    failed = job(main_run(1), "unit", LONG_AGO, "boom", test="test_a", runner="bad")
    write(store, *failed, replace(failed[0], version=2), *job(main_run(1), "lint", LONG_AGO))
    write(
        store,
        *job(replace(main_run(1), attempt=2), "unit", LONG_AGO + 60),
        *job(main_run(2), "unit", LONG_AGO + 2 * DAY, "boom", test="test_a", runner="bad"),
        *job(main_run(3), "unit", LONG_AGO + 3 * DAY, retried_tests=("test_a",)),
        *job(main_run(4), "unit", LONG_AGO + 4 * DAY, "other", test="test_ab"),
        *job(main_run(5), "unit", LONG_AGO + 5 * DAY, result="cancellation"),
    )
    test, signature = Subject(REPO, "test", "test_a"), Subject(REPO, "signature", short_hash("boom"))
    for subject, hits, flakes in ((test, (3, 2, 1), (1, 3)), (signature, (2, 1), (1,))):
        tallies = occurrences.tallies(store, subject, LONG_AGO + DAY)
        assert (tallies["all"][0][1:3], tallies["recent"][0][1:3]) == ((len(hits), 5), (len(hits) - 1, 3))
        assert tallies["runner"][0][:3] == ("bad", 2, 2)
        listed = occurrences.jobs_with(store, subject, "", 9).items
        assert [one.job.run for one in listed] == list(map(main_run, hits))
        assert set(occurrences.flaky_jobs(store, subject)) == {(main_run(n).id, 1, "unit") for n in flakes}
    assert occurrences.signatures_beside(store, test) == {signature.name}
    assert occurrences.tests_named(store, [REPO], "TEST_A", 1) == ([(test, 3)], 2)


@pytest.mark.parametrize("rule", ["", "stop.nan"])
def test_a_nightly_failure_before_the_commits_shown_keeps_the_branch_red(store, rule):
    nightly = verdict("nightly", run=main_run(1), settled=True, findings=(finding(rule=rule),))
    write(
        store,
        *job(main_run(0), "retired", LONG_AGO - 9 * DAY, "gone"),
        nightly,
        *(event for n in range(1, 5) for event in job(main_run(n), "unit", LONG_AGO + n)),
    )
    commits, jobs = branch_history(store, REPO, "main", "", 2)
    grid = grid_of(commits.items, jobs)
    assert (grid.passing, grid.failing, [commit.name for commit in grid.older]) == (1, 1, [sha(1)])
