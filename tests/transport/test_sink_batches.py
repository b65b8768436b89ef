from firstfault.transport.sink_batches import WritePace


def waits_of_writes(pace, now, count):
    waits = []
    for _ in range(count):
        waits.append(pace.wait(now))
        now += waits[-1]
        pace.writing(now)
    return waits


def test_a_trickle_is_written_at_once_then_each_second_and_at_last_every_three():
    pace = WritePace()
    assert waits_of_writes(pace, 0.0, 19) == [0, *[1] * 15, 3, 3, 3]
    assert waits_of_writes(pace, 100.0, 3) == [0, 1, 1]


def test_a_backlog_that_was_written_without_waiting_leaves_no_longer_wait():
    pace = WritePace()
    for _ in range(1000):
        pace.writing(5.0)
    assert pace.wait(5.0) == 3
