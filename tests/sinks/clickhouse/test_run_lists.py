"""Lists of runs, embedded and over HTTP."""

from itertools import product

from msgspec.structs import replace

from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.identity import FAILED, Repo, Run
from firstfault.core.losses import LossCheck
from firstfault.sinks.clickhouse.pull_requests import pull_request
from firstfault.sinks.clickhouse.run_lists import RunFilter, list_runs
from firstfault.streams.report.summary.run import latest_attempts, summary_of
from tests.support.clickhouse_events import LONG_AGO, REPO, finding, verdict, write


def listed(store, before="", limit=500, **wanted):
    return list_runs(store, [REPO], RunFilter(**wanted), before, limit)


def test_a_result_counts_each_jobs_latest_attempt_as_the_summary_does(store):
    """Each run has two jobs, and reruns one of them."""
    results = ("success", "timeout", "skip", "cancellation", "running")
    runs = {}
    for number, (kept, first, second) in enumerate(product(results, repeat=3)):
        run = Run(REPO, str(number))
        runs[run.id] = [
            verdict("kept", run=run, result=kept),
            verdict("rerun", run=run, result=first),
            verdict("rerun", run=replace(run, attempt=2), result=second),
        ]
    write(store, *(replace(job, version=0, result="running") for jobs in runs.values() for job in jobs))
    write(store, *(job for jobs in runs.values() for job in jobs))
    found = listed(store).items
    assert len(found) == len(runs)
    for one in found:
        latest = latest_attempts(runs[one.run])
        standing, failed = summary_of(latest, {}).standing, sum(job.result in FAILED for job in latest)
        assert (one.attempt, one.jobs, one.failed_jobs) == (2, 2, failed)
        assert (one.result == "failure", one.result == "success") == (failed > 0, standing == "passed")
    assert listed(store, result="failure").items == [one for one in found if one.result == "failure"]


def test_legs_that_share_a_name_pass_only_when_as_many_were_rerun_as_failed(store):
    """Each word is an attempt, and each sign a leg: `x` failed, `~` exited with 0 and drifted, `.` passed.

    `-` was cancelled.
    """
    drift = LossCheck(case="sft", hardware="", verdict="drift", stream="")
    legs = {"x": {}, ".": {"result": "success"}, "~": {"result": "success", "loss_checks": (drift,)}}
    legs["-"] = {"result": "cancellation"}
    passing = ("x.. .", "xx ..", "xx . .", "xx xx ..", "x x .", "x - .", "xx .- .")
    failing = ("xx .", "~~ .", "xx x .", "xx ~ .", "x -", "~ -", "x- --", "xx .-", "xx - .")
    cancelled = ("-", ". -", "x . -")
    runs = {
        story: [
            verdict(f"{attempt}-{n}", run=Run(REPO, story, attempt), name="unit", **legs[sign])
            for attempt, signs in enumerate(story.split(), 1)
            for n, sign in enumerate(signs)
        ]
        for story in passing + failing + cancelled
    }
    write(store, *(job for jobs in runs.values() for job in jobs))
    assert {one.run for one in listed(store, result="success").items} == set(passing)
    assert {one.run for one in listed(store, result="cancellation").items} == set(cancelled)
    for one in listed(store).items:
        summary = summary_of(latest_attempts(runs[one.run]))
        assert (summary.standing == "passed", len(summary.jobs)) == (one.run in passing, one.jobs)
        assert summary.totals.failing == (one.run in failing)


def test_a_failed_loss_check_is_no_success_and_an_excused_failure_does_not_lead(store):
    verdicts = ("drift", "drift", "diverged", "identical")
    checks = tuple(LossCheck(case="sft", hardware="", verdict=one, stream="") for one in verdicts)
    findings = (finding("network", role="forgiven"), finding("loss_diff", role="forgiven", rule="loss-check"))
    write(store, verdict(run=Run(REPO, "78"), result="success", loss_checks=checks, findings=findings))
    write(store, verdict("a", findings=(finding("network", blame="flaky"),)))
    write(store, verdict("b", findings=(finding("gpu_oom"),)))
    assert [(one.result, one.failed_loss_checks, one.category) for one in listed(store).items] == [
        ("loss_check_failed", {"diverged": 1, "drift": 2}, "loss_diff"),
        ("failure", {}, "gpu_oom"),
    ]
    assert listed(store, result="success").items == []


def test_filters_go_by_what_any_job_or_the_code_host_knows(store):
    run = Run(REPO, "12", workflow="Nightly", sha="ABC1234" + "0" * 33, branch="fix/rope-7", pr=5)
    merged = PullRequestChanged(
        at=1, repo=REPO, pr=5, state="merged", author="Author-A", head="a", base="main"
    )
    write(store, verdict(run=run), verdict("bare", run=Run(REPO, "12")), merged)
    write(store, replace(merged, at=2, state="open"), verdict(run=replace(run, repo=Repo("other/repo"))))
    write(store, verdict(run=Run(REPO, "7", sha="5" * 40, branch="main"), result="success"))
    assert pull_request(store, REPO, 5).state == "merged"
    for wanted, expected in (
        ({}, ["12", "7"]),
        ({"pr": 5}, ["12"]),
        ({"sha": "abc1"}, ["12"]),
        ({"branch": "main"}, ["7"]),
        ({"branch": "fix"}, []),
        ({"author": "author-a"}, ["12"]),
        ({"pr": 5, "result": "success"}, []),
        *(({"q": q}, ["12"]) for q in ("5", "#5", "12", "abc1234", "ROPE", "nightly", "author-")),
        *(({"q": q}, ["7"]) for q in ("7", "5555555")),
        *(({"q": q}, []) for q in ("#", "%", "' OR 1 --", "{q:String}\\")),
    ):
        assert [one.run for one in listed(store, **wanted).items] == expected, wanted
    assert listed(store, pr=5).items[0].jobs == 2
    assert list_runs(store, [], RunFilter(), "", 5).items == []


def test_pages_hold_each_run_once_whatever_arrives_meanwhile(store):
    write(store, *(verdict(run=Run(REPO, str(n)), started_at=LONG_AGO + n // 8) for n in range(1, 13)))
    seen, before = [], ""
    while before is not None:
        page = listed(store, before, limit=4)
        seen, before = seen + [int(one.run) for one in page.items], page.next
        write(store, verdict(run=Run(REPO, f"new-{len(seen)}"), started_at=LONG_AGO + 60))
        write(store, verdict(run=Run(REPO, "2", attempt=2), started_at=LONG_AGO + 60))
    assert seen == list(range(12, 0, -1))
    assert (page.skipped, page.total) == (10, 14)
