"""Losses, baselines and the changes of KPIs as rows."""

from firstfault.core.events.baselines import BaselineChanged
from firstfault.core.events.kpis import KpiChanged, KpiSilent
from firstfault.core.events.losses import LossPoints
from firstfault.core.kpis import KpiChange, KpiSilence
from firstfault.sinks.clickhouse.columns import milliseconds, repo_columns, run_columns
from firstfault.sinks.clickhouse.store import Rows


def loss_point_rows(points: LossPoints) -> Rows:
    shared = {
        **run_columns(points.job.run),
        "stream": points.stream,
        "case_name": points.case,
        "training": points.training,
        "hardware": points.hardware,
        "metric": points.metric,
        "baseline_version": points.baseline_version,
    }
    columns = zip(points.steps, points.values, points.lines, points.baseline_values, strict=True)
    for step, value, line, baseline in columns:
        own = {"training_step": step, "value": value, "line": line, "baseline_value": baseline}
        yield "loss_point_rows", shared | own


def baseline_rows(change: BaselineChanged) -> Rows:
    copied = ("branch", "hardware", "version", "origin", "action", "pr", "sha", "reason", "environment")
    row = {
        **repo_columns(change.repo),
        **{name: getattr(change, name) for name in (*copied, "digest", "steps", "last_loss")},
        "case_name": change.case,
        "at": milliseconds(change.at),
        "changed_by": change.by,
    }
    yield "baseline_change_rows", row


def kpi_change_rows(event: KpiChanged) -> Rows:
    change = event.change
    row = {
        "kind": change.kind,
        "cause": change.cause,
        "runner": change.runner,
        "level_before": change.before,
        "level_after": change.after,
        "gradual": change.gradual,
        "last_good_sha": change.last_good.sha,
        "last_good_run": change.last_good.run,
        "first_bad_sha": change.first_bad.sha,
        "first_bad_run": change.first_bad.run,
        "started_at": milliseconds(change.first_bad.at),
    }
    yield "kpi_change_rows", _series_columns(event, change) | row


def kpi_silence_rows(event: KpiSilent) -> Rows:
    silence = event.silence
    row = {
        "kind": "silence",
        "cause": "unknown",
        "runner": "",
        "level_before": None,
        "level_after": None,
        "gradual": False,
        "last_good_sha": silence.last.sha,
        "last_good_run": silence.last.run,
        "first_bad_sha": "",
        "first_bad_run": "",
        "started_at": milliseconds(silence.last.at + silence.period),
    }
    yield "kpi_change_rows", _series_columns(event, silence) | row


def _series_columns(event: KpiChanged | KpiSilent, news: KpiChange | KpiSilence) -> dict[str, object]:
    series = event.series
    return {
        **repo_columns(event.repo),
        **{
            name: getattr(series, name)
            for name in ("branch", "workflow", "job", "hardware", "step", "name", "unit")
        },
        "series_id": series.id,
        "id": news.id,
        "version": event.version,
        "updated_at": milliseconds(event.at),
        "origin": event.origin,
        "status": news.status,
        "recovered_at": milliseconds(news.ended_by.at if news.ended_by else None),
        "accepted_by": news.accepted_by,
    }
