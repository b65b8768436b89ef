"""Reads one job's history for what it says about a failure: reruns, streaks, rates and the base branch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

from firstfault.core.events.blame import Hindsight
from firstfault.core.failures import each_id
from firstfault.core.times import DAY, HOUR
from firstfault.streams.history.failures import FailureKey
from firstfault.streams.history.flakes import has_flaked, is_rerun, precedes, reruns_of
from firstfault.streams.history.job_results import JobResult
from firstfault.streams.history.machines import has_recovered, others_pass
from firstfault.streams.report.blame.messages import Base, JobEvidence

BASE_FRESH_FOR = 3 * DAY  # how long a base run speaks for the runs that start after it
BASE_LATE_BY = 2 * HOUR  # and for those that had ended before it began
OUTAGE_ENDS_WITHIN = 6 * HOUR
RECOVERED_WITHIN = 6 * HOUR  # a runner's older passes may be from before it went bad
RATE_RUNS = 250
MIN_RATE_RUNS = 30
MAX_NEW = 20
HARMLESS_RUNS = 3  # what so many of the base branch's last passes print is no sign of a failure


class JobRecord:
    def __init__(self, jobs: Sequence[JobResult]) -> None:
        """`jobs` are in the order of their starts."""
        # Where the CI reports this job itself, a runner's word adds nothing but a way to plant evidence.
        self._ci_reports = any(job.source == "ci" and job.live for job in jobs)
        self._ended = [job for job in jobs if job.passed or job.failed]
        self._on_branches = [job for job in self._ended if job.pr is None and self._is_trusted(job)]
        self._flakes: dict[str, bool] = {}  # each failure asks about all that failed alike before it
        self._by_commit: defaultdict[str, list[JobResult]] = defaultdict(list)
        for job in self._ended:
            self._by_commit[job.sha or job.run].append(job)

    def evidence_on(self, job: JobResult) -> Iterator[JobEvidence]:
        """Yield one for each of the job's failures."""
        work, reruns, flaked = job.work, reruns_of(job, self._believed(job)), self._flaked(job)
        ended = [other for other in self._ended if precedes(other, job)]
        own = [other for other in ended if other.pr == job.pr and other.work == work]
        before = [other for other in ended if self._is_trusted(other)]
        attempts = [*(other for other in self._believed(job) if is_rerun(job, other)), *reruns]
        suspect = _runner_suspect(job, before)
        harmless = self.harmless_on(job.base)
        for failure in job.failures:
            streak = _streak(before, failure)
            recent = before[: len(before) - streak][-RATE_RUNS:]
            earlier = [other for other in recent if other.pr != job.pr or other.work != work]
            shown = [place for place, other in enumerate(earlier) if other.shows(failure.key)]
            retried = [place for place, other in enumerate(earlier) if _retried(other, failure)]
            # Runs from before a flake began would hide how often it fails now.
            began = max(0, min(*shown, *retried, len(earlier) - MIN_RATE_RUNS)) if shown or retried else 0
            base, base_job = self._on_base(job, failure)
            on_base = base_job.ids if base_job else frozenset()
            new = [one for one in each_id(failure.ids) if one not in on_base] if base == "differs" else []
            later, later_job = self._hindsight(job, failure, reruns)
            yield JobEvidence(
                trusted=job.failed and self._is_trusted(job),
                later=later,
                later_url=later_job.url if later_job else "",
                # What failed the base branch and every run since was broken, and has been fixed.
                flaked=flaked and (base != "same" or (streak == 0 and reruns[0].run == job.run)),
                failed_again=any(other.shows(failure.key) for other in attempts),
                repeats=_streak(own, failure) + 1 + _streak(reruns[::-1], failure),
                streak=streak + 1,
                runs=len(earlier) - began,
                flakes=sum(self._flaked(earlier[place]) for place in shown),
                retries=len(retried),
                base=base,
                base_url=base_job.url if base_job else "",
                runner_suspect=suspect,
                new=b"".join(new[:MAX_NEW]),
                new_count=len(new),
                unseen=b"".join(i for i in each_id(job.rest) if i not in harmless and i not in on_base),
            )

    def harmless_on(self, branch: str) -> frozenset[bytes]:
        """The ids of what the branch's latest passes have printed."""
        passes = [other for other in self._on_branches if other.passed and other.branch == branch]
        return frozenset(one for other in passes[-HARMLESS_RUNS:] for one in other.ids)

    def of_retry(self, job: JobResult) -> JobEvidence:
        return JobEvidence(trusted=self._is_trusted(job), flaked=True, retried=True)

    def _is_trusted(self, job: JobResult) -> bool:
        return not (self._ci_reports and job.source == "runner")

    def _believed(self, job: JobResult) -> list[JobResult]:
        """The results at the job's commit that may speak for or against it."""
        same = self._by_commit.get(job.sha or job.run, ())
        # Only a maintainer can rerun, but anyone can set off a new run, which merges with a newer base.
        if job.pr is not None and job.source == "ci":
            same = [other for other in same if other.run == job.run]
        return [one for one in same if one.work == job.work and (one.failed or self._is_trusted(one))]

    def _flaked(self, job: JobResult) -> bool:
        if job.id not in self._flakes:
            self._flakes[job.id] = job.failed and has_flaked(job, self._believed(job))
        return self._flakes[job.id]

    def _hindsight(
        self, job: JobResult, failure: FailureKey, reruns: Sequence[JobResult]
    ) -> tuple[Hindsight | None, JobResult | None]:
        if passed := next((rerun for rerun in reruns if rerun.passed), None):
            return "rerun_passed", passed
        if failed := next((rerun for rerun in reruns if rerun.shows(failure.key)), None):
            return "rerun_failed", failed
        merged_at = job.change.merged_at if job.change else None
        if merged_at is not None and not failure.generic:
            runs = self._base_runs(job, failure)
            before, after = [t for at, t in runs if at < merged_at], [t for at, t in runs if at >= merged_at]
            failing = list(takewhile(lambda run: run.fails_alike(failure), after))
            span = failing[-1].ended_at - failing[0].started_at if failing else 0.0
            lasted = failing and (not failure.transient or span >= OUTAGE_ENDS_WITHIN)
            if lasted and not (before and before[-1].fails_alike(failure)):
                return "base_broke", failing[0]
        return None, None

    def _base_runs(self, job: JobResult, failure: FailureKey) -> list[tuple[float, JobResult]]:
        """The base branch's runs, and when each began. A rerun gives a run its result, not a later place."""
        runs: dict[str, tuple[float, JobResult]] = {}
        for other in self._on_branches:
            if other.branch == job.base and other.run != job.run:
                began, known = runs.setdefault(other.run, (other.queued_at, other))
                if known is not other and (known.attempt, known.failed) < (other.attempt, other.failed):
                    runs[other.run] = began, other
        # A run that a machine cut short never got as far as this failure.
        telling = (run for run in runs.values() if failure.transient or not _was_cut_short(run[1]))
        return sorted(telling, key=lambda run: run[0])

    def _on_base(self, job: JobResult, failure: FailureKey) -> tuple[Base, JobResult | None]:
        # A rerun tests the same merge as the first attempt did.
        siblings = self._by_commit.get(job.sha or job.run, ())
        began = min([job.queued_at, *(t.queued_at for t in siblings if t.run == job.run)])
        runs = self._base_runs(job, failure)
        before, after = [t for at, t in runs if at <= began], [t for at, t in runs if at > began]
        last = before[-1] if before and began - before[-1].started_at <= BASE_FRESH_FOR else None
        # One bad download on the base branch says nothing about the next one.
        needed = 2 if failure.transient else 1
        if last and _broken_for(before, failure) >= needed and _predates(job, before, failure):
            return "same", last
        is_next = after and job.pr is not None and not failure.transient and _speaks_after(after[0], job)
        if is_next and _broken_for(after[:1], failure) and _predates(job, [*before, after[0]], failure):
            return "same", after[0]
        if last and _lacks(last, failure) and _share_a_failure(job, last):
            return "differs", last
        return ("passed", last) if last and last.passed else ("unknown", None)


