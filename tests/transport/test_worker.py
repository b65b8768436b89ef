import pytest

from firstfault.core.errors import Unavailable
from firstfault.core.events import codec
from firstfault.core.events.system import Tick
from firstfault.core.messages import Topic
from firstfault.transport import ticks
from firstfault.transport.memory import MemoryRows, MemoryTables
from firstfault.transport.records import MAX_VALUE_BYTES, Record, encode_for_log
from firstfault.transport.worker import (
    BACKOFF,
    DEAD_LETTER_ALLOWANCE,
    HALT_SECONDS,
    STALL_SECONDS,
    Halted,
    Worker,
    workers_for,
)
from tests.support.host_probes import Collector, chunk, counting

GOOD, BAD = codec.encode(chunk("a")), codec.encode(chunk("a", data=b"bad"))


class Driver:
    def __init__(self):
        self.now = 0.0
        self.store = Collector(Topic.JOBS, self.check)
        self.worker = Worker(self.store.sink, lambda: self.now)

    def check(self, events):
        if any(event.data == b"bad" for event in events):
            raise ValueError("a bad row")

    def write(self, payloads):
        records = [Record(offset, 1.0, payload) for offset, payload in enumerate(payloads)]
        batch = self.worker.write([(0, record) for record in records])
        self.worker.confirm(batch, records)
        return batch


def test_a_sink_gets_neither_ticks_nor_what_is_no_event():
    driver = Driver()
    batch = driver.write([GOOD, codec.encode(Tick(at=1)), b"junk", bytes(2 * MAX_VALUE_BYTES), GOOD])
    assert driver.store.events == [chunk("a")] * 2
    assert [(letter.offset, letter.payload) for letter in batch.outputs] == [(2, b"junk"), (3, b"")]


def test_the_dead_letter_of_the_largest_event_can_be_stored():
    [letter] = Driver().write([bytes(MAX_VALUE_BYTES)]).outputs
    assert len(encode_for_log(letter).payload) > MAX_VALUE_BYTES


def test_scattered_failures_never_halt():
    driver = Driver()
    for _ in range(3):
        assert driver.write([BAD, GOOD] * 50).handled == 100
    assert driver.worker.progress(0).dead_letters == 150


def test_one_run_whose_events_all_fail_halts_nobody():
    driver = Driver()
    for _ in range(2):
        assert driver.write([BAD] * 150).handled == 150
    poison = codec.encode(chunk("a", data=b"poison"))
    records = [Record(offset, 1.0, payload) for offset, payload in enumerate([*[poison] * 150, GOOD])]
    assert Worker(counting()).process(0, records, MemoryRows(), MemoryTables()).handled == 151


def test_a_halt_is_a_problem_and_ends_with_a_new_allowance():
    driver = Driver()
    bad = [codec.encode(chunk(f"run {n}", data=b"bad")) for n in range(150)]
    assert driver.write(bad).handled == DEAD_LETTER_ALLOWANCE
    for _ in range(2):
        with pytest.raises(Halted) as halt:
            driver.write(bad[100:])
        driver.worker.setback(halt.value)
        assert "halted" in driver.worker.progress(50).problem
        driver.now += HALT_SECONDS / 2
    assert driver.write(bad[100:]).handled == 50
    assert driver.worker.progress(0).problem is None


def test_a_stall_is_a_problem_only_while_work_waits():
    driver = Driver()
    driver.now += 10 * STALL_SECONDS
    assert driver.worker.progress(3).problem is None
    driver.worker.setback(Unavailable("the store is down"))
    driver.now += STALL_SECONDS
    assert (
        driver.worker.progress(3).problem == "no progress for 20 s with 3 events waiting: the store is down"
    )
    driver.write([GOOD])
    assert driver.worker.progress(2).problem is None


def test_a_restart_does_not_hide_a_stall():
    def down(_):
        raise Unavailable("the store is down")

    def problem(worker):
        with pytest.raises(Unavailable) as failure:
            worker.write([(0, Record(0, 1.0, GOOD))])
        worker.setback(failure.value)
        return worker.progress(1).problem

    sink = Collector(Topic.JOBS, down).sink
    assert problem(Worker(sink, lambda: STALL_SECONDS)) is None
    assert problem(Worker(sink, lambda: 1 + STALL_SECONDS)).startswith("no progress for 20 s")


def test_one_failure_behind_a_backlog_is_no_stall():
    driver = Driver()
    driver.now += 10 * STALL_SECONDS
    driver.write([GOOD])
    driver.worker.write([(0, Record(1, 1.0, GOOD))])
    driver.worker.setback(Unavailable("the log is busy"))
    assert driver.worker.progress(1).problem is None


def test_retries_back_off_and_honour_the_service():
    worker = Driver().worker
    delays = [worker.setback(Unavailable("down")) for _ in range(10)]
    assert delays == sorted(delays)
    assert delays[0] < delays[-1] == BACKOFF.longest
    assert worker.setback(Unavailable("busy", retry_after=30)) == 30


def test_a_role_may_read_a_topic_only_once():
    assert len(workers_for([Collector(Topic.JOBS).sink, Collector(Topic.RESULTS).sink])) == 2
    with pytest.raises(ValueError, match="same role and topic"):
        workers_for([counting(), counting()])


def test_since_starts_again_after_an_outage_or_a_freeze(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(ticks.time, "time", lambda: now[0])
    watching = ticks.TickSource(1.0, lambda: now[0])

    def since_after(seconds):
        now[0] += seconds
        return watching.round().since

    assert [since_after(0), since_after(1), since_after(60), since_after(1)] == [100, 100, 161, 161]
    watching.interrupt()
    assert since_after(1) == 163
