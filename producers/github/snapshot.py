"""Reads all that bears on one run, for a pipeline that starts with no memory.

A workflow's token has 1,000 requests an hour for the whole repository, and each log costs one.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from firstfault.core.branches import is_branch_run
from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.jobs import LOG, JobReported
from firstfault.core.identity import Job, Run
from firstfault.core.messages import Event, Origin
from firstfault.producers.files.logs.github_jobs import GitHubJob, seconds
from firstfault.producers.github import runs
from firstfault.producers.github.logs import job_batches
from firstfault.producers.github.pulls import PullMemo, change_news
from firstfault.producers.github.runs import GitHubRun
from firstfault.transport.github.client import PAGE_SIZE, GitHubClient

P = TypeVar("P")
T = TypeVar("T")

BASE_RUNS = 3
MAX_COMPARED = 20  # of a run's jobs, with the base branch's
MAX_PASSING_LOGS = 20  # of a run's jobs that have no baseline
REPORTER = "firstfault"  # the name of the Action's job, in any workflow that follows the guide

log = logging.getLogger(__name__)


class JobBaselines(NamedTuple):
    """What a job's losses are held against."""

    baselines: tuple[Event, ...] = ()
    unread: tuple[str, ...] = ()  # the files that would have said more


class ListedJob(NamedTuple):
    run: Run
    job: GitHubJob

    @property
    def name(self) -> str:
        return self.job.name or ""

    @property
    def is_clean(self) -> bool:
        """Nothing has gone wrong in it so far."""
        ends = {self.job.conclusion, *(step.conclusion for step in self.job.steps or ())}
        return ends <= {None, "success", "skipped", "neutral"}

    @property
    def duration(self) -> float:
        return (seconds(self.job.completed_at) or 0.0) - (seconds(self.job.started_at) or 0.0)


