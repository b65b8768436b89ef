"""The processor that turns a job's verdicts into at most one result for each series."""

import math
from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.branches import watched_branch
from firstfault.core.events.verdicts import Verdict
from firstfault.core.kpis import KpiPoint, KpiRule, KpiSeries
from firstfault.core.messages import RepoMessage
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.kpis import KpiSettings
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.times import DAY
from firstfault.streams.diagnose.jobs.kpis import series_of

FORGET_SECONDS = 7 * DAY
_MAX_URL = 300


class Sampled(RepoMessage, frozen=True, kw_only=True):
    at: float
    series: KpiSeries
    rule: KpiRule
    point: KpiPoint
    confirmed: bool = False  # the CI itself gave the branch and the value


class Withdrawn(RepoMessage, frozen=True, kw_only=True):
    """A later verdict no longer has this value: the job failed after all, or its step has another name."""

    at: float
    series_id: str
    job_key: str


class Given(Struct):
    version: int
    series: list[str]


@dataclass(frozen=True)
class KpiSamples(Processor[Given, Verdict]):
    settings: KpiSettings
    precision: PrecisionSettings
    name = "kpi-job"
    emits = (Sampled, Withdrawn)

    def keys(self, message: Verdict) -> list[str]:
        return [message.job_key] if message.settled else []

    def handle(self, state: Given | None, message: Verdict, context: Context) -> Outcome[Given]:
        deadline = context.now + FORGET_SECONDS
        if state and state.version >= message.version:
            return Outcome(state, deadline=deadline)
        branch = watched_branch(message.job.run, self.settings.branches, self.precision, context.tables)
        if not branch and state is None:
            return Outcome(None)
        samples = _samples(message, branch) if branch else []
        given = [sample.series.id for sample in samples]
        withdrawn = [
            Withdrawn(
                repo=message.repo, at=message.at, origin=message.origin, series_id=old, job_key=context.key
            )
            for old in (state.series if state else ())
            if old not in given
        ]
        return Outcome(Given(message.version, given), [*withdrawn, *samples], deadline)


def _samples(verdict: Verdict, branch: str) -> list[Sampled]:
    job, run = verdict.job, verdict.job.run
    url = job.url or run.url
    trusted = {stream.id for stream in verdict.streams if stream.trusted}
    return [
        Sampled(
            repo=verdict.repo,
            at=verdict.at,
            origin=verdict.origin,
            series=series_of(kpi, job, branch),
            rule=kpi.rule,
            confirmed=verdict.ci_reported and (kpi.source == "duration" or kpi.stream in trusted),
            point=KpiPoint(
                job_key=verdict.job_key,
                run=run.id,
                attempt=run.attempt,
                sha=run.sha,
                runner=job.runner,
                url=url if len(url) <= _MAX_URL else "",
                at=verdict.started_at,
                value=kpi.value,
            ),
        )
        for kpi in verdict.kpis
        if math.isfinite(kpi.value)
    ]
