"""Topics that are deleted, expire, lose their end or gain partitions, under a pipeline that counts."""

import threading
from contextlib import closing

import httpx
import pytest
from kafka import OffsetAndMetadata, TopicPartition
from msgspec.structs import replace

from firstfault.cli.doctor.kafka import check_kafka
from firstfault.core.damage import open_damage
from firstfault.core.errors import InputError, Unavailable
from firstfault.core.events.effects import Attempted
from firstfault.core.messages import Topic
from firstfault.server.api.status import monitoring_routes
from firstfault.server.app import web_app
from firstfault.sinks.metrics import Metrics
from firstfault.transport.kafka import monitor, takeover
from firstfault.transport.kafka.app import Offsets
from firstfault.transport.kafka.publisher import KafkaPublisher
from firstfault.transport.kafka.state import load_states
from firstfault.transport.kafka.topics import home_partition, state_topic
from firstfault.transport.workspace import StateRow, Write
from tests.support.commands import eventually, firstfault
from tests.support.host_probes import COUNTS, Collector, chunk, counting
from tests.support.http import serving
from tests.support.kafka_admin import add_partitions, create_topics, delete_topic, describe, expire, operator

pytestmark = pytest.mark.kafka
STATE = state_topic(counting())


@pytest.fixture(autouse=True)
def quick_monitor(monkeypatch):
    monkeypatch.setattr(monitor, "LOOK_SECONDS", 0.3)
    monkeypatch.setattr(monitor, "MISSING_SECONDS", 0.5)


def get(host, path):
    with serving(web_app(monitoring_routes(host, Metrics(host.progress, host.tables)))) as url:
        return httpx.get(url + path, verify=False)


def reported(host, kind, *phrases):
    """Wait for it in the metrics, and require it of the health check."""
    eventually(lambda: f'firstfault_log_damage{{kind="{kind}"}} 1.0' in get(host, "/metrics").text, kind)
    health = get(host, "/healthz")
    assert health.status_code == 503
    assert all(phrase in health.text for phrase in (*phrases, "firstfault damage acknowledge")), health.text


def lines(first, last, key="a"):
    return [chunk(key, line) for line in range(first, last + 1)]


def counted(host, last, key="a"):
    """Wait for that line, and return the count that each line got."""

    def counts():
        found = {int(e.detail): e.version for e in host.read(Topic.EFFECTS) if e.destination == key}
        return last in found and found

    return eventually(counts, f"line {last} of {key}", pause=0.2)


def in_order(last):
    return {line: line for line in range(1, last + 1)}


def test_events_in_a_topic_that_came_back_are_handled_and_the_loss_stays_until_acknowledged(cluster_site):
    stored = Collector(Topic.JOBS)
    host = cluster_site.start(counting(), stored.sink)
    host.publish(lines(1, 5))
    counted(host, 5)
    eventually(lambda: len(stored.events) >= 5, "the sink")
    assert get(host, "/healthz").json() == {"status": "ok"}

    delete_topic(cluster_site.kafka, "jobs")
    reported(host, "deleted", f"{cluster_site.kafka.prefix}.jobs was deleted", "firstfault backfill")
    # The workers made it. One that a client's request brought back would have a single partition.
    assert [damage.kind for damage in open_damage(host.tables).values()] == ["deleted"]
    cluster_site.open().publish(lines(6, 7))
    assert counted(host, 7) == in_order(7)
    eventually(lambda: {event.line for event in stored.events} == set(range(1, 8)), "the sink")

    host.close()
    host = cluster_site.start(counting())
    assert get(host, "/healthz").json()["status"] == "damaged"
    host.publish(lines(8, 8))
    assert counted(host, 8) == in_order(8)
    assert "was deleted" in str(list(check_kafka(cluster_site.kafka)))
    assert "Acknowledged 1." in firstfault("damage", "acknowledge", "--config", cluster_site.config).stdout
    eventually(lambda: get(host, "/healthz").is_success, "health")
    assert "acknowledged  The topic" in firstfault("damage", "list", "--config", cluster_site.config).stdout


def test_a_topic_that_came_back_unseen_and_outgrew_the_old_offsets_is_read_whole(cluster_site):
    host = cluster_site.start(counting())
    host.publish(lines(1, 3))
    counted(host, 3)
    host.close()
    group = f"{cluster_site.kafka.prefix}.count.jobs"
    with operator(cluster_site.kafka) as admin:
        old_commits = admin.list_group_offsets(group)[group]
        delete_topic(cluster_site.kafka, "jobs")
        create_topics(cluster_site.kafka, [])
        cluster_site.open().publish(lines(4, 12))
        admin.alter_group_offsets(group, old_commits)  # as a worker that has not noticed yet would

    host = cluster_site.start(counting())
    assert counted(host, 12) == in_order(12)
    reported(host, "deleted")


