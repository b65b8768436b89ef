"""The pages in Chromium. Every name and line is hostile, and must stay text."""

import time
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace

from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.findings import Evidence, Words
from firstfault.core.identity import Job, Run, Step
from firstfault.core.links import incident_path, log_path, run_path
from firstfault.core.losses import LossCheck
from firstfault.dashboards.boards import DASHBOARDS
from firstfault.dashboards.boards.shared import BRANCH, of_jobs
from firstfault.dashboards.boards.shared import REPO as REPO_VARIABLE
from firstfault.dashboards.panel import Annotation, Dashboard, Kind, Link, Panel
from tests.support.clickhouse_events import chunk, finding, verdict
from tests.support.incidents import REPO
from tests.support.pages import HOSTILE, loss_points, served_pages

SCRIPT = "javascript:alert(1)"
RUN = Run(REPO, "77", workflow=HOSTILE, branch=HOSTILE, pr=5, url=SCRIPT)
CONSOLE = (StreamSummary(id="console", kind="console", step=HOSTILE),)
FAILING_LINE, LINES = 2_500, 5_000


def panel(title, kind, columns, rest="", **more):
    sql = f"SELECT {columns} FROM jobs WHERE {of_jobs()} {rest}"
    return Panel(title, kind, sql, "About it.", "Nothing here yet.", **more)


PROBE = Dashboard(
    "probe",
    "Probe",
    "One panel of each kind.",
    (REPO_VARIABLE, BRANCH),
    (
        panel("Broken", Kind.STAT, "no_such_column"),
        panel("Count", Kind.STAT, "count()"),
        panel("None", Kind.TABLE, "job", "AND 0"),
        panel(
            "Lines",
            Kind.LINES,
            "started_at AS time, job, 1 AS n, 2 AS m",
            "AND run_id = '77'",
            annotation=Annotation(
                "Jobs", f"SELECT started_at AS time, branch AS text FROM jobs WHERE {of_jobs()} AND pr = 5"
            ),
        ),
        panel("Bars", Kind.BARS, "job, count()", "GROUP BY job"),
        panel(
            "Table",
            Kind.TABLE,
            "job, branch, job_url, run_url, result AS Result",
            links=(Link("job", "job_url"), Link("branch", "run_url", outside=True)),
        ),
    ),
)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    words = Words(f"Because `{HOSTILE}` {HOSTILE}", "")
    blamed = {"blame": "this_change", "evidence": (Evidence("new", words, SCRIPT),)}
    place = {"line": FAILING_LINE, "lines": (FAILING_LINE - 2, FAILING_LINE), "excerpt": (HOSTILE,)}
    cause = replace(finding(step=HOSTILE, text=HOSTILE, **place, **blamed), cause=words, advice=words)
    knock_on = finding("checkpoint_missing", step="dpo", role="knock_on", caused_by=HOSTILE, line=4_000)
    check = LossCheck(case=HOSTILE, hardware=HOSTILE, verdict="diverged", stream="console", first_mismatch=2)
    failed = verdict(
        run=RUN,
        started_at=time.time() - 3600,
        settled=True,
        streams=CONSOLE,
        steps=(Step(HOSTILE, "failure"), Step("dpo", "failure")),
        findings=(cause, knock_on),
        failed_tests=(HOSTILE,),
        loss_checks=(check,),
    )
    lines = [f"line {number}".encode() for number in range(1, LINES + 1)]
    lines[9] = b"the \x1b[1mneedle\x1b[0m is here"
    lines[FAILING_LINE - 1] = b"\x1b[31m" + HOSTILE.encode() + b"\x1b[0m"
    lines[FAILING_LINE] = b"bad \xff byte \x1b]8;;javascript:alert(1)\x07link\x1b]8;;\x07"
    with served_pages(tmp_path_factory.mktemp("pages"), boards=(*DASHBOARDS, PROBE)) as served:
        served.write(
            replace(failed, job=Job(RUN, HOSTILE, runner=HOSTILE, url=SCRIPT)),
            verdict(run=Run(REPO, "76", branch="main"), result="success", started_at=time.time() - 7200),
            chunk(b"\n".join(lines) + b"\n", run=RUN),
            loss_points(RUN, HOSTILE, [3.0, 2.5, float("nan")], [3.0, 2.0, 1.0]),
        )
        yield served


