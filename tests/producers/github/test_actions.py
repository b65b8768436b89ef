import pytest

from firstfault.core.events.github import RunEnded
from firstfault.core.events.jobs import JobEvent, LogChunk
from firstfault.core.identity import Job, Repo, Run
from firstfault.producers.github.actions import PATIENCE
from tests.support.github_actions import EXPIRED
from tests.support.github_server import Reply
from tests.support.github_sources import REPO, job_log
from tests.support.runners import TRACEBACK, Command

SHA, NEW_SHA = "a" * 40, "c" * 40
FORK = "outsider/models"


@pytest.fixture
def pull(source, github):
    return github.pulls.open(REPO, 7, sha=SHA)


@pytest.fixture
def run(github, pull):
    return github.actions.start_run(REPO, pull)


def results(source):
    return [(v.job.run.attempt, v.job.name, v.result, v.settled) for v in source.verdicts()]


def calls(github, ending):
    return sum(request.path.endswith(ending) for request in github.requests)


def test_a_failed_job_is_diagnosed_from_its_log_before_its_run_ends(source, github, run):
    secret = "ghp_" + "x1" * 18
    job = github.actions.run_job(run, "train", "failure", job_log(f"using {secret}\n{TRACEBACK}"))
    source.hear()
    (verdict,) = source.verdicts()
    assert verdict.job.run == Run(
        Repo(REPO), str(run["id"]), 1, "CI", SHA, "feature", "main", 7, "pull_request", run["html_url"]
    )
    assert (verdict.settled, verdict.job.url) == (True, job["html_url"])
    assert "KeyError: 'hidden_size'" in source.comment()["body"]
    assert all(event.trusted for event in source.all(JobEvent))
    assert secret.encode() not in b"".join(chunk.data for chunk in source.all(LogChunk))
    assert [request.status for request in github.actions.storage.requests] == [200]
    assert source.all(RunEnded) == []


def test_a_runs_jobs_share_one_look_up_and_repeats_cost_nothing(source, github, run):
    jobs = [github.actions.run_job(run, f"shard {n}") for n in range(3)]
    source.hear(github.deliveries * 2)
    assert calls(github, "/attempts/1") == 1
    github.actions.end_run(run)
    source.hear(github.deliveries * 2)
    assert calls(github, "/logs") == 3
    (ended,) = source.all(RunEnded)
    assert (ended.result, ended.jobs, ended.run.pr) == ("success", tuple(str(job["id"]) for job in jobs), 7)


def test_the_end_of_a_run_finds_jobs_on_every_page(source, github, run):
    for number in range(101):
        github.actions.run_job(run, f"shard {number}", "skipped", None)
    github.actions.end_run(run)
    source.hear(github.deliveries[-1:])
    assert (len(source.verdicts()), calls(github, "/logs")) == (101, 0)


class TestFindingThePullRequest:
    def seen(self, source, github, run):
        github.actions.run_job(run, "train")
        source.hear()
        found = source.verdicts()[-1].job.run
        return found.pr, found.branch, found.base_branch

    def test_a_forks_main_is_not_ours(self, source, github):
        github.pulls.open(REPO, 6, sha=SHA, fork="somebody/models", branch="main")
        pull = github.pulls.open(REPO, 7, sha=SHA, fork=FORK, branch="main")
        assert self.seen(source, github, github.actions.start_run(REPO, pull)) == (7, "outsider:main", "main")

    def test_nor_is_a_deleted_forks(self, source, github):
        run = github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA, fork=FORK, branch="main"))
        run["head_repository"] = None
        assert self.seen(source, github, run) == (None, "ghost:main", "")

    def test_a_stale_run_of_a_branch_that_was_used_again(self, source, github):
        first = github.pulls.open(REPO, 7, sha=SHA, fork=FORK)
        run = github.actions.start_run(REPO, first)
        github.pulls.push(first, NEW_SHA)
        github.pulls.close(first)
        source.wait(60)
        github.pulls.open(REPO, 8, sha=SHA, fork=FORK)
        assert self.seen(source, github, run)[0] == 7

    def test_a_push_belongs_to_no_pull_request_that_its_branch_has(self, source, github):
        pull = github.pulls.open(REPO, 7, sha=SHA, branch="develop")
        run = github.actions.start_run(REPO, pull, event="push")
        assert self.seen(source, github, run) == (None, "develop", "")

    def test_a_listing_that_lags_is_waited_for(self, source, github):
        run = github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA, fork=FORK))
        github.actions.run_job(run, "train")
        github.intercept(lambda work: Reply(200, []), "GET", "/pulls")
        source.hear(github.deliveries[-1:])
        assert source.verdicts() == []
        source.later(2)
        assert source.verdicts()[0].job.run.pr == 7


def test_a_run_with_a_name_of_its_own_keeps_its_workflow(source, github):
    github.actions.run_job(github.actions.start_run(REPO, workflow="Nightly", run_name="Build 81"), "train")
    source.hear()
    assert source.verdicts()[0].job.run.workflow == "Nightly"


def test_a_log_that_is_not_ready_is_waited_for_and_holds_up_no_other(source, github, run):
    late = github.actions.run_job(run, "late", "failure", None)
    github.actions.run_job(run, "prompt")
    source.hear()
    source.later(10)
    assert results(source) == [(1, "late", "running", False), (1, "prompt", "success", True)]
    github.actions.logs[late["id"]] = job_log().encode()
    source.later(10)
    assert source.verdicts()[0].findings[0].text == "KeyError: 'hidden_size'"


