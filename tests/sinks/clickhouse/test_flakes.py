from itertools import chain

import pytest
from msgspec.structs import replace

from firstfault.core.events.test_results import JUnitResult
from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Repo, Step, Stream
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.sinks.clickhouse.flakes import worst_flakes
from tests.support.clickhouse_events import REPO, finding, write
from tests.support.clickhouse_servers import OLDER_ENGINE
from tests.support.flakes import EXAMPLES, ran, verdicts_of


@pytest.fixture
def clickhouse_settings(request, clickhouse_database):
    """The views are the same either way, so one test is enough for HTTP."""
    over_http = OLDER_ENGINE or getattr(request, "param", "") == "http"
    url = request.getfixturevalue("clickhouse_url") if over_http else ""
    return ClickHouseSettings(url=url, database=clickhouse_database)


def flakes(store, *jobs, kind="test", **window):
    events = [event for job in jobs for event in job]
    write(store, *events)
    write(store, *reversed(events))
    return {flake.name: flake for flake in worst_flakes(store, REPO, kind, **window)}


def test_only_a_failure_and_a_later_pass_of_one_job_on_one_commit_is_a_flake(store):
    found = flakes(
        store,
        *(ran(1, failed=["rerun"]), ran(1, 2)),
        *(ran(2), ran(2, run="nightly", failed=["passed first"])),
        ran(3, retried=["retried"]),
        *(ran(14, failed=["bare log"], result="unknown"), ran(14, 2)),
        *(ran(15, failed=["no known pass"]), ran(15, 2, result="unknown")),
        *(ran(4, failed=["fixed"]), ran(4, 2, failed=["fixed"]), ran(5)),
        *(ran(6, failed=["other leg"], name="gpu"), ran(6, name="cpu"), ran(6, 2, name="cpu")),
        *(ran(7, failed=["nameless leg"]), ran(7), ran(7, 2, failed=["nameless leg"]), ran(7, 2)),
        *(ran(8, failed=["leg still running"]), ran(8, 2), ran(8, 2, result="running", settled=False)),
        *(ran(9, failed=["merge"], pr=3), ran(9, run="push")),
        *(ran(10, failed=["cancelled"]), ran(10, 2, result="cancellation")),
        *(ran(11, failed=["maybe not run"]), ran(11, 2, failed=["maybe not passed"])),
        *(ran(12, failed=["knock-on"], knock_on_tests=("knock-on",)), ran(12, 2)),
        *(ran(13, failed=["withdrawn"], job_key="k"), ran(13, job_key="k", version=2), ran(13, 2)),
    )
    assert {name: flake.flakes for name, flake in found.items()} == {
        "rerun": 1,
        "retried": 1,
        "bare log": 1,
    }
    assert worst_flakes(store, Repo("acme/other"), "test") == []


@pytest.mark.parametrize("kind", ["test", "step", "signature"])
def test_the_store_finds_the_flakes_that_blame_and_incidents_do(store, kind):
    found = flakes(store, *map(verdicts_of, EXAMPLES), kind=kind)
    assert set(found) == {name for name, (is_flake, *_) in EXAMPLES.items() if is_flake}


def test_the_full_run_after_a_stop_makes_no_flake(store):
    def failed(commit, rule):
        return ran(commit, result="failure", findings=(finding(signature=rule, rule=rule),))

    jobs = failed(1, "stop.diverged"), ran(1, 2), failed(2, "other"), ran(2, 2)
    assert set(flakes(store, *jobs, kind="signature")) == {"other"}


def test_a_report_says_what_passed_even_in_a_job_that_failed(store):
    found = flakes(
        store,
        ran(1, report={"a": "failed", "broken": "failed", "skipped": "failed"}),
        ran(1, 2, report={"a": "passed", "broken": "failed", "skipped": "skipped"}),
        *(ran(2, report={"skipped": "failed"}), ran(2, 2, report={"skipped": "skipped"})),
        *(ran(3, attempt, report={"quarantined": "failed"}, result="success") for attempt in (1, 2)),
        ran(4, report={"a": "flaky"}),
        ran(5, report={"a": "skipped"}),
        ran(6, report={"a": "passed"}),
        ran(7),
    )
    assert list(found) == ["a"]
    # Four reports and a passing job without one; a third of a failed job and one retry.
    assert (found["a"].flakes, found["a"].runs, found["a"].seconds_lost) == (2, 5, 200 + 5)


def test_a_job_whose_reports_overlap_is_one_run_of_each_test(store):
    def with_upload(job, **outcomes):
        sent, verdict = job
        stream = Stream(f"a-{sent.stream.id}", "rank")
        uploaded = replace(sent, stream=stream, results=tuple(JUnitResult(*one) for one in outcomes.items()))
        streams = (*verdict.streams, StreamSummary(id=stream.id, kind="rank"))
        return sent, uploaded, replace(verdict, streams=streams)

    found = flakes(
        store,
        ran(1, report={"both": "flaky", "sent": "flaky", "uploaded": "flaky"}),
        *(
            with_upload(ran(n, report={"both": "passed", "sent": "passed"}), both="passed", uploaded="passed")
            for n in (2, 3, 4)
        ),
        ran(5, report={"both": "passed", "sent": "passed"}),
        with_upload(ran(6, report={"both": "passed"}), both="passed"),
    )
    assert {name: flake.runs for name, flake in found.items()} == {"both": 6, "sent": 5, "uploaded": 4}


