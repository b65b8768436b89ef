import socket
import traceback

import httpx
import pytest

from firstfault.core.errors import Refused, Unavailable
from firstfault.transport.http import HttpClient, failure, retry_after


@pytest.fixture
def pauses():
    return []


@pytest.fixture
def call(github, pauses):
    client = HttpClient("the service", sleep=pauses.append)
    headers = {"Authorization": f"Bearer {github.token}"}
    yield lambda method, url=f"{github.url}/user": client.request(method, url, headers=headers)
    client.close()


def test_a_read_rides_out_a_blip_but_not_an_outage(github, call, pauses):
    github.fail(502)
    github.time_out()
    assert call("GET").status_code == 200
    assert pauses[0] < pauses[1] < 1
    github.fail(503, times=99)
    assert call("GET").status_code == 503
    assert len(github.requests) == 6


@pytest.mark.parametrize("method", ["POST", "PATCH"])
def test_a_write_that_may_have_arrived_is_not_repeated(github, call, method):
    github.fail(502)
    github.time_out()
    assert call(method).status_code == 502
    with pytest.raises(Unavailable, match="the service did not answer"):
        call(method)
    assert len(github.requests) == 2


def test_a_stated_wait_is_left_to_the_caller(github, call, pauses):
    github.fail(503, headers={"Retry-After": 120})
    assert failure(call("GET"), "busy", now=0).retry_after == 120
    assert pauses == []


def test_a_write_that_never_left_is_repeated_and_errors_hide_the_address(call, pauses):
    hook = "the-hook-key"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="refused") as unreachable:
            call("POST", f"http://127.0.0.1:{deaf.getsockname()[1]}/{hook}")
    assert len(pauses) == 2
    with pytest.raises(Refused, match="malformed") as malformed:
        call("POST", f"/{hook}")
    for caught in (unreachable, malformed):
        assert hook not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("7", 7), ("-1", 0), ("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("soon", None), ("inf", None), ("", None)],
)
def test_retry_after(text, seconds):
    assert retry_after(httpx.Response(429, headers={"Retry-After": text}), now=100) == seconds


def test_only_passing_statuses_are_worth_a_retry():
    errors = {status: failure(httpx.Response(status), "", 0) for status in (400, 404, 408, 429, 500, 504)}
    assert [status for status, error in errors.items() if isinstance(error, Refused)] == [400, 404]
