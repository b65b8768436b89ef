import json
import sys

import httpx
import pytest

from firstfault.core.errors import InputError
from firstfault.core.times import start_of
from tests.support.commands import eventually, firstfault
from tests.support.flakes import case, failure, suite
from tests.support.servers import Server

REPO = "example/models"
SUITE = """
import os

class TestNet:
    def test_connects(self):
        assert os.environ["LUCKY"] == "yes", "no route with " + os.environ["DEPLOY_TOKEN"]

def test_broken():
    assert 1 + 1 == 3
"""
FLAKY = "test_it.py::TestNet::test_connects"


def test_analyze_reads_a_report_as_a_job(tmp_path):
    (tmp_path / "unit.xml").write_text(suite(case("ok"), case("adds", failure())))
    (job,) = json.loads(firstfault("analyze", "unit.xml", "--format", "json", cwd=tmp_path).stdout)["jobs"]
    assert (job["name"], job["source"], job["result"], job["settled"]) == (
        "unit",
        "unit.xml",
        "failure",
        True,
    )
    assert job["failed_tests"] == ["a.Sum.adds"]
    assert [(f["category"], f["line"], f["text"]) for f in job["findings"]] == [
        ("test_failure", 3, "expected 1, got 2")
    ]


def test_a_test_that_passes_on_a_rerun_is_listed(tmp_path, request, github):
    github.contents.put("CODEOWNERS", "test_*.py @example/ml")
    server = Server(tmp_path / "server", f'[github]\napi_url = "{github.url}"', github.environ)
    assert firstfault("backfill", "--repo", REPO, env=github.environ, cwd=server.folder).returncode == 0
    server.start()
    request.addfinalizer(server.kill)
    where = ["--server", server.ready().url, "--repo", REPO]
    job = [*where, "--run", "1", "--sha", "a" * 40, "--job", "unit"]
    (tmp_path / "test_it.py").write_text(SUITE)
    (tmp_path / "stale.xml").write_text(suite(case("stale", failure())))
    env = {"FIRSTFAULT_SPOOL": str(tmp_path / "spool"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env |= {"LUCKY": "no", "DEPLOY_TOKEN": "correct-horse-battery"}
    command = [sys.executable, "-m", "pytest", "--junitxml", "report.xml"]
    assert firstfault("run", *job, "--junit", "*.xml", "--", *command, env=env, cwd=tmp_path).returncode == 1
    firstfault("flush", "--server", server.url, env=env)
    (first,) = server.settled_jobs(REPO, "1")
    assert first["failed_tests"] == [FLAKY, "test_it.py::test_broken"]
    assert "correct-horse" not in json.dumps(first)

    cases = case("test_connects", classname="test_it.TestNet"), case("test_broken", failure(), "test_it")
    (tmp_path / "report.xml").write_text(suite(*cases, name="pytest"))
    assert firstfault("ingest", *job, "--attempt", "2", tmp_path / "report.xml").returncode == 0
    address = f"{server.url}/api/v1/flaky"
    eventually(lambda: httpx.get(address, params={"repo": REPO}, timeout=60).json()["flaky"], "the flake")
    (listed,) = json.loads(firstfault("flaky", *where, "--format", "json").stdout)["flaky"]
    assert (listed["name"], listed["flakes"], listed["runs"], listed["jobs"]) == (FLAKY, 1, 2, ["unit"])
    row = firstfault("flaky", *where).stdout.splitlines()[1].split()
    assert (*row[:3], *row[-2:]) == ("50.00%", "9.45%-90.55%", "1/2", FLAKY, "[@example/ml]")
    assert firstfault("flaky", *where, "--since", "2099-01-01").stdout.startswith("No flaky tests")
    for query in ({"kind": "job"}, {"since": "yesterday"}):
        assert httpx.get(address, params={"repo": REPO, **query}).status_code == 400


def test_since_is_an_age_or_a_moment():
    moments = ("2d", "1970-01-03", "1970-01-03T08:00+08:00")
    assert {start_of(text, 4 * 86400, "--since") for text in moments} == {2 * 86400}
    with pytest.raises(InputError, match="--since must be like"):
        start_of("01/02/2026", 0, "--since")
