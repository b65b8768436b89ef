import heapq
import math
import random
import socket
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import msgspec
import pytest
import zstandard
from msgspec.structs import replace

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events import codec
from firstfault.core.events.jobs import MAX_CHUNK_BYTES, JobFinished, JobReported, LogChunk
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import Job, Repo, Run, Step, Stream
from firstfault.core.settings.server import ServerSettings, TokenSettings
from firstfault.server.api import limits
from firstfault.server.api.limits import RequestSpacing
from firstfault.server.errors import HttpError
from firstfault.transport import ingest
from firstfault.transport.ingest import MEDIA_TYPE, PATH, IngestClient
from tests.support.http import Recorder, ingest_app, serving

JOB = Job(Run(Repo("o/r"), "1"), "test")
CHUNK = LogChunk(at=1.0, job=JOB, stream=Stream("s", "console"), offset=0, line=1, data=b"a\n")
TOKENS = (
    TokenSettings(name="runner", token_env="A", repos=("o/*",)),
    TokenSettings(name="operator", token_env="B", repos=("o/*",), permissions=("admin",)),
)
ENVIRON = {"A": "runner", "B": "operator"}


@pytest.fixture(scope="module")
def _server():
    recorder = Recorder()
    with serving(ingest_app(recorder, ServerSettings(tokens=TOKENS), ENVIRON)) as url:
        yield url, recorder


@pytest.fixture
def url(_server):
    return _server[0]


@pytest.fixture
def stored(_server):
    _server[1].events.clear()
    return _server[1]


def publish(url, *events, token="runner"):
    with closing(IngestClient(url, token)) as client:
        client.publish(events)


def post(url, body, **headers):
    headers = {"content-type": MEDIA_TYPE, "authorization": "Bearer runner"} | headers
    return httpx.post(url + PATH, content=body, headers=headers, verify=False, trust_env=False)


@contextmanager
def half_sent(url, declared):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as connection:
        head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer runner\r\n"
        connection.sendall(
            f"{head}Content-Type: {MEDIA_TYPE}\r\nContent-Length: {declared}\r\n\r\nx".encode()
        )
        yield connection


def test_more_than_one_request_can_hold_arrives_in_order(url, stored):
    data = random.Random(0).randbytes(250_000).hex().encode() + b"\n"
    events = [
        replace(CHUNK, line=n + 1, data=data if n < 40 else b"a\n") for n in range(ingest.MAX_EVENTS + 50)
    ]
    publish(url, *events, token="operator")
    assert stored.events == events


def test_the_answer_waits_for_the_event_log_while_other_requests_go_on():
    entered, durable = threading.Event(), threading.Event()

    class Slow(Recorder):
        def publish(self, events):
            if events == [CHUNK]:
                entered.set()
                durable.wait(30)

    with serving(ingest_app(Slow())) as url, ThreadPoolExecutor() as pool:
        waiting = pool.submit(publish, url, CHUNK)
        assert entered.wait(30)
        assert post(url, b"no array").status_code == 400
        assert not waiting.done()
        durable.set()
        waiting.result()


@pytest.mark.parametrize(("jobs", "pace"), [(100, 3), (240, 6), (2000, 10)])
def test_the_more_jobs_there_are_the_longer_each_is_asked_to_gather(jobs, pace):
    due = [(job / jobs, 0.0) for job in range(jobs)]
    spacing = RequestSpacing(lambda: due[0][0])
    for _ in range(20 * jobs):
        wait = min(max(spacing.seconds_to_next(), 3), 10)
        heapq.heapreplace(due, (due[0][0] + wait, wait))
    assert statistics.mean(wait for _, wait in due) == pytest.approx(pace, rel=0.1)


def test_a_client_hears_when_the_server_is_busy():
    with serving(ingest_app(Recorder(), clock=lambda: 0.0)) as url, closing(IngestClient(url)) as client:
        assert [client.publish([CHUNK]) for _ in range(45)][::44] == [0, 1]


