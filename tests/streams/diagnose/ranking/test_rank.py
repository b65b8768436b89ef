from unittest.mock import patch

import pytest

from benchmarks.ranker import corpus, examples
from firstfault.streams.diagnose.ranking import reader
from firstfault.streams.diagnose.ranking.candidates import Knowledge, find_candidates
from firstfault.streams.diagnose.ranking.context_buffer import runs
from firstfault.streams.diagnose.ranking.extents import walks
from firstfault.streams.diagnose.ranking.model import builtin_model
from firstfault.streams.diagnose.ranking.preferences import Judge
from firstfault.streams.diagnose.rules.rule import Rule
from firstfault.streams.diagnose.rules.ruleset import RuleSet, builtin_rules
from tests.support.suspects import read_steps, routine, suspects_of, suspects_of_steps, winner

CRASH = ["Traceback (most recent call last):", '  File "a.py", line 1, in <module>', "KeyError: 'size'"]
EXIT = "##[error]Process completed with exit code 1."


@pytest.mark.parametrize("example", list(examples.examples()), ids=lambda example: example.name)
@pytest.mark.parametrize("setting", examples.SETTINGS)
def test_each_tools_failure_is_read_as_a_block(example, setting):
    """The model was trained on these, though amid other noise. They guard the structure, not accuracy."""
    log, first = examples.staged(example, setting, seed=max(examples.TRAINING_SEEDS) + 1)
    found = reader.ranked(*corpus.read(log), builtin_rules(), frozenset())[0]
    assert found.line - first in example.heads
    assert found.lines[0] <= found.line <= found.lines[1] <= first + len(example.lines)


@pytest.mark.parametrize("result", ["failure", "unknown", "running"])
@pytest.mark.parametrize("followers", [0, 3, 3000])
def test_a_compilers_first_error_wins(followers, result):
    first = "/repo/ops/conv.h:9:1: error: 'Filter' does not name a type"
    later = [
        line
        for n in range(followers)
        for line in (
            f"/repo/ops/conv.cc:{n}:4: error: 'f{n}' was not declared",
            f"  {n} | f{n}();",
            "    | ^~",
        )
    ]
    building = [f"[{n}%] Building CXX object ops/op_{n}.cc.o" for n in range(90)]
    log = [*building, first, *later, *building, "make: *** [Makefile:9: all] Error 2"]
    assert [suspect.text for suspect in suspects_of(log, result)] == [first]


def test_a_test_runners_report_wins_over_its_progress_line():
    log = ["tests/test_a.py::test_sum FAILED  [ 1%]", *routine(200), "======= FAILURES ======="]
    report = ["_______ test_sum _______", "", ">   assert add(1, 1) == 3", "E   assert 2 == 3"]
    found = winner([*log, *report, "", "======= 1 failed in 0.1s ======="])
    assert (found.text, found.lines[0]) == ("E   assert 2 == 3", len(log) + 1)


def test_a_pytest_report_spans_source_code_that_was_not_kept():
    source = [f"        total += part({n})" for n in range(200)]
    report = ["____ test_sum ____", *source, "E   KeyError: 3", "", "tests/test_a.py:9: KeyError"]
    captured = ["---- Captured stdout call ----", *routine(300), "==== 1 failed in 0.1s ===="]
    found = winner([*routine(40), *report, *captured])
    assert (found.text, found.lines) == ("E   KeyError: 3", (41, 40 + len(report)))


def test_a_line_can_both_name_a_failed_test_and_head_a_list():
    assert winner(["The following tests FAILED:", "FAIL: test_seek", "FAIL: test_open"]).line in (2, 3)


def test_a_jvm_trace_is_followed_to_its_last_cause():
    found = winner("""
        Exception in thread "main" java.lang.IllegalStateException: could not start
        \tat shop.Main.main(Main.java:9)
        Caused by: java.lang.RuntimeException: bad settings
        \tat shop.Settings.load(Settings.java:4)
        Caused by: java.lang.NumberFormatException: For input string: "ten"
        \tat java.base/java.lang.Integer.parseInt(Integer.java:668)
        \t... 2 more
        """)
    assert found.line == 5 and found.lines[0] <= 3 and found.lines[1] == 7


def test_what_passing_runs_print_is_discounted():
    real = "the digest of model.bin does not match"
    log = [*routine(9), real, *CRASH[:2], "KeyError: 'request-8f3a91'", EXIT]
    passed, _ = read_steps(([*CRASH[:2], "KeyError: 'request-07bc2e'"], "success"))
    assert winner(log).text == "KeyError: 'request-8f3a91'"
    assert winner(log, passing=list(passed.shapes)).text == real


