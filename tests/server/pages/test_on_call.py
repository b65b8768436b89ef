"""Acting on incidents and shifts, where incidents lead, and the duty log."""

import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import httpx
import pytest
from msgspec.structs import replace

from firstfault.core.events.baselines import PromotionRefused
from firstfault.core.events.kpis import KpiChanged, KpiSilent
from firstfault.core.incidents import INCIDENTS
from firstfault.core.kpis import Kpi, KpiChange, KpiPoint, KpiSeries, KpiSilence
from firstfault.core.links import incident_path, kpi_path, log_path, loss_path, page_path, run_path
from firstfault.core.losses import LossCheck
from firstfault.streams.history.merges import MERGES, Merge
from tests.support import long_history as story
from tests.support.commands import eventually
from tests.support.gate_api import bearer
from tests.support.incidents import DAY, HOUR, REPO, ROTATION, finding
from tests.support.pages import served_pages

OURS = {"Sec-Fetch-Site": "same-origin"}
GPU = ROTATION.replace('"ci"', '"gpu"').replace("oncall", "gpu").replace("Asia/Shanghai", "Europe/Berlin")
GPU += '[[routes]]\ncategories = ["hang"]\nrotation = "gpu"\nchannels = ["chat"]\n'


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    with served_pages(tmp_path_factory.mktemp("pages"), GPU) as served:
        yield served


def post(pages, path, token="admin", **form):
    return httpx.post(pages.url + path, data=form, headers=bearer(token) | OURS, timeout=90, verify=False)


def twice_at_once(pages, path, **form):
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: post(pages, path, shown="1", **form), range(2)))
    return [answer.status_code for answer in (*answers, post(pages, path, shown="1", **form))]


def alert(answer):
    return unescape(re.search(r'role="alert">([^<]+)', answer.text)[1])


def test_each_action_is_done_once_however_often_its_form_is_sent(pages):
    path = incident_path(REPO, pages.incident("twice", "twice").id)
    forms = [
        {"verb": "ack"},
        {"verb": "note", "text": "Looking."},
        {"verb": "mitigate", "text": "Off.", "owner": "oncall-b", "expires_in": "2d"},
        {"verb": "take"},
        {"verb": "reassign", "owner": "oncall-c"},
        {"verb": "resolve", "text": "Reverted."},
        {"verb": "reopen"},
    ]
    for form in forms:
        assert twice_at_once(pages, path, **form) == [303, 303, 303]
        if form["verb"] == "take":
            taken = pages.incident_of("twice")
    assert (taken.status, taken.owner) == ("mitigated", "admin") and taken.mitigated_until
    done = [(entry.action, entry.by) for entry in pages.incident_of("twice").history if entry.by]
    assert done == [(form["verb"], "admin") for form in forms]


def test_a_refusal_is_a_sentence_in_the_pages_words_and_keeps_what_was_typed(pages):
    path = incident_path(REPO, pages.incident("refused", "refused").id)
    stopgap = {"verb": "mitigate", "text": "Switched off.", "owner": "oncall-b"}
    for form, reason in [
        (stopgap, "Fill in “For how long” first."),
        (stopgap | {"expires_in": "400d"}, 'A mitigation lasts from "1s" to "366d".'),
        ({"verb": "note", "text": "x" * 2001}, "“Note” can have at most 2,000 characters."),
        ({"verb": "reassign", "owner": "x", "text": "Yours."}, "'x' cannot be paged; choose from gpu-a"),
        ({"verb": "reopen", "text": "It is back."}, "The incident"),
    ]:
        answer = post(pages, path, **form)
        assert answer.is_client_error and alert(answer).startswith(reason) and form["text"] in answer.text


def test_a_swap_that_is_sent_twice_does_not_swap_back_and_a_reader_can_make_none(pages):
    def page(token="read"):
        return pages.get("/rotations", token).text

    def on_duty():
        return re.search(r'class="stat">([^<]+)', page())[1]

    (first, was), (second, following) = re.findall(r'<option value="(\d[^"]+)"[^>]*>([\w-]+)', page("admin"))[
        :2
    ]
    swap = {"verb": "swap", "rotation": "gpu", "first": first, "second": second}
    assert "Swap two shifts" not in page() and post(pages, "/rotations", "read", **swap).status_code == 403
    assert on_duty() == was
    assert twice_at_once(pages, "/rotations", **swap) == [303, 303, 303]
    assert on_duty() == following != was and "by admin" in page()
    assert alert(post(pages, "/rotations", **swap | {"second": first})).endswith("would change nothing.")
    (change,) = re.findall(r'name="id" value="(\w+)"', page("admin"))
    assert twice_at_once(pages, "/rotations", verb="withdraw", id=change) == [303, 303, 303]
    assert on_duty() == was


def test_the_duty_log_names_its_zone_and_keeps_rotations_apart(pages):
    pages.host.publish([pages.duty.verdict("stuck", finding("no progress", "hang"))])
    hang, other = eventually(lambda: pages.incident_of("stuck"), "the hang"), pages.incident("other", "other")
    gpu, ci = (pages.get(page_path("/duty-log", REPO, rotation=name)).text for name in ("gpu", "ci"))
    assert all(text in gpu for text in (hang.id, "times in Europe/Berlin", "On duty: gpu-"))
    assert all(text in ci for text in (other.id, "times in Asia/Shanghai", "On duty: oncall-"))
    assert other.id not in gpu and hang.id not in ci and 'name="rotation" value="ci"' in ci


