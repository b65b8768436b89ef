"""Six finished loss checks of two cases, and one KPI that rose."""

from math import nan

from firstfault.core.losses import LossCheck
from tests.support import dashboard_events as made
from tests.support.known_boards.scene import CPU, GPU, MAIN, TOPIC, WORKFLOW, in_ci, midnight, noon, sha

CASE, KPI = "gpt's \\ $__toTime", "time's \\ $__toTime"


def checked(scene, run, at, case, verdict, difference=0.0, first=None, name="train", **fields):
    own = {"hardware": scene.hardware, "compared": 3, "stream": "finished", "metric": "loss"}
    own |= {"baseline_branch": scene.branch, "baseline_version": 1}
    own |= fields.pop("check", {})
    check = LossCheck(case=case, verdict=verdict, max_abs_diff=difference, first_mismatch=first, **own)
    return scene.job(run, name, at, loss_checks=(check,), **fields)


def measured(scene, run, day, value, name=KPI, **fields):
    return scene.job(run, "train", noon(day), kpis=(made.kpi(name, value, scene.tag + name),), **fields)


def change(scene, key, day, *statuses, name=KPI):
    where = {field: getattr(scene, field) for field in ("repo", "branch", "workflow", "hardware")}
    return [
        made.kpi_change(scene.tag + key, noon(day) + scene.shift, name, version, status, **where)
        for version, status in enumerate(statuses, 1)
    ]


def baseline(scene, case, version, day, **fields):
    where = {"branch": scene.branch, "hardware": scene.hardware}
    return made.baseline(case, version, noon(day) + scene.shift, scene.repo, **where, **fields)


def known(scene):
    earlier = checked(scene, 2, noon(2), CASE, "drift", 0.001, 2)
    latest = checked(scene, 4, noon(4), CASE, "diverged", 0.5, 2)
    return [
        checked(scene, 6, noon(0), "bert", "no_baseline", check={"compared": 0}),
        checked(scene, 1, noon(1), CASE, "equal_as_printed", check={"too_coarse": "run"}),
        earlier,
        checked(
            scene, 2, noon(2) + 60, CASE, "within_tolerance", 0.0005, name="cpu", check={"hardware": CPU}
        ),
        checked(scene, 3, noon(3), "bert", "non_finite", 0.25, 3, branch=TOPIC, pr=5),
        latest,
        checked(scene, 5, noon(5), CASE, "drift", 9.0, result="running", check={"final": False}),
        made.curve(earlier, [7, 7, 7, 7, 7], [1, 1, 1, 1, 1], "finished"),
        made.curve(latest, [8, 8, 8, 8, 8], [1, 1, 1, 1, 1], "console"),
        made.curve(latest, [2, 1.5, 0.75, nan], [2, 1, 0.75, None], "finished"),
        *(measured(scene, 10 + n, 6, value) for n, value in enumerate((2, 3, 7))),
        *(measured(scene, 20, 7, 4), measured(scene, 21, 7, nan), measured(scene, 22, 7, 100, pr=5)),
        measured(scene, 23, 7, 50, name="memory"),
        scene.job(24, "train", noon(7), kpis=(made.kpi("unwatched", 100, ""),)),  # so in no series
        *change(scene, "open", 7, "open"),
        *change(scene, "over", 3, "open", "recovered"),
        *change(scene, "mistake", 4, "open", "withdrawn"),
        *change(scene, "long ago", -9, "open", "accepted"),
        *change(scene, "open since long ago", -5, "open", name="disk"),
        baseline(scene, CASE, 1, 1, action="import"),
        baseline(scene, "bert", 1, 2, action="import"),
        baseline(scene, CASE, 2, 3, pr=4, reason="New kernel"),
    ]


def noise(scene):
    job = checked(scene, 1, noon(9), CASE, "diverged", 6.0)
    events = [job, made.curve(job, [6, 6], [1, 2], "finished"), checked(scene, 2, noon(9), "noise", "drift")]
    events += [measured(scene, 3, 6, 60), measured(scene, 4, 6, 60, name="noise")]
    events += change(scene, "noise", 8, "recovered" if scene.shift else "open")
    if scene.workflow == WORKFLOW:  # a baseline has none
        events.append(baseline(scene, CASE, 100 + scene.shift, 8))
    return events


