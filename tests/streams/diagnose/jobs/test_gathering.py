"""Routine lines are read and summed up seldom, news at once, and the diagnosis is the same."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from firstfault.core.events.jobs import CommandFinished
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.verdicts import Verdict
from firstfault.streams.diagnose.jobs import processor, streams
from firstfault.streams.diagnose.jobs.gathering import ENOUGH_BYTES
from tests.support.gates import PullRequest, gated_rig, proposal, training
from tests.support.losses import trainer_lines
from tests.support.runners import TRACEBACK, Command, Text, diagnosis_rig, make_job, pipeline_rig

JOB = make_job()
OUT_OF_MEMORY = "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
OWN_PATTERN = """[[precision.patterns]]
name = "own"
regex = 'it (?P<step>\\d+) L (?P<loss>\\S+)'
"""


@pytest.fixture
def rig():
    return diagnosis_rig()


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: counts.update([name]) or function(*given))

    count(streams, "read")
    count(streams, "sum_up")
    count(processor, "verdict_of")
    return counts


def train(command, steps, beside=""):
    """A chunk every 3 s, with heartbeats."""
    for step in steps:
        command.print(trainer_lines({step: 1 / step}) + beside)
        command.heartbeat()
        command.rig.wait(3)
    return command


def steps_sent(rig):
    return [step for points in rig.all(LossPoints) for step in points.steps]


def quoted(rig):
    return [(finding.line, finding.text) for finding in rig.last(Verdict).findings]


def test_ten_routine_minutes_cost_few_readings_and_lose_no_step(rig, calls):
    command = train(Command(rig, JOB), range(1, 201))
    assert len(steps_sent(rig)) >= 190
    assert len(rig.all(LossPoints)) == calls["read"] <= 22
    assert calls["sum_up"] == calls["verdict_of"] - 1 == 2
    assert [stream.id for stream in rig.last(Verdict).streams] == [command.stream.id]
    command.exit(0)
    assert steps_sent(rig) == list(range(1, 201))


@pytest.mark.parametrize(
    "text",
    [
        TRACEBACK,
        "loss: inf, global_step: 30\n",
        "\x1b[31mSeg\x1b[0mmentation fault\n",
        "--- FAIL: TestA (0s)\n",
    ],
)
def test_bad_news_is_read_at_once_with_all_before_it(rig, text):
    command = train(Command(rig, JOB), range(1, 26))
    before = rig.last(Verdict)
    command.print(text)
    assert rig.last(Verdict).version > before.version
    assert steps_sent(rig)[:25] == list(range(1, 26))


@pytest.mark.parametrize(
    "text",
    [
        "step 6 loss: tensor(nan)\n",
        "step 6 loss=np.float32(inf)\n",
        "step 6 loss\tNaN\n",
        "firstfault-loss step=6 nll=-inf\n",
        "step,loss\n6,nan\n",
        "it 6 L nan lr 0.1\n",
        "iteration 6/9 | loss scale: 1.0 | number of nan iterations:   1 |\n",
    ],
)
def test_a_lost_loss_is_told_at_once_in_any_form(text):
    rig = pipeline_rig(OWN_PATTERN)
    train(Command(rig, JOB), range(1, 6)).print(text)
    assert [check.verdict for check in rig.last(Verdict).loss_checks] == ["non_finite"]


@pytest.mark.parametrize(
    "text",
    ["lm loss: 2.5 | number of nan iterations:   0 |\n", "[12:00:01 INF] info: inference, nanoseconds\n"],
)
def test_lines_that_only_look_like_one_wait(rig, calls, text):
    command = train(Command(rig, JOB), range(1, 6))
    calls.clear()
    command.print(text)
    assert not calls


def test_a_failed_test_is_told_at_once_without_any_of_the_words(rig):
    train(Command(rig, JOB), range(1, 6)).print("     TIMEOUT [  60.0s] shop cart::adds\n")
    assert rig.last(Verdict).failed_tests == ("shop cart::adds",)


def test_an_error_that_was_survived_is_told_at_once_when_it_comes_back(rig):
    command = train(Command(rig, JOB).print(OUT_OF_MEMORY), range(1, 201))
    assert quoted(rig) == []
    command.print(OUT_OF_MEMORY)
    assert quoted(rig) == [(202, OUT_OF_MEMORY.strip())]
    train(command, range(201, 231))
    assert quoted(rig) == []


@pytest.mark.parametrize("backlog", ["", "x\n" * streams.FLOOD_BYTES], ids=["short", "flood"])
def test_a_hang_cites_the_true_last_line_when_that_comes_with_the_heartbeat(rig, backlog):
    command = train(Command(rig, JOB), range(1, 6)).print(backlog + "the last\n")
    before = len(rig.all(Verdict))
    command.heartbeat(quiet_for=1800)
    cited = {(f.category, f.text) for verdict in rig.all(Verdict)[before:] for f in verdict.findings}
    assert cited == {("hang", "the last")}


def test_a_rule_is_alarming_without_any_of_the_words(rig):
    train(Command(rig, JOB), range(1, 6)).print("Disk quota exceeded\n")
    assert quoted(rig) == [(6, "Disk quota exceeded")]


def test_the_rest_of_an_error_does_not_wait(rig, calls):
    command = train(Command(rig, JOB), range(1, 6)).print(TRACEBACK)
    calls.clear()
    command.print("and so on\n")
    assert calls["read"] == calls["sum_up"] == 1


def test_much_text_does_not_wait(rig):
    command = train(Command(rig, JOB), range(1, 5))
    assert steps_sent(rig) == [1, 2]
    command.print("x\n" * (ENOUGH_BYTES // 2 - 1))
    assert steps_sent(rig) == [1, 2, 3, 4]


def test_a_training_with_a_baseline_is_compared_at_each_step():
    rig = gated_rig()
    rig.send(proposal(rig, (3.0, 2.9, 2.8, 2.7)))
    command = Command(rig, PullRequest(rig).job())
    for line in training((3.0, 2.9, 5.0)).splitlines(keepends=True):
        rig.wait(6)
        command.print(line)
    assert [(check.verdict, check.compared) for check in rig.last(Verdict).loss_checks] == [("diverged", 3)]


@pytest.mark.parametrize("lost_after", [20, 120])
@pytest.mark.parametrize("steps", [4, 11, 12, 19])
def test_a_lost_runner_cites_the_true_last_line_from_the_first(lost_after, steps):
    rig = pipeline_rig(f'[diagnosis]\nrunner_lost_after = "{lost_after}s"')
    train(Command(rig, JOB), range(1, steps)).print("the last\n")
    while rig.last(Verdict).result == "running":
        rig.wait(1)
    assert quoted(rig) == [(steps, "the last")]


def test_late_lines_fill_their_gap_at_once(rig):
    command = Command(rig, JOB).print("one\n")
    late = [command.chunk("two\n"), command.chunk("three\n")]
    command.exit(1)
    rig.wait(59)
    rig.publish(late)
    assert (rig.last(Verdict).settled, rig.last(Verdict).partial) == (True, False)


def test_a_file_with_no_command_keeps_its_job_open_while_it_grows():
    rig = pipeline_rig('[diagnosis]\nfinish_after = "200s"')
    file = Text(rig, JOB, "rank", rank=0)
    for _ in range(60):
        file.print("working\n")
        rig.wait(10)
    assert {verdict.result for verdict in rig.all(Verdict)} == {"running"}


def test_one_error_again_and_again_is_ranked_ever_less_often_and_a_new_one_at_once(rig, calls):
    command, summaries = Command(rig, JOB), []
    for first in (1, 101):
        calls.clear()
        train(
            command, range(first, first + 100), beside="ConnectionResetError: [Errno 104] Connection reset\n"
        )
        summaries.append(calls["sum_up"])
    assert summaries[1] <= 2 < summaries[0] <= 12
    command.print(OUT_OF_MEMORY)
    assert "CUDA out of memory" in str(quoted(rig))


@pytest.mark.parametrize(("chunks", "told_after"), [(1, 1), (4, 2.5), (20, 5)])
def test_an_error_in_a_flood_waits_for_a_pause_but_not_for_long(rig, calls, chunks, told_after):
    command, began = Command(rig, JOB), rig.now
    filler = "[ 7/90] Building a.o\n" * (streams.FLOOD_BYTES // 20)
    flood = ["a.cc:3:9: error: 'total' was not declared in this scope\n" + filler, *[filler] * (chunks - 1)]
    while not quoted(rig):
        if flood:
            command.print(flood.pop(0))
        rig.wait(0.5)
    assert (rig.now - began, calls["sum_up"]) == (told_after, 1)


ASIDES = [
    "",
    TRACEBACK,
    OUT_OF_MEMORY,
    "loss: nan, global_step: 2\n",
    "loss: 7.5, global_step: 1\n",
    "***** Running training *****\n",
    "kpis\ttrain_speed\t70\n",
    "not ok 3 - adds\n",
    "compiling\n" * 900,
]
# What is printed beside a step, the pause after it, and what happens to its chunk.
STEPS = st.tuples(
    st.sampled_from([""] * 8 + ASIDES),
    st.sampled_from([0, 1, 6, 12, 50]),
    st.sampled_from(["sent"] * 5 + ["twice", "overtaken", "restart"]),
)


@settings(max_examples=40)
@given(st.lists(STEPS, min_size=1, max_size=25), st.booleans(), st.sampled_from([0, 1]))
def test_no_pace_repeat_disorder_or_restart_changes_the_verdict_or_the_points(steps, has_baseline, status):
    losses = [1 / step for step in range(1, len(steps) + 1)]
    texts = [line + step[0] for line, step in zip(training(losses).splitlines(True), steps, strict=True)]

    def paced(command, rig):
        late = []
        for text, (_, pause, fate) in zip(texts, steps, strict=True):
            chunk = command.chunk(text)
            if fate == "overtaken" and not late:
                late = [chunk]
                continue
            rig.publish([chunk] * (2 if fate == "twice" else 1) + late)
            late = []
            command.heartbeat()
            rig.outage(300) if fate == "restart" else rig.wait(pause)
        rig.publish(late)

    def outcome(play):
        rig = gated_rig()
        rig.send(proposal(rig, losses))
        job = PullRequest(rig).job()
        command = Command(rig, job if has_baseline else replace(job, name="other"))
        play(command, rig)
        command.exit(status)
        verdict = rig.last(Verdict)
        points = {
            (some.training, step): (line, repr(value))
            for some in rig.all(LossPoints)
            for step, line, value in zip(some.steps, some.lines, some.values, strict=True)
        }
        findings = [replace(finding, id="") for finding in verdict.findings]
        found = (*findings, *verdict.loss_checks, *(kpi for kpi in verdict.kpis if kpi.source != "duration"))
        shown = repr((found, verdict.failed_tests, verdict.failures.members, verdict.result, verdict.partial))
        return shown.replace(command.stream.id, ""), points

    assert outcome(paced) == outcome(lambda command, _: command.print("".join(texts)))


def test_an_exit_gives_one_verdict(rig):
    command = Command(rig, JOB, "test").print("fine\n")
    before = len(rig.all(Verdict))
    command.exit(1)
    assert len(rig.all(Verdict)) == before + 1


def test_a_job_that_passes_has_a_first_verdict_and_a_last(rig):
    Command(rig, JOB).print("fine\n").exit(0)
    assert [verdict.result for verdict in rig.all(Verdict)] == ["running", "success"]


def test_a_pass_is_told_even_if_the_end_of_its_job_is_late(rig):
    command = Command(rig, JOB).print(TRACEBACK)
    command.end()
    rig.send(command.event(CommandFinished, exit_code=0))
    rig.wait(1)
    assert [finding.role for finding in rig.last(Verdict).findings] == ["forgiven"]
