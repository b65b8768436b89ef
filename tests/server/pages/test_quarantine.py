"""Putting a test into quarantine on its page, and releasing it."""

import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from firstfault.core.code_owners import CODE_OWNERS
from firstfault.core.links import path_of_test, signature_path
from firstfault.core.messages import Topic
from firstfault.core.processing import Stage
from firstfault.core.quarantine import ENTRIES, KNOWN_ERRORS, KnownError, KnownErrors
from firstfault.streams.history.failures import key_of_test
from firstfault.streams.history.quarantine import row_key
from firstfault.streams.report.quarantine.entries import Entries
from tests.support.commands import eventually
from tests.support.gate_api import TOKENS, bearer
from tests.support.incidents import REPO
from tests.support.long_history import job, main_run
from tests.support.pages import HOSTILE, served_pages

DECLARED = (
    '[blame]\nknown_flakes = [{ signature = "0123456789abcdef", owner = "author-b", expires = 2999-01-01 }]\n'
)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    stages = [Stage("report", Topic.RESULTS, [Entries()])]
    with served_pages(tmp_path_factory.mktemp("quarantine"), DECLARED, stages=stages) as served:
        yield served


def flaky(pages, test):
    now, key = time.time(), row_key(REPO, key_of_test(test))
    error = KnownError(error="e", text=HOSTILE, flaked=True, job_id="1", history_key="unit", at=now)
    pages.write(*job(main_run(len(test)), "unit", now, HOSTILE, test=test))
    pages.host.publish([KNOWN_ERRORS.update(key, KnownErrors(test, (error,)), version=1, at=now)])
    eventually(lambda: KNOWN_ERRORS.get(pages.host.tables, key), "the test's errors")


def changes(pages, test):
    entry = ENTRIES.get(pages.host.tables, row_key(REPO, key_of_test(test)))
    return [(change.by, change.status) for change in entry.history] if entry else []


def post(pages, test, token="admin", **form):
    headers = bearer(token) | {"Sec-Fetch-Site": "same-origin"}
    return httpx.post(pages.url + path_of_test(REPO, test), data=form, headers=headers, timeout=300)


def test_a_form_that_is_sent_again_acts_once(pages):
    flaky(pages, "test_twice")
    add, remove = ({"verb": verb, "owner": "author-a", "shown": "1"} for verb in ("add", "remove"))
    with ThreadPoolExecutor() as pool:
        for form in (add, add, remove, remove, add):
            answers = pool.map(lambda sent: post(pages, "test_twice", **sent), [form] * 2)
            assert [answer.status_code for answer in answers] == [303, 303]
    assert changes(pages, "test_twice") == [("admin", "active"), ("admin", "removed")]


@pytest.mark.parametrize(
    ("form", "status", "sentence"),
    [
        ({"token": "read"}, 403, "needs the permission"),
        ({"owner": " "}, 400, "An entry needs an owner."),
        ({"owner": "x" * 101}, 400, "An owner has at most 100 characters"),
        ({"expires_in": "2000d"}, 400, "An entry lasts from"),
        ({"verb": "remove"}, 404, "is not in the quarantine"),
        ({"verb": "other"}, 400, "There is no such action"),
    ],
)
def test_a_refusal_is_a_sentence_and_keeps_what_was_typed(pages, form, status, sentence):
    flaky(pages, "test_refused")
    answer = post(pages, "test_refused", **{"verb": "add", "owner": "author-a", "reason": "Locks."} | form)
    assert (answer.status_code, changes(pages, "test_refused")) == (status, [])
    assert sentence in answer.text and ('value="Locks."' in answer.text or status == 403)


def test_a_reader_gets_no_form_and_a_declared_signature_shows_its_owner(pages):
    assert '<form class="stack"' not in pages.get(path_of_test(REPO, "test_refused")).text
    assert "author-b" in pages.get(signature_path(REPO, "0123456789abcdef")).text


def test_a_test_is_found_quarantined_and_released_in_a_browser(pages, tab):
    flaky(pages, test := "tests/test_io.py::test_save[a&b]")
    tab.goto(pages.url)
    tab.get_by_label("Token").fill(TOKENS["admin"])
    tab.get_by_role("button", name="Sign in").click()
    tab.get_by_role("searchbox", name="Find").fill("test_save")
    tab.keyboard.press("Enter")
    tab.get_by_role("link", name=test).click()
    tab.get_by_text("Quarantine this test").click()
    tab.get_by_label("Reason").fill(HOSTILE)
    tab.get_by_role("button", name="Quarantine").dblclick()
    expect(tab.locator("#quarantine .history")).to_contain_text(HOSTILE, timeout=90_000)
    tab.get_by_role("link", name="Overview").click()
    tab.locator("#quarantined").get_by_role("link", name=test).click()
    tab.get_by_text("Extend or release").click()
    tab.get_by_role("button", name="Release").dblclick()
    expect(tab.locator("#quarantine h2")).to_contain_text("released", timeout=90_000)
    assert changes(pages, test) == [("admin", "active"), ("admin", "removed")]


def test_the_page_names_the_code_owners_and_offers_the_first(pages):
    flaky(pages, test := "owned/test_a.py::test_b")
    rules = zlib.compress(b"/owned/ @example/ml @owner-b")
    pages.host.publish([CODE_OWNERS.update(REPO.key, rules, version=1, at=time.time())])
    eventually(lambda: CODE_OWNERS.get(pages.host.tables, REPO.key), "the owners")
    page = httpx.get(pages.url + path_of_test(REPO, test), headers=bearer("admin"), timeout=300).text
    assert "Owned by @example/ml, @owner-b" in page
    assert 'value="example/ml"' in page
