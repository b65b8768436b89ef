"""Today's server opens each recording, embedded and on Kafka, gives its answers, and finishes its work.

One server goes through it all, so the tests of a version and a host run in order.
"""

import json
from argparse import Namespace
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import msgspec
import pytest

from firstfault.cli import job_flags
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import short_hash
from firstfault.core.messages import Topic
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.core.settings.root import parse_settings
from firstfault.producers.agent.spool import Spool
from firstfault.sinks.clickhouse.store import Store
from firstfault.streams.incidents.bisection.processor import LOOK_EVERY
from tests.support.commands import eventually
from tests.upgrades import contents, story
from tests.upgrades.cluster import Cluster
from tests.upgrades.sites import RUNNERS_SERVER, site_in
from tests.upgrades.story import DAY, END, MINUTE, OTHER_REPO, REPO


def settings_of(recording):
    return (recording.folder / "firstfault.toml").read_text()


def test_the_views_give_the_recorded_rows_however_old_they_are(recording, tmp_path):
    recording.unpack("data", tmp_path)
    settings = parse_settings(settings_of(recording), "firstfault.toml").clickhouse
    with closing(Store(settings, tmp_path / "firstfault-data/store", {})) as store:
        # Retention otherwise works in the background, and might not have come round yet.
        for table in contents.table_sizes(store):
            store.query(f"OPTIMIZE TABLE {table} FINAL")
        for view, recorded in recording.json("expected")["views"].items():
            rows = [
                {column: row[column] for column in recorded[0]} for row in contents.view_rows(store, view)
            ]
            assert sorted(rows, key=json.dumps) == sorted(recorded, key=json.dumps), view


@pytest.fixture(scope="module", params=["embedded", pytest.param("cluster", marks=pytest.mark.kafka)])
def site(request, recording, tmp_path_factory):
    folder, cluster = tmp_path_factory.mktemp("upgraded"), None
    with ExitStack() as stack:
        if request.param == "embedded":
            recording.unpack("data", folder)
            expected = recording.json("expected")
        else:
            servers = request.getfixturevalue("kafka_servers")
            cluster = stack.enter_context(
                closing(Cluster(KafkaSettings(servers=servers, prefix=folder.name)))
            )
            recording.unpack("cluster", folder)
            expected = msgspec.msgpack.decode((folder / "firstfault-data/kafka.msgpack").read_bytes())
            cluster.restore(expected)
        site = stack.enter_context(site_in(folder, settings_of(recording), cluster))
        site.expected = expected
        site.start()
        yield site
        print(site.server.output())


def test_the_routes_give_the_recorded_answers(site):
    for route, recorded in site.expected["routes"].items():
        jobs = recorded["jobs"] if route.startswith("/api/v1/jobs") else []
        for finding in (one for job in jobs for one in job["findings"]):
            if finding["rule"] == "loss-check":
                finding["role"] = "root_cause"  # 0.1.0 called it forgiven where its step passed
        assert list(contents.missing(recorded, site.get(route), route)) == []


def test_each_consumer_goes_on_where_it_stopped_and_nothing_is_sent_again(site):
    assert site.only_job(story.UNREAD, OTHER_REPO)["findings"][0]["category"] == "lint"
    handled = site.metric("events")
    assert handled.keys() >= set(site.expected["consumers"])
    assert handled["diagnose.jobs"] == handled["store.jobs"] == 3  # that job's report, text and end
    eventually(lambda: site.github.comments(OTHER_REPO.name, story.UNREAD), "the new job's comment")
    site.set_time(END + 10)  # past the time at which an unanswered delivery is repeated
    site.await_deadlines()
    assert [w.path for w in site.github.writes() if OTHER_REPO.name not in w.path] == []
    assert site.pager.accepted == []
    assert " ERROR " not in site.server.output()  # such as that a topic has lost events


def test_the_spool_is_flushed_and_ends_the_job_that_was_streaming(site, recording):
    recording.unpack("spool", site.folder)
    environ = {"FIRSTFAULT_SPOOL": str(site.folder / "spool")}
    meant, here = (
        job_flags.destination_key(Namespace(server=url, kafka=None), {})
        for url in (RUNNERS_SERVER, site.server.url)
    )
    [backlog] = Spool.open(meant, environ).leftovers(REPO)
    backlog.parents[1].rename(site.folder / "spool" / short_hash(here))  # this server has another address

    assert site.command("flush", "--server", site.server.url, **environ) == "Delivered 5 event(s).\n"
    job = site.only_job(story.STREAMING)
    finding = job["findings"][0]
    # The block starts in the saved readers, and its middle waited in the saved buffer.
    assert (job["result"], job["partial"]) == ("failure", False)
    assert (finding["text"], finding["lines"]) == ("KeyError: 'messages'", [2, 5])