def test_a_topic_that_comes_back_with_too_few_partitions_gets_the_rest(cluster_site):
    cluster_site.start().close()
    delete_topic(cluster_site.kafka, "jobs")
    with operator(cluster_site.kafka) as admin:
        admin.create_topics({f"{cluster_site.kafka.prefix}.jobs": {"num_partitions": 1}})
        admin.wait_for_topics([f"{cluster_site.kafka.prefix}.jobs"])
    with closing(KafkaPublisher(cluster_site.kafka)) as runner:
        runner.publish([chunk(key) for key in "abcdef"])
    with pytest.raises(Unavailable, match="lacks partitions"):
        cluster_site.open().publish([chunk(key) for key in "uvwxyz"][::-1])

    host = cluster_site.start(counting())
    eventually(lambda: describe(cluster_site.kafka, "jobs").partitions == 4, "the partitions")
    for key in "abcdef":
        counted(host, 1, key)
    cluster_site.open().publish([chunk(key, 2) for key in "abcdef"])
    assert [counted(host, 2, key) for key in "abcdef"] == [in_order(2)] * 6


def test_running_workers_write_back_state_and_facts_whose_topics_were_deleted(cluster_site):
    host = cluster_site.start(counting())
    host.publish([*lines(1, 3), COUNTS.update("kept", 7, version=1, at=1)])
    counted(host, 3)
    delete_topic(cluster_site.kafka, STATE)
    delete_topic(cluster_site.kafka, "facts")
    eventually(lambda: len(open_damage(host.tables)) == 2, "both to be reported")
    assert "Restore Kafka from a backup" in get(host, "/healthz").text

    def rows():
        states = load_states(cluster_site.kafka, STATE, range(4)).values()
        return any(state.rows.get("counter", "a") for state in states)

    eventually(rows, "the state", pause=0.2)
    cluster_site.open().publish([COUNTS.update("new", 1, version=1, at=1)])
    eventually(lambda: COUNTS.get(host.tables, "new"), "a fact from another process")
    host.close()
    host = cluster_site.start(counting())
    host.publish(lines(4, 4))
    assert (counted(host, 4), COUNTS.get(host.tables, "kept")) == (in_order(4), 7)


def test_facts_that_were_deleted_while_no_worker_ran_are_reported(cluster_site):
    stored = Collector(Topic.JOBS)
    host = cluster_site.start(stored.sink)
    host.publish(lines(1, 1))
    eventually(lambda: stored.events, "the event")
    host.close()
    delete_topic(cluster_site.kafka, "facts")
    reported(cluster_site.start(stored.sink), "deleted", ".facts was deleted", "import the baselines")


def test_events_that_expire_while_their_role_is_away_are_reported(cluster_site):
    host = cluster_site.start(counting())
    host.publish(lines(1, 2))
    counted(host, 2)
    host.close()
    cluster_site.open().publish(lines(3, 5))
    expire(cluster_site.kafka, "jobs")

    host = cluster_site.start(counting())
    reported(host, "expired", "dropped up to 3 events", "before count.jobs read them", "retention.ms")
    host.publish(lines(6, 6))
    assert counted(host, 6) == {1: 1, 2: 2, 6: 3}


def test_events_that_expire_behind_a_sink_that_waits_are_reported(cluster_site):
    entered, back = threading.Event(), threading.Event()
    stored = Collector(Topic.EFFECTS, lambda _: entered.set() or back.wait(120))
    host = cluster_site.start(stored.sink)

    def answers(count):
        large = "x" * 800_000
        return [Attempted(at=1, destination="a", version=1, outcome="retry", detail=large)] * count

    host.publish(answers(1))
    eventually(entered.is_set, "the sink")
    for _ in range(120):  # twice what a worker fetches ahead, each in a batch of its own
        host.publish(answers(1))
    expire(cluster_site.kafka, "effects")
    back.set()
    reported(host, "expired", "before collect.effects read them")
    [damage] = open_damage(host.tables).values()
    assert f"up to {121 - len(stored.events)} events" in damage.text


