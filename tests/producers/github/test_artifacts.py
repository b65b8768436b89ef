import json

import pytest

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import ARTIFACT_PREFIX, Repo, Stream
from firstfault.producers.files.junit.events import report_events
from firstfault.producers.files.junit.report import read_report
from firstfault.producers.github import artifacts
from firstfault.producers.github.actions import PATIENCE
from firstfault.producers.github.backfill import attempt_batches
from firstfault.server.artifacts import job_reader
from tests.support.flakes import case, failure, suite
from tests.support.gates import DRIFTED, OLD, policy, proposal, training
from tests.support.github_actions import EXPIRED
from tests.support.github_artifacts import zipped
from tests.support.github_sources import REPO, Source, job_log

SETTINGS = 'junit_artifacts = ["junit-*"]\nloss_artifacts = ["losses-*"]\n'
SETTINGS += '[[precision.names]]\njob = "train"\ncase = "sft"\nhardware = "A100"\n' + policy()


@pytest.fixture
def source(github):
    with Source(github, SETTINGS).listening() as listening:
        listening.send(proposal(listening, OLD))
        yield listening


@pytest.fixture
def run(source, github):
    return github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha="c" * 40))


def report(test):
    return {"reports/unit.xml": suite(case("ok"), case(test, failure()))}


def trainer_state(values):
    history = [{"loss": value, "step": step} for step, value in enumerate(values, 1)]
    return {"out/trainer_state.json": json.dumps({"log_history": history}), "out/config.json": "{}"}


def failed_tests(source):
    assert all(verdict.settled for verdict in source.verdicts())
    return [(verdict.job.name, *verdict.failed_tests) for verdict in source.verdicts()]


def test_jobs_that_run_together_each_get_their_own_reports(source, github, run):
    jobs = {name: github.actions.start_job(run, name, runner=name) for name in ("a", "b", "lint")}
    logs = {name: github.artifacts.upload(run, f"junit-{name}", report(f"in_{name}")) for name in "ab"}
    logs["a"] += github.artifacts.upload(run, "wheels", report("unwanted"))
    for name, job in jobs.items():
        github.actions.end_job(job, "failure", job_log(logs.get(name, "")))
    source.hear()
    assert failed_tests(source) == [("a", "a.Sum.in_a"), ("b", "a.Sum.in_b"), ("lint",)]
    assert "expected 1, got 2" in source.comment()["body"]
    assert all(v.tests_reported == 2 for v in source.all(Verdict) if v.settled and v.job.name != "lint")


@pytest.mark.parametrize(("sent", "tests"), [("adds", 2), ("another", 4)])
def test_reports_that_the_agent_sent_too_count_once(source, github, run, sent, tests):
    said = github.artifacts.upload(run, "junit-a", report("adds"))
    github.actions.run_job(run, "a", "failure", job_log(said))
    source.hear()
    own = read_report(iter([report(sent)["reports/unit.xml"].encode()]), "unit.xml")
    source.publish(list(report_events([own], source.verdicts()[0].job, Stream("sent", "rank"), source.now)))
    (verdict,) = source.verdicts()
    assert verdict.tests_reported == tests
    assert any(stream.id.startswith(ARTIFACT_PREFIX) for stream in verdict.streams) == (tests == 4)


def test_a_job_that_ran_alone_needs_no_word_of_the_upload(source, github, run):
    github.artifacts.upload(run, "junit-a", report("adds")["reports/unit.xml"].encode())
    github.actions.run_job(run, "a", "failure", job_log(""))
    source.hear()
    assert failed_tests(source) == [("a", "a.Sum.adds")]


def test_a_log_cannot_claim_an_earlier_attempts_artifact_or_another_runs(source, github, run):
    earlier = github.artifacts.upload(run, "junit-a", report("first"))
    github.actions.run_job(run, "a", "failure", job_log(earlier))
    github.actions.end_run(run)
    source.later(60)
    again = github.actions.rerun(run)
    own = github.artifacts.upload(again, "junit-a", report("second"))
    foreign = github.artifacts.upload(github.actions.start_run(REPO), "junit-a", report("foreign"))
    github.actions.run_job(again, "a", "failure", job_log(earlier + own + foreign))
    source.hear()
    source.later(2 * PATIENCE)
    assert failed_tests(source) == [("a", "a.Sum.first"), ("a", "a.Sum.second")]


