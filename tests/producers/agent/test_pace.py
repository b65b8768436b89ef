from msgspec.structs import replace

from firstfault.core.events.jobs import ROUTINE_BYTES, Heartbeat, LogChunk, StreamEnded
from firstfault.core.identity import Stream
from firstfault.producers.agent.pace import SendTimer, gathered
from tests.support.runners import make_job

JOB, CONSOLE, FILE = make_job(), Stream("c", "console"), Stream("f", "rank")
LINE = b"step 7 | loss 2.5 | number of nan iterations: 0\n"
ERROR = b"KeyError: 1\n"
END = StreamEnded(at=0.0, job=JOB, stream=FILE, lines=0, size=0)
BEAT = Heartbeat(at=0.0, job=JOB, stream=CONSOLE)


def chunk(data, offset=0, line=1, stream=CONSOLE):
    return LogChunk(at=float(line), job=JOB, stream=stream, offset=offset, line=line, data=data)


def sendings(news, asked=0):
    """Something is spooled every quarter of a second. Return the times at which it goes out."""
    pace, times = SendTimer(), []
    for quarter, one in enumerate(news):
        pace.note([chunk(one) if isinstance(one, bytes) else one], quarter / 4)
        if not pace.wait(0, quarter / 4):
            pace.sending(quarter / 4)
            pace.asked_to_gather(asked)
            times.append(quarter / 4)
    return times


def test_chatter_goes_out_at_once_and_then_every_three_seconds():
    assert sendings([LINE] * 25) == [0, 3, 6]


def test_an_error_a_lost_loss_and_an_ending_overtake_the_chatter():
    assert sendings([LINE, ERROR, LINE, b"loss: nan\n", LINE, END]) == [0, 0.25, 0.75, 1.25]


def test_a_job_that_is_alarming_all_the_time_slows_down_too():
    assert len([at for at in sendings([ERROR] * 240) if at >= 30]) <= 20


def test_a_heartbeat_goes_with_the_next_routine_text():
    assert sendings([LINE, BEAT, *[LINE] * 12]) == [0, 3]


def test_a_busy_server_slows_only_routine_text_and_only_until_the_next_heartbeat():
    assert sendings([LINE] * 49, asked=6) == [0, 6, 12]
    assert sendings([*[LINE] * 40, BEAT, LINE], asked=10**9) == [0, 10]
    assert sendings([LINE, ERROR, LINE, END], asked=15) == [0, 0.25, 0.75]
    assert sendings([ERROR] * 240, asked=15) == sendings([ERROR] * 240)


def test_a_busy_server_does_not_slow_the_rest_of_an_error():
    assert sendings([LINE, ERROR, *[LINE] * 60], asked=15) == [0, 0.25, 3.25]


def test_a_flood_or_a_large_backlog_is_not_held_back():
    assert sendings([b"x" * ROUTINE_BYTES] * 3) == [0, 0.25, 0.5]
    pace = SendTimer()
    pace.sending(0)
    assert (pace.wait(100, 1), pace.wait(ROUTINE_BYTES, 1)) == (2, 0)


def test_each_streams_chunks_are_joined():
    events = [chunk(b"a\n"), chunk(b"x\n", stream=FILE), chunk(b"b\n", 2, 2), chunk(b"y\n", 2, 2, FILE)]
    assert gathered(events) == [replace(chunk(b"a\nb\n"), at=2), replace(chunk(b"x\ny\n", stream=FILE), at=2)]


def test_chunks_are_not_joined_across_a_gap_or_another_event_or_beyond_a_size():
    large = b"x" * ROUTINE_BYTES + b"\n"
    for events in (
        [chunk(b"a\n"), chunk(b"c\n", 4, 3)],
        [chunk(b"a\n"), END, chunk(b"b\n", 2, 2)],
        [chunk(b"a\n"), chunk(large, 2, 2), chunk(b"c\n", 2 + len(large), 3)],
    ):
        assert gathered(events) == events