def test_only_routine_text_for_a_busy_server_is_marked_as_able_to_wait():
    error, end = replace(CHUNK, data=b"KeyError: 1\n"), JobFinished(at=1.0, job=JOB)
    cases = [([CHUNK], True), ([CHUNK], False), ([CHUNK, error], True), ([CHUNK, end], True)]
    marks = [ingest.ingest_headers(events, server_is_busy=busy).get("Priority") for events, busy in cases]
    assert marks == ["u=7", None, None, None]


def test_the_event_logs_errors_reach_the_client(url, stored):
    stored.errors = [Unavailable("the disk is full", 6.5), Refused("too large")]
    with pytest.raises(Unavailable, match="503: the disk is full") as unavailable:
        publish(url, CHUNK)
    assert unavailable.value.retry_after == 7
    with pytest.raises(Refused, match="422: too large"):
        publish(url, CHUNK)


@pytest.mark.parametrize(("token", "trusted"), [("runner", False), ("operator", True)])
def test_only_an_admin_is_trusted(url, stored, token, trusted):
    publish(url, replace(CHUNK, trusted=True), CHUNK, token=token)
    assert [event.trusted for event in stored.events] == [trusted, False]


@pytest.mark.parametrize(
    ("token", "status"), [(None, 401), ("wrong", 401), ("runner", 403), ("operator", 403)]
)
def test_one_foreign_event_refuses_the_request(url, stored, token, status):
    with pytest.raises(Refused) as refused:
        publish(url, CHUNK, replace(CHUNK, job=Job(Run(Repo("other/r"), "1"), "test")), token=token)
    assert (refused.value.status, stored.events) == (status, [])


def test_secrets_are_removed_again(url, stored):
    publish(
        url, replace(CHUNK, data=b"::add-mask::swordfish\n"), replace(CHUNK, line=2, data=b"a swordfish\n")
    )
    assert [(event.line, event.data) for event in stored.events] == [
        (1, b"::add-mask::***\n"),
        (2, b"a ***\n"),
    ]


