from collections import Counter

import pytest

from benchmarks.bisection import KINDS, history
from firstfault.core.bisection import Commit, Drift, Probe, ProbeFault
from firstfault.streams.history.bisection_wording import conclusion
from firstfault.streams.incidents.bisection.commits import CommitRange
from firstfault.streams.incidents.bisection.ends import Next
from firstfault.streams.incidents.bisection.search import search

LINE = CommitRange("0", [Commit(str(n), (str(n - 1),)) for n in range(1, 21)])


def searched(run, budget=100, kpi=""):
    probes = []
    while isinstance(step := search(LINE, probes, budget, kpi), Next):
        probes.append(Probe(sha=step.sha, **run(int(step.sha))))
    return step


def failing(key, *values):
    return {"faults": (ProbeFault(key, key, values),)}


def drifting(step=None, value=""):
    return {"passed": True, "reached": (1, 100), "drift": Drift((1, step), value) if step else None}


@pytest.mark.parametrize("kind", KINDS)
def test_confirms_the_culprit_and_nobody_else(kind):
    for seed in range(10):
        story, hidden = history(seed, kind), history(seed, kind, "hidden")
        answer = story.searched()
        assert (answer.ending, answer.culprit) == ("confirmed", story.culprit)
        assert hidden.culprit in hidden.searched().suspects
        assert history(seed, kind, "environment").searched().suspects == ()


def test_a_culprit_behind_commits_that_do_not_run_is_not_confirmed():
    answer = searched(lambda n: failing("new") if n >= 9 else failing("old") if n >= 7 else {"passed": True})
    assert (answer.ending, answer.suspects, answer.culprit) == ("ambiguous", ("7", "8", "9"), None)


def test_the_commit_that_mended_an_earlier_crash_is_not_blamed_for_the_next():
    assert searched(lambda n: failing("new" if n >= 9 else "old")).ending == "cannot_run"


def test_the_same_error_with_far_other_numbers_is_another_failure():
    def run(n):
        return failing("close", 0.5) if n >= 15 else failing("close", 900) if 8 < n < 12 else {"passed": True}

    assert searched(run).culprit == "15"


def test_a_drift_that_was_reverted_is_passed_over():
    answer = searched(
        lambda n: drifting(5, "a") if n >= 17 else drifting(5, "b") if 3 < n < 14 else drifting()
    )
    assert (answer.ending, answer.culprit) == ("confirmed", "17")


def test_an_earlier_commit_that_drifts_at_a_later_step_is_not_that_difference():
    assert (
        searched(lambda n: drifting(5) if n >= 17 else drifting(50) if n > 3 else drifting()).culprit == "17"
    )


def test_of_two_drifts_at_one_step_both_are_named():
    answer = searched(lambda n: drifting(5, "a") if n >= 17 else drifting(5, "b") if n > 3 else drifting())
    assert (answer.ending, answer.culprit, answer.moved_again) == ("confirmed", "4", "17")


def test_a_commit_that_unseeds_the_training_is_found():
    values = iter(range(100))
    assert searched(lambda n: drifting(1, str(next(values))) if n >= 6 else drifting()).culprit == "6"


@pytest.mark.parametrize("shown", [failing("new"), drifting(5)], ids=["failure", "drift"])
def test_a_flake_that_looks_steady_at_first_blames_no_later_commit(shown):
    runs = Counter()

    def run(n):
        runs[n] += 1
        return shown if n >= 13 or (n >= 6 and runs[n] > 3) else drifting()

    assert searched(run).culprit == "6"


def test_losses_that_were_never_read_are_not_called_alike():
    assert "losses were not compared" in conclusion(searched(lambda n: {"passed": True})).en
    assert "no difference in a failure or the losses" in conclusion(searched(lambda n: drifting())).en


def test_a_kpi_that_crept_has_no_culprit():
    assert searched(lambda n: {"passed": True, "kpis": {"time": 1 + n / 100}}).ending == "unconfirmed"


def test_an_improvement_is_searched_only_when_its_kpi_is_named():
    def run(n):
        return {"passed": True, "kpis": {"time": 1.0 if n >= 6 else 2.0}}

    assert searched(run).ending == "no_difference"
    assert searched(run, kpi="time").culprit == "6"


@pytest.mark.parametrize("budget", range(3, 10))
def test_a_spent_budget_confirms_nothing(budget):
    answer = searched(lambda n: failing("new") if n >= 9 else {"passed": True}, budget)
    assert (answer.ending, answer.probes) == ("unconfirmed", budget)
    assert "9" in answer.suspects


def test_a_failure_that_the_bad_end_showed_once_is_not_the_difference():
    accidents = [failing("network")]

    def run(n):
        return accidents.pop() if n == 20 and accidents else drifting(5) if n >= 9 else drifting()

    assert searched(run).culprit == "9"


@pytest.mark.parametrize("kind", ["exception", "drift", "flaky"])
def test_a_good_end_that_is_bad_too_clears_the_code(kind):
    assert history(0, kind, "environment").searched().ending == "not_in_code"
