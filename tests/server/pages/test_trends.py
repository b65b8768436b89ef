"""The dashboards, and the pages of a loss case and of a KPI that they lead to, in Chromium."""

import time
from dataclasses import replace

import pytest

from firstfault.core.links import kpi_path, loss_path
from firstfault.dashboards.panel import MAX_ROWS
from firstfault.server.pages.display.panels import FIRST_ROWS
from firstfault.server.pages.display.trends import PAGE_RUNS
from tests.support import dashboard_events as made
from tests.support.gate_api import bearer
from tests.support.incidents import REPO
from tests.support.known_boards.precision import baseline, checked
from tests.support.known_boards.scene import DAY, HOUR, LAST, Scene, noon
from tests.support.pages import HOSTILE, served_pages

MAIN = Scene(REPO, "main", "CI", "A100")
RELEASE = replace(MAIN, branch="release")
BOARD = f"/dashboards/%s?repo=github.com/{REPO.name}"
REGRESSION = made.kpi_change("rise", noon(7), HOSTILE, repo=REPO, hardware="A100")
SERIES = REGRESSION.series.id


def history(case, first_run, verdicts, scene=MAIN, **fields):
    """A run each day, from the first. A run's commit is its number, and then `f`s."""
    return [
        checked(scene, first_run + n, noon(n + 1), case, verdict, 0.01 * (verdict == "drift"), **fields)
        for n, verdict in enumerate(verdicts.split())
    ]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    drifting = history(HOSTILE, 101, "identical drift identical identical drift incomplete drift")
    with served_pages(tmp_path_factory.mktemp("trends")) as served:
        served.clock_offset = LAST - time.time()
        served.write(
            *drifting,
            made.curve(drifting[4], [3.0, 2.01], [3.0, 2.0], "finished"),
            *(baseline(MAIN, HOSTILE, 1, 0, action="import"), baseline(MAIN, HOSTILE, 2, 2.5, pr=9)),
            checked(MAIN, 108, noon(8), HOSTILE, "identical", pr=5),  # from a fork's `main`
            *history(HOSTILE, 121, "identical identical", replace(MAIN, hardware="H100")),
            *(
                MAIN.job(run, "train", noon(run), kpis=(made.kpi(HOSTILE, 2 if run < 7 else 2.5, SERIES),))
                for run in range(1, 10)
            ),
            REGRESSION,
            *(MAIN.job(140 + day, "unit", noon(day), "failure") for day in (3, 20)),
        )
        yield served


@pytest.fixture
def visit(pages, tab):
    def open_page(path):
        tab.goto(pages.url + path)
        wait_for_charts(tab)
        return tab

    tab.set_extra_http_headers(bearer("read"))
    return open_page


def wait_for_charts(tab):
    tab.wait_for_function("() => !document.querySelector('[aria-busy], .chart:not(:has(.main-svg))')")


def panel(tab, title):
    return tab.locator(".panel", has=tab.get_by_role("heading", name=title, exact=True))


def click_point(tab, points):
    points.scroll_into_view_if_needed()
    points.hover(force=True)
    tab.locator(".chart.pointing").wait_for()
    with tab.expect_navigation():
        points.click(force=True)
    wait_for_charts(tab)


def standing(tab):
    return " ".join(tab.inner_text(".standing").split())


def test_precision_opens_on_the_drift_and_its_point_leads_to_where_it_began(visit):
    tab = visit(BOARD % "precision")
    assert tab.input_value("[name=case_name]") == HOSTILE
    line = panel(tab, "Largest difference by commit").locator(".trace").first
    click_point(tab, line.locator(".point").nth(4))

    assert standing(tab).startswith("Off its baseline since 105ffff 2 runs off")
    assert "The last pass was at 104ffff" in standing(tab)
    assert tab.inner_text("#chosen h2").startswith("At 105ffff")
    assert tab.eval_on_selector("#chosen .chart", "chart => chart.data[0].y") == [3, 2.01]
    assert "Began at 102ffff; passed again at 103ffff" in tab.inner_text("#drifts")
    rows = [row.split()[0] for row in tab.locator(".commits tbody tr").all_inner_texts()]
    assert rows == [
        *(f"{run}ffff" for run in range(107, 102, -1)),
        "Baseline",
        "102ffff",
        "101ffff",
        "Baseline",
    ]
    assert "Baseline v2: merged with PR 9 by reviewer-a" in tab.inner_text("#baselines")
    assert tab.locator("main img, main script").count() == 0
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= 360")

    tab.get_by_role("link", name="H100").click()
    assert standing(tab).startswith("The latest check passed, at 122ffff")


def test_a_kpis_point_leads_to_the_commit_of_its_regression(visit):
    tab = visit(BOARD % "precision")
    click_point(tab, panel(tab, "KPI over time").locator(".point").nth(2))
    assert standing(tab).startswith("Regression of +25.0% from 7777777")
    assert "The last run at the old level was at 6666666" in standing(tab)
    assert tab.inner_text(".commits [aria-current]").startswith("3ffffff")
    colours = tab.eval_on_selector(".chart", "chart => chart.data[0].marker.color")
    assert [colour == colours[-1] for colour in colours] == [False] * 6 + [True] * 3
    assert tab.locator("main img, main script").count() == 0


