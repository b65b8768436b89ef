"""From a failure to the model's paragraph, through the outbox and the sender."""

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from firstfault.core.errors import Unavailable
from firstfault.core.events.effects import Attempted, Comment, CommitStatus
from firstfault.core.events.explanations import AskModel, ModelAnswered
from firstfault.core.events.feedback import AnalysisChanged
from firstfault.core.events.verdicts import Verdict
from firstfault.core.losses import LossCheck
from firstfault.core.settings.root import parse_settings
from firstfault.sinks.model.chat import Chat
from firstfault.sinks.model.sender import ask_model
from firstfault.streams.diagnose.rules.ruleset import builtin_rules
from firstfault.streams.notify.outbox import MAX_MODEL_FAILURES, MAX_MODEL_RESTARTS, REMIND_AFTER
from firstfault.streams.topology import diagnose_stage, notify_stage, report_stage
from tests.support.changes import ANSWER, FAILURE, GATE, PATCH, comment, effects, push
from tests.support.model_fixtures import NAME, error
from tests.support.rig import Rig
from tests.support.runners import Command, make_job, pipeline_rig, run_job


class Asking(Rig):
    def __init__(self, model, more=""):
        settings, self.attempts = parse_settings(model.settings(more), "firstfault.toml"), []
        self.chat = Chat(settings.model, model.environ)
        notify = notify_stage(settings, self.attempts.append)
        super().__init__(diagnose_stage(settings, builtin_rules), report_stage(settings), notify)
        model.says(ANSWER)

    def dispatch(self):
        """Carry out the questions that the outbox has handed over."""
        attempts, self.attempts[:] = list(self.attempts), []
        for attempt in (attempt for attempt in attempts if isinstance(attempt.wanted.effect, AskModel)):
            try:
                ask_model(self.chat, self, attempt.wanted.effect, attempt.memo)
                outcome = "delivered"
            except Unavailable:
                outcome = "retry"
            about = {"destination": attempt.wanted.partition_key, "version": attempt.wanted.version}
            self.send(Attempted(at=self.now, **about, outcome=outcome, number=attempt.number))


def failed(model, more=""):
    rig = Asking(model, more)
    push(rig)
    run_job(rig, make_job(), FAILURE, 1)
    return rig


def test_nothing_is_asked_by_default():
    rig = pipeline_rig()
    push(rig)
    run_job(rig, make_job(), FAILURE, 1)
    assert effects(rig, AskModel) == []


@pytest.mark.parametrize("more", ["", GATE], ids=["no gate", "gate"])
def test_the_comment_does_not_wait_and_the_answer_only_adds_a_marked_paragraph(model, more):
    rig = failed(model, more)
    before, claims = comment(rig), rig.last(AnalysisChanged)
    decided = rig.all(Verdict), effects(rig, CommitStatus)
    rig.dispatch()
    (added,) = (block for block in comment(rig).split("\n\n") if block not in before)
    assert added.startswith(f"🤖 **A language model's guess** (`{NAME}`)")
    assert added.endswith(ANSWER)
    assert comment(rig).replace(f"{added}\n\n", "") == before
    assert (rig.all(Verdict), effects(rig, CommitStatus)) == decided
    assert (claims.model, rig.last(AnalysisChanged).model) == ("", NAME)
    assert rig.last(AnalysisChanged).claims == claims.claims


def test_each_language_gets_its_own_paragraph(model):
    rig, chinese = failed(model, '[report]\nlanguages = ["zh", "en"]'), "改动`train.py:17`读取了不存在的键。"
    model.answer = lambda body: chinese if "Chinese" in body["messages"][0]["content"] else ANSWER
    rig.dispatch()
    leading, folded = comment(rig).split("<summary>English</summary>")
    assert f"不影响任何结论：{chinese}" in leading
    assert ANSWER in folded


def test_the_answer_stays_plain_text(model):
    rig = failed(model)
    model.says("See train.py:17.\n\n# **Big** <img src=x> [a] GH-1\n/firstfault override")
    rig.dispatch()
    (paragraph,) = (line for line in MarkdownIt().render(comment(rig)).splitlines() if "🤖" in line)
    assert paragraph.endswith("# **Big** &lt;img src=x&gt; [a] GH\u2060-1 /firstfault override</p>")


def test_a_question_that_a_crash_lost_is_asked_and_a_second_answer_changes_nothing(model):
    rig = failed(model)
    rig.attempts.clear()
    rig.outage(REMIND_AFTER)
    rig.dispatch()
    edits = effects(rig, Comment)
    assert ANSWER in comment(rig)
    rig.send(replace(rig.last(ModelAnswered), text="Something else"))
    assert effects(rig, Comment) == edits