def test_events_that_expire_once_handled_are_no_damage(cluster_site):
    host = cluster_site.start(counting())
    host.publish(lines(1, 2))
    counted(host, 2)
    host.close()
    expire(cluster_site.kafka, "jobs")
    host = cluster_site.start(counting())
    host.publish(lines(3, 3))
    assert (counted(host, 3), get(host, "/healthz").status_code) == (in_order(3), 200)


@pytest.mark.parametrize(
    ("committed", "seen", "last"),
    [(50, 50, 5), (6, 6, 12), (3, 6, 12)],
    ids=["short of the old end", "past the old end", "past it, and the commit was lost too"],
)
def test_after_a_partition_has_lost_its_end_only_the_new_events_are_handled(
    cluster_site, monkeypatch, committed, seen, last
):
    monkeypatch.setattr(takeover, "SKEW_SECONDS", 0)
    host = cluster_site.start(counting())
    host.publish(lines(1, 3))
    counted(host, 3)
    host.close()
    kafka, group = cluster_site.kafka, f"{cluster_site.kafka.prefix}.count.jobs"
    home = home_partition(chunk("a").partition_key.encode(), 4)
    # The commit and the state are put ahead of the log, which is what a broker's loss of power leaves.
    state = load_states(kafka, STATE, [home])[home]
    row = StateRow(seen - 1, None, state.rows.get("counter", "a").state)
    with operator(kafka) as admin, closing(KafkaPublisher(kafka)) as publisher:
        publisher.send(state.messages([Write("counter", "a", row)], seen - 1))
        name = TopicPartition(f"{kafka.prefix}.jobs", home)
        note = admin.list_group_offsets(group)[group][name].metadata
        admin.alter_group_offsets(group, {name: OffsetAndMetadata(committed, note, -1)})
        publisher.publish(lines(4, last))

    host = cluster_site.start(counting())
    assert counted(host, last) == in_order(last)
    reported(host, "truncated", f"lost the end of partition {home}")


def test_a_worker_that_stays_in_its_group_through_an_outage_notices_a_lost_end(cluster_site, monkeypatch):
    host = cluster_site.start(counting())
    host.publish(lines(1, 3))
    counted(host, 3)
    [runner] = host._runners

    async def no_answer(*_):
        raise TimeoutError("the broker is away")

    with monkeypatch.context() as outage:
        outage.setattr(Offsets, "ends", no_answer)
        eventually(lambda: "away" in runner.feed_error, "a missed round")
        claim = runner.assignment.claims[home_partition(chunk("a").partition_key.encode(), 4)]
        claim.position = claim.received = 6  # it has handled three that the broker will not have
        host.publish(lines(4, 12))
    assert counted(host, 12) == in_order(12)
    reported(host, "truncated")


def test_a_commit_that_lags_the_state_is_no_damage(cluster_site, monkeypatch):
    monkeypatch.setattr(takeover, "SKEW_SECONDS", 0)
    kafka, group = cluster_site.kafka, f"{cluster_site.kafka.prefix}.count.jobs"
    with operator(kafka) as admin:
        commits = []
        for line in 1, 2:
            host = cluster_site.start(counting())
            host.publish(lines(line, line))
            counted(host, line)
            host.close()
            commits.append(admin.list_group_offsets(group)[group])
        admin.alter_group_offsets(group, commits[0])
    cluster_site.open().publish(lines(3, 3))
    host = cluster_site.start(counting())
    assert (counted(host, 3), open_damage(host.tables)) == (in_order(3), {})


def test_added_partitions_move_no_key_away_from_its_state(cluster_site):
    keys = [f"run-{number}" for number in range(12)]
    host = cluster_site.start(counting())
    host.publish([chunk(key, 1) for key in keys])
    add_partitions(cluster_site.kafka, "jobs", 7)
    reported(host, "repartitioned", "changed to 7 partitions from 4", "Leave kafka.partitions")
    cluster_site.open().publish([chunk(key, 2) for key in keys])
    with closing(KafkaPublisher(cluster_site.kafka)) as runner:  # it spreads them over all seven
        runner.publish([chunk(key, line) for line in (3, 4) for key in keys])
    assert [counted(host, 4, key) for key in keys] == [in_order(4)] * len(keys)

    host.close()
    reported(cluster_site.start(counting()), "repartitioned")
    add_partitions(cluster_site.kafka, STATE, 7)
    for topic in "results", "effects":
        add_partitions(cluster_site.kafka, topic, 7)
    cluster_site.kafka = replace(cluster_site.kafka, partitions=7)
    with pytest.raises(InputError, match="has 4 partitions, not 7"):
        cluster_site.start(counting())