def test_a_kpi_with_few_runs_is_not_called_steady(pages, visit):
    pages.write(MAIN.job(150, "train", noon(1), kpis=(made.kpi("young", 1, "young"),)))
    assert standing(visit(kpi_path(REPO, "young"))).startswith("Too few runs to look for a change: 1 of 8")


@pytest.mark.parametrize(
    ("run", "verdicts", "fields", "said"),
    [
        (200, "drift drift", {}, "Off its baseline since 200ffff or earlier"),
        (210, "identical no_baseline", {}, "The latest check, at 211ffff, does not show"),
        (220, "drift equal_as_printed", {"check": {"too_coarse": "run"}}, "Off its baseline since 220ffff"),
    ],
)
def test_only_a_sound_pass_clears_a_commit(pages, visit, run, verdicts, fields, said):
    pages.write(*history(verdicts, run, verdicts, **fields))
    assert standing(visit(loss_path(REPO, verdicts))).startswith(said)


def test_a_run_counts_by_its_worst_job_and_a_rerun_keeps_its_place(pages, visit):
    pages.write(
        *history("rerun", 300, "drift drift"),
        checked(MAIN, 301, noon(2) + 60, "rerun", "identical", name="other job"),
        checked(MAIN, 300, noon(3), "rerun", "identical", attempt=2),
    )
    tab = visit(loss_path(REPO, "rerun"))
    assert standing(tab).startswith("Off its baseline since 301ffff")
    assert "The last pass was at 300ffff" in standing(tab)
    assert "off before its rerun" in tab.locator(".commits tr", has_text="300ffff").inner_text()


def test_a_release_branch_shows_the_change_of_baseline_that_it_inherits(pages, visit):
    def held_against(version):
        return {"check": {"baseline_branch": "main", "baseline_version": version}}

    pages.write(
        checked(RELEASE, 400, noon(1), "inherits", "identical", **held_against(1)),
        checked(RELEASE, 401, noon(3), "inherits", "drift", **held_against(2)),
        *(baseline(MAIN, "inherits", version, day) for version, day in {1: 0, 2: 2, 3: 5}.items()),
        baseline(RELEASE, "inherits", 1, 4),
    )
    tab = visit(loss_path(REPO, "inherits", branch="release"))
    assert "the change of baseline may be the cause" in standing(tab)
    named = tab.locator("#baselines b").all_inner_texts()
    assert named == ["Baseline v1", "Baseline v2 of main", "Baseline v1 of main"]


def test_a_drift_that_began_before_the_newest_page_is_still_named(pages, visit):
    verdicts = ["identical", *["drift"] * (PAGE_RUNS + 1)]
    pages.write(*(checked(MAIN, 500 + n, noon(1) + n * HOUR, "long", it) for n, it in enumerate(verdicts)))
    tab = visit(loss_path(REPO, "long"))
    assert standing(tab).startswith("Off its baseline since 501ffff")
    assert tab.locator(".commits tbody tr").count() == PAGE_RUNS
    tab.get_by_role("link", name="Older").first.click()
    assert tab.locator(".commits td:first-child").all_inner_texts() == ["501ffff", "500ffff"]


def test_what_was_never_measured_has_no_page(pages):
    for path in (loss_path(REPO, "unknown"), loss_path(REPO, HOSTILE, "TPU"), kpi_path(REPO, "unknown")):
        assert pages.get(path).status_code == 404


def test_after_back_the_filters_are_those_of_the_figures(visit):
    tab = visit(BOARD % "on-call")
    tab.select_option("[name=period]", "1d")
    tab.fill("[name=until]", "2020-01-01")
    with tab.expect_navigation():
        tab.get_by_role("button", name="Apply").click()
    tab.go_back()
    wait_for_charts(tab)
    assert (tab.input_value("[name=period]"), tab.input_value("[name=until]")) == ("30d", "")


def test_a_bar_covers_its_period_however_far_the_next_one_is(visit):
    chart = panel(visit(BOARD % "ci-health"), "Failures by category").locator(".chart")
    day = chart.evaluate(f"chart => chart._fullLayout.xaxis._m * {DAY * 1000}")  # in pixels
    widths = [bar.bounding_box()["width"] for bar in chart.locator(".point").all()]
    assert widths == [pytest.approx(0.9 * day, abs=1.5)] * 2


def test_a_table_that_is_cut_says_so_and_goes_on(pages, visit):
    jobs = [MAIN.job(1_000 + n, "unit", noon(-20) + n, "failure") for n in range(MAX_ROWS + 1)]
    pages.write(*jobs)
    tab = visit(BOARD % "ci-health" + "&period=90d")
    assert panel(tab, "Latest failures").locator("tbody tr").count() == FIRST_ROWS
    panel(tab, "Latest failures").get_by_role("link", name="Show more rows").click()
    tab.get_by_text(f"These are the first {MAX_ROWS} rows.").wait_for()
    assert tab.locator("tbody tr").count() == MAX_ROWS