def expected(scene):
    def to_case(case, hardware, **where):
        return scene.page("/loss", case=case, hardware=hardware, **where)

    def check(run, at, case, *result, branch=MAIN, hardware=GPU, job="train"):
        where = *in_ci(run), to_case(case, hardware, run=run), scene.links(run, job)[-1]
        return at, case, hardware, branch, sha(run)[:8], str(run), "loss", *result, *where

    def standing(run, case, hardware, *columns):
        return case, hardware, "loss", *columns, *in_ci(run), to_case(case, hardware, run=run)

    def changed(day, name, status):
        page = scene.page("/kpi", id=made.kpi_change("", 0, name, **where).series.id, run=7)
        return noon(day), name, "train", "regression", status, 2, 2.5, "", 0.25, "code", "7" * 8, page

    def rebased(day, case, *columns):
        return noon(day), case, GPU, MAIN, *columns, to_case(case, GPU, branch=MAIN)

    where = {"branch": MAIN, "workflow": WORKFLOW, "hardware": GPU}
    series, to_kpi = f"{WORKFLOW} · train · {GPU} · {MAIN}", scene.page("/kpi", id=KPI)
    diverged, drift = check(4, noon(4), CASE, "diverged", 2, 0.5), check(2, noon(2), CASE, "drift", 2, 0.001)
    return {
        "$branch": [(MAIN,), (TOPIC,)],
        "$workflow": [(WORKFLOW,)],
        "$hardware": [(GPU,), (CPU,)],
        "$case_name": [(CASE,), ("bert",)],
        "$kpi": [(KPI,), ("memory",)],
        "@Baseline changes": [
            (noon(3), f"Baseline 2 of {CASE}: merge"),
            (noon(1), f"Baseline 1 of {CASE}: import"),
        ],
        "@KPI changes": [(noon(day), f"{KPI} of train: regression") for day in (7, 3)],
        "Loss checks": [(6,)],
        "Failed checks": [(4,)],
        "Baseline changes": [(3,)],
        "Open KPI regressions": [(2,)],
        "Loss against baseline": [(1, 2, 2), (2, 1.5, 1), (3, 0.75, 0.75), (4, None, None)],
        "Loss minus baseline": [(1, 0), (2, 0.5), (3, 0)],
        "Latest checks of this case": [
            diverged,
            check(2, noon(2) + 60, CASE, "within tolerance", None, 0.0005, hardware=CPU, job="cpu"),
            drift,
            check(1, noon(1), CASE, "too coarse", None, 0),
        ],
        "Largest difference by commit": [
            (at, f"{CASE} · {hardware}", difference, to_case(CASE, hardware))
            for at, hardware, difference in (
                *((noon(1), GPU, 0), (noon(2), GPU, 0.001)),
                *((noon(2) + 60, CPU, 0.0005), (noon(4), GPU, 0.5)),
            )
        ],
        "Cases by hardware": [
            standing(4, CASE, GPU, "diverged", MAIN, 0.5, 3, 2),
            standing(3, "bert", GPU, "non finite", TOPIC, None, 2, 2),
            standing(2, CASE, CPU, "within tolerance", MAIN, 0.0005, 1, 0),
        ],
        "Latest failed checks": [
            diverged,
            check(3, noon(3), "bert", "non finite", 3, None, branch=TOPIC),
            drift,
            check(6, noon(0), "bert", "no baseline", None, None),
        ],
        "KPI over time": [(midnight(6), series, 3, to_kpi), (midnight(7), series, 4, to_kpi)],
        "KPI changes": [changed(7, KPI, "open"), changed(-5, "disk", "open"), changed(3, KPI, "recovered")],
        "Latest baseline changes": [
            rebased(3, CASE, 2, "merge", "reviewer-a", "#4", scene.page("/pull-request", pr=4), "New kernel"),
            rebased(2, "bert", 1, "import", "reviewer-a", "", "", ""),
            rebased(1, CASE, 1, "import", "reviewer-a", "", "", ""),
        ],
    }