def test_a_suspect_has_a_page_though_the_store_never_heard_of_it(pages):
    row = MERGES.update(
        f"{REPO.key}/5", Merge(5, "author-z", pages.duty.now - DAY), version=1, at=pages.duty.now
    )
    pages.host.publish([row])
    eventually(lambda: MERGES.get(pages.host.tables, row.key), "the merge")
    assert "It is by author-z" in pages.get(page_path("/pull-request", REPO, pr=5)).raise_for_status().text


def opened_by(pages, kind, *events):
    def found():
        return [one for _, one in INCIDENTS.scan(pages.host.tables) if one.id not in known]

    known = {one.id for _, one in INCIDENTS.scan(pages.host.tables)}
    pages.host.publish(events)
    (incident,) = eventually(found, "the incident")
    assert incident.problem.kind == kind
    return incident


def leads_of(pages, incident):
    """The links of its panel, all of which work."""
    panel = unescape(re.search(r'data-panel="([^"]+)', pages.get(incident_path(REPO, incident.id)).text)[1])
    links = {unescape(link) for link in re.findall(r'href="([^"]+)', pages.get(panel).text)}
    assert {link: pages.get(link).status_code for link in links} == dict.fromkeys(links, 200)
    return links


@pytest.mark.parametrize("generic", [False, True])
def test_a_break_leads_to_its_own_lines_and_to_no_other_failure(pages, generic):
    name, now, run = f"unit-{generic}", pages.duty.now, story.main_run(10 + generic)
    failed, log = story.job(run, name, now, f"E   {name}", test=f"tests/test_a.py::test_{generic}")
    failed = replace(failed, findings=(replace(failed.findings[0], generic=generic),))
    pages.write(failed, log, *story.job(story.main_run(2), name, now, "E   another error"))
    pages.write(replace(failed, job=replace(failed.job, run=story.main_run(3)), started_at=now - 9 * DAY))
    links = leads_of(pages, opened_by(pages, "base", failed))
    assert {link for link in links if link.startswith("/log")} == {log_path(run, f"log-{name}", 3)}
    assert {"/run", "/test", "/signature"} <= {link.partition("?")[0] for link in links}


def test_a_drift_in_a_job_that_passed_and_a_refused_promotion_lead_to_the_loss_case(pages):
    now, run, merged = pages.duty.now, story.main_run(4), story.pr_run("77", 77)
    check = LossCheck(case="sft", hardware="A100", verdict="drift", stream="log-sft", final=True)
    drifted, log = story.job(
        run, "sft", now, "loss: 2.1", "loss_diff", result="success", loss_checks=(check,)
    )
    drift = replace(drifted.findings[0], role="forgiven", rule="loss-check", step=None)
    drifted = replace(drifted, findings=(drift,))
    pages.write(drifted, log, *story.job(merged, "sft", now, "loss: 2.1", loss_checks=(check,)))
    case = loss_path(REPO, "sft", "A100", "main")
    assert {case, log_path(run, "log-sft", 3)} <= leads_of(pages, opened_by(pages, "loss", drifted))
    about = {
        "branch": "main",
        "case": "sft",
        "hardware": "A100",
        "request": "r",
        "pr": 77,
        "action": "promote",
    }
    refused = PromotionRefused(at=now, repo=REPO, refusal="unapproved", **about)
    links = leads_of(pages, opened_by(pages, "promotion", refused))
    assert {case, run_path(merged, "sft"), log_path(merged, "log-sft")} <= links


def test_a_moved_kpi_and_a_silence_lead_to_the_kpi_and_the_jobs_that_measured_it(pages):
    now, run = pages.duty.now, story.main_run(5)
    series = KpiSeries(branch="main", workflow="CI", job="bench", name="speed", source="declared")
    rule = pages.duty.settings.kpis.rule("speed", "declared", "bench", None)
    kpi = Kpi(name="speed", source="declared", value=80, rule=rule, series_id=series.id)
    measured, log = story.job(
        run, "bench", now - 5 * DAY, "speed 80", result="success", findings=(), kpis=(kpi,)
    )
    pages.write(measured, log)
    bad = KpiPoint(job_key="bench", run=run.id, sha=run.sha, at=now - 5 * DAY, value=80)
    levels = {
        "before": 100,
        "after": 80,
        "noise": 0.01,
        "last_good": replace(bad, sha="600d"),
        "first_bad": bad,
    }
    change = KpiChange(id="c", kind="regression", cause="code", evidence=(), **levels)
    about = {"at": now, "repo": REPO, "version": 1, "series": series, "rule": rule}
    silent = KpiSilent(silence=KpiSilence(id="s", last=bad, period=HOUR), **about)
    for kind, event in (("kpi", KpiChanged(change=change, **about)), ("silence", silent)):
        links = leads_of(pages, opened_by(pages, kind, event))
        assert {kpi_path(REPO, series.id), run_path(run, "bench"), log_path(run, "log-bench")} <= links
