"""Twenty jobs of 600 s that each report three tests. `old` stopped flaking, and `new` has just begun."""

from firstfault.core.events.test_results import JUnitResult, JUnitResults
from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Step, Stream
from tests.support.clickhouse_events import finding
from tests.support.known_boards.scene import GPU, HOUR, MAIN, TOPIC, WORKFLOW, in_ci, midnight, noon, wilson

TESTS = ("old", "often", "new")


def reported(scene, run, at, failed=(), retried=(), **fields):
    """A job and its report. A retry takes 5 s, and each failed test has a signature of its own."""
    failed, retried = (tuple(scene.tag + test for test in tests) for tests in (failed, retried))
    outcomes = {scene.tag + test: "passed" for test in TESTS}
    outcomes |= dict.fromkeys(failed, "failed") | dict.fromkeys(retried, "flaky")
    result, about = "failure" if failed else "success", {"step": "test", "rule": "junit.failed"}
    job = scene.job(
        run,
        f"{scene.tag}unit",
        at,
        result,
        steps=(Step("test", result),),
        streams=(StreamSummary(id="report", kind="rank"),),
        findings=tuple(finding(signature=f"#{test}", text=f"{test} in {run}", **about) for test in failed),
        failed_tests=failed,
        retried_tests=retried,
        tests_reported=len(outcomes),
        **{"runner": "good"} | fields,
    )
    results = tuple(JUnitResult(test, outcome, 1, 1.0, 5.0) for test, outcome in outcomes.items())
    return [job, JUnitResults(at=at, job=job.job, stream=Stream("report", "rank"), part=0, results=results)]


def passed_again(scene, run, day, failed, **fields):
    return [
        *reported(scene, run, noon(day), failed, runner="bad", **fields),
        *reported(scene, run, noon(day) + HOUR, attempt=2, **fields),
    ]


def known(scene):
    return [
        *reported(scene, 1, noon(1), retried=["old"]),
        *reported(scene, 2, noon(1) + HOUR, retried=["old"]),
        *reported(scene, 3, noon(2), retried=["old"]),
        *passed_again(scene, 4, 10, ["often"]),
        *passed_again(scene, 5, 20, ["often"], branch=scene.branch if scene.tag else TOPIC),
        *passed_again(scene, 6, 26, ["often", "new"]),
        *reported(scene, 7, noon(27), ["often"]),  # nobody ran it again
        *reported(scene, 8, noon(28), retried=["new"]),
        *(event for run in range(9, 18) for event in reported(scene, run, noon(29) + run)),
    ]


noise = known  # under a tag, its jobs and tests have other names


def expected(scene):
    # The failure that was not rerun is left out of the rate, and counts as a flake in the upper bound.
    often = 3, 19, 3 / 19, wilson(3, 19)[0], wilson(4, 20)[1], 600 + 600 + 300, "bad", noon(26)

    def test(run, name):
        return *in_ci(run), scene.page("/test", name=name)

    def signature(run, name):
        return *in_ci(run), scene.page("/signature", id=f"#{name}")

    return {
        "$branch": [(MAIN,), (TOPIC,)],
        "$workflow": [(WORKFLOW,)],
        "$hardware": [(GPU,)],
        "Tests that flaked": [(3,)],
        "Jobs with a flake": [(7,)],
        "Time lost to flakes": [(3 * 600 + 4 * 5,)],
        "Jobs with a flake over time": [
            *((midnight(1), 0, 2), (midnight(2), 0, 1)),
            *((midnight(day), 1, 0) for day in (10, 20, 26)),
            (midnight(28), 0, 1),
        ],
        "Flakes of the five commonest tests": [
            *((midnight(1), "old", 2), (midnight(2), "old", 1)),
            *((midnight(10), "often", 1), (midnight(20), "often", 1)),
            *((midnight(26), "new", 1), (midnight(26), "often", 1), (midnight(28), "new", 1)),
        ],
        "Flakiest tests": [
            ("often", *often, *test(6, "often")),
            ("new", 2, 20, 2 / 20, *wilson(2, 20), 300 + 5, "", noon(28), *test(8, "new")),
        ],
        "Flakiest signatures": [
            ("often in 6", *often, *signature(6, "often")),
            ("new in 6", 1, 20, 1 / 20, *wilson(1, 20), 300, "", noon(26), *signature(6, "new")),
        ],
        "Flakiest steps": [("unit › test", *often[:5], 3 * 600, *often[6:], *scene.links(6, "unit"))],
        "Newly flaky": [
            ("new", "test", 2, noon(26), *test(8, "new")),
            ("new in 6", "signature", 1, noon(26), *signature(6, "new")),
        ],
        "Recovered": [("old", "test", 3, noon(2), *test(3, "old"))],
    }
