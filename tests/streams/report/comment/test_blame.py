import pytest
from msgspec.structs import replace

from firstfault.core.events.effects import Comment, Wanted
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Run
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import find_jobs
from firstfault.streams.report.summary.json import job_json
from tests.support.blame import BOOM, NETWORK, Repository, commit, fault
from tests.support.runners import REPO, import_log, pipeline_rig


@pytest.fixture
def repo():
    return Repository()


def test_the_first_version_already_says_that_it_is_unrelated_and_why(repo):
    flaked = repo.flake(1)
    failed = repo.job(repo.run(2), BOOM)
    [comment] = repo.comments(2)
    headline, answer, *_ = comment.split("\n\n")
    assert headline == "### ⚠️ Unrelated to this change: Exception in `test`"
    assert answer.startswith("**A known flake.**")
    assert flaked.job.url in answer
    assert answer.endswith("Rerun the failed jobs.")
    [evidence, _] = job_json(repo.newest(failed))["findings"][0]["evidence"]
    assert (evidence["kind"], evidence["url"]) == ("known_flake", flaked.job.url)


def test_unknown_is_shown_as_a_failure_and_before_what_is_excused(repo):
    repo.flake(1)
    run = repo.run(2)
    repo.job(run, BOOM, name="a")
    repo.job(run, fault("real"), name="b")
    headline, answer, *_ = repo.comments(2)[-1].split("\n\n")
    assert headline.startswith("### ❌ 2 separate failures")
    assert answer.startswith("**This change is not ruled out.**")
    assert "**A known flake.**" in repo.comments(2)[-1]


def test_a_failed_job_without_findings_or_a_running_one_tempers_the_headline(repo):
    repo.flake(1)
    run = repo.run(2)
    repo.job(run, BOOM)
    repo.job(run, name="other", result="running", settled=False)
    assert repo.comments(2)[-1].startswith("### ⏳ So far unrelated")
    repo.job(run, name="other", result="failure")
    assert repo.comments(2)[-1].startswith("### ❌")


def test_one_error_is_excused_only_if_it_is_excused_in_every_job(repo):
    repo.job(repo.run(), BOOM, name="a")
    run = repo.run(2)
    repo.job(run, BOOM, name="a")
    repo.job(run, BOOM, name="b")
    assert repo.comments(2)[-1].startswith("### ❌ Exception in 2 jobs\n\n**This change is not ruled out.**")


def test_a_rerun_is_advised_until_one_has_failed_in_the_same_way(repo):
    failed = repo.job(repo.run(1), NETWORK)
    assert "Rerun the failed jobs first." in repo.comments(1)[-1]
    repo.rerun(failed, NETWORK)
    assert "Rerun the" not in repo.comments(1)[-1]
    assert "[failed in the same way]" in repo.comments(1)[-1]


def test_the_green_comment_says_what_the_rerun_showed_until_the_next_push(repo):
    repo.flake(1)
    assert repo.comments(1)[-1].startswith("### ✅ The job passed\n\n🔁 `unit` failed in attempt 1")
    assert "That failure was flaky." in repo.comments(1)[-1]
    repo.job(repo.run(1, push=1))
    assert "🔁" not in repo.comments(1)[-1]


def test_it_speaks_chinese():
    repo = Repository('[report]\nlanguages = ["zh"]')
    repo.flake(1)
    repo.fail(2)
    assert "同一提交重跑后[通过]" in repo.comments(1)[-1]
    assert repo.comments(2)[-1].startswith("### ⚠️ 与本次改动无关：")
    assert "**已知的偶发失败。**" in repo.comments(2)[-1]


def test_a_changed_path_stays_text(repo):
    repo.change(1, ["@team <b>`[x](y)/loader.py"])
    repo.fail(1, fault(text="loader.py:3: error"))
    assert "`@team <b>'[x](y)/loader.py`" in repo.comments(1)[-1]


def test_the_cascade_is_told_to_rerun_turns_green_and_is_then_a_known_flake(shared):
    rig = pipeline_rig()
    [found] = find_jobs([str(shared / "scenarios" / "cascade")], Run(REPO, "1"))

    def open_and_fail(pr, path):
        change = {"state": "open", "author": "author-a", "head": commit(pr), "base": "main"}
        rig.send(PullRequestChanged(at=rig.now, repo=REPO, pr=pr, paths=(path,), **change))
        job = replace(found.job, run=Run(REPO, str(pr), workflow="Models", sha=commit(pr), pr=pr))
        for event in job_events(found, origin="live", at=rig.now):
            times = {name: None for name in ("started_at", "finished_at") if hasattr(event, name)}
            rig.send(replace(event, job=job, at=rig.now, trusted=True, **times))
        rig.wait(600)
        return job

    def comment():
        return [w.effect for w in rig.all(Wanted) if isinstance(w.effect, Comment)][-1].bodies[0]

    job = open_and_fail(1, "benchmarks/config/new_model.yaml")
    findings = [finding for finding in rig.last(Verdict).findings if finding.role != "forgiven"]
    assert [(f.role, f.blame) for f in findings] == [
        ("root_cause", "unknown"),
        *[("knock_on", "unknown")] * 2,
    ]
    assert comment().startswith("### ❌ DataLoader crash")
    assert "Rerun the failed jobs first." in comment()

    again = replace(job, id="2", run=replace(job.run, attempt=2))
    import_log(rig, again, "fine\n", origin="live", trusted=True, result="success")
    assert comment().startswith("### ✅")
    assert "on a rerun of the same commit" in comment()

    open_and_fail(2, "src/tokenizer.py")
    assert comment().startswith("### ⚠️ Unrelated to this change: DataLoader crash")
    assert "**A known flake.**" in comment()
    assert "pull request 1" in comment()


@pytest.mark.parametrize(
    ("category", "english", "chinese"),
    [
        ("network", "Network error in `install`", "`install`：网络错误"),
        ("lint", "Lint error in `install`", "`install`：代码风格问题"),
        ("workflow_config", "Workflow configuration error in `install`", "`install`：流水线配置错误"),
    ],
)
def test_a_headline_names_a_fault_and_not_a_topic(category, english, chinese):
    repo = Repository('[report]\nlanguages = ["en", "zh"]')
    repo.fail(1, fault(category=category, step="install"))
    headlines = [line for line in repo.comments(1)[-1].splitlines() if line.startswith("###")]
    assert headlines == [f"### ❌ {english}", f"### ❌ {chinese}"]


def test_a_pass_that_was_another_legs_is_taken_back(repo):
    run = repo.run(1)
    repo.job(run, BOOM)
    again = replace(run, attempt=2)
    repo.send(replace(repo.verdict(again), job_key="other leg"))
    assert "failed in attempt 1" in repo.comments(1)[-1]
    repo.job(again, fault("other"))
    assert "failed in attempt 1" not in repo.comments(1)[-1]
