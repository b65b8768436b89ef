import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstfault.core.errors import Unavailable
from firstfault.core.events import codec
from firstfault.core.events.effects import Attempted
from firstfault.core.events.jobs import LogChunk
from firstfault.core.events.system import DeadLetter, Tick
from firstfault.core.messages import Topic
from firstfault.core.processing import Outcome, Processor, Stage
from firstfault.transport.engine import run_batch
from firstfault.transport.memory import InlineHost, MemoryRows, MemoryTables
from firstfault.transport.records import MAX_VALUE_BYTES, Allowance, Record
from firstfault.transport.workspace import FAILED_DEADLINE_DELAY, StateRow, Write
from tests.support.host_probes import COUNTS, Counter, Note, Tally, chunk, counting, report


class NoteCounter(Processor[int, Note]):
    name = "notes"

    def keys(self, message):
        return ["all"]

    def handle(self, state, message, context):
        return Outcome((state or 0) + 1)


class Silent(Counter):
    def handle(self, state, message, context):
        return Outcome(Tally())


def records(*events, start=0, at=100.0):
    payloads = [event if isinstance(event, bytes) else codec.encode(event) for event in events]
    return [Record(offset, at, payload) for offset, payload in enumerate(payloads, start)]


def run(rows, inputs, stage=None, **options):
    batch = run_batch(stage or counting(), 0, inputs, rows, MemoryTables(), **options)
    for wave in batch.writes:
        rows.apply(wave)
    return batch


def letters(batch):
    return {event.offset: event.reason for event in batch.outputs if isinstance(event, DeadLetter)}


def count(rows, key):
    return msgspec.msgpack.decode(rows.get("counter", key).state, type=Tally).count


def test_a_record_that_fails_leaves_no_trace_in_the_state():
    rows = MemoryRows()
    batch = run(rows, records(chunk("a"), chunk("a", data=b"poison"), b"\x01junk", b"", chunk("a")))
    assert count(rows, "a") == 2
    assert list(letters(batch)) == [1, 2, 3]


def test_only_the_record_that_made_a_state_too_large_is_left_out():
    rows = MemoryRows()
    inputs = records(chunk("a"), chunk("a", data=b"grow" * 500), chunk("a"), chunk("a"))
    assert list(letters(run(rows, inputs, state_limit=1000))) == [1]
    assert count(rows, "a") == 3


def test_a_key_too_long_for_the_log_is_a_dead_letter():
    batch = run(MemoryRows(), records(chunk("k" * 20_000), chunk("a")), Stage("s", Topic.JOBS, [Silent()]))
    assert (list(letters(batch)), [write.key for write in batch.writes[0]]) == ([0], ["a"])


def test_a_batch_ends_before_the_failure_that_exceeds_the_allowance():
    rows, poison, other = MemoryRows(), chunk("a", data=b"poison"), chunk("b", data=b"poison")
    batch = run(rows, records(poison, chunk("a"), other, chunk("a")), allowance=Allowance(1, []))
    assert (batch.handled, batch.failed, list(letters(batch)), count(rows, "a")) == (2, 1, [0], 1)


def test_a_failing_deadline_is_put_off_and_spares_the_others():
    rows = MemoryRows()
    run(rows, records(chunk("a", data=b"bad deadline"), chunk("b", data=b"alarm")))
    batch = run(rows, records(Tick(at=101), start=2, at=101))
    assert list(letters(batch)) == [2]
    assert rows.get("counter", "b") is None
    assert rows.get("counter", "a").deadline == 101 + FAILED_DEADLINE_DELAY


def test_many_failing_deadlines_are_each_tried_once():
    tried = []

    class Watched(Counter):
        def on_deadline(self, state, tick, context):
            tried.append(context.key)
            return super().on_deadline(state, tick, context)

    rows, bad = MemoryRows(), [f"b{number}" for number in range(50)]
    run(
        rows,
        records(
            *(chunk(key, data=b"bad deadline") for key in bad), *(chunk(key, data=b"alarm") for key in "ac")
        ),
    )
    batch = run(rows, records(Tick(at=101), start=52, at=101), Stage("count", Topic.JOBS, [Watched()]))
    assert sorted(tried) == sorted(["a", "b0", *bad, *"ac"])  # the first attempt ends at the first failure
    assert [event.destination for event in batch.outputs if isinstance(event, Attempted)] == ["a", "c"]


def test_state_that_is_out_of_reach_makes_no_dead_letter():
    class Unreachable(MemoryRows):
        def get(self, processor, key):
            raise Unavailable("disk I/O error")

    with pytest.raises(Unavailable):
        run(Unreachable(), records(chunk("a")))


def test_a_deadline_whose_output_is_too_large_spares_the_others():
    class Wordy(Counter):
        def on_deadline(self, state, tick, context):
            if context.key == "a":
                return Outcome(None, [chunk("a", data=bytes(MAX_VALUE_BYTES))])
            return super().on_deadline(state, tick, context)

    rows, stage = MemoryRows(), Stage("count", Topic.JOBS, [Wordy()])
    run(rows, records(chunk("a", data=b"alarm"), chunk("b", data=b"alarm")), stage)
    batch = run(rows, records(Tick(at=101), start=2, at=101), stage)
    assert "over the limit" in letters(batch)[2]
    assert [event.destination for event in batch.outputs if isinstance(event, Attempted)] == ["b"]