def test_a_chunk_that_masks_have_lengthened_is_split(url, stored):
    padding = b"." * 1_000 + b"\n"
    data = padding * 520 + b"SK=x\n" * ((MAX_CHUNK_BYTES - 520 * len(padding)) // 5)
    publish(url, replace(CHUNK, data=data))
    first, second = stored.events
    assert first.data + second.data == data.replace(b"=x", b"=***")
    assert (second.line, second.offset) == (first.data.count(b"\n") + 1, len(first.data))


def test_the_rest_of_a_full_chunk_keeps_its_place_when_a_mask_pushes_it_out(url, stored):
    data = b"SK=x\n".ljust(MAX_CHUNK_BYTES - 3, b".") + b"\nb\n"
    publish(url, replace(CHUNK, data=data))
    first, second = stored.events
    assert (len(first.data), second.data) == (len(data), b"b\n")
    assert (second.line, second.offset) == (3, len(data))


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (
            TableUpdate(at=1.0, table="baselines", key="k", version=1, value=None),
            "TableUpdate is not an event about a job",
        ),
        (replace(CHUNK, at=math.nan), "at is not a time"),
        (replace(CHUNK, at=1.8e12), "at is not a time"),
        (replace(CHUNK, line=0), "line is not between"),
        (replace(CHUNK, offset=-1), "offset is not between"),
        (replace(CHUNK, data=b"half"), "data does not end with a newline"),
        (replace(CHUNK, data=b"\n" * (MAX_CHUNK_BYTES + 1)), "data has over"),
        (replace(CHUNK, job=replace(JOB, name="")), "job.name is empty"),
        (replace(CHUNK, job=replace(JOB, name="x" * 1025)), "job.name has over 1024"),
        (replace(CHUNK, job=Job(Run(Repo("o/r"), "1", 2**40), "a")), "job.run.attempt is not between"),
        (JobReported(at=1.0, job=JOB, steps=(Step("a", started_at=math.inf),)), "steps.started_at is not"),
        (JobReported(at=1.0, job=JOB, steps=(Step("a" * 1000),) * 300), "its names and steps take over"),
    ],
    ids=range(12),
)
def test_an_unsound_event_refuses_the_request(url, stored, event, cause):
    with pytest.raises(Refused, match=f"400: event 2 of the request: {cause}"):
        publish(url, CHUNK, event)
    assert stored.events == []


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"{}", {"content-type": "application/json"}, 415, "must be"),
        (b"", {"content-encoding": "gzip"}, 415, "zstd"),
        (b"", {}, 400, "not an array"),
        (b"not zstd", {"content-encoding": "zstd"}, 400, "not valid zstd"),
        (msgspec.msgpack.encode([b"\x09"]), {}, 400, "format 9"),
        (msgspec.msgpack.encode([b""] * (ingest.MAX_EVENTS + 1)), {}, 400, "at most"),
        (
            zstandard.compress(bytes(ingest.MAX_DECOMPRESSED_BYTES + 1)),
            {"content-encoding": "zstd"},
            413,
            "expands",
        ),
        ([bytes(ingest.MAX_BODY_BYTES), b"x"], {}, 413, "has over"),
    ],
    ids=range(8),
)
def test_a_bad_body_is_refused_with_its_reason(url, body, headers, status, cause):
    response = post(url, body, **headers)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_damage_anywhere_in_a_body_is_no_server_error(url, stored):
    whole, rng = msgspec.msgpack.encode([codec.encode(CHUNK)]), random.Random(0)
    statuses = set()
    for position in range(len(whole)):
        statuses.add(post(url, whole[:position] + rng.randbytes(1) + whole[position + 1 :]).status_code)
    assert {200, 400} <= statuses <= {200, 400, 403}


def test_a_huge_body_is_refused_before_it_is_sent(url):
    with half_sent(url, 10**12) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_that_stalls_is_given_up(url, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.05)
    with half_sent(url, 10) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_bodies_share_a_limit_and_give_it_back(url, stored, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 1_000)
    assert post(url, bytes(1_001)).status_code == 503
    for _ in range(20):
        publish(url, CHUNK)
    assert len(stored.events) == 20


def test_each_token_has_its_own_rate():
    now = [0.0]
    settings = ServerSettings(tokens=TOKENS, ingest_mb_per_second=0.01)
    with serving(ingest_app(Recorder(), settings, ENVIRON, clock=lambda: now[0])) as url:
        publish(url, replace(CHUNK, data=b"a\n" * 50_000))
        with pytest.raises(Unavailable, match=r"429: over the limit of 0\.01 MB/s") as limited:
            publish(url, CHUNK)
        publish(url, CHUNK, token="operator")
        assert limited.value.retry_after == 7
        now[0] += 7
        publish(url, CHUNK)


def test_the_default_rate_admits_500_busy_jobs_on_one_token():
    now = [0.0]
    rates = limits.Rates(ServerSettings().ingest_mb_per_second * 1e6, lambda: now[0])
    for _ in range(300_000):  # a minute of 10 requests a second from each, 50 MB/s in all
        now[0] += 1 / 5_000
        rates.admit("runner")
        rates.charge("runner", 10_000)
    rates.charge("runner", 2 * 10**9)
    with pytest.raises(HttpError, match="429"):
        rates.admit("runner")


def test_a_runner_cannot_name_a_trusted_stream(url, stored):
    report = JobReported(at=1.0, job=JOB, streams=("s",))
    publish(url, CHUNK, token="operator")
    publish(url, CHUNK, report)
    admins, runners, report = stored.events
    assert (admins.stream.id, runners.stream.id, report.streams) == ("s", "r-s", ("r-s",))
