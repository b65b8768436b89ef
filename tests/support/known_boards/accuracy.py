"""Five failed jobs. Three got a comment, and those drew nine judgements."""

from tests.support import dashboard_events as made
from tests.support.clickhouse_events import finding
from tests.support.known_boards.scene import HOUR, WORKFLOW, in_ci, midnight, noon, wilson

A, B, C = "reviewer-a", "reviewer-b", "reviewer-c"


def failed(scene, run, at, category, rule, analysis):
    found = finding(category, id=f"f{run}", rule=rule, text=f"error {run}")
    return scene.job(run, "unit", at, "failure", findings=(found,), analysis=analysis)


def known(scene):
    right = failed(scene, 1, noon(1), "network", "net.reset", "v1")
    doubted = failed(scene, 2, noon(1) + HOUR, "network", "net.reset", "v1")
    wrong = failed(scene, 3, noon(2), "exception", "python.error", "v2")
    return [
        *(right, *made.comment(right, 1, {A: True, B: True, C: True}, "model-a"), made.outcome(right, True)),
        *(doubted, *made.comment(doubted, 2, {A: True, C: False}, "model-a"), made.outcome(doubted, False)),
        *(wrong, *made.comment(wrong, 3, {A: False, B: False})),
        made.correction(wrong, 3, A, "dependency", "A wheel is missing"),  # one voice with A's thumb
        failed(scene, 4, noon(2) + HOUR, "unknown", "", "v2"),
        scene.job(5, "unit", noon(3), "error", analysis="v2"),
        scene.job(6, "unit", noon(3), findings=(finding(role="forgiven", rule="net.reset"),), analysis="v2"),
    ]


def noise(scene):
    job, pr = failed(scene, 1, noon(1), "network", "net.reset", "v1"), 10**7 + scene.shift
    return [job, *made.comment(job, pr, {A: False}), made.outcome(job, False)]


def expected(scene):
    # Judged, accuracy and its bounds; up, down, corrected, borne out, refuted.
    network = 7, 5 / 7, *wilson(5, 7), 4, 1, 0, 1, 1
    exception = 2, None, *wilson(0, 2), 0, 2, 1, 0, 0
    return {
        "$workflow": [(WORKFLOW,)],
        "Accuracy": [(5 / 9,)],
        "Judgements": [(9,)],
        "Coverage": [(3 / 5,)],
        "Failed jobs": [(5,)],
        "Feedback over time": [(midnight(1), 4, 0, 1, 1, 1), (midnight(2), 0, 1, 0, 2, 0)],
        "Coverage over time": [(midnight(1), 2, 0), (midnight(2), 1, 1), (midnight(3), 0, 1)],
        "By category": [
            ("Exception", *exception, 1, 1),
            ("Network error", *network, 2, 1),
            ("Unclassified failure", 0, None, None, None, 0, 0, 0, 0, 0, 2, 0),
        ],
        "By rule": [("python.error", *exception, 1), ("net.reset", *network, 2)],
        "By version": [("v2", *exception, 3, 1 / 3), ("v1", *network, 2, 1)],
        "By language model": [("model-a", 5, 4 / 5, *wilson(4, 5), 4, 1)],
        "Most disputed analyses": [
            (
                "error 3",
                "#3",
                scene.page("/pull-request", pr=3),
                "Exception",
                "python.error",
                "Dependency error",
                "A wheel is missing",
                1,
                2,
                0,
                *in_ci(3),
            )
        ],
    }
