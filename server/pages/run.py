"""The run page: what broke first, what it took down, whose it is, and whether the numbers moved."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec.structs import replace

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import FAILED, Result, Run, short_hash
from firstfault.core.losses import PASSING, LossCheck
from firstfault.server.api.parameters import OptionalNumber, PermittedRepo, Text, text
from firstfault.server.api.routing import Routes
from firstfault.server.pages.display.charts import Chart, loss_charts
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit, unchanged
from firstfault.sinks.clickhouse import browsing
from firstfault.sinks.clickhouse.queries import run_verdicts
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.report.comment.losses import caveat
from firstfault.streams.report.summary.faults import Fault, JobProblem, group_faults
from firstfault.streams.report.summary.run import latest_attempts
from firstfault.streams.report.summary.views import view_of, without_guesses

MAX_CAUSES = 20
MAX_CURVES = 6

# A run has the first of these that any of its jobs has, as in the `runs` view.
_PRECEDENCE: tuple[Result, ...] = (*sorted(FAILED), "running", "cancellation", "unknown", "success", "skip")


class LossCard(NamedTuple):
    job: Verdict
    check: LossCheck
    charts: Sequence[Chart]

    @property
    def caveat(self) -> str:
        return caveat(self.check, "en")


def run_page(site: Site, store: ReadOnlyStore) -> Routes:
    @site.page("/run", reads_store=True)
    def show_run(
        visit: ThisVisit,
        repo: PermittedRepo,
        run_id: Annotated[str, text("run")],
        attempt: OptionalNumber = None,
        job_key: Annotated[str, text("job")] = "",
        seen: Text = "",
    ) -> Page:
        attempts = browsing.attempts(store, repo, run_id)
        run = Run(repo, run_id, attempt or max(attempts, default=1))
        everything = browsing.attempt_verdicts(store, run)
        jobs = [job for job in everything if job.job_key == job_key] or everything
        points = browsing.count_loss_points(store, run)
        version = short_hash(attempts, points, [(job.job_key, job.version) for job in everything])
        if seen == version:
            return unchanged()
        if not jobs:
            return visit.page("run_missing.html", 404, repo=repo, run=run, version=version)
        return visit.page(
            "run.html",
            repo=repo,
            run=max(jobs, key=lambda job: job.ci_reported).job.run,
            version=version,
            attempts=attempts,
            result=min((job.result for job in jobs), key=_PRECEDENCE.index),
            results=Counter(job.result for job in jobs),
            is_live=not all(job.settled for job in jobs),
            jobs=sorted(jobs, key=lambda job: _PRECEDENCE.index(job.result)),
            other_jobs=len(everything) - len(jobs),
            still_failed=_still_failed(store, run) if 1 < run.attempt == max(attempts) else [],
            faults=_faults(jobs),
            max_causes=MAX_CAUSES,
            losses=_losses(store, run, jobs),
        )

    return [show_run]


def _still_failed(store: ReadOnlyStore, latest: Run) -> list[Verdict]:
    """A rerun of some jobs can pass, and leave the run failed."""
    jobs = latest_attempts(run_verdicts(store, latest.repo, latest.id))
    return [job for job in jobs if job.job.run.attempt < latest.attempt and job.result in FAILED]


def _losses(store: ReadOnlyStore, run: Run, jobs: Sequence[Verdict]) -> list[LossCard]:
    """The worst first, and those with nothing to compare last. Only the first get curves."""
    checks = [(job, check) for job in jobs for check in job.loss_checks]
    checks.sort(key=lambda pair: _interest(pair[1]))
    return [
        LossCard(job, check, _charts(store, run, check) if place < MAX_CURVES else ())
        for place, (job, check) in enumerate(checks)
    ]


def _charts(store: ReadOnlyStore, run: Run, check: LossCheck) -> list[Chart]:
    points = browsing.loss_curve(store, run, check)
    return loss_charts(check, points or [(step, value, None) for step, value in check.observed])


def _interest(check: LossCheck) -> tuple[bool, bool, float]:
    is_sound = check.verdict in PASSING and not check.too_coarse
    return check.verdict == "incomplete" and not check.compared, is_sound, -check.max_abs_diff


def _faults(jobs: Sequence[Verdict]) -> list[Fault]:
    """As the comment groups them, but that a loss which moved is a cause like any other."""
    views = [view_of(replace(without_guesses(job), loss_checks=()), {}) for job in jobs]
    return group_faults(JobProblem(view, problem) for view in views for problem in view.problems)
