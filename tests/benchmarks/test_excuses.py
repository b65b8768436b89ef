import random

from benchmarks.excuses.__main__ import trials


def test_real_ruff_on_a_broken_base_branch_gets_an_excuse_only_for_harmless_changes(tmp_path):
    played = list(trials("ruff", "broken", random.Random(1), tmp_path))
    assert {trial.excused for trial in played if trial.regression} == {False}
    assert [trial.why for trial in played if trial.excused].count("base_fails") >= 4
