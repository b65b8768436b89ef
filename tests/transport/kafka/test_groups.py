"""Partitions that nobody holds, or that a former owner takes for its own."""

import threading

import aiokafka.client
import pytest
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from firstfault.core.events.bisection import Dispatch
from firstfault.core.events.effects import Wanted
from firstfault.core.identity import Repo
from firstfault.core.messages import Topic
from firstfault.core.processing import Stage
from firstfault.streams.notify.outbox import Outbox
from firstfault.transport.kafka import runner
from tests.support.commands import eventually
from tests.support.host_probes import chunk, counting

pytestmark = pytest.mark.kafka


def test_brokers_that_go_away_just_as_a_worker_subscribes_do_not_leave_it_idle(cluster_site, monkeypatch):
    """They answer the first contact, are gone for the request for metadata, and are back for the join."""
    update, missed = aiokafka.client.AIOKafkaClient._metadata_update, []

    async def away_until_joined(client, *arguments):
        return bool(missed) and await update(client, *arguments)

    assign = RoundRobinPartitionAssignor.assign

    def noting(cluster, members):
        missed.append(cluster.topics() == set())
        return assign(cluster, members)

    monkeypatch.setattr(aiokafka.client.AIOKafkaClient, "_metadata_update", away_until_joined)
    monkeypatch.setattr(RoundRobinPartitionAssignor, "assign", noting)
    host = cluster_site.start(counting())
    host.publish([chunk("a")])
    eventually(lambda: host.progress()[0].events, "the event")
    assert missed[0], "the first assignment should have been made from no metadata"


def test_health_and_lag_count_partitions_that_nobody_holds(cluster_site, monkeypatch):
    assign = RoundRobinPartitionAssignor.assign

    class Partial:
        def partitions_for_topic(self, topic):
            return {0, 1}

    monkeypatch.setattr(RoundRobinPartitionAssignor, "assign", lambda _, members: assign(Partial(), members))
    monkeypatch.setattr(runner, "STALL_SECONDS", 4)
    host = cluster_site.start(counting())
    host.publish([chunk(f"run-{number}") for number in range(20)])

    def progress():
        [now] = host.progress()
        return (
            now.events and now.events + now.lag == 20 and "partitions [2, 3]" in (now.problem or "") and now
        )

    assert 0 < eventually(progress, "the problem").lag < 20


def test_a_worker_that_wakes_when_markers_may_be_gone_writes_nothing(cluster_site, monkeypatch):
    monkeypatch.setattr(runner, "LEASE_SECONDS", -1)  # however recent its last contact, it is too old
    host = cluster_site.start(counting())
    host.publish([chunk("a")])
    eventually(lambda: host._runners[0].assignment and host._runners[0].assignment.closing, "it to give up")
    assert host.progress()[0].events == 0


def test_a_worker_that_wakes_after_a_takeover_does_not_start_a_probe_again(cluster_site):
    frozen, woken, by_former, by_next = threading.Event(), threading.Event(), [], []
    former = cluster_site.start(Stage("notify", Topic.EFFECTS, [Outbox()], by_former.append))
    [thread], send = former._runners, former._publisher.send

    def freeze_before_storing_the_intent(messages):
        if any(b"outbox" in message.key for message in messages):
            frozen.set()
            woken.wait(90)
        return send(messages)

    former._publisher.send = freeze_before_storing_the_intent
    probe = Dispatch(repo=Repo("acme/models"), id="1", workflow="w.yml", branch="main", commit="c", job="j")
    former.publish([Wanted(at=1.0, effect=probe, version=1)])
    eventually(frozen.is_set, "the former owner to take the probe")
    thread.finished = True  # it leaves the group
    cluster_site.start(Stage("notify", Topic.EFFECTS, [Outbox()], by_next.append))
    eventually(lambda: by_next, "the next owner to start the probe")
    woken.set()
    former._running[0].join()
    thread._step()
    assert thread.worker.progress(0).events == 1
    assert (len(by_former), len(by_next)) == (0, 1)