def test_a_teams_rules_decide_without_training():
    def team(pattern, strength):
        rule = Rule(name="ours", pattern=pattern, strength=strength, examples=())
        return RuleSet([rule], base=builtin_rules())

    log = ["quota bucket drained", *routine(100), "error: the upload was rejected", EXIT]
    assert winner(log).line == 102
    assert winner(log, rules=team("bucket drained", "cause")).line == 1
    log = ["error: the upload was rejected", *CRASH, EXIT]
    assert winner(log).line == 4
    assert winner(log, rules=team("KeyError: 'size'", "harmless")).line == 1


def test_an_error_that_a_progress_bar_overwrote_is_found():
    found = winner([*routine(5), " 10%|#  |\rRuntimeError: the shard is empty\r 20%|## |", *routine(5)])
    assert (found.line, found.text) == (6, "RuntimeError: the shard is empty")


def test_each_failed_or_unfinished_step_gets_a_suspect():
    steps = [(routine(3), "success"), (CRASH, "failure"), (["ok", ""], "failure"), (routine(2), "running")]
    found = suspects_of_steps(*steps)
    assert found[0].text == CRASH[-1]
    assert sorted(suspect.section for suspect in found) == [1, 2, 3]
    assert [(s.line, s.text) for s in found if s.section == 2] == [(7, "ok")]
    assert [suspect.score for suspect in found] == sorted((s.score for s in found), reverse=True)


@pytest.mark.parametrize("result", ["failure", "unknown"])
def test_a_log_with_no_text_falls_back_to_its_last_line(result):
    assert [(s.line, s.text, s.lines) for s in suspects_of(["", ""], result)] == [(2, "", (2, 2))]


def test_a_step_that_passed_gives_only_real_errors_and_they_come_last():
    shrugged = ["rm: cannot remove 'old': No such file or directory", "ERROR: no cache yet"]
    found = suspects_of_steps((shrugged, "success"), (CRASH, "success"), (["it broke", EXIT], "failure"))
    assert [suspect.section for suspect in found] == [2, 1]
    assert suspects_of(shrugged, "success") == []


def test_in_a_step_that_passed_only_the_blocks_of_real_errors_are_judged():
    lines = [*(f"could not reach mirror {n}" for n in range(20)), *CRASH]
    judged = {}
    for result in ("failure", "success"):
        with patch.object(Judge, "preferences", autospec=True, side_effect=Judge.preferences) as spy:
            assert winner(lines, result).text == CRASH[-1]
        judged[result] = spy.call_count
    assert judged == {"failure": 21, "success": 1}


def test_a_lone_complaint_in_a_running_step_is_not_yet_believed():
    log = [*routine(5), "rm: cannot remove 'old': No such file or directory"]
    assert winner(log, "running").score < 0.5 < winner(log, "failure").score


def test_a_second_decisive_fault_is_shown_too():
    log = ["cp: error writing 'ckpt': No space left on device", *routine(40), *CRASH[:2]]
    found = suspects_of([*log, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"])
    assert sorted(suspect.line for suspect in found) == [1, 44]


def test_why_gives_the_reasons_with_their_points():
    why = winner([*routine(20), *CRASH]).why
    assert why[0].startswith("it belongs to a Python traceback (+")
    assert len(why) > 2


def test_the_model_was_trained_on_the_features_of_today():
    state, sections = read_steps((CRASH, "failure"))
    candidates = find_candidates(
        list(runs(state.buffer)), sections, Knowledge(builtin_rules(), {}, frozenset())
    )
    model, names = builtin_model(), walks(candidates.table, candidates.traits, 1)[0].steps.names
    assert tuple(model.line.by_name) == candidates.features.names
    assert tuple(model.above.by_name) == tuple(model.below.by_name) == names


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("injected-faults/queue.console.log", "ValueError: bad sample"),
        ("injected-faults/queue.workerlog.1", "ValueError: bad sample"),
        ("injected-faults/nan.console.log", "LossNan"),
        ("injected-faults/shape.console.log", "In operator matmul"),
        ("injected-faults/missing.console.log", "FileNotFoundError"),
        ("injected-faults/segv.console.log", "code -11"),
        ("injected-faults/abort.console.log", "code -6"),
        ("workerlogs/blocking_queue.workerlog.0", "caught KeyError"),
        ("workerlogs/sigterm_cause.workerlog.1", "NotImplementedError"),
        ("workerlogs/sigterm_victim.workerlog.0", "Termination signal"),
    ],
)
def test_real_paddle_logs(shared, name, said):
    state, sections = corpus.read((shared / "corpus" / "paddle" / name).read_bytes())
    assert said in reader.ranked(state, sections, builtin_rules(), frozenset())[0].text
