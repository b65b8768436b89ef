"""The processor that follows one signature or test across all jobs, and judges each occurrence of it."""

from collections import Counter
from dataclasses import dataclass

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.bounds import fitting
from firstfault.core.findings import EXCUSES
from firstfault.core.identity import join_key, short_hash
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.blame import KnownFlake
from firstfault.streams.history.job_results import MAX_STATE, MEMORY
from firstfault.streams.history.quarantine import Quarantine
from firstfault.streams.report.blame.job_history import MAX_REVISITED, OPEN_FOR
from firstfault.streams.report.blame.judge import Occurrence, judge
from firstfault.streams.report.blame.messages import Judged, Occurred

KEPT = 100  # of the occurrences that proved flaky, and as many of the others


class FailureHistory(Struct):
    first_at: float
    occurrences: list[Occurrence] = field(default_factory=list, name="sightings")  # by start


@dataclass(frozen=True)
class FailureHistories(Processor[FailureHistory, Occurred]):
    declared: tuple[KnownFlake, ...]
    name = "blame-mark"
    emits = (Judged,)

    def keys(self, message: Occurred) -> list[str]:
        return [f"{message.repo.key}/{join_key(message.failure.key)}"]

    def handle(
        self, state: FailureHistory | None, message: Occurred, context: Context
    ) -> Outcome[FailureHistory]:
        job, now = message.job, context.now
        state = state or FailureHistory(job.started_at)
        state.first_at = min(state.first_at, job.started_at)
        if any(s.job.id == job.id and s.job.version > job.version for s in state.occurrences):
            # From the history of the runner's name for a job, which the CI has since named and ended.
            return Outcome(state, deadline=now + MEMORY)
        others = [s for s in state.occurrences if s.job.id != job.id]
        bare, failure = replace(job, failures=(), retried=()), replace(message.failure, ids=b"")
        new = [Occurrence(bare, failure, message.job_evidence)] if message.job_evidence else []
        # An excuse stands until something speaks against it, so that comments are not edited for each count.
        shaken = any(s.job.id == job.id and _is_retracted(s, message) for s in state.occurrences)
        state.occurrences = sorted(others + new, key=lambda s: (s.job.started_at, s.job.attempt))
        recent = [s for s in others if now - s.job.ended_at <= OPEN_FOR]
        doubtful = [s for s in recent if shaken or not s.excused or s.job.sha == job.sha]
        quarantine = Quarantine(message.repo, self.declared, context.tables)
        entry = quarantine.active(message.failure.key, job.started_at)
        if not (shaken or entry or any(s.job_evidence.flaked for s in state.occurrences)):
            # Work is no evidence for itself. Its jobs bear on each other only as repeats of a flake.
            doubtful = [s for s in doubtful if s.job.work != job.work]
        emit = []
        for occurrence in _to_judge(new) + _to_judge(doubtful)[-MAX_REVISITED:]:
            opinion = judge(occurrence, state.occurrences, state.first_at, entry)
            if occurrence.told != (digest := short_hash(opinion)):
                occurrence.told, occurrence.excused = digest, opinion.blame in EXCUSES
                emit.append(
                    Judged(
                        repo=message.repo,
                        at=message.at,
                        origin=message.origin,
                        job_id=occurrence.job.id,
                        version=occurrence.job.version,
                        failure_key=occurrence.failure.key,
                        opinion=opinion,
                    )
                )
        _trim(state, now)
        return Outcome(state, emit, now + MEMORY)


def _to_judge(occurrences: list[Occurrence]) -> list[Occurrence]:
    return [occurrence for occurrence in occurrences if not occurrence.job_evidence.retried]


def _is_retracted(old: Occurrence, news: Occurred) -> bool:
    """Whether an occurrence may now be worse evidence than it was."""
    was, now = old.job_evidence, news.job_evidence
    if now is None or (old.failure, old.job.author) != (replace(news.failure, ids=b""), news.job.author):
        return True
    return (was.flaked and not now.flaked) or (was.trusted and not now.trusted)


def _trim(state: FailureHistory, now: float) -> None:
    fresh = [s for s in state.occurrences if s.job.ended_at >= now - MEMORY]
    flaked = [s for s in fresh if s.job_evidence.flaked][-KEPT:]
    # One pull request's thousands of jobs must not push out the evidence of all others.
    seen = Counter[int | str]()
    rest: list[Occurrence] = []
    for occurrence in (s for s in reversed(fresh) if not s.job_evidence.flaked):
        seen[occurrence.job.work] += 1
        if seen[occurrence.job.work] <= MAX_REVISITED and len(rest) < KEPT:
            rest.insert(0, occurrence)
    state.occurrences = fitting(flaked + rest, MAX_STATE, worth=lambda s: s.job.started_at)
