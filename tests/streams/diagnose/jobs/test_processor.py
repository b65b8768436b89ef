import pytest

from firstfault.core.events.jobs import Heartbeat, JobEvent, JobReported
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Step
from firstfault.core.text.command_paths import CommandPaths
from firstfault.streams.diagnose.jobs.job_matching import JOINABLE_SECONDS
from tests.support.runners import (
    TRACEBACK,
    Command,
    Text,
    finish,
    import_log,
    make_job,
    pipeline_rig,
    run_job,
)

JOB = make_job()


@pytest.fixture
def rig():
    return pipeline_rig()


def summary(rig):
    return [(finding.category, finding.role, finding.step) for finding in rig.last(Verdict).findings]


def test_a_traceback_is_a_finding_while_the_command_runs(rig):
    Command(rig, JOB).print("loading\n" + TRACEBACK)
    verdict = rig.last(Verdict)
    assert (verdict.result, verdict.settled) == ("running", False)
    assert [(f.line, f.text) for f in verdict.findings] == [(7, "KeyError: 'hidden_size'")]


def test_a_running_command_gets_no_guesses(rig):
    command = Command(rig, JOB).print("warning: could not find a cache, building it\nstep 1\n")
    rig.wait(11)
    assert summary(rig) == []
    command.exit(3)
    assert rig.last(Verdict).result == "failure"
    assert summary(rig)[0][1] == "root_cause"


def test_a_live_finding_is_withdrawn_when_its_step_passes(rig):
    command = Command(rig, JOB, "warm up").print(TRACEBACK)
    shown = rig.last(Verdict)
    command.exit(0)
    assert summary(rig) == [("exception", "forgiven", "warm up")]
    assert rig.last(Verdict).version > shown.version
    assert rig.last(Verdict).findings[0].id == shown.findings[0].id


def test_steps_form_one_job_that_only_finish_ends(rig):
    Command(rig, JOB, "build").print("ok\n").exit(0)
    rig.wait(1)
    Command(rig, JOB, "test").print(TRACEBACK).exit(1)
    rig.wait(600)
    assert rig.last(Verdict).result == "running"
    finish(rig, JOB)
    verdict = rig.last(Verdict)
    assert (verdict.result, verdict.settled) == ("failure", True)
    assert [(s.name, s.result, s.exit_code) for s in verdict.steps] == [
        ("build", "success", 0),
        ("test", "failure", 1),
    ]
    assert len({verdict.job_key for verdict in rig.all(Verdict)}) == 1


def test_a_long_silence_between_steps_ends_the_job_without_losing_the_runner(rig):
    Command(rig, JOB, "build").exit(0)
    rig.wait(2 * 3600)
    assert (rig.last(Verdict).result, rig.last(Verdict).settled, summary(rig)) == ("success", True, [])


def test_a_failure_that_printed_nothing_still_has_a_finding(rig):
    Command(rig, JOB).exit(137)
    (finding,) = rig.last(Verdict).findings
    assert finding.role == "root_cause"
    assert finding.line == 1


@pytest.mark.parametrize(
    ("code", "cancelled", "result"),
    [(0, False, "success"), (124, False, "timeout"), (143, True, "cancellation")],
)
def test_the_result_follows_the_exit(rig, code, cancelled, result):
    Command(rig, JOB).print("working\n").exit(code, cancelled=cancelled)
    assert rig.last(Verdict).result == result


def test_missing_heartbeats_lose_the_runner_until_it_is_heard_again(rig):
    command = Command(rig, JOB).print("epoch 1\nepoch 2\n")
    rig.wait(100)
    command.heartbeat()
    rig.wait(119)
    assert rig.last(Verdict).result == "running"
    rig.wait(1)
    lost = rig.last(Verdict)
    assert (lost.result, lost.settled) == ("error", True)
    assert [(f.category, f.transient, f.line, f.text) for f in lost.findings] == [
        ("runner_lost", True, 2, "epoch 2")
    ]
    command.heartbeat()
    assert (rig.last(Verdict).result, summary(rig)) == ("running", [])


def test_a_runner_that_is_lost_after_a_replay_is_live_news(rig):
    rig.send(Command(rig, JOB).event(Heartbeat, quiet_for=0.0, origin="replay"))
    rig.wait(120)
    assert (rig.last(Verdict).result, rig.last(Verdict).origin) == ("error", "live")


def test_our_own_outage_loses_no_runner(rig):
    Command(rig, JOB)
    rig.outage(3600)
    assert rig.last(Verdict).result == "running"
    rig.wait(120)
    assert summary(rig) == [("runner_lost", "root_cause", None)]


