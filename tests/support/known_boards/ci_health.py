"""Nine jobs that ended, five on day 1 and four on day 2, and three that do not count."""

from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from tests.support.clickhouse_events import finding
from tests.support.known_boards.scene import CPU, GPU, MAIN, TOPIC, WORKFLOW, in_ci, midnight, noon

ONE, TWO = noon(1), noon(2)


def loss(category):
    return finding(category, role="forgiven", rule=LOSS_CHECK_RULE, text=f"a {category}", line=9)


def known(scene):
    job = scene.job
    reset = finding("network", blame="infrastructure", text="reset 1")
    wrong = finding("test_failure", blame="this_change"), finding("hang", role="knock_on", rule="stop.hang")
    slow = finding("network", blame="flaky", text="reset 2", line=7), loss("loss_diff")
    nan = finding("network", role="forgiven"), loss("loss_nan"), loss("loss_diff")
    only_a_warning = (finding("loss_nan", role="forgiven", rule="a rule for log lines"),)
    on_topic = {"branch": TOPIC, "runner": "r1"}
    return [
        job(1, "unit", ONE, "failure", waited=10, took=100, runner="r1", findings=(reset,)),
        job(1, "lint", ONE, waited=20, took=40, runner="r1", hardware=CPU),
        job(1, "unit", ONE + 1000, attempt=2, waited=30, took=200, runner="r2"),
        job(2, "unit", ONE + 2000, "failure", waited=40, took=300, findings=wrong, **on_topic),
        job(3, "train", ONE + 3000, waited=50, took=400, runner="r1", findings=nan),
        job(4, "unit", TWO, "timeout", took=500, findings=slow, url="javascript:alert(1)", **on_topic),
        job(5, "unit", TWO + 1000, "error", took=None),
        job(6, "unit", TWO + 2000, "cancellation", waited=9, runner="r1", findings=(reset,)),
        job(7, "unit", TWO + 2000, "running", waited=9, took=None, runner="r1"),
        job(8, "unit", TWO + 2000, "skip", waited=9, took=0),
        job(9, "unit", TWO + 3000, waited=60, took=600, runner="r2", findings=only_a_warning),
        job(9, "docs", TWO + 3000, waited=60, took=50, runner="r2"),
    ]


def noise(scene):
    slow = {"waited": 5000, "took": 7000, "runner": "r1"}
    found = (finding("network", blame="infrastructure"),)
    return [
        scene.job(1, "unit", ONE, "failure", findings=found, **slow),
        scene.job(1, "unit", ONE + 9000, attempt=2, **slow),
    ]


def expected(scene):
    def where(signature, run, line):
        log = scene.page("/log", run=run, attempt=1, stream="console", line=line)
        return scene.page("/signature", id=signature), log

    to_4 = "", "", scene.links(4, "unit")[-1]  # its address is not one to follow
    links = scene.links
    return {
        "$branch": [(MAIN,), (TOPIC,)],
        "$workflow": [(WORKFLOW,)],
        "$hardware": [(GPU,), (CPU,)],
        "Jobs": [(9,)],
        "Pass rate": [(5 / 9,)],
        "Time to green": [(660,)],  # runs 3, 9 and 1 took 450, 660 and 1,220 s
        "Queue time": [(40,)],
        "Run time": [(250,)],
        "Machine time lost": [(100 + 500,)],
        "Pass rate over time": [(midnight(1), 3 / 5)],  # day 2 has too few jobs
        "Failures by category": [
            *(
                (midnight(1), category, 1)
                for category in ("Loss not finite", "Network error", "Test failure")
            ),
            *(
                (midnight(2), category, 1)
                for category in ("Loss changed", "Network error", "Unclassified failure")
            ),
        ],
        "Time to green over time": [(midnight(1), 835, 450 + 0.9 * 770), (midnight(2), 660, 660)],
        "Queue time over time": [(midnight(1), 30, 46), (midnight(2), 60, 60)],
        "Run time over time": [(midnight(1), 200, 360), (midnight(2), 500, 580)],
        "Commonest failures": [
            ("reset 2", "Network error", 2, 2, 600, TWO, "", "", *where("network", 4, 7)),
            ("a loss_diff", "Loss changed", 1, 1, 500, TWO, "", "", *where("loss_diff", 4, 9)),
            ("a loss_nan", "Loss not finite", 1, 1, 400, ONE + 3000, *in_ci(3), *where("loss_nan", 3, 9)),
            (
                "ValueError: no",
                "Test failure",
                1,
                1,
                300,
                ONE + 2000,
                *in_ci(2),
                *where("test_failure", 2, 3),
            ),
        ],
        "Machine time in failed jobs": [("flaky", 500), ("this change", 300), ("infrastructure", 100)],
        "Machine time saved": [((200 + 600) / 2 - 300,)],  # `unit` passed twice, and run 2 was stopped
        "Runners": [("r1", 5, 3, 1, 3 / 5, 600), ("r2", 3, 0, 0, None, 0)],
        "Latest failures": [
            (TWO + 1000, "unit", "error", MAIN, "Unclassified failure", "unknown", "", *links(5, "unit")),
            (TWO, "unit", "timeout", TOPIC, "Network error", "flaky", "reset 2", *to_4),
            (TWO, "unit", "timeout", TOPIC, "Loss changed", "unknown", "a loss_diff", *to_4),
            (
                ONE + 3000,
                "train",
                "loss check",
                MAIN,
                "Loss not finite",
                "unknown",
                "a loss_nan",
                *links(3, "train"),
            ),
            (
                ONE + 2000,
                "unit",
                "failure",
                TOPIC,
                "Test failure",
                "this change",
                "ValueError: no",
                *links(2, "unit"),
            ),
            (ONE, "unit", "failure", MAIN, "Network error", "infrastructure", "reset 1", *links(1, "unit")),
        ],
    }
