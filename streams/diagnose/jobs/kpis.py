"""Adds a job's KPIs to its settled verdict, and holds a pull request's against the base branch."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from firstfault.core.branches import default_branch, watched_branch
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding, Words, as_code
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import FAILED, Job
from firstfault.core.kpis import KPI_LEVELS, Kpi, KpiSeries, level_key, worse_by
from firstfault.core.settings.kpis import KpiSettings
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.streams.diagnose.findings.job import with_id
from firstfault.streams.diagnose.findings.wording import category_advice
from firstfault.streams.diagnose.jobs.reading import Reading
from firstfault.streams.diagnose.kpis.reader import MAX_KPIS
from firstfault.streams.diagnose.rules.categories import FATAL

JOB_DURATION, STEP_DURATION = "job_duration", "step_duration"
SHORTEST_SECONDS = 10.0  # anything quicker is mostly the clock's rounding
_MAX_FINDINGS = 10


@dataclass(frozen=True)
class KpiMeter:
    kpis: KpiSettings
    precision: PrecisionSettings

    def measured(self, verdict: Verdict, readings: Mapping[str, Reading], tables: GlobalTables) -> Verdict:
        if not _counts(verdict):
            return verdict
        broken = {step.name for step in verdict.steps if step.result in (*FAILED, "cancellation")}
        # A script may swallow its training's exit status.
        crashed = {f.step for f in verdict.findings if f.certain and f.category in FATAL}
        found: dict[tuple[str | None, str], Kpi] = {}
        for kpi in (*self._printed(verdict, readings), *self._durations(verdict)):
            if kpi.step not in broken and kpi.step not in crashed:
                found.setdefault((kpi.step, kpi.name), kpi)
        kpis, run = list(found.values()), verdict.job.run
        branch = watched_branch(run, self.kpis.branches, self.precision, tables)
        if run.pr is not None:
            branch = run.base_branch or default_branch(run.repo, self.precision, tables)
        if branch:
            kpis = [replace(kpi, series_id=series_of(kpi, verdict.job, branch).id) for kpi in kpis]
        if run.pr is None or not branch:
            return replace(verdict, kpis=tuple(kpis))
        kpis = [replace(kpi, level=_level(kpi, verdict.job, tables)) for kpi in kpis]
        failures = [
            with_id(_finding(kpi, kpi.level, branch), verdict.job)
            for kpi in kpis
            if kpi.rule.active and kpi.level is not None and kpi.rule.fails(kpi.value, kpi.level)
        ]
        worst = sorted(failures, key=lambda finding: -finding.score)[:_MAX_FINDINGS]
        return replace(verdict, kpis=tuple(kpis), findings=(*worst, *verdict.findings))

    def _printed(self, verdict: Verdict, readings: Mapping[str, Reading]) -> Iterator[Kpi]:
        for stream in sorted(verdict.streams, key=lambda stream: stream.rank or 0):
            for tally in readings[stream.id].kpis:
                rule = self.kpis.rule(tally.name, tally.source, verdict.job.name, tally.step)
                yield Kpi(
                    name=tally.name,
                    step=tally.step,
                    source=tally.source,
                    unit=tally.unit,
                    value=tally.value(rule.warmup),
                    records=tally.count,
                    rule=rule,
                    stream=stream.id,
                    line=tally.line,
                )

    def _durations(self, verdict: Verdict) -> Iterator[Kpi]:
        spans: list[tuple[str, str | None, float | None, float | None]] = [
            (JOB_DURATION, None, verdict.started_at, verdict.finished_at),
            *((STEP_DURATION, s.name, s.started_at, s.finished_at) for s in verdict.steps[:MAX_KPIS]),
        ]
        stream = verdict.streams[0].id if verdict.streams else ""
        for name, step, start, end in spans if verdict.result == "success" else ():
            if start is not None and end is not None and end - start >= SHORTEST_SECONDS:
                rule = self.kpis.rule(name, "duration", verdict.job.name, step)
                yield Kpi(
                    name=name,
                    step=step,
                    source="duration",
                    unit="s",
                    value=end - start,
                    rule=rule,
                    stream=stream,
                )


def series_of(kpi: Kpi, job: Job, branch: str) -> KpiSeries:
    return KpiSeries(
        branch=branch,
        workflow=job.run.workflow,
        job=job.name,
        hardware=job.hardware,
        step=kpi.step,
        name=kpi.name,
        source=kpi.source,
        unit=kpi.unit,
    )


def _counts(verdict: Verdict) -> bool:
    """A bare log does not say how its job ended, so it counts unless it shows a failure."""
    clean = verdict.result == "unknown" and not any(finding.certain for finding in verdict.findings)
    return verdict.settled and not verdict.partial and (verdict.result == "success" or clean)


def bound_kpis(readings: Mapping[str, Reading]) -> None:
    """The finished log has its own room, since it repeats the consoles. A rank's repeats take none."""
    kept: dict[bool, list[tuple[str | None, str]]] = {True: [], False: []}
    for reading in sorted(readings.values(), key=lambda reading: reading.stream.rank or 0):
        names = kept[reading.stream.kind == "finished"]
        if reading.stream.rank:
            reading.kpis = [kpi for kpi in reading.kpis if (kpi.step, kpi.name) not in names]
        del reading.kpis[MAX_KPIS - len(names) :]
        names += [(kpi.step, kpi.name) for kpi in reading.kpis]


def _level(kpi: Kpi, job: Job, tables: GlobalTables) -> float | None:
    row = KPI_LEVELS.get(tables, level_key(job.run.repo, kpi.series_id))
    if row is None or (level := row.runners.get(job.runner, row.level)) is None:
        return None
    # A change of level takes several results to prove, but pull requests run the slow commit at once.
    # One result could be an outlier, so it speaks only for a value that is close to it.
    usual = row.runners.get(row.latest.runner, row.level)
    newest = row.latest.value * level / usual if usual else row.latest.value
    gap = abs(kpi.value - newest)
    is_alike = gap < abs(newest - level) and gap < kpi.rule.threshold * abs(newest)
    return newest if is_alike and kpi.rule.fails(kpi.value, level) else level


def _finding(kpi: Kpi, level: float, branch: str) -> Finding:
    name, base, unit = as_code(kpi.name), as_code(branch), f" {kpi.unit}".rstrip()
    value, usual, limit = f"{kpi.value:.6g}{unit}", f"{level:.6g}{unit}", f"{kpi.rule.threshold * 100:.3g}%"
    if math.isfinite(kpi.value):
        worse = worse_by(kpi.value, level, kpi.rule.better)
        cause = Words(
            f"{name} is {value}, {worse:.1%} worse than {usual} on {base}. Its threshold is {limit}.",
            f"{name} 为 {value}，比 {base} 上的 {usual} 差 {worse:.1%}，阈值为 {limit}。",
        )
    else:
        worse = math.inf
        cause = Words(
            f"{name} has no finite value after its warm-up. On {base} it is {usual}.",
            f"{name} 在预热之后没有有效数值，{base} 上为 {usual}。",
        )
    return Finding(
        category="kpi_regression",
        signature=f"kpi_regression: {kpi.name}",
        stream=kpi.stream,
        step=kpi.step,
        line=kpi.line,
        text=f"{kpi.name} = {value}",
        lines=(kpi.line, kpi.line),
        cause=cause,
        advice=category_advice("kpi_regression", {}),
        rule="kpis.threshold",
        score=min(worse, 1.0),
        certain=True,
    )
