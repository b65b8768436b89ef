import random

import pytest

from firstfault.core.identity import Step
from tests.support.framing import NOON, action, exited, frame, script, stamped

HEAD = "Current runner version: '2.330.0'"
END = "Cleaning up orphan processes"
POST = "Post job cleanup."


def step(name, start, end, result="success"):
    return Step(name, result, started_at=NOON + start, finished_at=NOON + end)


def test_splits_steps_and_blanks_their_scripts():
    log = stamped(HEAD, action("actions/checkout@v4"), "##[group]Fetching", "##[endgroup]")
    log += stamped(script("make", 'echo "::error::broken"'), "boom", exited(2), POST, END)
    framed = frame("\ufeff" + log.replace("\n", "\r\n"))
    assert [(s.step, s.first_line, s.last_line, s.result, s.exit_code) for s in framed.sections] == [
        ("Set up job", 1, 1, "success", None),
        ("Run actions/checkout@v4", 2, 7, "success", None),
        ("Run make", 8, 14, "failure", 2),
        ("Post job cleanup", 15, 15, "success", None),
        ("Complete job", 16, 16, "success", None),
    ]
    assert [text for text in framed.texts if text] == [HEAD, "Fetching", "boom", exited(2), POST, END]
    assert framed.result == "failure"


@pytest.mark.parametrize(
    ("ending", "result"),
    [
        ([END], "success"),
        ([POST], "success"),
        ([], "unknown"),
        ([exited(1)], "failure"),
        (["##[error]The operation was canceled.", END], "cancellation"),
        (["##[error]The action 'Train' has timed out after 5 minutes.", END], "timeout"),
        ([exited(143), "##[error]The runner has received a shutdown signal.", END], "error"),
        (["##[error]a.py:1: unused import", "1 problem", END], "success"),
        (["##[error]Something about the next step", END], "unknown"),
        (["##[error]Can't find 'action.yml' under '/work'.", "More.", END], "failure"),
    ],
)
def test_reads_the_result(ending, result):
    framed = frame(stamped(HEAD, script("train"), "epoch 1", *ending))
    assert (framed.result, framed.section_of("epoch 1").result) == (result, result)


def test_an_action_fails_by_its_error():
    assert frame(stamped(action("a/b@v1"), "##[error]Input required", "more", END)).result == "failure"


def test_a_docker_action_shows_no_result():
    log = stamped(action("a/b@v1"), "##[command]/usr/bin/docker run --rm x", "conflict", END)
    assert frame(log).section_of("conflict").result == "unknown"


@pytest.mark.parametrize("blank", [[], [""]])
def test_a_scripts_own_group_is_no_step_and_no_echo(blank):
    framed = frame(
        stamped(script("./ci.sh"), "##[group]Run tests", *blank, "boom", "##[endgroup]", exited(1))
    )
    assert framed.outline == [("Run ./ci.sh", "failure")]
    assert "boom" in framed.texts


def test_repeated_titles_are_numbered():
    names = [name for name, _ in frame(stamped(*[script("make")] * 3)).outline]
    assert names == ["Run make", "Run make (2)", "Run make (3)"]


def test_an_excerpt_without_head_or_timestamps():
    framed = frame(f"boom\n{exited(1)}\n{script('report')}\n{END}\n")
    assert framed.outline == [(None, "failure"), ("Run report", "success"), ("Complete job", "success")]


def test_lost_lines_leave_the_result_open_and_end_an_echo():
    log = stamped(script("make"), exited(1), "after", END)
    framed = frame(log, cuts=[2, 5], lost=[3])
    assert (framed.result, framed.section_of("after").result) == ("unknown", "unknown")


def test_takes_names_from_the_output_of_the_gh_command():
    parts = [("Set up job", [HEAD]), ("Build", [action("./build"), script("make"), "boom", exited(1)])]
    log = "".join(f"ci\t{name}\t{line}\n" for name, texts in parts for line in stamped(*texts).splitlines())
    framed = frame(log)
    assert framed.outline == [("Set up job", "success"), ("Build", "failure")]
    assert "boom" in framed.texts


