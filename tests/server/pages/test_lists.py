"""The pages that list runs, commits and failures, and the API's list of runs."""

import re
import time
from functools import partial
from html import unescape

import httpx
import pytest
from msgspec.structs import replace

from firstfault.core import links
from firstfault.core.identity import Repo
from firstfault.server.api.runs import run_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from tests.support.flakes import ran
from tests.support.gate_api import TOKENS, bearer
from tests.support.http import serving
from tests.support.incidents import REPO
from tests.support.long_history import SETTINGS, job, main_run, opened, pr_run
from tests.support.pages import HOSTILE, served_pages

SECRET = Repo("secret/plans")
RETRIED, NAMED_NOWHERE = "tests.test_io::test_retried", "test_quiet"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    now = time.time()
    hostile = {"error": HOSTILE, "test": HOSTILE, "runner": HOSTILE}
    of_pr = replace(pr_run("41", 7), workflow=HOSTILE, branch=HOSTILE)
    with served_pages(tmp_path_factory.mktemp("lists"), SETTINGS) as served:
        served.write(
            *job(replace(main_run(1), repo=SECRET), "secret-job", now, "secret error", test="test_secret"),
            *job(replace(main_run(1), workflow=HOSTILE), HOSTILE, now - 90, **hostile),
            *job(replace(main_run(2), sha=""), "unit", now - 80),
            *job(of_pr, "unit", now - 60, **hostile),
            *job(
                pr_run("42", 7),
                "unit",
                now - 50,
                "RERUN test_retried",
                retried_tests=(RETRIED, NAMED_NOWHERE),
            ),
            opened(7, HOSTILE, now, push=1),
        )
        yield served


def addresses(html):
    return {unescape(path) for path in re.findall(r'<a [^>]*href="(/[^"#]*)', html)}


def test_every_link_of_the_lists_works_and_shows_nothing_hostile_or_secret(pages):
    ours = re.compile(r"/(runs|pull-request|branch|signature|test|test/line|search)?(\?|$)")
    waiting, visited = {"/", "/runs?q=test", "/runs?q=onerror", "/search?text=error"}, set()
    while waiting:
        visited.add(path := waiting.pop())
        answer = pages.get(path)
        assert answer.status_code in (200, 303), path
        assert "<img" not in answer.text and "secret" not in answer.text, path
        waiting |= addresses(answer.text) - visited if ours.match(path) else set()
    assert {path.partition("?")[0] for path in visited} >= {"/signature", "/test", "/pull-request", "/log"}


@pytest.mark.parametrize(
    "path",
    ["/runs", "/branch", "/search", "/pull-request?pr=1", "/signature?id=1", "/test?name=test_secret"],
)
def test_a_repository_that_the_token_lacks_is_refused(pages, path):
    assert pages.get(str(httpx.URL(path).copy_add_param("repo", SECRET.name))).status_code == 403


def test_the_grid_shows_a_failure_that_is_older_than_its_commits(pages, monkeypatch):
    monkeypatch.setattr("firstfault.server.pages.branch.COMMITS", 1)
    shown, older = pages.get("/branch").text.split("jobs that have not ended since")
    assert "cause A" not in shown and "cause A" in older and "or before" in older


def test_a_gate_that_was_forgotten_after_the_merge_is_not_called_pending(pages):
    pages.write(replace(opened(9, "author-a", 0), state="merged"))
    assert [pr for pr in (7, 9) if "Precision gate" in pages.get(links.pull_request_path(REPO, pr)).text] == [
        7
    ]


def test_a_head_with_no_run_does_not_show_an_older_pushs_result(pages):
    pushes = pages.get(links.pull_request_path(REPO, 7)).text.split("<h2>")
    assert "No run of this push has been reported" in pushes[1] and "not the head" in pushes[2]
    assert pages.get(links.pull_request_path(REPO, 8)).status_code == 404


@pytest.mark.parametrize(
    ("test", "target"), [(RETRIED, "/log?.*q=test_retried"), (NAMED_NOWHERE, "/run?.*job=")]
)
def test_a_test_that_no_finding_names_leads_to_its_mention_or_else_its_job(pages, test, target):
    (line,) = (path for path in addresses(pages.get(links.path_of_test(REPO, test)).text) if "/line" in path)
    assert re.match(target, pages.get(line).headers["location"])