def test_a_line_that_was_waiting_is_read(site, recording):
    if recording.folder.name == "0.1.0":
        pytest.skip("it gathered no text")
    site.send(story.gathering(END)[2:])
    job = site.only_job(story.GATHERING)
    assert (job["result"], job["partial"]) == ("success", False)


def test_the_dead_letter_is_replayed(site):
    assert site.get(f"/api/v1/jobs?run={story.DEAD}")["jobs"] == []
    assert site.command("dead-letters", "replay", "--all") == "Replayed 1 of 1.\n"
    assert site.only_job(story.DEAD)["result"] == "success"


def test_a_rerun_revises_the_blame_of_a_saved_diagnosis(site):
    site.send(story.unit_tests(story.UNEXPLAINED, "test_load", END, attempt=2, passed=True))
    flaky = {flake["name"] for flake in site.get("/api/v1/flaky")["flaky"]}
    assert "tests/test_io.py::test_load" in flaky
    verdicts = [e for e in site.events(Topic.RESULTS) if isinstance(e, Verdict)]
    failed = [v for v in verdicts if v.job.run.pr == story.UNEXPLAINED and v.findings]
    assert max(failed, key=lambda verdict: verdict.version).findings[0].blame == "flaky"


def test_the_waiting_gate_opens_on_approval_and_the_merge_promotes_the_saved_losses(site):
    def report(**event):
        at = datetime.fromtimestamp(site.now(), UTC).isoformat()
        body = {"repo": REPO.name, "pr": story.GATED, "events": [event | {"at": at}]}
        site.http.post("/api/v1/pull-requests", json=body).raise_for_status()
        site.settle()

    head = story.sha(story.GATED)
    assert site.get(f"/api/v1/gate?pr={story.GATED}")["state"] == "closed"
    report(type="review", id=1, reviewer="reviewer-a", state="approved", sha=head)
    assert site.get(f"/api/v1/gate?pr={story.GATED}")["state"] == "open"
    report(type="pull_request", state="merged", author="author-a", head=head, base="main")
    exported = site.get("/api/v1/baselines/export?case=sft&hardware=A100")
    assert tuple(float(line.split()[1]) for line in exported.splitlines()) == story.DRIFTED


def test_the_open_incident_gets_its_undelivered_page_and_is_resolved_by_passes(site):
    def pages(action):
        return [p["person"] for p in site.pager.accepted if (p["incident"], p["action"]) == (name, action)]

    [name] = (i["id"] for i in site.get("/api/v1/incidents")["incidents"] if i["category"] == "compile_error")
    site.set_time(now := END + 20 * MINUTE)
    eventually(lambda: pages("trigger"), "the page that the pager had not taken")
    for run in (201, 202):
        site.send(
            story.finished(story.job_of(run, "build", pr=False), "Built.\n", now + run - 202, "success")
        )
    site.set_time(END + 60 * MINUTE)
    eventually(lambda: set(pages("resolve")) == set(pages("trigger")), "the good news")
    assert len(pages("trigger")) == len(set(pages("trigger")))
    assert site.get(f"/api/v1/incidents/{name}")["status"] == "resolved"


def test_the_bisection_goes_on_with_a_new_probe_in_place_of_the_awaited_one(site, recording):
    def looked_again():
        site.set_time(site.now() + LOOK_EVERY + 1)
        site.await_deadlines()
        return site.github.dispatches.started

    if recording.folder.name == "0.1.0":
        pytest.skip("it had no bisections")
    [(_, _, inputs), *_] = eventually(looked_again, "the next probe", pause=1)
    assert inputs["probe"].endswith("-3")
    assert inputs["commit"] in map(story.sha, story.SEARCHED)


def test_years_later_every_saved_deadline_is_met_without_a_dead_letter(site):
    assert len({processor for processor, at in site.deadlines() if at < END + 2_000 * DAY}) > 25
    site.set_time(END + 2_000 * DAY)
    site.await_deadlines()
    assert not any(site.metric("dead_letters").values()), site.server.output()
    assert site.only_job(story.BROKEN)["findings"][0]["category"] == "compile_error"
    assert site.get("/api/v1/baselines/export?case=sft&hardware=A100&version=1").startswith("1 2.5\n")
