"""Reads all that bears on one run, for a pipeline that starts with no memory.

A workflow's token has 1,000 requests an hour for the whole repository, and each log costs one.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from firstfault.core.branches import is_branch_run
from firstfault.core.errors import Refused, Unavailable
from firstfault.core.identity import Job, Run
from firstfault.core.messages import Event, Origin
from firstfault.producers.files.logs.github_jobs import GitHubJob, seconds
from firstfault.producers.github import runs
from firstfault.producers.github.logs import job_batches
from firstfault.producers.github.optional import optional
from firstfault.producers.github.pulls import PullMemo, change_news
from firstfault.producers.github.runs import GitHubRun
from firstfault.transport.github.client import PAGE_SIZE, GitHubClient

BASE_RUNS = 3
MAX_COMPARED = 20  # of a run's jobs, with the base branch's
MAX_PASSING_LOGS = 20  # of a run's jobs that have no baseline
REPORTER = "firstfault"  # the name of the Action's job, in any workflow that follows the guide

log = logging.getLogger(__name__)


class Listed(NamedTuple):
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
    baselines: Callable[[Job, Sequence[str]], Sequence[Event]]  # of a job with these steps
    head: str = ""  # the pull request's, as last read
    _pull: PullMemo = field(default_factory=PullMemo)
    _reporters: set[str] = field(default_factory=lambda: {REPORTER})
    _read: set[tuple[int | str, str | None]] = field(default_factory=set)
    _compared: set[tuple[int | None, str]] = field(default_factory=set)
    _runs: dict[tuple[int, int], runs.RunAttempt] = field(default_factory=dict)

    def news(self, now: float, patient: bool) -> Iterator[Event]:
        """Yield what no earlier call has. With `patient`, a log that is not there yet is `Unavailable`."""
        repo, pr = self.run.repo, self.run.pr
        with optional(f"pull request {pr}"):
            for event in change_news(self.client, repo, pr, self._pull) if pr else ():
                self.head = event.head
                yield event
        yield from self._run_news(runs.read_run(self.client, repo, self.run.id), now, patient)
        if pr and self.head == self.run.sha:  # its workflows share one comment
            for found in runs.newest_runs(self.client, repo, {"head_sha": self.head}):
                if str(found.id) != self.run.id and self._attempt(found).run.pr == pr:
                    yield from self._run_news(found, now, patient)

    def _run_news(self, found: GitHubRun, now: float, patient: bool) -> Iterator[Event]:
        jobs = self._without_reporters(self._jobs(found))
        new = [one for one in jobs if (one.job.id, one.job.status) not in self._read]
        baselines = {one.job.id: self._baselines_of(one) for one in new}
        yield from chain.from_iterable(baselines.values())
        judged = [one for one in new if not one.is_clean or baselines[one.job.id]]
        names = dict.fromkeys(one.name for one in sorted(judged, key=lambda one: one.is_clean))
        yield from self._base_news(found, list(names)[:MAX_COMPARED], now)
        # A training is among the longest jobs, and may pass with a loss of NaN.
        longest = sorted(jobs, key=lambda one: one.duration)[-MAX_PASSING_LOGS:]
        for one in new:
            if one in judged or one in longest:
                yield from self._with_log(one, now, "live", patient and not one.is_clean)
            else:
                yield replace(one.job.report(one.job.job(one.run), at=now, origin="live"), trusted=True)
            self._read.add((one.job.id, one.job.status))

    def _baselines_of(self, listed: Listed) -> Sequence[Event]:
        return self.baselines(listed.job.job(listed.run), [step.name for step in listed.job.job_steps()])

    def _without_reporters(self, jobs: list[Listed]) -> list[Listed]:
        """The Action's jobs would wait for each other, and for themselves."""
        for one in jobs:
            is_running = one.run.id == self.run.id and one.job.status == "in_progress"
            if is_running and self.runner and one.job.runner_name == self.runner:
                self._reporters.add(one.name)
                if not one.is_clean and (one.job.id, one.job.status) not in self._read:
                    log.warning("a running job's log cannot be read; give the Action a job of its own")
        return [one for one in jobs if not (one.name in self._reporters and one.is_clean)]

    def _base_news(self, found: GitHubRun, names: list[str], now: float) -> Iterator[Event]:
        """Without them nothing is excused, but the failures are still worth telling."""
        wanted = {name for name in names if (found.workflow_id, name) not in self._compared}
        self._compared |= {(found.workflow_id, name) for name in wanted}
        try:
            for base_run in self._base_runs(found) if wanted and found.workflow_id else ():
                for one in self._jobs(base_run):
                    if one.name in wanted and one.job.status == "completed":
                        yield from self._with_log(one, now, "import", patient=False)
        except (Refused, Unavailable) as error:
            log.warning("going on without the runs of %s: %s", self.base, error)

    def _base_runs(self, found: GitHubRun) -> list[GitHubRun]:
        """The last few from before this run and the first after it, oldest first."""
        repo, path = self.run.repo, f"actions/workflows/{found.workflow_id}/runs"
        listed = self.client.items(repo, path, GitHubRun, {"branch": self.base}, "workflow_runs")
        own = [
            one
            for one in islice(listed, PAGE_SIZE)
            if one.conclusion in ("success", "failure", "timed_out")
            and not one.from_fork
            and is_branch_run(runs.run_of(repo, one))
        ]
        before, after = [one for one in own if one.id < found.id], [one for one in own if one.id > found.id]
        return [*after[-1:], *before[:BASE_RUNS]][::-1]

    def _jobs(self, latest: GitHubRun) -> list[Listed]:
        """Those of every attempt, each under the attempt in which it ran."""
        repo, jobs = self.run.repo, []
        for number in range(1, latest.run_attempt + 1):
            is_latest = number == latest.run_attempt
            found = latest if is_latest else runs.read_run(self.client, repo, latest.id, number)
            attempt = self._attempt(found)
            for job in runs.list_jobs(self.client, repo, found.id, number):
                if not attempt.carries_over(job):
                    jobs.append(Listed(attempt.run, runs.closed(job) if found.ended else job))
        return jobs

    def _attempt(self, found: GitHubRun) -> runs.RunAttempt:
        if (key := (found.id, found.run_attempt)) not in self._runs:
            self._runs[key] = runs.describe(self.client, self.run.repo, found)
        return self._runs[key]

    def _with_log(self, listed: Listed, now: float, origin: Origin, patient: bool) -> Iterator[Event]:
        return chain.from_iterable(job_batches(self.client, listed.run, listed.job, now, origin, patient))