@pytest.mark.parametrize("stored", [b"\xa3old", b"\x81\xa5count", b"\x81\xa1x" + b"\x91" * 100_000], ids=len)
def test_state_that_cannot_be_read_is_kept_as_it_is(stored):
    rows = MemoryRows()
    rows.apply([Write("counter", "a", StateRow(0, 50.0, stored))])
    batch = run(rows, records(chunk("a"), Tick(at=100), start=1))
    assert list(letters(batch)) == [1, 2]
    assert rows.get("counter", "a") == StateRow(2, 100 + FAILED_DEADLINE_DELAY, stored)


class Swelling(Processor[Tally, Note]):
    """A deadline adds to the state of "full", its own or through a note."""

    def __init__(self, name):
        self.name = name

    def keys(self, message):
        return [message.key]

    def handle(self, state, message, context):
        if context.key == "full":
            return Outcome(Tally(padding=state.padding + bytes(200)))
        return Outcome(None, [Note("full")] if self.name == "first" else [report(context, state)])

    on_deadline = handle


@pytest.mark.parametrize("size", [900, 2000], ids=["near the limit", "over it"])
def test_deadlines_that_overfill_a_state_are_put_off_and_spare_the_others(size):
    rows, stage = MemoryRows(), Stage("s", Topic.JOBS, [Swelling("first"), Swelling("second")])
    small, full = (msgspec.msgpack.encode(Tally(padding=bytes(n))) for n in (0, size))
    stored = {("first", "a"): small, ("second", "full"): full, ("second", "other"): small}
    rows.apply([Write(*name, StateRow(0, 50.0, state)) for name, state in stored.items()])
    batch = run(rows, records(Tick(at=100), start=1), stage, state_limit=1000, allowance=Allowance(0, []))
    assert "over 1000" in letters(batch)[1]
    assert [event.destination for event in batch.outputs if isinstance(event, Attempted)] == ["other"]
    assert rows.get("first", "a") == StateRow(1, 100 + FAILED_DEADLINE_DELAY, small)
    assert rows.get("second", "full") == StateRow(1, 100 + FAILED_DEADLINE_DELAY, full)


def test_a_marker_keeps_a_replay_from_reviving_its_key():
    rows = MemoryRows()
    rows.apply([Write("counter", "a", StateRow(1, None, b""))])
    batch = run(rows, records(chunk("a"), chunk("a", data=b"forget"), chunk("a", line=9)))
    assert [(event.version, event.detail) for event in batch.outputs] == [(1, "9")]


def test_a_key_that_was_never_stored_is_not_deleted():
    assert run(MemoryRows(), records(chunk("a"), chunk("a", data=b"forget"))).writes == []


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=20), st.data())
def test_a_crash_after_any_write_counts_nothing_twice(keys, data):
    stage = Stage("count", Topic.JOBS, [Counter(), NoteCounter()])
    inputs, rows = records(*(chunk(key, data=b"note") for key in keys)), MemoryRows()
    for _ in range(2):
        batch = run_batch(stage, 0, inputs[: data.draw(st.integers(1, len(keys)))], rows, MemoryTables())
        writes = [write for wave in batch.writes for write in data.draw(st.permutations(wave))]
        rows.apply(writes[: data.draw(st.integers(0, len(writes)))])
    run(rows, inputs, stage)
    assert {key: count(rows, key) for key in keys} == {key: keys.count(key) for key in keys}
    assert msgspec.msgpack.decode(rows.get("notes", "all").state) == len(keys)


class ChunkCounter(Processor[int, LogChunk]):
    name = "chunks"
    keys, handle = NoteCounter.keys, NoteCounter.handle


def test_a_state_waits_only_for_those_that_it_handed_something_to():
    stage = Stage("count", Topic.JOBS, [Counter(), ChunkCounter(), NoteCounter()])

    def waves(data):
        batch = run(MemoryRows(), records(chunk("a", data=data)), stage)
        return [{write.processor for write in wave} for wave in batch.writes]

    assert waves(b"text") == [{"counter", "chunks"}]
    assert waves(b"note") == [{"notes", "chunks"}, {"counter"}]


def test_rows_are_due_by_their_newest_deadline():
    rows = MemoryRows()
    rows.apply([Write("p", "a", StateRow(0, 10.0, b"x")), Write("p", "b", StateRow(0, 30.0, b"x"))])
    rows.apply([Write("p", "a", StateRow(1, 40.0, b"x"))])
    assert [rows.due("p", now) for now in (9, 10, 30, 30, 40)] == [[], [], ["b"], ["b"], ["a", "b"]]
    rows.apply([Write("p", "c", StateRow(2, 5.0, b"x"))])
    assert rows.due("p", 5) == ["c"]


def test_the_inline_host_yields_outputs_and_applies_facts():
    host = InlineHost([counting()])
    outputs = [type(event).__name__ for _ in range(2) for event in host.process(chunk("a", data=b"fact"))]
    assert outputs == ["Attempted", "TableUpdate"] * 2
    assert COUNTS.get(host.tables, "a") == 2
