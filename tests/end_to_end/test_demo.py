"""The demo, with the last days of its month. One run serves all tests that look at it."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import httpx
import pytest
from litestar import Litestar, get

from firstfault.core.messages import Topic
from firstfault.core.settings.root import Settings
from firstfault.sinks.metrics import Metrics
from firstfault.transport.memory import MemoryTables
from tests.support.commands import clean_environment
from tests.support.crawler import crawl
from tests.support.http import serving
from tests.support.programs import ROOT

DEMO = [sys.executable, ROOT / "examples/demo.py"]
REPO = "example/synthetic-models"
# Three days have 2,000 pages, most of them alike. To open every one, set DEMO_DAYS; 30 is the whole month.
DAYS, MOST_ALIKE = (os.environ["DEMO_DAYS"], None) if "DEMO_DAYS" in os.environ else ("3", 2)
DEFAULT_PORT = Settings().server.port


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("demo")
    environment = clean_environment(COLUMNS="200", TMPDIR=str(scratch))
    with socket.socket() as squatter:
        with suppress(OSError):  # somebody else holds the port, which does as well
            squatter.bind(("127.0.0.1", DEFAULT_PORT))
            squatter.listen()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            [*DEMO, "--days", DAYS, "--stay"], env=environment, text=True, **pipes
        ) as process:
            try:
                said = ""
                while not (address := re.search(r"The pages are at (\S+)", said)):
                    line = process.stdout.readline()
                    assert line, said
                    said += line
                with httpx.Client(base_url=address[1], trust_env=False, timeout=60) as client:
                    yield SimpleNamespace(said=said, client=client)
                process.send_signal(signal.SIGINT)
                assert (process.communicate(timeout=60)[0], process.returncode) == ("", 0)
            finally:
                process.kill()


def ask(demo, path, **query):
    return demo.client.get(f"/api/v1/{path}", params={"repo": REPO, **query}).raise_for_status()


def test_it_shows_a_cause_its_knock_ons_and_a_green_rerun(demo):
    for said in ("DataLoader crash in sft", "2 later steps failed only because of this", "The job passed"):
        assert said in demo.said


def test_it_gives_the_address_of_the_live_run_which_has_loss_curves(demo):
    before_the_job = demo.said.partition("$ firstfault run")[0]
    page = demo.client.get(re.search(r"Watch it at (\S+)", before_the_job)[1]).raise_for_status().text
    assert "DataLoader crash" in page
    assert re.search(r'class="series-reference"[^>]*>Baseline<', page)


def test_it_takes_another_port_when_the_default_is_in_use(demo):
    assert demo.client.base_url.port != DEFAULT_PORT


def test_without_tokens_its_pages_answer_only_as_localhost(demo):
    assert demo.client.get("/incidents").status_code == 200
    for headers in ({"Host": "ci.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert demo.client.get("/incidents", headers=headers).status_code == 403


def test_no_event_of_the_history_is_refused(demo):
    counts = re.findall(r"^firstfault_dead_letters_total\{.*\} (\S+)", demo.client.get("/metrics").text, re.M)
    assert set(map(float, counts)) == {0}


def test_an_approved_change_becomes_the_baseline(demo):
    newest = ask(demo, "baselines/export", case="dpo", hardware="A100").text
    first = ask(demo, "baselines/export", case="dpo", hardware="A100", version=1).text
    last_loss, was = (float(text.split()[-1]) for text in (newest, first))
    assert last_loss == pytest.approx(was * 0.996)


def test_a_rerun_reveals_a_flake(demo):
    flaky = {one["name"] for one in ask(demo, "flaky", kind="test").json()["flaky"]}
    assert "tests/unit/test_tokenizer.py::test_vocabulary" in flaky


def test_an_author_disputes_an_analysis(demo):
    assert "the file server cut the vocabulary's download short" in ask(demo, "feedback/disputes").text


def test_one_incident_is_mitigated_and_one_awaits_an_answer(demo):
    incidents = ask(demo, "incidents").json()["incidents"]
    assert {("loss_diff", "mitigated"), ("exception", "open")} <= {
        (i["category"], i["status"]) for i in incidents
    }
    log = ask(demo, "oncall/log").text
    assert "oncall-" in log
    assert "driver upgrade" in log


def test_no_link_is_dead_and_every_incident_leads_to_its_jobs_logs_and_history(demo):
    pages, dead = crawl(demo.client, MOST_ALIKE)
    assert dead == {}
    kinds = {address: {link.partition("?")[0] for link in links} for address, links in pages.items()}
    assert {"/loss", "/kpi", "/test", "/pull-request", "/duty-log"} <= set().union(*kinds.values())
    leads = [found for address, found in kinds.items() if address.startswith("/incident/panel")]
    assert len(leads) >= len(ask(demo, "incidents", status="all").json()["incidents"]) > 0
    assert all({"/run", "/log"} <= found and found & {"/signature", "/loss", "/kpi"} for found in leads)


def test_without_a_terminal_it_ends_by_itself_and_keeps_its_data_for_the_next_time(tmp_path):
    def run(*options):
        environment = clean_environment(TMPDIR=str(tmp_path))
        done = subprocess.run([*DEMO, *options], env=environment, input="", capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert "The pages were at http://127.0.0.1:" in done.stdout
        return done.stdout

    first = run("--days", "1")
    again = run("--data", re.search(r"--data (\S+)", first)[1])
    assert "synthetic history" in first
    assert "synthetic history" not in again


@pytest.mark.parametrize(("each_time", "settles"), [(1, True), (0, False)])
def test_it_waits_for_as_long_as_events_are_processed(monkeypatch, each_time, settles):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from serving import PATIENCE_SECONDS, settle

    store = SimpleNamespace(role="store", topic=Topic.JOBS, problem=None, bytes=0, dead_letters=0, errors=0)
    store.events, store.lag = 0, 5
    metrics = Metrics(lambda: [store], MemoryTables())

    @get("/metrics", media_type="text/plain")
    async def progress() -> bytes:
        store.events, store.lag = store.events + each_time, store.lag - each_time
        return metrics.render()

    with serving(Litestar([progress], logging_config=None)) as url:
        assert settle(url, clock=count(step=0.9 * PATIENCE_SECONDS).__next__) == settles
    assert (store.lag == 0) == settles