def test_an_inner_step_that_may_fail_is_forgiven():
    end = "##[end-action id=a;outcome=failure;conclusion=success;duration_ms=3]"
    log = stamped(action("./x"), "##[start-action display=Try;id=a]", script("try"), exited(1), end, END)
    assert frame(log).result == "success"


def test_listed_steps_give_names_and_results():
    steps = (
        step("Set up job", 0, 1),
        step("Prepare", 1, 9),
        Step("Deploy", "skip"),
        step("Optional", 9, 12),
        step("Train", 12, 40, "failure"),
        step("Post results", 40, 40),
        step("Post Prepare", 40, 40),
        step("Complete job", 40, 40),
    )
    log = stamped(HEAD, 1.2, action("./prepare"), script("one"), 5, action("a/cache@v4"), "restored")
    log += stamped(
        9.5, script("try"), 12.1, "optional error", exited(1), script("train"), 40.1, "boom", exited(3)
    )
    log += stamped(40.2, script("curl"), "posted", POST, POST, "saved", END)
    framed = frame(log, steps=steps)
    assert framed.outline == [(step.name, step.result) for step in steps if step.result != "skip"]
    names = [
        framed.section_of(text).step for text in ("restored", "optional error", "boom", "posted", "saved")
    ]
    assert names == ["Prepare", "Optional", "Train", "Post results", "Post Prepare"]
    assert framed.section_of("boom").exit_code == 3


def test_a_job_whose_only_error_may_fail_passed():
    steps = (step("Optional", 0, 3),)
    assert frame(stamped(script("try"), 3, exited(1), END), steps=steps).result == "success"


def test_steps_without_times_go_by_order():
    steps = (Step("Set up job", "success"), Step("A", "success"), Step("B", "failure"))
    log = stamped(HEAD, script("go"), script("go"), exited(1))
    assert frame(log, steps=steps).outline == [(step.name, step.result) for step in steps]


def test_an_excerpt_starts_in_the_step_of_its_time():
    steps = (step("Set up job", 0, 1), step("A", 1, 9), step("B", 9, 30, "failure"))
    assert frame(stamped(20, "boom", 30, exited(1)), steps=steps).outline == [("B", "failure")]


def random_job(rng):
    """Return a log and its steps: many take less than a second, and some are composite."""
    parts, steps, now = [HEAD], [step("Set up job", 0, 0)], 0.5
    failing = rng.randrange(6)
    for number in range(6):
        start = now
        kind = rng.choice(["script", "action", "./local", "remote/composite@v1"])
        parts += [now, script("run") if kind == "script" else action("a/b@v1" if kind == "action" else kind)]
        for _ in range(rng.randint(1, 3) if "/" in kind else 0):
            parts += [now, script("inner")]
            now += rng.choice([0.05, 0.3, 4])
        now += rng.choice([0.05, 0.3, 4])
        parts += [now, f"end of step {number}", *([exited(1)] if number == failing else [])]
        steps.append(
            step(f"step {number}", int(start), int(now), "failure" if number == failing else "success")
        )
    return stamped(*parts, END), tuple(steps), failing


def test_the_failed_step_is_found_however_quick_its_neighbours():
    for seed in range(300):
        log, steps, failing = random_job(random.Random(seed))
        section = frame(log, steps=steps).section_of(f"end of step {failing}")
        assert (section.step, section.result) == (f"step {failing}", "failure"), seed


@pytest.mark.parametrize("cuts", [(), range(40)])
def test_only_a_step_that_may_have_failed_keeps_its_script_and_never_its_settings(cuts):
    training = script("cd app", "train --out a").replace("##[endgroup]", "env:\n  A: b\n##[endgroup]")
    log = stamped(script("make"), training, exited(1), action("a/b@v1"), "##[error]no", END)
    assert [s.script for s in frame(log, cuts).sections] == [b"", b"cd app\ntrain --out a\n", b"", b""]
