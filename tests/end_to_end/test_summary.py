"""The run page, the API, the comment and the terminal say the same about a run, and it is true."""

import json
import shutil

import httpx
import pytest

from tests.support.changes import FAILURE, HEAD, PATCH
from tests.support.commands import eventually, firstfault
from tests.support.runners import TRACEBACK
from tests.support.servers import Server

REPO = "example/models"
ON_MAIN = "10"
CHARTS = "all => all.map(chart => Object.fromEntries(chart.data.map(trace => [trace.name, trace.y])))"


class Ci(Server):
    def send(self, command, run, *arguments):
        where = ["--server", self.url, "--repo", REPO, "--run", run]
        where += ["--branch", "main", "--sha", "b" * 40] if run == ON_MAIN else ["--pr", "7", "--sha", HEAD]
        return firstfault(command, *where, *arguments, env={"FIRSTFAULT_SPOOL": str(self.folder / "spool")})

    def job(self, run, name, output, status, *flags):
        script = f'printf %s "$0"; exit {status}'
        assert (
            self.send("run", run, "--job", name, *flags, "--", "sh", "-c", script, output).returncode
            == status
        )

    def answer(self, run):
        return httpx.get(f"{self.url}/api/v1/jobs?repo={REPO}&run={run}", timeout=60).json()

    def show(self, tab, run):
        tab.goto(f"{self.url}/run?repo={REPO}&run={run}")
        return tab.locator("#summary h2").all_inner_texts()


@pytest.fixture(scope="module")
def ci(tmp_path_factory):
    server = Ci(tmp_path_factory.mktemp("server"))
    try:
        yield server.start().ready()
    finally:
        server.kill()


def rerun_one_of_two(ci, run, ids):
    for name, status, attempt in (("unit", 1, 1), ("lint", 1, 1), ("unit", 0, 2)):
        known_by = ("--job-id", f"{len(name + run)}{ord(name[0])}{attempt}") if ids else ()
        ci.job(run, name, TRACEBACK * status, status, "--attempt", str(attempt), *known_by)
    eventually(lambda: any(job["attempt"] == 2 and job["settled"] for job in ci.jobs(REPO, run)), "the rerun")
    return ci.settled_jobs(REPO, run, 2)


@pytest.mark.parametrize(("run", "ids"), [("1", False), ("2", True)])
def test_a_job_that_was_not_rerun_keeps_the_run_failed(ci, tab, run, ids):
    jobs = rerun_one_of_two(ci, run, ids)
    assert [(j["name"], j["attempt"], j["result"]) for j in jobs] == [
        ("lint", 1, "failure"),
        ("unit", 2, "success"),
    ]
    summary = ci.answer(run)["summary"]
    assert (summary["standing"], summary["headlines"]) == ("failed", ["Exception in `lint`"])
    assert ci.show(tab, run) == ["Exception in lint"]
    assert "attempt 1, not rerun" in tab.inner_text(".cause")
    assert "unit attempt 1" in tab.inner_text("#earlier")
    tab.locator(".cause").get_by_role("link", name="line 6").click()
    assert "KeyError" in tab.inner_text(".fault")


def test_a_run_opened_from_the_overview_moves_on_with_its_rerun(ci, tab):
    ci.job("3", "fetch", "curl: (6) Could not resolve host: mirror.example\n", 6)
    eventually(lambda: ci.settled_jobs(REPO, "3")[0]["findings"][0]["evidence"], "the blame")
    tab.goto(f"{ci.url}/?repo={REPO}")
    tab.get_by_role("link", name="#3").first.click()
    assert "Rerun the failed jobs" in tab.inner_text(".cause")
    ci.job("3", "fetch", "done\n", 0, "--attempt", "2")
    eventually(lambda: ci.jobs(REPO, "3")[0]["result"] == "success", "the rerun")
    tab.reload()
    assert tab.inner_text("#summary h2") == "The job passed"
    assert "Rerun" not in tab.inner_text("main")

    tab.get_by_role("link", name="Attempt 1", exact=True).click()
    assert "fetch passed in attempt 2" in tab.inner_text("#outdated")
    assert "Could not resolve host" in tab.inner_text(".cause")
    assert "Rerun" not in tab.inner_text("main")


def test_the_page_and_the_api_show_the_changed_lines(ci, tab):
    change = {"type": "pull_request", "at": "2026-01-01T00:00:00Z", "state": "open", "author": "author-a"}
    change |= {"head": HEAD, "base": "main", "paths": ["nets/train.py"], "patches": {"nets/train.py": PATCH}}
    report = {"repo": REPO, "pr": 7, "events": [change]}
    httpx.post(f"{ci.url}/api/v1/pull-requests", json=report, timeout=60).raise_for_status()
    ci.job("9", "train", FAILURE, 1)
    ci.settled_jobs(REPO, "9")
    (changed,) = ci.answer("9")["summary"]["changed_lines"]
    assert (changed["file"], changed["line"], changed["certain"]) == ("nets/train.py", 17, True)
    ci.show(tab, "9")
    assert "It involves nets/train.py:17" in tab.inner_text(".cause")
    assert tab.inner_text(".diff .good") == '+   17      width = config["hidden_size"]  ◀'


