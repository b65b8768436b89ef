import threading
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.jobs import Heartbeat
from firstfault.core.identity import Repo
from firstfault.producers.agent import pace
from firstfault.producers.agent.backlog import BATCH_BYTES
from firstfault.producers.agent.shipper import Shipper
from firstfault.producers.agent.spool import Spool
from tests.support.agent import CONSOLE, JOB, Inbox, invocation, text_of
from tests.support.commands import eventually
from tests.support.http import Recorder


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path, "server a")


def refusing():
    return Recorder(*[Refused("no such token", 401)] * 99)


def ship(spool, inbox, events, seconds=30):
    shipper = Shipper(spool, events[0].job.run, lambda: inbox)
    shipper.send(events)
    return shipper.finish(seconds)


def in_run(**changes):
    return replace(JOB, run=replace(JOB.run, **changes))


@pytest.mark.parametrize("errors", [[], [Unavailable("reset")], [Unavailable("busy", retry_after=0.01)] * 6])
def test_a_passing_fault_loses_nothing_and_needs_no_warning(spool, errors):
    inbox, events = Recorder(*errors), invocation(b"a\n", b"b\n")
    assert ship(spool, inbox, events) is None
    assert inbox.events == events
    assert spool.leftovers(None) == []


@pytest.mark.parametrize(
    "error",
    [*(Refused("why", status) for status in (400, 401, 403, 404)), Unavailable("why"), KeyError("why")],
)
def test_other_faults_keep_the_events_for_later(spool, error):
    first, second, inbox = invocation(b"first\n"), invocation(b"second\n"), Inbox()
    warning = ship(spool, Recorder(*[error] * 99), first)
    assert "why" in warning
    assert "firstfault flush" in warning
    assert ship(spool, inbox, second) is None
    assert inbox.events == first + second


def test_an_event_refused_for_good_blocks_no_other(spool):
    def check(events):
        if b"poison" in text_of(events):
            raise Refused("not valid", 400)

    inbox, events = Inbox(check), invocation(b"a\n", b"poison\n", b"b\n")
    assert ship(spool, inbox, events) == "1 event(s) were refused and dropped: not valid"
    assert inbox.events == events[:2] + events[3:]


def test_an_earlier_step_that_is_refused_whole_blocks_no_other(spool):
    def check(events):
        if any(event.job.name == "bad" for event in events):
            raise Refused("not valid", 400)

    ship(spool, Inbox(check), invocation(*[b"a\n"] * 20, job=replace(JOB, name="bad")))
    inbox, events = Inbox(check), invocation(b"ours\n")
    assert ship(spool, inbox, events) == "22 event(s) were refused and dropped: not valid"
    assert (inbox.events, spool.leftovers(None)) == (events, [])


def test_this_runs_leftovers_go_first_other_runs_last_and_other_repositories_never(spool):
    ship(spool, refusing(), invocation(b"other run\n", job=in_run(id="40")))
    ship(spool, refusing(), invocation(b"other repository\n", job=in_run(repo=Repo("acme/other"))))
    ship(spool, refusing(), invocation(b"earlier step\n"))
    inbox, sent = Inbox(), threading.Event()
    shipper = Shipper(spool, JOB.run, lambda: sent.wait() and inbox)
    shipper.send(invocation(b"this step\n"))
    sent.set()
    assert shipper.finish(30) is None
    assert text_of(inbox.events) == b"earlier step\nthis step\nother run\n"
    assert len(spool.leftovers(None)) == 1


def test_another_runs_leftovers_cannot_hold_up_ours(spool):
    def check(events):
        if events[0].job.run.id == "40":
            raise Unavailable("internal error")

    ship(spool, refusing(), invocation(job=in_run(id="40")))
    inbox, events = Inbox(check), invocation(b"ours\n")
    assert ship(spool, inbox, events) is None
    assert inbox.events == events


def test_a_pipeline_that_hangs_is_left_behind(spool):
    never = threading.Event()
    assert "firstfault flush" in ship(
        spool, Inbox(lambda events: never.wait()), invocation(b"a\n"), seconds=0.1
    )
    assert len(spool.leftovers(None)) == 1


def test_without_a_spool_events_still_flow_and_a_loss_is_admitted():
    inbox, events = Inbox(), invocation(b"a\n")
    assert ship(Spool(None, "server a"), inbox, events) is None
    assert inbox.events == events
    assert "is lost" in ship(Spool(None, "server a"), refusing(), events)


def test_the_spool_stays_bounded_during_an_outage_and_the_end_is_delivered(tmp_path):
    spool, inbox = Spool(tmp_path, "server a", limit=2**20), Recorder(*[Unavailable("down")] * 99)
    shipper = Shipper(spool, JOB.run, lambda: inbox)
    events = invocation(*[b"x" * 50_000 + b"\n"] * 100)
    for event in events:
        shipper.send([event])
        assert sum(path.stat().st_size for path in tmp_path.rglob("*.text")) <= spool.limit
    inbox.errors.clear()
    assert "spool was full" in shipper.finish(30)
    assert (inbox.events[0], inbox.events[-10:]) == (events[0], events[-10:])


def test_only_the_newest_heartbeat_is_sent_and_none_is_spooled(spool):
    connected, inbox = threading.Event(), Inbox()
    shipper = Shipper(spool, JOB.run, lambda: connected.wait() and inbox)
    for at in (1.0, 2.0):
        shipper.beat(Heartbeat(at=at, job=JOB, stream=CONSOLE))
    assert list(spool.root.rglob("*.life")) == []
    connected.set()
    eventually(lambda: inbox.events, "the heartbeat")
    shipper.finish(30)
    assert [beat.at for beat in inbox.events] == [2.0]


def test_a_server_that_asks_for_fewer_requests_still_gets_heartbeats_and_errors(spool, monkeypatch):
    monkeypatch.setattr(pace, "ROUTINE_SECONDS", 0)
    requests, beat = [], Heartbeat(at=1.0, job=JOB, stream=CONSOLE)
    started, routine, error, *_ = invocation(b"step 1\n", b"error\n")
    server = SimpleNamespace(publish=lambda events: requests.append(events) or 15)
    shipper = Shipper(spool, JOB.run, lambda: server)
    shipper.send([started])
    eventually(shipper._gathering, "the server's answer")
    shipper.send([routine])
    assert not shipper._step()
    shipper.beat(beat)
    eventually(lambda: len(requests) == 2, "the heartbeat")
    shipper.send([error])
    eventually(lambda: len(requests) == 3, "the error")
    assert requests == [[started], [routine, beat], [error]]
    shipper.finish(30)


def test_an_error_at_the_end_of_a_backlog_does_not_wait_for_a_turn_of_its_own(spool, monkeypatch):
    monkeypatch.setattr(pace, "ROUTINE_SECONDS", 3600)
    monkeypatch.setattr(pace, "HEARTBEAT_SECONDS", 3600)
    inbox, spooled = Inbox(), threading.Event()
    shipper = Shipper(spool, JOB.run, lambda: spooled.wait() and inbox)
    for event in invocation(b"x" * BATCH_BYTES + b"\n", b"error\n")[:-1]:
        shipper.send([event])
    spooled.set()
    eventually(lambda: text_of(inbox.events).endswith(b"error\n"), "the error")
    shipper.finish(30)