def test_a_job_waits_for_an_artifact_that_is_listed_late(source, github, run):
    github.actions.run_job(
        run, "a", "failure", job_log(github.artifacts.upload(run, "junit-a", report("adds")))
    )
    rows, github.artifacts.rows = github.artifacts.rows, {}
    source.hear()
    assert not source.verdicts()[0].settled
    github.artifacts.rows = rows
    source.later(10)
    assert failed_tests(source) == [("a", "a.Sum.adds")]


def test_an_outage_of_artifacts_holds_the_diagnosis_only_briefly_and_loses_nothing(source, github, run):
    github.actions.run_job(
        run, "a", "failure", job_log(github.artifacts.upload(run, "junit-a", report("adds")))
    )
    github.fail(503, path="/zip", times=1_000)
    source.hear()
    source.later(PATIENCE + 1)
    assert failed_tests(source) == [("a",)] and source.verdicts()[0].unread == ("artifacts",)
    github.recover()
    source.later(60)
    assert source.verdicts()[0].unread == ()
    assert failed_tests(source) == [("a", "a.Sum.adds")]


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("junit-old", report("old"), "410"),
        ("junit-cut", {"a.xml": "<testsuite><testcase"}, "a.xml"),
        ("junit-zip", zipped(report("a")).replace(b"PK\x03\x04", b"PK.."), "damaged"),
        ("junit-large", b"x" * 6_000, "has over"),
        ("losses-large", {"loss.txt": "1 4.0\n" * 1_000}, "expands to over"),
        ("losses-none", {"a.txt": "a", "b.txt": "b"}, "it holds no"),
        ("losses-clash", {"a": "a", "a/b": "b"}, "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_artifact_costs_only_itself(source, github, run, caplog, monkeypatch, name, files, cause):
    monkeypatch.setattr(artifacts, "MAX_BYTES", 5_000)
    said = github.artifacts.upload(run, name, files)
    github.artifacts.rows[max(github.artifacts.rows)]["expired"] = name == "junit-old"
    said += github.artifacts.upload(run, "junit-good", report("adds"))
    github.actions.run_job(run, "a", "failure", job_log(said))
    source.hear()
    assert failed_tests(source) == [("a", "a.Sum.adds")]
    assert name in caplog.text and cause in caplog.text
    assert f"`a` (`{name}" in source.comment()["body"]


def test_without_its_log_a_job_has_no_artifacts(source, github, run):
    github.artifacts.upload(run, "junit-a", report("adds"))
    github.actions.run_job(run, "a", "failure", EXPIRED)
    source.hear()
    assert failed_tests(source) == [("a",)]


@pytest.mark.parametrize(
    ("logged", "uploaded", "verdict", "opens"),
    [
        ((), DRIFTED, "drift", False),
        ((), OLD, "equal_as_printed", False),  # only the log can confirm it
        (OLD, DRIFTED, "drift", False),
        (DRIFTED, OLD, "drift", False),
        (DRIFTED[:2], OLD, "incomplete", False),
        (OLD, OLD[:2], "identical", True),
        (OLD, OLD, "identical", True),
    ],
)
def test_uploaded_losses_can_close_the_gate_and_never_open_it(
    source, github, run, logged, uploaded, verdict, opens
):
    said = github.artifacts.upload(run, "losses-sft", trainer_state(uploaded))
    github.actions.run_job(run, "train", log=job_log(training(logged) + said, exit_code=0))
    source.hear()
    (job,) = source.verdicts()
    assert [(check.case, check.hardware, check.verdict) for check in job.loss_checks] == [
        ("sft", "A100", verdict)
    ]
    assert (github.statuses(REPO, run["head_sha"])[0]["state"] == "success") == opens


def test_a_backfill_reads_them_and_names_a_case_after_its_artifact(source, github, run):
    source.send(proposal(source, OLD, case="lora", hardware="tune"))
    said = github.artifacts.upload(run, "losses-lora", {"../loss.txt": "1 4.0\n2 3.5\n3 9.0\n"})
    github.actions.run_job(run, "tune", log=job_log(said, exit_code=0))
    github.actions.end_run(run)
    read = job_reader(source.settings)
    for batch in attempt_batches(source.client, Repo(REPO), run["id"], 1, set(), source.now, read):
        source.publish(batch)
    assert [(check.case, check.verdict) for check in source.verdicts()[0].loss_checks] == [
        ("lora", "diverged")
    ]