def test_the_page_and_the_api_name_the_one_new_failure_and_its_command(ci, tab):
    def pytest_log(*names):
        lines = [f"FAILED tests/test_io.py::test_{name} - KeyError: '{name}'\n" for name in names]
        return f"=== short test summary info ===\n{''.join(lines)}=== {len(names)} failed in 0.3s ===\n"

    ci.job(ON_MAIN, "io", pytest_log("load", "save"), 1)
    ci.settled_jobs(REPO, ON_MAIN)
    ci.job("11", "io", pytest_log("load", "save", "seek"), 1)
    eventually(lambda: ci.settled_jobs(REPO, "11")[0]["findings"][0]["evidence"], "the blame")
    answer = ci.answer("11")
    (headline,), command = answer["summary"]["headlines"], answer["jobs"][0]["findings"][0]["reproduce"]
    assert headline == "1 new error; 2 others also fail on the base branch"
    assert ci.show(tab, "11") == [headline]
    assert "test_seek" in command
    assert tab.inner_text(".command") == command


CHECKER = """Starting loss check with log file: sft.log
Target Check Step: 2
Log Loss: 3.5
GT  Loss: 2.4
Check Failed!
"""


@pytest.mark.parametrize(
    ("run", "output", "says"),
    [("4", "step 1 loss 2.5\nstep 2 loss nan\n", "loss not finite"), ("5", CHECKER, "loss diverged")],
    ids=["nan", "diverged"],
)
def test_an_exit_status_of_0_forgives_no_loss(ci, tab, run, output, says):
    ci.job(run, "sft", output, 0)
    (job,) = ci.settled_jobs(REPO, run)
    assert (job["result"], job["findings"][0]["role"]) == ("success", "root_cause")
    assert ci.answer(run)["summary"]["standing"] == "failed"
    assert ci.show(tab, run) == [f"sft: {says}"]
    assert "its step passed" not in tab.inner_text("main")


def test_a_silent_failure_gives_its_exit_status_and_blames_no_retention(ci, tab):
    ci.job("6", "lint", "", 3)
    says = "The command exited with 3, and no line says why."
    assert [finding["cause"] for finding in ci.settled_jobs(REPO, "6")[0]["findings"]] == [says]
    ci.show(tab, "6")
    assert says in tab.inner_text(".cause")
    assert tab.locator(".cause pre, .cause a[href^='/log']").count() == 0
    tab.get_by_role("link", name="whole job").click()
    assert tab.inner_text(".empty").split("\n")[0] == "The command printed nothing"
    assert says in tab.inner_text(".empty")


@pytest.mark.parametrize(("run", "name"), [("7", "Integration test (A100)"), ("8", "Zone 2 (A100)")])
def test_the_precision_scenario_leads_with_its_one_divergence_everywhere(
    ci, tab, shared, tmp_path, run, name
):
    folder = shutil.copytree(shared / "scenarios/precision", tmp_path / "run", copy_function=shutil.copyfile)
    listing = folder / "jobs.json"
    listing.write_text(listing.read_text().replace("Integration test (A100)", name))
    assert ci.send("ingest", run, folder).returncode == 0
    ci.settled_jobs(REPO, run, 3)

    headline, counts = f"`GLM4.5 lora` on `{name}`: loss diverged", "1 diverged, 19 drifted"
    summary = ci.answer(run)["summary"]
    assert (summary["headlines"], summary["losses"]) == (
        [headline],
        {"diverged": 1, "drift": 19, "identical": 1},
    )
    assert json.loads(firstfault("analyze", "--format", "json", folder).stdout)["summary"] == summary
    assert firstfault("analyze", "--format", "markdown", folder).stdout.startswith(f"### ❌ {headline}\n")
    assert firstfault("analyze", folder).stdout.endswith(f"{headline}\n{counts}\n")

    assert ci.show(tab, run) == [headline.replace("`", "")]
    for place in (tab.get_by_role("link", name=counts), tab.locator(".loss .chart")):
        box = place.bounding_box()
        assert box["y"] + box["height"] < tab.viewport_size["height"]
    assert tab.locator(".loss h3").all_inner_texts() == ["GLM4.5 lora diverged"]
    tab.get_by_role("link", name="Qwen3-30B-A3B").click()
    tab.locator(".loss .trace").nth(4).wait_for(state="attached")
    one_step, ten_steps, _ = tab.eval_on_selector_all(".chart", CHARTS)
    assert (one_step["This run"][-1], one_step["Baseline"]) == (6.752, [7.228])
    assert (len(ten_steps["Baseline"]), ten_steps["Baseline"][-1]) == (10, 10.526861)
    assert tab.locator(".loss").first.locator(".point").count() == 11  # so the baseline's one value is drawn