def _was_cut_short(job: JobResult) -> bool:
    return bool(job.failures) and job.failures[0].transient


def _retried(job: JobResult, failure: FailureKey) -> bool:
    return bool(job.retried) and any(retried.key == failure.key for retried in job.retried)


def _lacks(job: JobResult, failure: FailureKey) -> bool:
    """Whether the job is known not to have this error, with whatever values."""
    errors = [own.error for own in job.failures if own.key == failure.key]
    return job.whole and bool(failure.ids) and failure.error not in errors and not job.fails_alike(failure)


def _share_a_failure(job: JobResult, other: JobResult) -> bool:
    """Then the other job got as far as this one."""
    return any(other.shows(own.key) or other.ids.intersection(each_id(own.ids)) for own in job.failures)


def _streak(jobs: Sequence[JobResult], failure: FailureKey) -> int:
    return sum(1 for _ in takewhile(lambda job: job.shows(failure.key), reversed(jobs)))


def _broken_for(base_runs: Sequence[JobResult], failure: FailureKey) -> int:
    """Count the last runs that fail alike. A whole number, or one that they agree on, must be equal."""
    failing = list(takewhile(lambda run: run.fails_alike(failure), reversed(base_runs)))
    seen = [own.values for run in failing for own in run.failures if own.key == failure.key]
    for value, column in zip(failure.values, zip(*seen, strict=False), strict=False):
        if len(set(column)) == 1 and value != column[0] and (len(column) > 1 or column[0].is_integer()):
            return 0
    return len(failing)


def _predates(job: JobResult, base_runs: Sequence[JobResult], failure: FailureKey) -> bool:
    """Whether the base branch's present breakage began without this work's help."""
    start = len(base_runs) - _broken_for(base_runs, failure)
    if job.pr is None:
        return True
    if start == len(base_runs):
        return False
    if job.sha and any(run.sha == job.sha for run in base_runs[start:]):
        return False
    last_good = max(
        (run.queued_at for run in base_runs[:start] if run.passed and run.attempt == 1), default=0.0
    )
    merges = (*job.change.merged_before, job.change.merged_at) if job.change else ()
    return not any(at is not None and last_good < at <= base_runs[start].started_at for at in merges)


def _speaks_after(base_run: JobResult, job: JobResult) -> bool:
    """With no word from the code host, a later base run may well be this pull request's own merge."""
    return base_run.started_at <= job.ended_at + (BASE_LATE_BY if job.change else 0.0)


def _runner_suspect(job: JobResult, before: Sequence[JobResult]) -> bool:
    since = job.started_at - RECOVERED_WITHIN
    own = [other.passed for other in before if other.runner == job.runner and other.started_at >= since]
    return others_pass(job.runner, job.started_at, before) and not has_recovered(own)