def test_a_silent_command_hangs_until_it_prints_again():
    rig = pipeline_rig('[diagnosis]\nhang_after = "5m"')
    command = Command(rig, JOB).print("all_reduce\n")
    rig.wait(10)
    command.heartbeat(quiet_for=299)
    assert summary(rig) == []
    command.heartbeat(quiet_for=300)
    assert (rig.last(Verdict).result, summary(rig)) == ("running", [("hang", "root_cause", None)])
    command.heartbeat(quiet_for=1)
    assert summary(rig) == []


def test_lost_lines_mark_the_verdict_partial_after_a_wait(rig):
    command = Command(rig, JOB).print("one\n")
    command.chunk("two\nthree\n")
    command.print(TRACEBACK).exit(1)
    assert not rig.last(Verdict).settled
    rig.wait(60)
    verdict = rig.last(Verdict)
    assert (verdict.settled, verdict.partial, verdict.findings[0].line) == (True, True, 9)


def test_our_own_outage_does_not_use_up_the_wait_for_late_lines(rig):
    command = Command(rig, JOB).print("one\n")
    late = command.chunk(TRACEBACK)
    command.print("two\n").exit(1)
    rig.outage(600)
    rig.wait(59)
    rig.send(late)
    verdict = rig.last(Verdict)
    assert (verdict.settled, verdict.partial, verdict.findings[0].line) == (True, False, 7)


def test_the_finished_log_replaces_the_console_and_rank_files_stay(rig):
    command = Command(rig, JOB).print("ZeroDivisionError: division by zero\n")
    rank = Text(rig, JOB, "rank", rank=1, source="workerlog.1")
    rank.print(TRACEBACK).end()
    command.exit(1, streams=(rank.stream.id,))
    import_log(rig, JOB, "starting\nMemoryError\n", result="timeout")
    verdict = rig.last(Verdict)
    assert (verdict.result, verdict.settled) == ("timeout", True)
    assert sorted(stream.kind for stream in verdict.streams) == ["finished", "rank"]
    assert {finding.text for finding in verdict.findings} == {"MemoryError", "KeyError: 'hidden_size'"}


def test_a_late_report_of_running_does_not_reopen_the_job(rig):
    steps = (Step("test", "failure", 2),)
    rig.send(JobReported(at=rig.now, job=JOB, result="failure", steps=steps))
    rig.send(JobReported(at=rig.now + 5, job=JOB, result="running"))
    assert (rig.last(Verdict).result, rig.last(Verdict).steps) == ("failure", steps)
    assert [step for _, _, step in summary(rig)] == ["test"]


def test_a_spool_delivered_again_days_later_changes_nothing(rig):
    run_job(rig, JOB, TRACEBACK, 1)
    sent, verdicts = rig.all(JobEvent), rig.all(Verdict)
    rig.wait(47 * 3600)
    rig.publish(sent)
    assert rig.all(Verdict) == verdicts


def test_all_state_expires(rig):
    run_job(rig, JOB, TRACEBACK, 1)
    Command(rig, make_job("abandoned")).print("never ends\n")
    for _ in range(3):
        rig.wait(JOINABLE_SECONDS)
    stage, rows = rig.stages[0]
    assert [key for processor in stage.processors for key in rows.due(processor.name, float("inf"))] == []


def test_a_job_with_hundreds_of_failing_streams_fits_its_state(rig):
    frames = "".join(
        f'  File "/work/layers/block_{n}.py", line {n}, in forward\n    x = f(x)\n' for n in range(40)
    )
    for step in range(120):
        error = f"Traceback (most recent call last):\n{frames}ValueError: shard {'x' * step} is bad\n"
        Command(rig, JOB, f"case {step}").print(error).exit(1)
    finish(rig, JOB)
    assert rig.last(Verdict).settled
    assert rig.last(Verdict).findings[0].category == "exception"


def test_a_silent_console_adds_nothing_to_its_rank_files(rig):
    command = Command(rig, JOB, "train")
    rank = Text(rig, JOB, "rank", step="train", rank=1, source="workerlog.1")
    rank.print(TRACEBACK).end()
    command.exit(1, streams=(rank.stream.id,))
    assert summary(rig) == [("exception", "root_cause", "train")]


def test_a_finished_log_without_steps_explains_the_step_that_failed(rig):
    Command(rig, JOB, "train").print(TRACEBACK).exit(1)
    import_log(rig, JOB, TRACEBACK)
    assert summary(rig) == [("exception", "root_cause", None)]


def test_the_paths_of_wrapped_commands_link_their_steps(rig):
    Command(rig, JOB, "sft").print(TRACEBACK).exit(1, paths=CommandPaths(outputs=("out/sft",)))
    rig.wait(1)
    Command(rig, JOB, "lora").print("OSError: out/sft does not appear to have a file named a.json\n").exit(1)
    assert summary(rig) == [("exception", "root_cause", "sft"), ("checkpoint_missing", "knock_on", "lora")]
