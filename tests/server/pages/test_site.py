"""Who may see and do what, and how pages fail."""

import re
import time
from html import unescape

import httpx
import pytest

from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Repo, Run
from firstfault.core.links import incident_path, log_path, page_path, run_path
from firstfault.server.auth.sessions import COOKIE, SESSION_SECONDS
from tests.support.clickhouse_events import finding, verdict
from tests.support.commands import free_port
from tests.support.gate_api import TOKENS, bearer
from tests.support.incidents import REPO
from tests.support.pages import served_pages

OURS = {"Sec-Fetch-Site": "same-origin"}
SECRET = Run(Repo("secret/plans"), "1")
PROXY = """
[server.proxy]
header = "X-Forwarded-User"
addresses = ["127.0.0.2"]
repos = ["example/*"]
admins = ["oncall-a"]
"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    with served_pages(tmp_path_factory.mktemp("pages"), PROXY) as served:
        served.write(verdict(run=Run(REPO, "1"), started_at=time.time() - 60))
        served.write(verdict(run=SECRET, started_at=time.time()))
        yield served


@pytest.fixture(scope="module")
def incident(pages):
    return incident_path(REPO, pages.incident("build", "no such member").id)


@pytest.fixture
def client(pages):
    with httpx.Client(base_url=pages.url, timeout=60, verify=False) as opened:
        yield opened


def sign_in(client, token, headers=OURS, **form):
    return client.post("/sign-in", data={"token": token, **form}, headers=headers)


def test_every_page_needs_a_sign_in(client, incident):
    paths = ["/", "/incidents", "/rotations", "/duty-log", "/dashboards/ci-health", "/dashboards/ci-health/1"]
    for path in (*paths, incident, run_path(SECRET), log_path(SECRET, "console")):
        assert httpx.URL(client.get(path).headers["location"]).params["next"] == path
    assert client.post(incident, data={"verb": "ack"}, headers=OURS).status_code == 303


def test_a_session_holds_no_token_and_expires(pages, client, monkeypatch):
    cookie = sign_in(client, TOKENS["read"]).headers["set-cookie"]
    assert TOKENS["read"] not in cookie
    assert "HttpOnly; " in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert (
        "script-src 'self';" in client.get("/incidents").raise_for_status().headers["content-security-policy"]
    )
    monkeypatch.setattr(pages, "clock_offset", SESSION_SECONDS + 1)
    assert client.get("/incidents").status_code == 303
    over_tls = sign_in(client, TOKENS["read"], OURS | {"Origin": "https://ci.example"})
    assert "Secure" in over_tls.headers["set-cookie"]


def test_one_session_cannot_be_made_into_another(pages, client):
    reader, admin = (sign_in(client, TOKENS[name]).cookies[COOKIE] for name in ("read", "admin"))
    spliced = ".".join([*admin.split(".")[:2], reader.split(".")[2]])
    for value, status in ((admin, 200), (spliced, 303), (admin.rpartition(".")[0] + ".", 303), ("%ff", 303)):
        assert httpx.get(f"{pages.url}/incidents", cookies={COOKIE: value}).status_code == status


@pytest.mark.parametrize(("token", "status"), [("wrong", 401), ("", 401), (TOKENS["write"], 403)])
def test_only_a_token_that_may_read_signs_in(client, token, status):
    assert sign_in(client, token).status_code == status
    assert not client.cookies


@pytest.mark.parametrize(
    "target", ["https://evil.example", "//evil.example", "/\\evil.example", "/\t/evil.example"]
)
def test_signing_in_leads_to_no_other_site(client, target):
    assert sign_in(client, TOKENS["read"], next=target).headers["location"] == "/"


def test_a_repository_that_is_not_covered_is_neither_offered_nor_shown(pages):
    for path in ("/", "/dashboards/ci-health"):
        text = pages.get(path).text
        assert "example/models" in text and "secret" not in text
    for path in (
        run_path(SECRET),
        log_path(SECRET, "console"),
        incident_path(SECRET.repo, "1"),
        *(page_path(f"/incident/{part}", SECRET.repo, id="1") for part in ("jobs", "panel")),
        *(page_path(page, SECRET.repo) for page in ("/", "/incidents", "/duty-log")),
        "/dashboards/ci-health?repo=github.com/secret/plans",
        "/dashboards/ci-health/1?repo=github.com/secret/plans&repo=github.com/example/models",
    ):
        assert pages.get(path).status_code == 403, path
    assert pages.get("/rotations", "write").status_code == 403


def test_an_action_needs_the_permission_and_our_own_form(pages, client, incident):
    def note(text, token="admin", **headers):
        return client.post(incident, data={"verb": "note", "text": text}, headers=bearer(token) | headers)

    assert "Add the note" not in pages.get(incident).text
    assert note("read only", "read", **OURS).status_code == 403
    for headers in (
        {},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert note("forged", **headers).status_code == 403
        assert sign_in(client, TOKENS["admin"], headers).status_code == 403
    assert note("x" * 40_000, **OURS).status_code == 413
    assert note("", **OURS).status_code == 400
    assert note("ours", Origin=pages.url).status_code == 303
    assert [entry.text for entry in pages.incident_of("build").history if entry.by == "admin"] == ["ours"]


def test_a_proxy_is_believed_only_from_its_own_address(pages, client, incident):
    def note(name):
        form = {"verb": "note", "text": "Seen."}
        return proxy.post(incident, data=form, headers={"X-Forwarded-User": name, **OURS}).status_code

    assert client.get(incident, headers={"X-Forwarded-User": "oncall-a"}).status_code == 303
    with httpx.Client(base_url=pages.url, transport=httpx.HTTPTransport(local_address="127.0.0.2")) as proxy:
        assert proxy.get(incident).status_code == 303
        assert proxy.get(incident, headers=[("X-Forwarded-User", name) for name in "ab"]).status_code == 303
        assert proxy.get(incident, headers={"X-Forwarded-User": "reviewer-a"}).status_code == 200
        assert proxy.get(run_path(SECRET), headers={"X-Forwarded-User": "oncall-a"}).status_code == 403
        assert (note("reviewer-a"), note("oncall-a")) == (403, 303)
    assert "oncall-a" in {entry.by for entry in pages.incident_of("build").history}


def test_a_finding_without_a_log_has_no_link_to_one(pages):
    run = Run(REPO, "5")
    pages.write(verdict(run=run, streams=(), findings=(finding(stream=""),), settled=True))
    text = pages.get(run_path(run)).text
    assert "no log" in text and 'href="/log' not in text


def test_an_address_in_a_note_can_be_copied_from_the_duty_log(pages, client):
    note = {"verb": "note", "text": "See https://ci.example/8"}
    client.post(
        incident_path(REPO, pages.incident("docs", "no such page").id),
        data=note,
        headers=bearer("admin") | OURS,
    )
    assert "See https://ci.example/8" in pages.get(page_path("/duty-log", REPO)).text


def test_no_link_to_a_junit_report_is_dead(pages):
    run = Run(REPO, "4")
    reports = tuple(
        StreamSummary(id=name, kind="rank", source=f"{name}.xml") for name in ("passed", "failed")
    )
    failure = finding(stream="failed", excerpt=("def test_sum():", "assert 1 == 2"))
    pages.write(verdict(run=run, streams=reports, findings=(failure,), settled=True))
    links = {unescape(link) for link in re.findall(r'href="(/log[^"]+)', pages.get(run_path(run)).text)}
    assert links == {log_path(run, "failed", failure.line)}
    assert "def test_sum():\nassert 1 == 2" in pages.get(*links).raise_for_status().text


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/run?repo=example/models", 400, "run is missing"),
        ("/log?repo=example/models&run=1&stream=a&line=-1", 400, "whole number"),
        ("/log?repo=example/models&run=1&stream=a&q=a", 404, "No lines of this log are stored"),
        ("/incident?repo=example/models&id=none", 404, "has no incident"),
        ("/dashboards/none", 404, "choose from ci-health"),
        ("/dashboards/ci-health/99", 404, "no panel 99"),
        ("/dashboards/ci-health?period=1s", 400, "no period"),
        ("/dashboards/ci-health?until=soon", 400, "must be a day"),
        ("/dashboards/ci-health?until=0001-01-01", 200, "None in this period"),
        ("/dashboards/ci-health/1?repo=github.com/example/models&until=9999-12-31", 200, "9999-12-31"),
        ("/duty-log?repo=example/models&since=1999-01-01", 400, "covers 1 to 366 days"),
        ("/static/routes.py", 404, "no such file"),
    ],
)
def test_an_odd_address_gets_a_reason(pages, path, status, says):
    answer = pages.get(path)
    assert (answer.status_code, says in answer.text) == (status, True), answer.text


def test_an_unknown_address_gives_a_browser_the_error_page_and_a_script_json(client):
    browser = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
    for path in ("/nowhere", "/dashboards/ci-health/first", "/nowhere/"):
        page = client.get(path, headers=browser, follow_redirects=True)
        assert (page.status_code, "There is no page at this address." in page.text) == (404, True), path
        assert "script-src 'self';" in page.headers["content-security-policy"]
    for answer in (client.get("/nowhere"), client.get("/api/v1/nowhere", headers=browser)):
        assert (answer.status_code, answer.json()) == (404, {"error": "Not Found"})
    assert client.get("/incidents/", headers=browser).headers["location"].endswith("/incidents")


def test_incidents_work_while_clickhouse_is_down(tmp_path):
    with served_pages(tmp_path, f'[clickhouse]\nurl = "http://127.0.0.1:{free_port()}"\n') as pages:
        incident = incident_path(REPO, pages.incident("build", "no such member").id)
        for path in (run_path(Run(REPO, "1")), "/dashboards/ci-health", incident.replace("?", "/panel?")):
            answer = pages.get(path)
            assert answer.status_code == 503 and "ClickHouse is not answering" in answer.text
        home = pages.get("/").raise_for_status().text
        assert "ClickHouse is not answering" in home and "no such member" in home
        httpx.post(pages.url + incident, data={"verb": "ack"}, headers=bearer("admin") | OURS)
        for path in (incident, "/incidents", "/duty-log"):
            assert "acknowledged" in pages.get(path).text


@pytest.mark.parametrize(
    ("content", "kind", "status"),
    [
        (b"", "application/x-www-form-urlencoded", 401),
        (b"token=%ff\xff", "application/x-www-form-urlencoded", 401),
        (b"token=a&token=b", "application/x-www-form-urlencoded", 400),
        (b"junk", "multipart/form-data", 401),
    ],
)
def test_an_odd_form_gets_a_page_with_its_headers(client, content, kind, status):
    answer = client.post("/sign-in", content=content, headers=OURS | {"Content-Type": kind})
    assert (answer.status_code, answer.headers["cache-control"]) == (status, "no-store")
