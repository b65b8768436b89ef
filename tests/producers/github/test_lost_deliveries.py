"""Whatever befalls the deliveries, the comment and the store's rows end the same."""

import random
from contextlib import closing

from firstfault.core.events.effects import Attempted
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.sinks.clickhouse.store import Store
from firstfault.sinks.clickhouse.writer import store_sinks
from tests.support.github_fixtures import GitHub
from tests.support.github_sources import REPO, Source, job_log

SHA, NEW_SHA = "a" * 40, "c" * 40
FORK = "outsider/models"
FLAKES = f"flake_failures(host = 'github.com', repo = '{REPO}', since = '2027-01-01', until = '2027-02-01')"
QUERIES = [
    "SELECT * EXCEPT version FROM jobs",  # it follows the time of arrival
    *(f"SELECT * FROM {view}" for view in ("runs", "steps", "findings", "log_lines", "coverage", FLAKES)),
]


def a_busy_day(seed):
    """Return the comment and the events. With a seed, deliveries are shuffled, repeated and dropped."""
    with closing(GitHub()) as github, Source(github, f'repos = ["{REPO}"]').listening() as source:
        actions, pull = github.actions, github.pulls.open(REPO, 7, sha=SHA, fork=FORK)
        old = actions.start_run(REPO, pull)
        stale = actions.start_job(old, "train")
        github.pulls.push(pull, NEW_SHA)
        run, docs = actions.start_run(REPO, pull), actions.start_run(REPO, pull, workflow="Docs")
        actions.run_job(run, "lint")
        actions.run_job(run, "train", "failure", job_log())
        actions.run_job(run, "fetch", "failure", job_log("curl: (6) Could not resolve host: data.example"))
        actions.run_job(docs, "build", steps=[{"name": "html", "conclusion": "success"}])
        actions.end_job(stale, "cancelled", job_log("", 0))
        for ended in (old, run, docs):
            actions.end_run(ended)
        source.wait(60)
        again = actions.rerun(run)
        actions.run_job(again, "train", "failure", job_log())
        actions.run_job(again, "fetch")
        actions.end_run(again)
        deliveries = github.take_deliveries()
        if seed is not None:
            chance = random.Random(seed)
            deliveries = chance.sample(deliveries, len(deliveries) * 4 // 5)
            deliveries += chance.sample(deliveries, len(deliveries) // 2)
            chance.shuffle(deliveries)
        source.hear(deliveries)
        source.poll()
        assert {answer.outcome for answer in source.all(Attempted)} == {"delivered"}
        return source.comment()["body"], source.events


def rows(events, folder):
    with closing(Store(ClickHouseSettings(), folder, {})) as store:
        store.migrate()
        for sink in store_sinks(store):
            sink.write([event for event in events if event.topic is sink.topic])
        return {query: sorted(store.query(query), key=repr) for query in QUERIES}


def test_shuffled_repeated_and_lost_deliveries_end_the_same(tmp_path):
    comment, events = a_busy_day(None)
    stored = rows(events, tmp_path / "in-order")
    assert "KeyError" in comment and len(stored[QUERIES[0]]) == 7 and all(stored.values())
    for seed in range(2):
        garbled_comment, events = a_busy_day(seed)
        assert garbled_comment == comment
        assert rows(events, tmp_path / str(seed)) == stored
