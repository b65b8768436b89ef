"""What else changed: from the logs of a pass and of a failure to the comment, the JSON and the incident."""

from itertools import count

import pytest

from firstfault.core.events.verdicts import Verdict
from firstfault.core.incidents import INCIDENTS
from firstfault.core.settings.root import parse_settings
from firstfault.streams import topology
from firstfault.streams.diagnose.rules.ruleset import builtin_rules
from firstfault.streams.incidents.wording import PageWriter
from firstfault.streams.report.summary.json import job_json
from tests.support.commands import firstfault
from tests.support.gates import DRIFTED, OLD, PullRequest, proposal, training
from tests.support.rig import Rig
from tests.support.runners import TRACEBACK, Command, import_log, make_job

SETTINGS = parse_settings("", "firstfault.toml")
CHANGE = "transformers 5.26.1 → 5.27.0"
RUNS = count(500)


def installed(*packages):
    return f"Successfully installed {' '.join(packages)}\n"


BEFORE, AFTER = installed("six-1.0", "transformers-5.26.1"), installed("idna-3.0", "transformers-5.27.0")


@pytest.fixture
def rig():
    stages = topology.report_stage(SETTINGS), topology.incident_stage(SETTINGS)
    return Rig(topology.diagnose_stage(SETTINGS, builtin_rules), *stages)


def ran(rig, text, result="success", *, name="sft", pr=None, branch="main", trusted=True, **report):
    rig.wait(600)
    run = str(next(RUNS))
    about = {"run": run, "sha": run * 10, "pr": pr, "branch": branch, "hardware": "A100"}
    job = make_job(name, **about, url=f"https://ci.example/{run}")
    import_log(rig, job, text, origin="live", trusted=trusted, result=result, **report)
    return [verdict for verdict in rig.all(Verdict) if verdict.job.run.id == run][-1]


def changes(rig, text=AFTER, **fields):
    return str(ran(rig, text + TRACEBACK, "failure", **fields).version_changes or "")


def test_the_comment_and_the_json_show_it_and_the_blame_stays(rig):
    passed, pr = ran(rig, BEFORE), PullRequest(rig)
    pr.log([], after=AFTER + TRACEBACK, result="failure")
    assert (
        f"Also changed since `sft` last passed: `{CHANGE}`. [That pass]({passed.job.url})" in pr.comments[-1]
    )
    job = job_json(rig.last(Verdict))
    change = {"name": "transformers", "before": "5.26.1", "after": "5.27.0"}
    assert job["version_changes"] == {"changes": [change], "count": 1, "url": passed.job.url}
    assert job["findings"][0]["blame"] == "this_change"


def test_it_is_shown_while_the_job_runs(rig):
    ran(rig, BEFORE)
    pr = PullRequest(rig)
    Command(rig, pr.job(), "train").print(AFTER + TRACEBACK).exit(1)
    assert CHANGE in pr.comments[-1]


def test_a_drift_in_a_passing_job_opens_an_incident_with_it_and_teaches_nothing(rig):
    rig.send(proposal(rig, OLD))
    ran(rig, BEFORE + training(OLD))
    assert [str(ran(rig, AFTER + training(DRIFTED)).version_changes) for _ in range(2)] == [CHANGE] * 2
    [(_, incident)] = INCIDENTS.scan(rig.tables)
    assert f"Also changed: {CHANGE}" in PageWriter(SETTINGS).page(incident).text


@pytest.mark.parametrize(
    "other",
    [{"trusted": False}, {"pr": 9}, {"branch": "topic"}, {"name": "lint"}, {"result": "failure"}],
    ids=["a runner's", "a pull request's", "a side branch's", "another job's", "a failure"],
)
def test_only_the_jobs_own_trusted_passes_teach(rig, other):
    ran(rig, BEFORE)
    ran(rig, AFTER, **other)
    assert changes(rig) == CHANGE
    ran(rig, AFTER)
    assert changes(rig) == ""


def test_what_one_log_does_not_show_is_no_change(rig):
    ran(rig, installed("numpy-2.1", "six-1.0") + installed("numpy-1.26"))
    assert changes(rig, installed("numpy-2.1", "idna-3.0")) == ""
    assert changes(rig, "") == ""


def test_a_late_log_is_compared_with_the_pass_before_it(rig):
    ran(rig, BEFORE)
    ended = rig.now + 60
    ran(rig, AFTER)
    assert changes(rig, finished_at=ended) == CHANGE


def test_the_largest_changes_are_listed_and_all_are_counted(rig):
    def log(driver, torch, patch):
        smi = f"| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: 12.4 |\n"
        return installed(*(f"lib{n}-1.0.{patch}" for n in range(20)), f"torch-{torch}") + smi

    ran(rig, log("550.1", "2.9.0", 0))
    said = changes(rig, log("550.2", "3.0.0", 1))
    assert said.startswith("NVIDIA driver 550.1 → 550.2, torch 2.9.0 → 3.0.0, lib0 1.0.0 → 1.0.1")
    assert said.endswith("(+12)")


def test_analyze_compares_with_a_passing_log(tmp_path):
    (tmp_path / "good.log").write_text(BEFORE)
    (tmp_path / "bad.log").write_text(AFTER + TRACEBACK)
    assert CHANGE in firstfault("analyze", "bad.log", "--passing", "good.log", cwd=tmp_path).stdout
