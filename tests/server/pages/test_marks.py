"""Marking a finding right or wrong, from the button to the accuracy that it counts in."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from firstfault.core.identity import Repo, Run
from firstfault.core.links import run_path
from firstfault.sinks.clickhouse.accuracy import accuracy, disputes
from tests.support.clickhouse_events import finding, verdict
from tests.support.gate_api import bearer
from tests.support.pages import HOSTILE, served_pages

OURS = {"Sec-Fetch-Site": "same-origin"}
PROXY = '[server.proxy]\nheader = "X-User"\naddresses = ["127.0.0.1"]\nrepos = ["example/*"]\n'
EXCERPT = ("loading", "ValueError: no")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    with served_pages(tmp_path_factory.mktemp("pages"), PROXY, stores_events=True) as served:
        yield served


def failed_run(pages, name, pr=None, **job):
    run = Run(Repo(f"example/{name}"), "1", pr=pr)
    pages.write(verdict(run=run, findings=(finding(id="abc123", rule="a.rule", excerpt=EXCERPT),), **job))
    return run


def post(pages, run, headers, **form):
    form = {"finding": "abc123", "mark": "right"} | form
    return httpx.post(pages.url + run_path(run), data=form, headers=headers, timeout=120, verify=False)


def score(pages, run):
    found = accuracy(pages.store, run.repo).accuracy
    return [(one.votes_up, one.corrections, one.agreed, one.judged) for one in found if one.name == "a.rule"]


def test_a_finding_is_marked_withdrawn_and_corrected_while_its_page_updates(pages, visit, hurried):
    run = failed_run(pages, "browser", result="running")
    tab = visit(run_path(run), "admin")
    tab.get_by_role("button", name="Right").dblclick()
    tab.locator(".marks > p", has_text="right admin").wait_for()
    assert score(pages, run) == [(1, 0, 1, 1)]

    tab.get_by_role("button", name="Withdraw").click()
    tab.get_by_text("Wrong…").click()
    assert score(pages, run) == []
    tab.get_by_label("What it is").select_option("network")
    tab.get_by_label("Whose it is").select_option("flaky")
    tab.get_by_label("Note").fill(HOSTILE)
    failed_run(pages, "browser", version=2, settled=True)
    tab.locator(".live").wait_for(state="detached")
    tab.get_by_role("button", name="Mark it wrong").click()
    assert f"Network error. A known flake. {HOSTILE}" in tab.locator(".marks > p").inner_text()
    assert score(pages, run) == [(0, 1, 0, 1)]
    (dispute,) = disputes(pages.store, run.repo)
    said = (dispute.pr, dispute.right_category, dispute.right_blame, dispute.note, dispute.excerpt)
    assert said == (0, "network", "flaky", HOSTILE, list(EXCERPT))


def test_each_person_counts_once_however_often_they_send_it(pages):
    run = failed_run(pages, "people", pr=5)
    forms = [
        ("reviewer-a", "right"),
        ("Reviewer-A", "right"),
        ("reviewer-b", "wrong"),
        ("reviewer-b", "wrong"),
    ]
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda form: post(pages, run, OURS | {"X-User": form[0]}, mark=form[1]), forms)
        assert {answer.headers["location"] for answer in answers} == {f"{run_path(run)}#marks-abc123"}
    assert score(pages, run) == [(1, 1, 1, 2)]
    assert [(one.pr, one.finding) for one in disputes(pages.store, run.repo)] == [(5, "abc123")]
    for_a_reader = pages.get(run_path(run)).text
    assert (for_a_reader.count("<b>reviewer-"), 'name="mark"' in for_a_reader) == (2, False)


def test_a_server_whose_clock_is_behind_can_still_withdraw_a_mark(pages, monkeypatch):
    run = failed_run(pages, "clocks")
    post(pages, run, OURS | bearer("admin"))
    monkeypatch.setattr(pages, "clock_offset", -600)
    assert post(pages, run, OURS | bearer("admin"), mark="none").status_code == 303
    assert score(pages, run) == []


@pytest.mark.parametrize(
    ("headers", "form", "status", "says"),
    [
        (OURS | bearer("read"), {}, 403, "Marking a finding needs a sign-in as a person"),
        (bearer("admin"), {}, 403, "This form was not sent from one of"),
        (OURS | bearer("admin"), {"finding": "fff"}, 404, "This run no longer has that finding"),
        (OURS | bearer("admin"), {"mark": "maybe"}, 422, "choose from right, wrong, none."),
        (OURS | bearer("admin"), {"mark": "wrong", "category": "luck"}, 422, "There is no category"),
        (OURS | bearer("admin"), {"mark": "wrong", "note": "x" * 9_000}, 422, "go back and shorten it."),
    ],
)
def test_a_refusal_is_a_sentence_and_marks_nothing(pages, headers, form, status, says):
    run = failed_run(pages, "refused")
    answer = post(pages, run, headers, **form)
    assert (answer.status_code, says in answer.text) == (status, True), answer.text
    assert score(pages, run) == []
