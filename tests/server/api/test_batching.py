import asyncio

from firstfault.core.errors import InputError, Unavailable
from firstfault.server.api import batching
from firstfault.server.api.batching import Batcher


class Log:
    def __init__(self, failure=None):
        self.batches, self.failure = [], failure

    def publish(self, events):
        if "bad" in events:
            raise self.failure
        self.batches.append(events)


def reading(events):
    def read():
        if "unreadable" in events:
            raise InputError("not an event")
        return events

    return read


def publish_at_once(log, *requests):
    async def send():
        batcher = Batcher(log)
        answers = await asyncio.gather(*map(batcher.publish, map(reading, requests)), return_exceptions=True)
        await batcher.publish(reading(["later"]))
        return answers

    return asyncio.run(send())


def test_requests_that_wait_together_share_one_write_in_their_order():
    log = Log()
    assert publish_at_once(log, ["a", "b"], ["c"]) == [None, None]
    assert log.batches == [["a", "b", "c"], ["later"]]


def test_one_senders_mistake_fails_no_other():
    log = Log(InputError("too large"))
    assert publish_at_once(log, ["a"], ["bad"], ["c"]) == [None, log.failure, None]
    assert log.batches == [["a"], ["c"], ["later"]]


def test_a_request_that_cannot_be_read_leaves_the_others_their_shared_write():
    log = Log()
    first, refused, last = publish_at_once(log, ["a"], ["b", "unreadable"], ["c"])
    assert (first, str(refused), last) == (None, "not an event", None)
    assert log.batches == [["a", "c"], ["later"]]


def test_routine_requests_wait_for_an_urgent_one_or_their_time(monkeypatch):
    log = Log()

    async def send():
        batcher = Batcher(log)
        monkeypatch.setattr(batching, "ROUTINE_SECONDS", 3600)
        routine = asyncio.create_task(batcher.publish(reading(["step 1"]), routine=True))
        for _ in range(10):
            await asyncio.sleep(0)
        await asyncio.gather(routine, batcher.publish(reading(["error"])))
        monkeypatch.setattr(batching, "ROUTINE_SECONDS", 0)
        await batcher.publish(reading(["step 2"]), routine=True)

    asyncio.run(send())
    assert log.batches == [["step 1", "error"], ["step 2"]]


def test_nobody_is_acknowledged_while_the_log_is_unavailable():
    log = Log(Unavailable("the disk is full"))
    assert publish_at_once(log, ["a"], ["bad"]) == [log.failure, log.failure]
    assert log.batches == [["later"]]
