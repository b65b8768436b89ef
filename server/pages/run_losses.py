"""The run page's losses: a card with charts for each check that needs a look, and a row for each other."""

from collections.abc import Sequence
from typing import NamedTuple

from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding
from firstfault.core.identity import short_hash
from firstfault.core.losses import PASSING, LossCheck
from firstfault.server.pages.display.charts import Chart, loss_charts
from firstfault.sinks.clickhouse import browsing
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.report.comment.losses import caveat
from firstfault.streams.report.summary.losses import failing_losses, loss_counts
from firstfault.streams.report.summary.run import RunSummary

MAX_CARDS = 4
USUAL_CARDS = 2  # where none stands out: the trainings that are running, then the worst


class ShownLoss(NamedTuple):
    job: Verdict
    check: LossCheck
    charts: Sequence[Chart] = ()

    @property
    def id(self) -> str:
        return short_hash(self.job.job_key, self.check.case, self.check.hardware, length=8)

    @property
    def caveat(self) -> str:
        return caveat(self.check, "en")

    @property
    def finding(self) -> Finding | None:
        place = (LOSS_CHECK_RULE, self.check.stream, self.check.step, self.check.line)
        return next((f for f in self.job.findings if (f.rule, f.stream, f.step, f.line) == place), None)


class ShownLosses(NamedTuple):
    failing: str  # such as "1 diverged, 19 drifted"
    passing: str
    cards: list[ShownLoss]
    rows: list[ShownLoss]


def loss_section(store: ReadOnlyStore, summary: RunSummary, asked: str) -> ShownLosses:
    """`asked` is the id of one more check that is to have a card."""
    losses = [ShownLoss(job, check) for job, check in summary.checks]
    notable = [loss.check for loss in failing_losses(summary.totals.shown).notable]
    leading = [x for x in losses if x.check.without_values() in notable or x.check.verdict == "non_finite"]
    if not leading and (summary.failing_checks or not summary.totals.causes):
        with_steps = (loss for loss in losses if loss.check.compared or loss.check.verdict != "incomplete")
        leading = sorted(with_steps, key=lambda loss: loss.check.final)[:USUAL_CARDS]
    with_card = {asked, *(loss.id for loss in leading[:MAX_CARDS])}
    return ShownLosses(
        loss_counts(summary.failing_checks, "en"),
        loss_counts((loss.check for loss in losses if loss.check.verdict in PASSING), "en"),
        [
            loss._replace(charts=check_charts(store, loss.job, loss.check))
            for loss in losses
            if loss.id in with_card
        ],
        [loss for loss in losses if loss.id not in with_card],
    )


def check_charts(store: ReadOnlyStore, job: Verdict, check: LossCheck) -> list[Chart]:
    """The stored points have no baseline where the team's checker did the comparing, but the check has."""
    quoted = dict(check.expected)
    if check.worst_step is not None and check.worst_baseline is not None:
        quoted[check.worst_step] = check.worst_baseline
    stored = browsing.loss_curve(store, job.job.run, check)
    points = {step: (step, value, quoted.get(step)) for step, value in check.observed}
    points |= {step: (step, value, quoted.get(step, baseline)) for step, value, baseline in stored}
    return loss_charts(check, [points[step] for step in sorted(points)])
