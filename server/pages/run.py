"""The run page: what broke first, what it took down, whose it is, and whether the numbers moved."""

from typing import Annotated

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import FAILED, Result, Run, short_hash
from firstfault.core.incidents import MAX_NOTE
from firstfault.server.api.parameters import OptionalNumber, PermittedRepo, Text, text
from firstfault.server.api.routing import Routes
from firstfault.server.pages.marks import marker
from firstfault.server.pages.run_losses import loss_section
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit, unchanged
from firstfault.server.summaries import stored_summary
from firstfault.sinks.clickhouse import browsing
from firstfault.sinks.clickhouse.marks import run_marks
from firstfault.sinks.clickhouse.queries import run_verdicts
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.report.commands.parser import categories
from firstfault.streams.report.summary.run import latest_attempts
from firstfault.streams.report.summary.summary import MAX_ROWS

_WORST_FIRST: tuple[Result, ...] = (*sorted(FAILED), "running", "cancellation", "unknown", "success", "skip")


def run_page(site: Site, store: ReadOnlyStore) -> Routes:
    @site.page("/run", reads_store=True)
    def show_run(
        visit: ThisVisit,
        repo: PermittedRepo,
        run_id: Annotated[str, text("run")],
        attempt: OptionalNumber = None,
        job_key: Annotated[str, text("job")] = "",
        chart: Text = "",
        seen: Text = "",
    ) -> Page:
        """With an attempt, it shows the run as that attempt left it."""
        history = run_verdicts(store, repo, run_id)
        attempts = sorted(set(map(_attempt, history)))
        run = Run(repo, run_id, attempt or max(attempts, default=1))
        points, marks = browsing.count_loss_points(store, run), run_marks(store, repo, run_id)
        version = short_hash(points, marks, [(job.job_key, job.version) for job in history])
        if seen == version:
            return unchanged()
        if run.attempt not in attempts:
            return visit.page("run_missing.html", 404, repo=repo, run=run, version=version, attempts=attempts)
        everything = latest_attempts([job for job in history if _attempt(job) <= run.attempt])
        chosen = [job for job in everything if job.job_key == job_key] or everything
        summary = stored_summary(store, chosen)
        # The oldest attempt that is shown, by name.
        shown = {job.job.name: _attempt(job) for job in sorted(chosen, key=_attempt, reverse=True)}
        return visit.page(
            "run.html",
            repo=repo,
            run=summary.run,
            address={"run": run_id, "attempt": attempt, "job": job_key},
            version=version,
            is_live=not all(job.settled for job in chosen),
            attempt=run.attempt,
            attempts=attempts,
            summary=summary,
            faults=summary.totals.faults()[:MAX_ROWS],
            losses=loss_section(store, summary, chart),
            jobs=sorted(summary.jobs, key=_interest),
            marks=marks,
            marker=marker(visit, repo),
            categories=categories(),
            max_note=MAX_NOTE,
            other_jobs=len(everything) - len(chosen),
            earlier=[j for j in history if j.result in FAILED and _attempt(j) < shown.get(j.job.name, 0)],
            later={
                job.job.name: job
                for job in sorted(latest_attempts(history), key=_interest, reverse=True)
                if job.job.name in shown and _attempt(job) > run.attempt
            },
        )

    return [show_run]


def _attempt(job: Verdict) -> int:
    return job.job.run.attempt


def _interest(job: Verdict) -> tuple[int, bool]:
    return _WORST_FIRST.index(job.result), all(check.passed for check in job.loss_checks)
