import os
import sqlite3
from contextlib import closing

import pytest

from firstfault.core.errors import InputError, Unavailable
from firstfault.core.events.system import DeadLetter
from firstfault.core.messages import Topic
from firstfault.transport.embedded import log as event_log
from firstfault.transport.embedded.host import EmbeddedHost
from firstfault.transport.embedded.log import ABSENCE_SECONDS, EventLog
from firstfault.transport.engine import Batch
from firstfault.transport.workspace import StateRow, Write
from tests.support.commands import eventually
from tests.support.host_probes import COUNTS, Collector, chunk, counting


def test_a_second_server_is_turned_away_until_the_first_stops(embedded_site):
    first = embedded_site.start()
    with pytest.raises(InputError, match="another firstfault server is using"):
        embedded_site.start()
    first.close()
    embedded_site.start().publish([chunk("a")])


def test_files_that_it_cannot_use_are_named(tmp_path):
    (tmp_path / "log.sqlite").write_text("not a database " * 100)
    for folder in (tmp_path, tmp_path / "log.sqlite"):
        with pytest.raises(InputError, match=r"cannot open the event log .*log\.sqlite"):
            EmbeddedHost(folder)


def test_a_log_from_a_newer_version_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer firstfault"):
        EmbeddedHost(tmp_path)


def test_a_full_disk_refuses_whole_batches_until_there_is_room(embedded_site):
    results = Collector()
    host = embedded_site.start(counting(), results.sink)

    def allow(pages):  # SQLite then fails exactly as it does on a full disk
        with host._log._database.transaction() as writer:
            writer.execute(f"PRAGMA max_page_count = {pages}")

    allow(1)
    with pytest.raises(Unavailable, match="disk is full"):
        host.publish([chunk("a", 1), chunk("a", 2, os.urandom(100_000))])
    allow(1_000_000)
    host.publish([chunk("a", 3)])
    eventually(lambda: results.events, "new traffic")
    assert [(event.version, event.detail) for event in results.events] == [(1, "3")]


def test_rows_are_the_same_from_memory_and_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "_RECENT_BYTES", 250)
    rows = {key: StateRow(1, None, key.encode() * 100) for key in "abcd"}
    with closing(EventLog(tmp_path / "log.sqlite", lambda: 0.0)) as log:
        log.commit("stage", Batch(writes=[[Write("p", *item) for item in rows.items()]]), 1)
        log.commit("stage", Batch(writes=[[Write("p", "d", None)]]), 2)
        found = {key: log.rows("stage").get("p", key) for key in rows}
    assert found == rows | {"d": None}
    assert [key for key in rows if found[key] is rows[key]] == ["c"]


def test_closing_works_off_the_backlog_through_every_stage(embedded_site):
    results = Collector()
    host = embedded_site.start(counting(), results.sink)
    host.publish([chunk("a")] * 200)
    host.close()
    assert len(results.events) == 200


def test_pruning_shrinks_the_file_and_keeps_dead_letters_and_facts(tmp_path):
    now = [1000.0]
    letter = DeadLetter(at=1, role="r", source=Topic.JOBS, partition=0, offset=1, reason="", payload=b"")
    update = COUNTS.update("a", 1, version=1, at=1)
    with closing(EmbeddedHost(tmp_path, clock=lambda: now[0], tick_seconds=0.005)) as host:
        host.start([counting()])
        host.publish([letter, update, *(chunk("a", data=os.urandom(100_000)) for _ in range(50))])
        now[0] += 2 * ABSENCE_SECONDS
        eventually(lambda: not list(host.read(Topic.JOBS)), "pruning")
        eventually(lambda: host._log._database.query("PRAGMA page_count")[0][0] < 300, "the file to shrink")
        assert (list(host.read(Topic.DEAD_LETTERS)), list(host.read(Topic.TABLES))) == ([letter], [update])
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1_500_000


def test_events_wait_for_the_slowest_consumer_unless_it_has_left(tmp_path):
    now = [1000.0]

    def left_after(seconds):
        now[0] += seconds
        log.attend("quick", Topic.JOBS)
        while log.prune():
            pass
        return [record.offset for record in log.records(Topic.JOBS)]

    with closing(EventLog(tmp_path / "log.sqlite", lambda: now[0])) as log:
        log.append([chunk("a")] * 3)
        for consumer, position in ("quick", 2), ("slow", 1):
            log.attend(consumer, Topic.JOBS)
            log.commit(consumer, Batch(), position)
        assert [left_after(1), left_after(86400), left_after(ABSENCE_SECONDS)] == [[1, 2, 3], [2, 3], [3]]
