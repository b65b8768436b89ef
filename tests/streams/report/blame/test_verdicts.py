from random import Random

import pytest
from msgspec.structs import replace

from firstfault.core.events.blame import VERSION_STEP, BlameJudged, is_blamed
from firstfault.core.events.effects import Wanted
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import Verdict
from tests.support.blame import BOOM, DAY, Repository, fault


def test_a_verdict_comes_again_whole_and_once_with_a_higher_version(repo):
    failed = repo.verdict(repo.run(1), BOOM)
    repo.send(failed, failed)
    [blamed] = filter(is_blamed, repo.all(Verdict))
    assert failed.version < blamed.version < failed.version + VERSION_STEP
    assert replace(blamed, version=failed.version, findings=failed.findings) == failed


def test_blame_is_revised_when_the_base_branchs_run_ends_later(repo):
    repo.job(repo.run())
    base = repo.verdict(repo.run(), BOOM)
    failed = repo.job(repo.run(1), BOOM)
    assert repo.blame(failed) == ("this_change", "new")
    repo.send(base)
    assert repo.blame(failed) == ("broken_on_base", "base_fails")
    assert "Already broken on the base branch" in repo.comments(1)[-1]


def test_an_excuse_is_withdrawn_when_the_changed_files_arrive(repo):
    repo.flake(1)
    failed = repo.job(repo.run(2), BOOM)
    repo.change(2, ["src/loader.py"])
    assert repo.blame(failed) == ("this_change", "changed_file", "flake_rate")


def test_evidence_goes_when_a_newer_diagnosis_withdraws_it(repo):
    flaked = repo.flake(1)
    failed = repo.job(repo.run(2), BOOM)
    repo.send(replace(flaked, version=flaked.version + VERSION_STEP, findings=(fault("other"),)), flaked)
    assert repo.blame(failed) == ("unknown", "no_history")


def test_a_job_counts_once_however_many_versions_arrive(repo):
    flaked = repo.flake(1)
    repo.send(*(replace(flaked, version=flaked.version + n * VERSION_STEP) for n in (3, 1, 2)))
    evidence = repo.newest(repo.job(repo.run(2), BOOM)).findings[0].evidence
    assert "once" in evidence[0].says.en
    assert "1 of this job's last 2 runs" in evidence[1].says.en


@pytest.mark.parametrize("seed", range(12))
def test_any_order_and_any_repeats_end_in_the_same_blame_and_comments(repo, seed):
    repo.job(repo.run())
    for pr in (1, 2):
        repo.change(pr)
    repo.flake(1)
    failed = repo.job(repo.run(2), BOOM)
    inputs = [
        e for e in repo.all(Verdict | PullRequestChanged) if not isinstance(e, Verdict) or not is_blamed(e)
    ]
    other = Repository()
    other.now = repo.now
    for event in Random(seed).sample(inputs * 2, 2 * len(inputs)):
        other.send(event)
    assert other.newest(failed).findings == repo.newest(failed).findings
    assert [other.comments(pr)[-1] for pr in (1, 2)] == [repo.comments(pr)[-1] for pr in (1, 2)]


def test_imported_history_is_evidence_and_notifies_nobody(repo):
    old = repo.verdict(repo.run(1), BOOM, origin="import")
    failed = repo.job(repo.run(2), BOOM)
    notices = len(repo.all(Wanted))
    repo.send(old)
    repo.rerun(old, origin="import")
    assert repo.blame(failed)[0] == "flaky"
    assert len(repo.all(Wanted)) == notices


def scores(repo, verdict):
    return [(c.blame, c.outcome, c.right) for c in repo.all(BlameJudged) if c.job_key == verdict.job_key]


def test_a_rerun_scores_a_prediction_once(repo):
    unknown = repo.flake(1)
    right = repo.flake(2)
    wrong = repo.job(repo.run(3), BOOM)
    repo.rerun(repo.rerun(wrong, BOOM), BOOM)
    assert scores(repo, unknown) == []
    assert scores(repo, right) == [("flaky", "rerun_passed", True)]
    assert scores(repo, wrong) == [("flaky", "rerun_failed", False)]
    score = repo.all(BlameJudged)[0]
    assert (score.finding, score.category, score.rule, score.signature, score.analysis) == (
        BOOM.id,
        "exception",
        "exception.raised",
        "boom",
        "rules 1",
    )


def test_a_passing_rerun_refutes_an_accusation(repo):
    repo.job(repo.run())
    assert scores(repo, repo.flake(1)) == [("this_change", "rerun_passed", False)]


def test_an_excuse_is_refuted_when_the_merge_breaks_the_base_branch(repo):
    repo.flake(1)
    repo.job(repo.run())
    failed = repo.job(repo.run(2), BOOM)
    repo.wait(2 * DAY)
    repo.change(2, state="merged")
    repo.job(repo.run(), BOOM)
    assert scores(repo, failed) == [("flaky", "base_broke", False)]
    assert repo.blame(failed) == ("this_change", "base_broke")


def test_state_stays_bounded_and_expires(repo):
    random = Random(1)
    names = [random.randbytes(60).hex() for _ in range(3000)]
    repo.change(1, [f"src/{name}/{name}.py" for name in names])
    wide = [fault(f"wide {n}", file=f"{names[n]}.py", certain=True) for n in range(50)]
    tests = tuple(f"tests/test_wide.py::test_{name}" for name in names[:1000])
    assert repo.fail(1, *wide, failed_tests=tests)[0] in ("unknown", "this_change")
    repo.wait(50 * DAY)
    kept = [name for name, rows in repo.stages[0][1]._rows.items() if rows and name.startswith("blame")]
    assert kept == []


def test_files_that_arrive_late_revise_every_failure_of_a_large_run(repo):
    repo.job(repo.run(), BOOM)
    run = repo.run(7)
    first = repo.job(run, BOOM)
    assert repo.blame(first)[0] == "broken_on_base"
    repo.in_batches(
        [repo.verdict(run, fault(f"e{n}", file="x" * 190 + ".py"), name=f"{n}") for n in range(300)]
    )
    repo.change(7, ["src/loader.py"])
    assert "changed_file" in repo.blame(first)


def test_a_change_with_very_many_files_still_touches_each(repo):
    repo.job(repo.run(), BOOM)
    repo.change(7, [*(f"docs/{n:040}.md" for n in range(2900)), "src/loader.py"])
    assert "changed_file" in repo.fail(7)