@dataclass
class Snapshot:
    client: GitHubClient
    run: Run
    base: str  # the branch that it is compared with
    runner: str  # where we run, if that is within this run
    baselines: Callable[[Job, Sequence[str]], JobBaselines]  # of a job with these steps
    head: str = ""  # the pull request's, as last read
    missing: list[str] = field(default_factory=list)  # what no reading has got, beyond single jobs
    _pull: PullMemo = field(default_factory=PullMemo)
    _reporters: set[str] = field(default_factory=lambda: {REPORTER})
    _read: set[tuple[int | str, str | None]] = field(default_factory=set)
    _compared: set[tuple[int | None, str]] = field(default_factory=set)
    _runs: dict[tuple[int, int], runs.RunAttempt] = field(default_factory=dict)

    def news(self, now: float, patient: bool) -> Iterator[Event]:
        """Yield what no earlier call has. With `patient`, a log that is not there yet is `Unavailable`."""
        repo, pr = self.run.repo, self.run.pr
        self.missing = []
        with self._or_missing(f"pull request {pr}", patient):
            for event in change_news(self.client, repo, pr, self._pull) if pr else ():
                self.head = event.head
                yield event
        with self._or_missing("this run's jobs", patient):
            yield from self._run_news(runs.read_run(self.client, repo, self.run.id), now, patient)
        if pr and self.head == self.run.sha:  # its workflows share one comment
            with self._or_missing("the commit's other workflows", patient):
                for found in runs.newest_runs(self.client, repo, {"head_sha": self.head}):
                    if str(found.id) != self.run.id and self._attempt(found).run.pr == pr:
                        yield from self._run_news(found, now, patient)

    @contextmanager
    def _or_missing(self, what: str, patient: bool) -> Iterator[None]:
        try:
            yield
        except (Refused, Unavailable) as error:
            if patient and isinstance(error, Unavailable):
                raise
            log.warning("going on without %s: %s", what, error)
            self.missing.append(what)

    def _run_news(self, found: GitHubRun, now: float, patient: bool) -> Iterator[Event]:
        jobs = self._without_reporters(self._jobs(found))
        new = list(filter(self._is_new, jobs))
        expected = {one.job.id: self._expected_of(one) for one in new}
        yield from chain.from_iterable(one.baselines for one in expected.values())
        judged = [one for one in new if not one.is_clean or expected[one.job.id].baselines]
        names = dict.fromkeys(one.name for one in sorted(judged, key=lambda one: one.is_clean))
        yield from self._base_news(found, list(names)[:MAX_COMPARED], now, patient)
        # A training is among the longest jobs, and may pass with a loss of NaN.
        longest = sorted(jobs, key=lambda one: one.duration)[-MAX_PASSING_LOGS:]
        for one in new:
            yield from self._job_news(
                one, expected[one.job.id], one in judged or one in longest, now, patient
            )
            self._read.add((one.job.id, one.job.status))

    def _job_news(
        self, listed: ListedJob, expected: JobBaselines, with_log: bool, now: float, patient: bool
    ) -> Iterator[Event]:
        """The last word on it says what was not read."""
        report = listed.job.report(listed.job.job(listed.run), at=now, origin="live")
        try:
            for event in self._with_log(listed, now, "live", patient) if with_log else ():
                report = event if isinstance(event, JobReported) else report
                yield event
        except Unavailable as error:
            if patient:
                raise
            log.warning("going on without the log of job %s: %s", listed.job.id, error)
            with_log = False
        unread = (*(report.unread if with_log else (LOG,)), *expected.unread)
        yield replace(report, trusted=True, unread=() if report.result in ("running", "skip") else unread)

    def _is_new(self, listed: ListedJob) -> bool:
        return (listed.job.id, listed.job.status) not in self._read

    def _expected_of(self, listed: ListedJob) -> JobBaselines:
        return self.baselines(listed.job.job(listed.run), [step.name for step in listed.job.job_steps()])

    def _without_reporters(self, jobs: list[ListedJob]) -> list[ListedJob]:
        """The Action's jobs would wait for each other, and for themselves."""
        for one in jobs:
            is_running = one.run.id == self.run.id and one.job.status == "in_progress"
            if is_running and self.runner and one.job.runner_name == self.runner:
                self._reporters.add(one.name)
                if not one.is_clean and self._is_new(one):
                    log.warning("a running job's log cannot be read; give the Action a job of its own")
        return [one for one in jobs if not (one.name in self._reporters and one.is_clean)]

    def _base_news(self, found: GitHubRun, names: list[str], now: float, patient: bool) -> Iterator[Event]:
        """Without them nothing is excused, but the failures are still worth telling."""
        wanted = {name for name in names if (found.workflow_id, name) not in self._compared}
        try:
            for base_run in self._base_runs(found) if wanted else ():
                for one in self._jobs(base_run):
                    if one.name in wanted and one.job.status == "completed" and self._is_new(one):
                        yield from self._with_log(one, now, "import", patient=False)
                        self._read.add((one.job.id, one.job.status))
        except (Refused, Unavailable) as error:
            if patient and isinstance(error, Unavailable):
                raise
            log.warning("going on without the runs of %s: %s", self.base, error)
        self._compared |= {(found.workflow_id, name) for name in wanted}

    def _base_runs(self, found: GitHubRun) -> list[GitHubRun]:
        """The last few from before this run and the first after it, oldest first."""
        repo, query = self.run.repo, {"branch": self.base}
        # A ruleset's workflow is in another repository, so only the list of all runs has its own.
        listed = _either(
            (f"actions/workflows/{found.workflow_id}/runs", "actions/runs"),
            lambda path: list(
                islice(self.client.items(repo, path, GitHubRun, query, "workflow_runs"), PAGE_SIZE)
            ),
        )
        own = [
            one
            for one in listed
            if (one.workflow_id, one.head_branch) == (found.workflow_id, self.base)
            and one.conclusion in ("success", "failure", "timed_out")
            and not one.from_fork
            and is_branch_run(runs.run_of(repo, one))
        ]
        before, after = [one for one in own if one.id < found.id], [one for one in own if one.id > found.id]
        return [*after[-1:], *before[:BASE_RUNS]][::-1]

    def _jobs(self, latest: GitHubRun) -> list[ListedJob]:
        """Those of every attempt, each under the attempt in which it ran."""
        repo, jobs = self.run.repo, []
        for number in range(1, latest.run_attempt + 1):
            is_latest = number == latest.run_attempt
            found = latest if is_latest else runs.read_run(self.client, repo, latest.id, number)
            attempt, listing = self._attempt(found), partial(runs.list_jobs, self.client, repo, found.id)
            for job in _either((number, None) if is_latest else (number,), listing):
                if not attempt.carries_over(job):
                    jobs.append(ListedJob(attempt.run, runs.closed(job) if found.ended else job))
        return jobs

    def _attempt(self, found: GitHubRun) -> runs.RunAttempt:
        if (key := (found.id, found.run_attempt)) not in self._runs:
            attempt = runs.describe(self.client, self.run.repo, found)
            if attempt.run.id == self.run.id:  # the runner may know its pull request better
                attempt = runs.RunAttempt(replace(self.run, attempt=found.run_attempt), attempt.started_at)
            self._runs[key] = attempt
        return self._runs[key]

    def _with_log(self, listed: ListedJob, now: float, origin: Origin, patient: bool) -> Iterator[Event]:
        return chain.from_iterable(job_batches(self.client, listed.run, listed.job, now, origin, patient))


def _either(places: Sequence[P], read: Callable[[P], T]) -> T:
    """Read the first that GitHub has."""
    for place in places[:-1]:
        try:
            return read(place)
        except Refused as error:
            if error.status != 404:
                raise
    return read(places[-1])