def test_a_failure_names_its_incident(pages):
    incident = pages.incident("build", "no such member")
    (signature,) = incident.problem.signatures
    failed, _ = job(main_run(3), "build", time.time() - 3600, "no such member", test="test_member")
    pages.write(replace(failed, findings=(replace(failed.findings[0], signature=signature),)))
    for path in (links.signature_path(REPO, signature), links.path_of_test(REPO, "test_member")):
        assert links.incident_path(REPO, incident.id) in addresses(pages.get(path).text)
    assert links.incident_path(REPO, incident.id) not in addresses(
        pages.get(links.path_of_test(REPO, RETRIED)).text
    )


def test_a_tests_flake_rate_is_the_boards(pages):
    """A job that failed before its tests is no run of them, and a failure that was not rerun is no flake."""
    leg = partial(ran, name="rated")
    history = [leg(1, failed=["t"]), leg(1, 2), leg(2), leg(3), leg(4, failed=["t", "u"])]
    history += [leg(commit, result="failure") for commit in (5, 6, 7)]
    pages.write(
        *(
            replace(one, repo=REPO, job=replace(one.job, run=replace(one.job.run, repo=REPO)))
            for (one,) in history
        )
    )
    flaky, broken = (pages.get(links.path_of_test(REPO, test)).text for test in "tu")
    assert all(part in flaky for part in ("Flake rate", "25.0%", "1 in 4 runs. Seen in 2 of 8 runs"))
    assert all(part in broken for part in ("Failure rate", "12.5%", "1 of 8 runs"))


def test_a_failure_that_is_old_or_unknown_has_a_page_that_says_so(pages):
    pages.write(*job(main_run(4), "retired", time.time() - 90 * 86_400, "old", test="test_old"))
    assert "90d ago" in pages.get(links.path_of_test(REPO, "test_old")).text
    assert "No failure is stored under this name" in pages.get(links.path_of_test(REPO, "test_typo")).text
    assert pages.get(links.signature_path(REPO, "0" * 16)).status_code == 404


def test_a_search_that_cannot_run_says_why_and_keeps_the_text(pages):
    answer = pages.get("/search?text=needle&since=soon")
    assert answer.status_code == 400 and "Since must be like 7d" in answer.text and "needle" in answer.text


def test_the_api_lists_runs_a_page_at_a_time(pages):
    routes = run_routes(pages.store, Access(pages.duty.settings.server, TOKENS))
    with serving(web_app(routes)) as url, httpx.Client(headers=bearer("read"), timeout=60) as client:

        def get(repo=REPO, **params):
            return client.get(f"{url}/api/v1/runs", params={"repo": repo.name, **params})

        first = get(pr=7, limit=1).json()
        second = get(pr=7, limit=1, before=first["next"]).json()
        assert [one["run"] for one in first["runs"] + second["runs"]] == ["42", "41"]
        assert (second["next"], second["runs"][0]["author"]) == (None, HOSTILE)
        assert get(branch="none").json() == {"runs": [], "next": None}
        assert get(SECRET).status_code == 403
        for name, value in {"before": "x", "pr": "x", "result": "red", "limit": 0}.items():
            refusal = get(**{name: value})
            assert refusal.status_code == 400 and name in refusal.json()["error"]


def test_a_page_of_part_of_a_run_says_so_and_a_leg_that_was_not_rerun_still_fails(pages):
    run, at = pr_run("43", 10), time.time()
    legs = [replace(job(run, "unit", at, f"error {n}")[0], job_key=f"leg-{n}") for n in range(2)]
    pages.write(*legs, *job(run, "lint", at), *job(replace(run, attempt=2), "unit", at))
    alone, whole = (pages.get(links.run_path(run, key)).text for key in ("lint", ""))
    assert "This is attempt 1 of 2" in alone and "Showing only <b>lint</b>" in alone
    assert "2 separate failures" in whole and "fewer jobs of this name were rerun than failed" in whole
