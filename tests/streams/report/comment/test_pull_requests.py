import pytest
from msgspec.structs import replace

from firstfault.core.events.effects import Wanted
from firstfault.core.events.jobs import JobReported
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Step
from firstfault.streams.report.comment.comment import MAX_BODY
from tests.support.runners import TRACEBACK, Command, finish, import_log, make_job, pipeline_rig, run_job


@pytest.fixture
def rig():
    return pipeline_rig()


def comment(rig):
    return rig.last(Wanted).effect.bodies[0]


def test_the_verdict_comes_first_and_the_evidence_is_folded(rig):
    job = make_job(workflow="Models", url="https://github.com/example/models/actions/runs/100/job/5")
    rig.send(JobReported(at=rig.now, job=job, result="running"))
    Command(rig, job, "sft").print(TRACEBACK).exit(1)
    rig.send(JobReported(at=rig.now, job=job, result="failure", steps=(Step("sft", "failure", 3),)))
    opening, folded = comment(rig).split("<details>")
    assert opening.startswith("### ❌ Exception in `sft`\n")
    assert "KeyError: 'hidden_size'" in opening
    assert "| Job | Problem | Suggested fix | Log |" in opening
    assert "/job/5#step:3:" in opening
    assert "Traceback" in folded
    assert "Traceback" not in opening
    assert "Commit `aaaaaaa` · `Models`, attempt 1" in folded


def test_a_pull_request_that_never_fails_gets_no_comment(rig):
    run_job(rig, make_job(), "fine\n", 0)
    assert not any(wanted.effect.create for wanted in rig.all(Wanted))


def test_a_passing_rerun_turns_it_green_and_keeps_the_jobs_that_were_not_rerun(rig):
    run_job(rig, make_job("lint"), "fine\n", 0)
    run_job(rig, make_job(), TRACEBACK, 1)
    failed = rig.last(Verdict)
    rerun = Command(rig, make_job(attempt=2))
    assert comment(rig).startswith("### ⏳")
    rerun.exit(0)
    rig.send(failed)
    assert comment(rig).startswith("### ✅ All 2 jobs passed")
    assert "attempt 2" in comment(rig)
    versions = [wanted.version for wanted in rig.all(Wanted)]
    assert versions == sorted(set(versions))


def test_a_stale_run_does_not_speak_over_a_new_push(rig):
    run_job(rig, make_job(run="100"), TRACEBACK, 1)
    run_job(rig, make_job(run="101", sha="b" * 40), "fine\n", 0)
    rig.wait(60)
    run_job(rig, make_job("slow", run="100"), TRACEBACK, 1)
    assert comment(rig).startswith("### ✅")
    assert "`bbbbbbb`" in comment(rig)


def test_workflows_share_the_comment_and_one_cause_is_one_row(rig):
    for run, workflow in enumerate(["CPU", "GPU", "XPU"]):
        run_job(rig, make_job(run=str(run), workflow=workflow), TRACEBACK, 1)
    assert comment(rig).startswith("### ❌ Exception in 3 jobs")
    assert comment(rig).count("**Exception**") == 1


def test_knock_ons_sit_under_their_cause():
    rig = pipeline_rig('[diagnosis.depends_on]\nlora = ["sft"]\ndpo = ["sft"]')
    missing = "FileNotFoundError: [Errno 2] No such file or directory: 'checkpoints/sft/config.json'\n"
    for step, output in [("sft", TRACEBACK), ("lora", missing), ("dpo", missing)]:
        Command(rig, make_job(), step).print(output).exit(1)
        rig.wait(1)
    finish(rig, make_job())
    assert comment(rig).startswith("### ❌ Exception in `sft`")
    assert "| ↳ `lora`, `dpo` |" in comment(rig)


def test_a_failure_with_no_log_is_still_red(rig):
    rig.send(JobReported(at=rig.now, job=make_job(), result="failure"))
    assert comment(rig).startswith("### ❌")


def test_a_cancelled_job_is_neither_green_nor_blamed(rig):
    command = Command(rig, make_job()).print(
        TRACEBACK.replace("KeyError: 'hidden_size'", "KeyboardInterrupt")
    )
    command.exit(130, cancelled=True)
    assert comment(rig).startswith("### ⚪")


def test_imports_and_runs_outside_pull_requests_notify_nobody(rig):
    import_log(rig, make_job(), TRACEBACK, result="failure")
    run_job(rig, make_job(run="101", pr=None), TRACEBACK, 1)
    assert rig.all(Wanted) == []


def test_both_languages():
    rig = pipeline_rig('[report]\nlanguages = ["zh", "en"]')
    run_job(rig, make_job(), TRACEBACK, 1)
    chinese, english = comment(rig).split("<summary>English</summary>")
    assert "修复建议" in chinese
    assert "Suggested fix" in english


def test_hundreds_of_failing_jobs_fit_the_state_and_the_comment(rig):
    run_job(rig, make_job(), TRACEBACK, 1)
    failed = next(verdict for verdict in rig.all(Verdict) if verdict.settled)  # before blame
    for name in (f"shard {n}" for n in range(299)):
        findings = tuple(replace(finding, id=name, signature=name) for finding in failed.findings)
        rig.send(replace(failed, job_key=name, job=make_job(name), findings=findings))
    bodies = rig.last(Wanted).effect.bodies
    assert "300 separate failures in 300 jobs" in bodies[0]
    assert len(bodies[0]) <= MAX_BODY


def test_a_log_that_shows_neither_a_result_nor_an_error_is_not_called_a_failure(rig):
    import_log(rig, make_job(), "loading\nstep 1\nstep 2\n", origin="live")
    assert not any(wanted.effect.create for wanted in rig.all(Wanted))


@pytest.mark.parametrize(("case", "shown"), [("a b", True), ("ghp_" + "a1B2" * 9, False)])
def test_the_command_that_reproduces_it_is_shown_whole_or_not_at_all(rig, case, shown):
    run_job(rig, make_job(), f"FAILED t.py::test_a[{case}] - assert 0\n", 1)
    assert ("To reproduce it:" in comment(rig)) == shown
    assert ("```text\npytest 't.py::test_a[a b]'\n```" in comment(rig)) == shown
