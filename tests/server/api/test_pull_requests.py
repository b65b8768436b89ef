import httpx
import pytest

from firstfault.core.settings.root import parse_settings
from firstfault.server.api.pull_requests import pull_request_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS, bearer
from tests.support.http import Recorder, serving

AT = "2026-09-01T10:00:00Z"
OPENED = {"type": "pull_request", "at": AT, "state": "open", "author": "a", "head": "A" * 40, "base": "main"}
REVIEW = {"type": "review", "at": AT, "id": 5, "reviewer": "b", "state": "APPROVED"}
SECONDS = 1_788_256_800


@pytest.fixture(scope="module")
def served():
    log, access = Recorder(), Access(parse_settings(TOKEN_SETTINGS, "").server, TOKENS)
    routes = pull_request_routes(log, access, lambda: SECONDS)
    with serving(web_app(routes)) as url:
        yield url, log


@pytest.fixture
def post(served):
    url, log = served
    log.events.clear()

    def send(*events, token="admin", repo="example/models"):
        body = {"repo": repo, "pr": 7, "events": events}
        return httpx.post(
            f"{url}/api/v1/pull-requests", json=body, headers=bearer(token), verify=False
        ), log.events

    return send


def test_events_keep_the_hosts_time_and_only_a_comments_commands(post):
    body = (
        "Fine.\r\n/FirstFault accept sft\r\n```\n/firstfault override\n```\n<!--\n/firstfault override\n-->"
    )
    _, (opened, review, comment) = post(
        OPENED, REVIEW, {"type": "comment", "at": AT, "id": "9", "author": "b", "body": body}
    )
    assert (opened.at, opened.head, opened.paths) == (SECONDS, "a" * 40, None)
    assert (review.id, review.state, comment.commands) == ("5", "approved", ("accept sft",))


def test_patches_go_before_their_pull_request(post):
    response, (diff, opened) = post(OPENED | {"patches": {"a.py": "@@ -3 +3 @@\n-a\n+b\n", "logo.png": None}})
    assert response.json() == {"accepted": 1}
    assert (diff.at, diff.head, diff.base) == (opened.at, opened.head, opened.base)
    assert [(hunk.path, hunk.start, hunk.text) for hunk in diff.hunks] == [("a.py", 3, "-a\n+b")]


@pytest.mark.parametrize("caller", [{"token": "write"}, {"token": "read"}, {"repo": "other/models"}])
def test_only_the_repositorys_administrator_may_report(post, caller):
    response, events = post(REVIEW, **caller)
    assert (response.status_code, events) == (403, [])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (OPENED | {"head": "abc1234"}, "events[1].head"),
        (OPENED | {"at": "2026-09-01T10:00:00"}, "timezone"),
        (OPENED | {"at": "2026-09-01T11:00:00Z"}, "in the future"),
        (OPENED | {"merged": True}, "unknown field `merged`"),
        (OPENED | {"patches": {"a.py": "import os"}}, "the patch of 'a.py' has no line like"),
        (REVIEW | {"state": "lgtm"}, "not 'lgtm'"),
    ],
)
def test_one_bad_event_is_named_and_none_is_stored(post, bad, cause):
    response, events = post(REVIEW, bad)
    assert (response.status_code, events) == (400, [])
    assert cause in response.json()["error"]


def test_an_empty_body_is_named(served):
    headers = bearer("admin") | {"Content-Type": "application/json"}
    response = httpx.post(f"{served[0]}/api/v1/pull-requests", headers=headers, verify=False)
    assert (response.status_code, response.json()) == (400, {"error": "the body is empty"})