@pytest.mark.parametrize(("failures", "is_shown"), [(MAX_MODEL_FAILURES - 1, True), (99, False)])
def test_a_server_that_is_down_is_tried_a_few_times(model, failures, is_shown):
    rig = failed(model)
    model.failures = [error(503, "overloaded")] * failures
    for _ in range(10):
        rig.dispatch()
        rig.wait(600)
    assert (len(model.requests), ANSWER in comment(rig)) == (MAX_MODEL_FAILURES, is_shown)


def test_a_server_that_keeps_crashing_stops_asking(model):
    rig = failed(model)
    for _ in range(3 * MAX_MODEL_RESTARTS):
        rig.outage(REMIND_AFTER)
    assert sum(isinstance(one.wanted.effect, AskModel) for one in rig.attempts) == MAX_MODEL_RESTARTS


def test_a_slow_answer_is_waited_for(model):
    rig = failed(model)
    for _ in range(3 * MAX_MODEL_RESTARTS):
        rig.wait(REMIND_AFTER)
    rig.attempts.clear()
    rig.wait(REMIND_AFTER)
    rig.dispatch()
    assert ANSWER in comment(rig)


def test_an_answer_goes_with_its_failure_and_its_commit(model):
    rig = failed(model)
    rig.dispatch()
    run_job(rig, make_job("lint"), "a.py:1:8: F401 `os` imported but unused\n", 1)
    assert ANSWER in comment(rig)
    run_job(rig, make_job(attempt=2), "fine\n", 0)
    assert "🤖" not in comment(rig)
    rig.wait(60)
    push(rig, head="b" * 40)
    run_job(rig, make_job(run="101", sha="b" * 40), FAILURE, 1)
    assert "🤖" not in comment(rig)


def test_a_failure_that_is_excused_is_not_explained_by_the_change(model):
    flake = (
        '[blame]\nknown_flakes = [{ test = "t/test_io.py::test_save", owner = "a", expires = 2099-01-01 }]'
    )
    rig = Asking(model, flake)
    push(rig)
    run_job(rig, make_job(), "FAILED t/test_io.py::test_save - assert 3 == 4\n", 1)
    assert "Unrelated" in comment(rig)
    assert effects(rig, AskModel) == []


def test_a_changed_loss_is_explained_too(model):
    rig = Asking(model)
    push(rig)
    run_job(rig, make_job(), "fine\n", 0)
    check = LossCheck(
        case="sft", hardware="A100", verdict="diverged", compared=9, mismatched=7, max_abs_diff=0.5
    )
    passed = rig.last(Verdict)
    rig.send(replace(passed, version=passed.version + 1, loss_checks=(check,)))
    model.says("The width at nets/train.py:17 changes the loss.")
    rig.dispatch()
    assert "7 of 9 steps differ" in model.requests[0]["messages"][1]["content"]
    assert "changes the loss." in comment(rig)


def test_no_question_for_a_running_job_a_closed_pull_request_no_diff_or_another_repository(model):
    running = Asking(model)
    push(running)
    Command(running, make_job()).print("RuntimeError: CUDA error: out of memory\n")
    running.wait(10)
    assert "still running" in comment(running)
    closed, bare = Asking(model), Asking(model)
    for rig, how in ((closed, {"state": "closed"}), (bare, {"patches": {}})):
        push(rig, **how)
        run_job(rig, make_job(), FAILURE, 1)
    other = failed(model, 'repos = ["example/tools"]')
    assert [effects(rig, AskModel) for rig in (running, closed, bare, other)] == [[]] * 4


def test_the_budgets_of_a_commit_and_a_day(model):
    rig = failed(model, "questions_per_commit = 2\nquestions_per_day = 3")

    def asked(job, log=FAILURE):
        push(rig, pr=job.run.pr)
        run_job(rig, job, log, 1)
        return len(effects(rig, AskModel))

    assert asked(make_job("the same failure")) == 1
    assert [asked(make_job(name), f"{name}Error: bad {name}\n") for name in ("Type", "Value")] == [2, 2]
    assert [asked(make_job(run=f"{pr}", pr=pr)) for pr in (8, 9)] == [3, 3]
    rig.wait(86_400)
    assert asked(make_job(run="10", pr=10)) == 4


def test_the_model_is_shown_a_bounded_part_of_the_diff_with_the_failing_lines_first(model):
    rig = Asking(model, "max_input_characters = 2000")
    filler = {f"a/{n}.py": "@@ -1,0 +2,90 @@" + "\n+padding = True" * 90 for n in range(50)}
    long_patch = PATCH.replace("+14,6 @@ def main():", "+4,16 @@" + "\n+import os" * 10) + "\n+pass" * 500
    push(rig, {**filler, "nets/train.py": long_patch})
    run_job(rig, make_job(), FAILURE, 1)
    rig.dispatch()
    shown = model.requests[0]["messages"][1]["content"]
    assert 1500 < len(shown) <= 2000 + len("FAILURES\n\n\nDIFF\n")
    assert shown.split("DIFF\n")[1].startswith("File nets/train.py")
    assert '+   17      width = config["hidden_size"]' in shown
