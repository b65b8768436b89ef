"""Events as rows. Each mapper yields the table's name with every row."""

from collections.abc import Iterator, Sequence

from firstfault.core.events import codec
from firstfault.core.events.jobs import LogChunk
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo, Run
from firstfault.sinks.clickhouse.store import Row

_LAST_SECOND = 10_413_791_999.0  # of the year 2299, where DateTime64 ends
_STEP_FIELDS = ("name", "number", "result", "exit_code")
_FINDING_FIELDS = (
    *("id", "category", "signature", "generic", "transient", "role", "caused_by", "blame", "rule"),
    *("step", "rank", "stream", "line", "text"),
)
_LOSS_FIELDS = (
    *("step", "case", "hardware", "verdict", "final", "compared", "mismatched", "first_mismatch"),
    *("max_abs_diff", "max_rel_diff", "baseline_branch", "baseline_version", "stream", "line", "training"),
)
_KPI_FIELDS = ("series_id", "name", "step", "source", "unit", "value", "level")


def repo_columns(repo: Repo) -> dict[str, object]:
    """Equal for two repositories exactly when their `Repo.key` is."""
    return {"host": repo.host.lower(), "repo": repo.name.lower()}


def run_columns(run: Run) -> dict[str, object]:
    return {**repo_columns(run.repo), "run_id": run.id, "attempt": run.attempt}


def chunk_rows(chunk: LogChunk) -> Iterator[tuple[str, Row]]:
    if chunk.data:
        row = {
            **run_columns(chunk.job.run),
            "stream": chunk.stream.id,
            "first_line": chunk.line,
            "at": milliseconds(chunk.at),
            "data": chunk.data.removesuffix(b"\n"),
        }
        yield "log_chunk_input", row


def verdict_rows(verdict: Verdict) -> Iterator[tuple[str, Row]]:
    job, run = verdict.job, verdict.job.run
    row = {
        **run_columns(run),
        "job_key": verdict.job_key,
        "version": verdict.version,
        "origin": verdict.origin,
        "workflow": run.workflow,
        "sha": run.sha,
        "branch": run.branch,
        "base_branch": run.base_branch,
        "pr": run.pr,
        "trigger": run.trigger,
        "run_url": run.url,
        "job": job.name,
        "job_id": job.id,
        "job_url": job.url,
        "runner": job.runner,
        "hardware": job.hardware,
        "result": verdict.result,
        "settled": verdict.settled,
        "partial": verdict.partial,
        "queued_at": milliseconds(verdict.queued_at),
        "started_at": milliseconds(verdict.started_at),
        "finished_at": milliseconds(verdict.finished_at),
        "analysis": verdict.analysis,
        "streams": [stream.id for stream in verdict.streams],
        "failed_tests": verdict.failed_tests,
        "knock_on_tests": verdict.knock_on_tests,
        "retried_tests": verdict.retried_tests,
        "tests_reported": verdict.tests_reported,
        **_arrays("steps", verdict.steps, _STEP_FIELDS),
        "steps.started_at": [milliseconds(step.started_at) for step in verdict.steps],
        "steps.finished_at": [milliseconds(step.finished_at) for step in verdict.steps],
        **_arrays("findings", verdict.findings, _FINDING_FIELDS),
        **_arrays("losses", verdict.loss_checks, _LOSS_FIELDS),
        **_arrays("kpis", verdict.kpis, _KPI_FIELDS),
        **_arrays("kpis", [kpi.rule for kpi in verdict.kpis], ("better", "threshold", "active")),
        "verdict": codec.encode(verdict),
    }
    yield "job_rows", row


def _arrays(prefix: str, items: Sequence[object], fields: Sequence[str]) -> dict[str, object]:
    return {f"{prefix}.{field}": [getattr(item, field) for item in items] for field in fields}


def milliseconds(seconds: float | None) -> int | None:
    """Clamp, since a runner's broken clock is no reason to lose its log. NaN becomes 0."""
    if seconds is None:
        return None
    return round(min(seconds, _LAST_SECOND) * 1000) if seconds > 0 else 0
