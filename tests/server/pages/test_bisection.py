"""Asking for an incident's bisection, and reading its result."""

import time

import httpx
import pytest

from firstfault.core.bisection import Answer, Bisection, Difference, ProbeFault
from firstfault.core.bisection import Tested as Evidence
from firstfault.core.events.bisection import BisectionChanged
from firstfault.core.links import incident_path
from tests.support.bisection import BISECT
from tests.support.commands import eventually
from tests.support.gate_api import bearer
from tests.support.incidents import REPO, Duty, finding
from tests.support.pages import served_pages

EVIDENCE = (
    Evidence(sha="a" * 40, runs=3, showed=0, skipped=0),
    Evidence(sha="b" * 40, runs=2, showed=2, skipped=0, url="https://ci.example/probe"),
)
DIFFERENCE = Difference(fault=ProbeFault("key", "<script>alert(1)</script>"))
ANSWER = Answer(ending="confirmed", difference=DIFFERENCE, suspects=("b" * 40,), evidence=EVIDENCE)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    with served_pages(tmp_path_factory.mktemp("pages"), f"[github]\n{BISECT}") as served:
        yield served


def ask(pages, incident, shown, token="admin"):
    headers = bearer(token) | {"Sec-Fetch-Site": "same-origin"}
    form = {"verb": "bisect", "shown": shown}
    return httpx.post(pages.url + incident_path(REPO, incident), data=form, headers=headers, timeout=90)


def ended(incident, search):
    bisection = Bisection(id=search, probes=9, is_over=True, answer=ANSWER, pr=8)
    return BisectionChanged(at=time.time(), repo=REPO, incident=incident, bisection=bisection)


def test_an_administrator_asks_once_and_the_page_shows_the_evidence(pages):
    incident = pages.incident("build", "no such member").id

    def page():
        return pages.get(incident_path(REPO, incident), "admin").text

    assert "Find the commit" in page()
    assert ask(pages, incident, "1", "read").status_code == 403
    assert ask(pages, incident, "1").status_code == 303
    search = eventually(lambda: pages.incident_of("build").bisection, "the search").id
    assert "The search is under way" in page() and "Find the commit" not in page()
    assert "is being bisected" in ask(pages, incident, "2").text
    pages.host.publish([ended(incident, search)])
    eventually(lambda: pages.incident_of("build").bisection.is_over, "its end")
    for shown in ("is the culprit", "Open PR 8", "showed it in 0 of 3", "https://ci.example/probe"):
        assert shown in page()
    assert "<script>alert" not in page()


def test_an_incident_with_no_good_commit_cannot_be_bisected(pages):
    pages.host.publish([pages.duty.verdict("new job", finding("it never passed"))])
    incident = eventually(lambda: pages.incident_of("new job"), "the incident")
    assert "has no range of commits" in ask(pages, incident.id, "1").text


def test_a_search_pages_nobody_and_its_result_is_recorded_once():
    duty = Duty()
    incident = duty.broken()
    paged = list(duty.delivered)
    duty.order(incident, "bisect")
    duty.send(ended(incident, "search"), ended(incident, "search"))
    duty.pass_time(120)
    assert duty.delivered == paged != []
    assert [entry.action for entry in duty.only().history].count("bisected") == 1