def assert_inert(tab):
    assert tab.locator("main img, main script, main [onerror]").count() == 0
    addresses = tab.eval_on_selector_all("a", "all => all.map(a => a.href.baseVal ?? a.getAttribute('href'))")
    assert all(address.startswith(("/", "#", "https://ci.example/")) for address in addresses), addresses


def assert_fits_a_phone(tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def wait_for_panels(tab):
    tab.wait_for_function("() => !document.querySelector('[aria-busy]')", polling=100)


def test_from_the_overview_to_the_cause_its_knock_on_and_its_loss(visit):
    tab = visit("/")
    assert tab.evaluate("document.cookie") == ""
    assert_inert(tab)
    tab.get_by_role("link", name="#77").click()
    tab.locator("#losses .trace").nth(2).wait_for(state="attached")
    assert tab.locator(".cause > pre").inner_text() == HOSTILE
    assert "Probably this change." in tab.locator(".cause").inner_text()
    assert "Checkpoint missing" in tab.locator(".causes > li > .branches").inner_text()
    assert tab.locator("#jobs").inner_text().count(HOSTILE) == 6  # job, runner, step, log, test and finding
    curves = tab.eval_on_selector_all(".chart", "all => all.flatMap(c => c.data.map(trace => trace.y))")
    assert curves == [[3, 2.5, None], [3, 2, 1], [0, 0.5, None]]
    assert_inert(tab)
    assert_fits_a_phone(tab)
    tab.get_by_role("button", name="Sign out").click()
    tab.get_by_label("Token").wait_for()


def test_a_run_page_follows_its_job_without_a_reload(pages, visit, hurried):
    run = Run(REPO, "78")
    tab = visit(run_path(run))
    assert "Nothing from this run yet" in tab.inner_text("main")
    tab.evaluate("window.stillHere = true")
    pages.write(verdict(run=run, result="running"))
    tab.locator(".job > summary").click()  # which closes it
    pages.write(verdict(version=2, run=run, findings=(finding(),), settled=True))
    tab.locator(".cause > pre", has_text="ValueError: no").wait_for()
    assert tab.title().startswith("Run #78: Exception in unit")
    assert tab.evaluate("window.stillHere && !document.querySelector('.job').open")


def test_a_log_opens_at_its_failure_and_has_anchors_and_search(pages, visit):
    def is_in_view(line):
        tab.wait_for_load_state()
        box, frame = tab.locator(f"#L{line}").bounding_box(), tab.locator("#log").bounding_box()
        return frame["y"] <= box["y"] < frame["y"] + frame["height"]

    tab = visit(log_path(RUN, "console"))
    assert is_in_view(FAILING_LINE)
    assert tab.locator(".line").count() == 500
    assert tab.locator(".fault.chosen .ansi-1").inner_text() == HOSTILE
    assert tab.locator(f"#L{FAILING_LINE + 1} samp").inner_text() == "bad ÿ byte link"
    assert_inert(tab)

    tab.locator("#L2499 > a").click()
    assert tab.url.endswith("&line=2499#L2499")
    tab.evaluate("location.hash = '#L4900'")  # beyond the lines that are loaded
    tab.locator("#L4900.chosen").wait_for()
    assert is_in_view(4900)

    for text, line in (("the NEEDLE is", 10), (HOSTILE, FAILING_LINE)):
        tab.get_by_label("Search the whole log").fill(text)
        tab.keyboard.press("Enter")
        tab.locator(f"#L{line}.chosen").wait_for()
        assert "1 of 1 matching line" in tab.inner_text(".matches")
        assert tab.inner_text(".matches mark").lower() == text.lower()
    assert_inert(tab)
    assert_fits_a_phone(tab)


def test_a_failing_panel_leaves_the_others_and_filters_apply(visit):
    def body(title):
        return tab.locator(".panel", has=tab.get_by_role("heading", name=title)).locator(".panel-body")

    tab = visit("/dashboards/probe")
    wait_for_panels(tab)
    assert "no_such_column" in body("Broken").inner_text()
    assert body("Count").inner_text() == "2"
    assert body("None").inner_text() == "Nothing here yet."
    assert body("Table").locator(".badge.bad").all_inner_texts() == ["failed"]
    for title in ("Lines", "Bars", "Table"):
        assert HOSTILE in body(title).inner_text()
    assert tab.locator(".annotation-text").count() == 1
    tab.locator(".chart .point").first.hover(force=True)
    tab.locator(".hoverlayer", has_text=HOSTILE[:45]).wait_for(state="attached")
    assert_inert(tab)
    tab.locator(".annotation-text").hover(force=True)
    tab.locator(".hoverlayer", has_text=HOSTILE).wait_for(state="attached")
    assert_inert(tab)

    tab.locator(".menu summary").click()
    tab.get_by_label(HOSTILE, exact=True).check()
    with tab.expect_navigation():
        tab.get_by_role("button", name="Apply").click()
    wait_for_panels(tab)
    assert body("Count").inner_text() == "1"
    assert_fits_a_phone(tab)


@pytest.mark.parametrize("board", DASHBOARDS, ids=lambda board: board.slug)
def test_every_panel_of_a_real_dashboard_loads(visit, board):
    tab = visit(f"/dashboards/{board.slug}?" + urlencode({"repo": "github.com/example/models"}))
    wait_for_panels(tab)
    assert tab.locator(".panel h2").all_inner_texts() == [panel.title for panel in board.panels]
    assert tab.locator(".panel .notice").all_inner_texts() == []
    assert tab.locator(".chart:not(:has(.main-svg))").count() == 0
    assert_inert(tab)


def test_an_incident_is_acknowledged_noted_and_resolved(pages, visit):
    def act(button, **fields):
        for label, text in fields.items():
            tab.get_by_label(label).fill(text)
        with tab.expect_navigation():
            tab.get_by_role("button", name=button).click()

    incident = pages.incident(HOSTILE, HOSTILE)
    tab = visit("/incidents", "admin")
    assert_inert(tab)
    tab.locator(f"a[href='{incident_path(REPO, incident.id)}']").click()
    act("Acknowledge")
    act("Add the note", Note=f"{HOSTILE}\n[x]({SCRIPT}) 第二行")
    tab.get_by_text("Resolve…").click()
    act("Resolve", Link=SCRIPT, Conclusion=HOSTILE)
    assert "must be a web address" in tab.get_by_role("alert").inner_text()
    assert tab.get_by_label("Conclusion").input_value() == HOSTILE
    tab.get_by_label("Link to the fix").fill("https://ci.example/pull/8")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")

    done = [(entry.action, entry.text) for entry in pages.incident_of(HOSTILE).history if entry.by == "admin"]
    assert done == [("ack", ""), ("note", f"{HOSTILE}\n[x]({SCRIPT}) 第二行"), ("resolve", HOSTILE)]
    assert tab.inner_text(".heading .badge") == "resolved"
    assert_inert(tab)
    assert_fits_a_phone(tab)

    tab.get_by_role("link", name="Duty log").click()
    tab.get_by_role("link", name=incident.id).first.wait_for()
    assert "<img src=x onerror=alert(1)>" in tab.inner_text("main")
    assert_inert(tab)
    tab.get_by_role("link", name="Rotations").click()
    assert tab.inner_text(".stat") in ("oncall-a", "oncall-b", "oncall-c")
