"""Histories on which a board could give good news that it has no ground for."""

from contextlib import closing

import pytest

from firstfault.core.identity import Repo
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.dashboards.boards import DASHBOARDS
from firstfault.server.pages.display.formats import NOTHING
from firstfault.server.pages.display.panels import draw
from firstfault.server.pages.display.selection import Selection, with_choices
from firstfault.sinks.clickhouse.store import Store
from tests.support.clickhouse_events import write
from tests.support.known_boards.flakiness import reported
from tests.support.known_boards.on_call import tries
from tests.support.known_boards.precision import baseline, checked
from tests.support.known_boards.scene import CPU, GPU, LAST, MAIN, TOPIC, Scene, noon
from tests.support.pages import PatientStore

BOARDS = {board.slug: board for board in DASHBOARDS}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    opened = ClickHouseSettings(), tmp_path_factory.mktemp("evidence"), {}
    with closing(Store(*opened)) as store, closing(PatientStore(*opened, store)) as reader:
        yield store, reader


@pytest.fixture
def scene(request):
    return Scene(Repo(f"acme/{request.node.originalname}"))


@pytest.fixture
def board_of(stores, scene):
    """Store events, and return what a board says by a panel's title: a figure, rows, or its text for none."""
    store, reader = stores

    def open_board(slug, events, **chosen):
        write(store, *events)
        board, chosen = BOARDS[slug], {"repo": [f"github.com/{scene.repo.name}"], **chosen}
        asked = Selection.of(board, "30d", None, lambda name: chosen.get(name, []), LAST)
        selection, _ = with_choices(board, asked, reader.select, lambda _: True)

        def says(title):
            (panel,) = (one for one in board.panels if one.title == title)
            if not (drawn := draw(panel, selection, reader.select)):
                return panel.empty
            headings = [cell.text for cell in drawn.table.headings]
            rows = [dict(zip(headings, (cell.text for cell in row), strict=True)) for row in drawn.table.rows]
            return drawn.stat or rows

        return says

    return open_board


def test_pages_that_were_withheld_did_not_get_through(board_of, scene):
    assert board_of("on-call", [])("Undelivered pages") == "Nobody was paged in this period."
    says = board_of("on-call", tries(scene, "broken", noon(1), "withheld"))
    assert says("Undelivered pages") == "1"
    assert [row["Outcome"] for row in says("Failed deliveries")] == ["withheld"]


@pytest.mark.parametrize(
    ("slug", "title"),
    [
        ("precision", "Failed checks"),
        ("precision", "Open KPI regressions"),
        ("flakiness", "Tests that flaked"),
        ("flakiness", "Time lost to flakes"),
    ],
)
def test_where_nothing_was_measured_there_is_no_zero(board_of, slug, title):
    assert board_of(slug, [])(title).startswith("No ")


def test_no_panel_denies_a_flake_that_has_recovered(board_of, scene):
    jobs = (reported(scene, run, noon(1) + run, retried=["old"] * (run < 4)) for run in range(1, 30))
    says = board_of("flakiness", [event for job in jobs for event in job])
    assert says("Tests that flaked") == "1"
    assert [row["Test or failure"] for row in says("Recovered")] == ["old"]
    denial = board_of("flakiness", [], branch=["another"])("Jobs with a flake over time")
    for panel in BOARDS["flakiness"].panels:
        assert says(panel.title) != denial, panel.title


def test_a_branch_inherits_changes_of_baseline_until_it_has_its_own(board_of, scene):
    release = Scene(scene.repo, branch="release")
    inherited = {"baseline_branch": MAIN, "baseline_version": 1}
    events = [baseline(scene, "sft", 1, 1), checked(release, 1, noon(2), "sft", "identical", check=inherited)]
    events += [baseline(scene, "sft", 2, 3), baseline(scene, "other", 1, 3)]
    assert board_of("precision", events, branch=["release"])("Baseline changes") == "2"

    events = [baseline(release, "sft", 1, 4), checked(release, 2, noon(5), "sft", "identical")]
    says = board_of("precision", [*events, baseline(scene, "sft", 3, 6)], branch=["release"])
    changes = [(row["Branch"], row["Version"]) for row in says("Latest baseline changes")]
    assert changes == [("release", "1"), (MAIN, "1")]


def test_a_later_pass_elsewhere_hides_no_drift(board_of, scene):
    events = [
        checked(scene, 1, noon(1), "mended", "non_finite"),
        checked(scene, 2, noon(2), "mended", "identical"),
        checked(scene, 3, noon(3), "z drifts", "drift", 0.001),
        checked(scene, 3, noon(3) + 1, "z drifts", "identical", name="another job"),
        checked(scene, 4, noon(4), "z drifts", "identical", check={"hardware": CPU}),
        checked(scene, 5, noon(5), "z drifts", "identical", branch=TOPIC, pr=5),
        checked(scene, 6, noon(6), "a new case", "no_baseline"),
    ]
    first, second, *_ = board_of("precision", events)("Cases by hardware")
    assert (first["Case"], first["Hardware"], first["Verdict"]) == ("z drifts", GPU, "drift")
    assert second["Case"] == "a new case"
    assert {row["Case"] for row in board_of("precision", [])("Latest checks of this case")} == {"z drifts"}


def test_precision_opens_on_the_one_that_diverged_among_many_that_drifted(board_of, scene):
    verdicts = {f"case {n}": "diverged" if n == 13 else "drift" for n in range(20)}
    events = [checked(scene, 1, noon(1), case, it, name=case, pr=5) for case, it in verdicts.items()]
    assert [row["Case"] for row in board_of("precision", events)("Latest checks of this case")] == ["case 13"]


def test_a_check_that_ended_early_has_no_difference_of_zero(board_of, scene):
    says = board_of("precision", [checked(scene, 1, noon(1), "sft", "incomplete")])
    assert [row["Difference"] for row in says("Cases by hardware")] == [NOTHING]
