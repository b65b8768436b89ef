"""The page of a loss case: its checks by commit, where a drift began, and each change of baseline."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from firstfault.core.identity import Repo
from firstfault.core.links import loss_path
from firstfault.core.losses import MOVED
from firstfault.dashboards.panel import Unit
from firstfault.server.api.parameters import Milliseconds, PermittedRepo, Text
from firstfault.server.api.routing import Routes
from firstfault.server.errors import HttpError
from firstfault.server.pages.display import trends as display
from firstfault.server.pages.display.charts import ChartMark
from firstfault.server.pages.display.states import loss_state, tone_of
from firstfault.server.pages.display.trends import Stretch, TrendPoint
from firstfault.server.pages.run_losses import check_charts
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit
from firstfault.sinks.clickhouse import trends
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.sinks.clickhouse.trends import CaseHistory, LossResult

MAX_BRANCHES = 6  # to switch between


def loss_page(site: Site, store: ReadOnlyStore) -> Routes:
    @site.page("/loss", reads_store=True)
    def show_loss(
        visit: ThisVisit,
        repo: PermittedRepo,
        case: Text,
        hardware: Text = "",
        branch: Text = "",
        run: Text = "",
        at: Milliseconds = None,
    ) -> Page:
        if at is not None:
            run = trends.nearest_run(store, repo, case, hardware, at // 1000)
        histories = trends.case_histories(store, repo, case, branch, run)
        fitting = [one for one in histories if hardware in ("", one.hardware)]
        if not fitting:
            raise HttpError(404, f"no finished check of the case {case!r} is stored for this hardware")
        here = max(fitting, key=partial(_interest, hardware=hardware, branch=branch))
        checks = trends.loss_results(store, repo, case, here)
        results = display.by_run(checks, display.loss_badness)
        held_against = {result.baseline_branch for result in results} | {
            here.branch if here.of_branch else ""
        }
        changes = trends.baseline_changes(store, repo, case, here.hardware, held_against)
        changes = display.that_apply(changes, here.branch)
        stretch = Stretch.around(results, run)
        placed = display.placed(changes, stretch)
        link = partial(loss_path, repo, case, here.hardware, here.branch)
        marks = [ChartMark(place - 0.5, f"Baseline v{one.version}: {one.action}") for place, one in placed]
        marks += [
            ChartMark(n, "Not finite") for n, one in enumerate(stretch.runs) if one.verdict == "non_finite"
        ]
        chart = stretch.chart(
            "Largest difference from the baseline",
            Unit.EXACT,
            lambda result: TrendPoint(result.difference, tone_of(loss_state(result)), link(result.run)),
            marks,
        )
        return visit.page(
            "loss.html",
            repo=repo,
            case=case,
            here=here,
            is_elsewhere=branch not in ("", here.branch),
            **_neighbours(here, histories),
            latest=results[-1],
            ever_off={check.run for check in checks if check.verdict in MOVED},
            drifts=display.drifts(results),
            changes=changes,
            placed=placed,
            stretch=stretch,
            chart=chart,
            **_chosen_check(store, repo, case, here.hardware, stretch.chosen),
            link=link,
            MOVED=MOVED,
            compare_url=display.compare_url,
        )

    return [show_loss]


def _interest(one: CaseHistory, hardware: str, branch: str) -> tuple[bool, ...]:
    """What was asked for, or else the baseline's own branch, on hardware where the losses are off."""
    asked = one.has_run, one.branch == branch, one.hardware == hardware
    return *asked, one.of_branch, one.has_baseline, one.latest in MOVED


def _neighbours(here: CaseHistory, histories: Sequence[CaseHistory]) -> dict[str, Any]:
    """The same runs on other hardware, and the busiest branches on this hardware."""
    runs = here.branch, here.pr, here.of_branch
    hardware = [one for one in histories if (one.branch, one.pr, one.of_branch) == runs]
    branches = [one for one in histories if one.hardware == here.hardware and (one.of_branch or one is here)]
    return {"other_hardware": sorted(hardware), "other_branches": sorted(branches[:MAX_BRANCHES])}


def _chosen_check(
    store: ReadOnlyStore, repo: Repo, case: str, hardware: str, result: LossResult
) -> dict[str, Any]:
    job = trends.job_of(store, repo, result)
    checks = (one for one in job.loss_checks if (one.case, one.hardware) == (case, hardware))
    check = max(checks, key=lambda one: (one.verdict == result.verdict, one.max_abs_diff))
    return {"run": job.job.run, "check": check, "curves": check_charts(store, job, check)}
