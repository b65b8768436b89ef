import os
import shutil
import time

import pytest
from msgspec.structs import replace

from firstfault.core.errors import InputError
from firstfault.core.events.jobs import SPOOL_SECONDS
from firstfault.core.identity import Repo
from firstfault.producers.agent.backlog import MEMORY_BYTES, Backlog
from firstfault.producers.agent.spool import Spool
from tests.support.agent import JOB, invocation

BIG = b"x" * 300_000 + b"\n"


@pytest.fixture
def spool(tmp_path):
    return Spool.open("server a", {"FIRSTFAULT_SPOOL": str(tmp_path / "spool"), "FIRSTFAULT_SPOOL_MB": "2"})


def leave(spool, events):
    backlog = spool.begin(JOB.run)
    backlog.append(events)
    backlog.close()
    return spool.leftovers(None)[-1]


def drain(backlog):
    events = []
    while backlog:
        segments, batch = backlog.peek()
        events += batch
        backlog.remove(segments)
    backlog.close()
    return events


def test_events_come_back_in_order_and_leave_nothing(spool):
    events = invocation(b"a\n", *[BIG] * 9, b"z\n")
    assert drain(Backlog.adopt(leave(spool, events))) == events
    assert spool.leftovers(None) == []


def test_all_of_it_is_private(spool):
    leave(spool, invocation(b"a\n"))
    assert {path.stat().st_mode & 0o077 for path in [spool.root, *spool.root.rglob("*")]} == {0}


def test_a_backlog_has_one_holder_at_a_time(spool):
    live = spool.begin(JOB.run)
    spool.trim()
    [folder] = spool.leftovers(None)
    assert Backlog.adopt(folder) is None
    live.append(invocation())
    live.close()
    heir = Backlog.adopt(folder)
    assert Backlog.adopt(folder) is None
    assert len(drain(heir)) == 2


def test_leftovers_keep_to_their_destination_and_repository(spool):
    folder = leave(spool, invocation())
    assert spool.leftovers(Repo("ACME/Trainer")) == [folder]
    assert spool.leftovers(Repo("acme/other")) == []
    assert spool.leftovers(Repo("acme/trainer", "git.example.com")) == []
    assert Spool(spool.root, "server b").leftovers(None) == []


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-3], lambda data: data[:-3] + b"!!!", lambda data: data[:-3] + bytes(99)]
)
def test_a_torn_write_costs_only_its_record(spool, damage):
    events = invocation(b"whole\n", b"torn away\n")
    [text] = (folder := leave(spool, events)).glob("*.text")
    text.write_bytes(damage(text.read_bytes()))
    assert drain(Backlog.adopt(folder)) == [events[0], events[1], events[3]]


def test_making_room_keeps_lifecycle_events_short_logs_and_the_end(spool):
    short, long = invocation(b"short\n"), invocation(*[BIG] * 20, b"the error\n")
    folders = [leave(spool, short), leave(spool, long)]
    spool.trim()
    assert sum(path.stat().st_size for path in spool.root.rglob("*.*")) <= spool.limit
    assert drain(Backlog.adopt(folders[0])) == short
    assert drain(Backlog.adopt(folders[1])) == [long[0], *long[-8:]]


def test_the_owner_notices_text_that_another_agent_dropped(spool):
    backlog, events = spool.begin(JOB.run), invocation(b"dropped\n", b"kept\n")
    backlog.append(events[:2])
    next(spool.root.rglob("*.text")).unlink()
    backlog.append(events[2:])
    assert drain(backlog) == [events[0], *events[2:]]
    assert backlog.overflowed


def test_what_is_too_old_is_dropped(spool):
    long_ago = time.time() - SPOOL_SECONDS - 60
    assert drain(Backlog.adopt(leave(spool, [replace(event, at=long_ago) for event in invocation()]))) == []
    for path in leave(spool, invocation(b"a\n")).iterdir():
        os.utime(path, (long_ago, long_ago))
    Spool(spool.root, "server b").trim()
    assert spool.leftovers(None) == []


def test_when_the_disk_fails_events_wait_in_bounded_memory(spool):
    backlog, events = spool.begin(JOB.run), invocation(*[BIG] * 70)
    shutil.rmtree(spool.root)
    backlog.append(events)
    assert (backlog.on_disk, backlog.overflowed) == (False, True)
    assert drain(backlog) == [events[0], *events[-1 - MEMORY_BYTES // len(BIG) :]]


def test_a_folder_that_anyone_can_write_to_is_not_used(tmp_path):
    tmp_path.chmod(0o777)
    assert Spool.open("a", {"FIRSTFAULT_SPOOL": str(tmp_path)}).root is None


def test_without_a_usable_home_it_lives_in_the_temporary_folder(tmp_path):
    assert Spool.open("a", {"HOME": str(tmp_path)}).root == tmp_path / ".local/state/firstfault/spool"
    assert Spool.open("a", {"HOME": os.devnull, "TMPDIR": str(tmp_path)}).root.parent == tmp_path


def test_a_bad_limit_is_named():
    with pytest.raises(InputError, match=r"FIRSTFAULT_SPOOL_MB .* '1GB'"):
        Spool.open("a", {"FIRSTFAULT_SPOOL_MB": "1GB"})