def test_a_test_that_fails_only_in_the_rerun_of_a_failed_job_is_a_flake(store):
    first = ran(1, report={"a": "passed", "broken": "failed"})
    assert list(flakes(store, first, ran(1, 2, report={"a": "failed", "broken": "failed"}))) == ["a"]


@pytest.mark.parametrize("clickhouse_settings", ["embedded", "http"], indirect=True)
def test_the_rate_its_bounds_and_its_window(store):
    history = [job for n in range(10) for job in (ran(n, failed=["t"], runner="r"), ran(n, 2, runner="r"))]
    history += [ran(n, runner="r") for n in range(10, 90)]
    flake = flakes(store, *history, ran(90, result="failure"), ran(91, name="lint"))["t"]
    assert (flake.flakes, flake.runs, flake.rate, flake.seconds_lost, flake.jobs) == (
        10,
        100,
        0.1,
        6000,
        ["unit"],
    )
    assert (flake.rate_low, flake.rate_high) == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert (flake.first_at.timestamp(), flake.runner) == (history[0][0].started_at, "")
    assert flakes(store, since=history[16][0].started_at)["t"].flakes == 2

    wider = flakes(store, *(ran(n, failed=["t"]) for n in range(100, 110)))["t"]
    assert (wider.rate, wider.rate_low, wider.unresolved) == (0.1, flake.rate_low, 10)
    assert wider.rate_high == pytest.approx(0.2642, abs=1e-4)


def test_steps_and_signatures_without_knock_ons_or_guesses(store):
    def steps(*results):
        return tuple(Step(*pair) for pair in zip(("fetch", "train", "check"), results, strict=True))

    findings = (
        finding("network", step="fetch"),
        finding("unknown", step="fetch"),
        finding("checkpoint_missing", step="train", role="knock_on"),
    )
    history = [
        ran(1, result="failure", steps=steps("failure", "failure", "skip"), findings=findings),
        ran(
            1,
            2,
            result="failure",
            steps=steps("success", "success", "failure"),
            findings=(finding(step="check"),),
        ),
        ran(1, 3, result="failure", steps=steps("success", "failure", "skip"), findings=findings[2:]),
        ran(2, steps=steps("skip", "success", "success")),
        ran(2, name="docs", steps=steps("success", "success", "success")),
    ]
    (step,) = flakes(store, *history, kind="step").values()
    assert (step.name, step.jobs, step.flakes, step.runs, step.seconds_lost) == ("fetch", ["unit"], 1, 3, 600)
    (signature,) = flakes(store, kind="signature").values()
    assert (signature.name, signature.example, signature.runs) == ("network", "ValueError: no", 4)


def test_the_documented_views_give_every_kind_as_if_each_were_asked_for_alone(store):
    failed = {"steps": (Step("check", "failure"),), "findings": (finding(step="check"),)}
    rerun = ran(1, 2, report={"a": "passed"}, steps=(Step("check", "success"),))
    write(store, *ran(1, report={"a": "failed"}, **failed), *rerun, *ran(2, retried=["b"]))
    period = f"host = '{REPO.host}', repo = '{REPO.name}', since = '2000-01-01', until = '2100-01-01'"
    for view, more in (("flake_failures", ""), ("flake_rates", ", with_runs = true")):
        alone = [
            store.query(f"SELECT * FROM {view}_of({period}, kinds = ['{kind}']{more}) ORDER BY name")
            for kind in ("signature", "step", "test")
        ]
        assert list(map(len, alone)) == [1, 1, 2]
        assert store.query(f"SELECT * FROM {view}({period}) ORDER BY kind, name") == list(chain(*alone))


def test_notices_one_runner_and_recovery(store):
    def retried(n):
        when = {
            "on one": n % 8 == 3,
            "anywhere": n % 9 == 0,
            "stopped": n < 30 and n % 5 == 0,
            "once": n == 2,
        }
        return [test for test, flaked in when.items() if flaked]

    found = flakes(store, *(ran(n, retried=retried(n), runner=f"gpu-{n % 4}") for n in range(100)))
    assert [(flake.name, flake.runner, flake.recovered) for flake in found.values()] == [
        ("on one", "gpu-3", False),
        ("anywhere", "", False),
        ("once", "", False),
        ("stopped", "", True),
    ]


def test_each_result_is_stored_once(store):
    flakes(store, ran(1, report={"a'); --": "flaky", "b": "skipped"}))
    assert store.query("SELECT test, outcome FROM test_results") == [("a'); --", "flaky"), ("b", "skipped")]