@pytest.mark.parametrize(("log", "wait"), [(None, PATIENCE), (EXPIRED, 0)])
def test_a_failure_whose_log_never_comes_is_still_a_failure(source, github, run, log, wait):
    github.actions.run_job(run, "train", "failure", log)
    source.hear()
    source.later(wait)
    assert results(source) == [(1, "train", "failure", True)]
    tries = calls(github, "/logs")
    source.later(3_600)
    assert calls(github, "/logs") == tries
    assert "train" in source.comment()["body"]


def test_a_lost_runner_is_known_from_the_jobs_annotation(source, github, run):
    job = github.actions.run_job(run, "train", "failure", None)
    message = (
        "The self-hosted runner: gpu-1 lost communication with the server. Verify the machine is running."
    )
    github.actions.annotations[job["id"]] = [{"annotation_level": "failure", "message": message}]
    source.hear()
    source.later(PATIENCE)
    assert [(found.category, found.rank) for found in source.verdicts()[0].findings] == [
        ("runner_lost", None)
    ]


def test_a_download_that_breaks_off_is_resumed_with_the_same_lines(source, github, run):
    log = job_log("".join(f"batch {n} of the epoch\n" for n in range(25_000)) + TRACEBACK).encode()
    github.actions.run_job(run, "train", "failure", log)
    cut = Reply(200, log[:600_000], {"Content-Length": len(log), "Connection": "close"})
    github.actions.storage.intercept(lambda work: cut)
    source.hear()
    assert results(source) == [(1, "train", "failure", False)] and source.all(LogChunk)
    source.restart()
    source.later(5)
    (verdict,) = source.verdicts()
    assert (verdict.settled, verdict.partial, verdict.findings[0].line) == (True, False, 25_009)
    assert [stream.lines for stream in verdict.streams] == [log.count(b"\n")]


def test_fetch_tasks_survive_a_crash(source, github, run):
    github.actions.run_job(run, "train", "failure", job_log())
    source.hear(settle=False)
    source.restart()
    source.later(5)
    assert results(source) == [(1, "train", "failure", True)]


@pytest.mark.parametrize("limit", [lambda g: g.use_up_quota(90), lambda g: g.secondary_limit(90)])
def test_no_call_is_made_during_a_rate_limit(source, github, run, limit):
    github.actions.run_job(run, "train", "failure", job_log())
    limit(github)
    source.hear()
    source.later(80)
    assert len(github.requests) == 1
    source.later(20)
    assert "KeyError" in source.comment()["body"]


def test_a_job_that_github_leaves_unfinished_ends_with_its_run(source, github, run):
    github.actions.start_job(run, "stuck")
    github.actions.end_run(run, "cancelled")
    source.hear()
    assert source.all(RunEnded) == []
    source.later(PATIENCE)
    source.later(PATIENCE)
    assert results(source) == [(1, "stuck", "cancellation", True)]
    assert source.last(RunEnded).result == "cancellation"


@pytest.mark.parametrize("first_was_heard", [True, False])
def test_jobs_carried_into_a_rerun_count_once(source, github, run, first_was_heard):
    github.actions.run_job(run, "lint")
    github.actions.run_job(run, "train", "failure", job_log())
    github.actions.end_run(run)
    source.hear(github.take_deliveries() * first_was_heard)
    source.wait(60)
    again = github.actions.rerun(run)
    repeated = github.actions.run_job(again, "train")
    github.actions.end_run(again)
    source.hear()
    assert [row[:3] for row in results(source)] == [
        (1, "lint", "success"),
        (1, "train", "failure"),
        (2, "train", "success"),
    ]
    assert {ended.run.attempt: ended.jobs for ended in source.all(RunEnded)}[2] == (str(repeated["id"]),)
    if first_was_heard:
        assert "✅" in source.comment()["body"] and "2 " in source.comment()["body"]


def test_the_comment_is_about_the_head_commit_in_every_workflow(source, github, pull, run):
    stale, superseded = github.actions.start_job(run, "stale"), github.actions.start_job(run, "superseded")
    github.pulls.push(pull, NEW_SHA)
    for workflow in ("CI", "Docs"):
        new = github.actions.start_run(REPO, pull, workflow=workflow)
        github.actions.run_job(
            new, f"{workflow} build", "failure", job_log(TRACEBACK.replace("hidden", workflow))
        )
    github.actions.end_job(stale, "failure", job_log())
    github.actions.end_job(superseded, "cancelled", job_log("", 0))
    source.hear()
    body = source.comment()["body"]
    assert [word for word in ("CI build", "Docs build", "stale", "superseded") if word in body] == [
        "CI build",
        "Docs build",
    ]


@pytest.mark.parametrize("reported_first", [True, False])
def test_a_streamed_job_counts_once_and_githubs_word_beats_the_runners(source, github, reported_first):
    run = github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA, fork=FORK, branch="main"))
    job = github.actions.start_job(run, "Test (3.11)", "gpu-2")
    source.hear(None if reported_first else [])
    claimed = Run(Repo(REPO), str(run["id"]), sha="f" * 40, branch="main", pr=99, trigger="push")
    Command(source, Job(claimed, "test", runner="gpu-2")).print(TRACEBACK).exit(1)
    github.actions.end_job(job, "failure", job_log())
    source.hear()
    (verdict,) = source.verdicts()
    run = verdict.job.run
    assert (run.pr, run.sha, run.branch, run.trigger) == (7, SHA, "outsider:main", "pull_request")
    assert (verdict.job.name, [stream.kind for stream in verdict.streams]) == ("Test (3.11)", ["finished"])


def test_a_runner_cannot_give_a_push_a_pull_request(source, github):
    run = github.actions.start_run(REPO)
    github.actions.run_job(run, "train")
    source.hear()
    Command(source, Job(Run(Repo(REPO), str(run["id"]), pr=7), "train")).exit(0)
    assert [verdict.job.run.pr for verdict in source.verdicts()] == [None]
