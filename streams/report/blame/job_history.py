"""The processor that remembers one job's results, and says how each failure stands among them."""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.bounds import drop, fitting
from firstfault.core.events.blame import is_blamed
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import short_hash
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.times import DAY
from firstfault.streams.history.failures import has_faults
from firstfault.streams.history.job_results import (
    MEMORY,
    JobResult,
    bare_result_of,
    history_key_of,
    result_of,
)
from firstfault.streams.report.blame.changes import is_pull_request_failure
from firstfault.streams.report.blame.job_evidence import BASE_LATE_BY, JobRecord
from firstfault.streams.report.blame.messages import CommandCompared, CommandDescribed, Described, Occurred

# Each kind has its own room, so that a busy day of passes does not push out the other two.
KEPT = {"failure": 120, "branch": 100, "other": 250}
OPEN_FOR = DAY  # how long a failure is looked at again when news of other work arrives
MAX_REVISITED = 40
PASSES_BETWEEN_TRIMS = 16
MAX_BYTES = 500 * 1024

News = Described | Verdict | CommandDescribed


class JobHistory(Struct):
    jobs: list[JobResult] = field(default_factory=list, name="trials")  # by start
    told: dict[str, str] = {}  # a digest of what was last handed on for each failure


@dataclass(frozen=True)
class JobHistories(Processor[JobHistory, News]):
    precision: PrecisionSettings
    name = "blame-job"
    emits = (Occurred, CommandCompared)

    def keys(self, message: News) -> list[str]:
        if isinstance(message, Described):
            return [f"{message.repo.key}/{message.job.history_key}"]
        if isinstance(message, CommandDescribed):
            return [f"{message.command.repo.key}/{history_key_of(message.command.verdict)}"]
        if is_blamed(message) or is_pull_request_failure(message):
            return []
        ran = has_faults(message) or (message.settled and message.result != "skip")
        return [f"{message.repo.key}/{history_key_of(message)}"] if ran else []

    def handle(self, state: JobHistory | None, message: News, context: Context) -> Outcome[JobHistory]:
        if isinstance(message, CommandDescribed):
            base = bare_result_of(message.command.verdict, self.precision, context.tables).base
            harmless = JobRecord(state.jobs if state else ()).harmless_on(base)
            compared = CommandCompared(command=message.command, change=message.change, harmless=harmless)
            return Outcome(state, [compared], context.now + MEMORY)
        state, deadline = state or JobHistory(), context.now + MEMORY
        new = (
            message.job
            if isinstance(message, Described)
            else result_of(message, self.precision, context.tables)
        )
        old = next((job for job in reversed(state.jobs) if job.id == new.id), None)
        if old and old.version > new.version:
            return Outcome(state, deadline=deadline)
        if old:
            state.jobs.remove(old)
        insort(state.jobs, new, key=lambda job: (job.started_at, job.attempt))
        emit = list(_occurrences(state, old, new, message, context.now))
        if new.failures or new.retried or new.rest or len(state.jobs) % PASSES_BETWEEN_TRIMS == 0:
            _trim(state, context.now)
        return Outcome(state, emit, deadline)


def _occurrences(
    state: JobHistory, old: JobResult | None, new: JobResult, cause: Described | Verdict, now: float
) -> Iterator[Occurred]:
    occurred = partial(Occurred, repo=cause.repo, at=cause.at, origin=cause.origin)
    kept = {failure.key for failure in (*new.failures, *new.retried)}
    for failure in (*old.failures, *old.retried) if old else ():
        if failure.key not in kept:
            yield occurred(job=new, failure=failure, job_evidence=None)
    affected = [t for t in state.jobs if t.failures and t is not new and _bears_on(new, t, now)]
    affected = affected[-MAX_REVISITED:] + ([new] if new.failures else [])
    if not (affected or new.retried):
        return
    record = JobRecord(state.jobs)
    for failure in new.retried:
        yield occurred(job=new, failure=failure, job_evidence=record.of_retry(new))
    for job in affected:
        evidence = list(record.evidence_on(job))
        digest = short_hash(evidence)
        if job is new or state.told.get(job.id) != digest:
            state.told[job.id] = digest
            for failure, job_evidence in zip(job.failures, evidence, strict=True):
                yield occurred(job=job, failure=failure, job_evidence=job_evidence)


def _bears_on(news: JobResult, failed: JobResult, now: float) -> bool:
    if (news.sha and news.sha == failed.sha) or news.run == failed.run:
        return True
    merged_at = failed.change.merged_at if failed.change else None
    if now - max(failed.ended_at, merged_at or 0.0) > OPEN_FOR:
        return False
    if news.ended_at <= failed.ended_at:
        return True  # it has arrived out of order
    if news.pr is not None:
        return False
    if news.queued_at <= failed.queued_at or (merged_at is not None and news.attempt > 1):
        return True
    is_near = merged_at is not None or news.started_at <= failed.ended_at + BASE_LATE_BY
    return is_near and any(news.fails_alike(failure) for failure in failed.failures)


def _trim(state: JobHistory, now: float) -> None:
    room = dict(KEPT)
    kept = []
    for job in reversed(state.jobs):
        kind = "branch" if job.pr is None else "failure" if job.failures else "other"
        room[kind] -= 1
        if room[kind] >= 0 and job.ended_at >= now - MEMORY:
            kept.append(job)
    steps = (_without_sets, drop)
    state.jobs = fitting(kept[::-1], MAX_BYTES, *steps, worth=lambda job: (job.on_base, job.started_at))
    state.told = {t.id: state.told[t.id] for t in state.jobs if t.failures and t.id in state.told}


def _without_sets(job: JobResult) -> JobResult:
    """Its sets are then equal only to those with the same digest."""
    failures = tuple(replace(failure, ids=b"") for failure in job.failures)
    return replace(job, failures=failures, whole=job.whole and not job.on_base)
