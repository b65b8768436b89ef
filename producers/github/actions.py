"""The fetch tasks that read runs and jobs. Each is a sender for the dispatcher."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.github import ReadJob, ReadRun
from firstfault.core.identity import Repo
from firstfault.core.messages import Event
from firstfault.core.processing import Publisher
from firstfault.producers.files.logs.github_jobs import GitHubJob
from firstfault.producers.github import runs
from firstfault.producers.github.code_owners import read_code_owners
from firstfault.producers.github.fetch_tasks import want_job, want_pull, want_run
from firstfault.producers.github.logs import JobReader
from firstfault.producers.github.queues import group_of_run
from firstfault.producers.github.runs import GitHubRun, RunAttempt
from firstfault.transport.github.client import GitHubClient

# GitHub's API can lag behind its webhooks. What is still missing after this long will never come.
PATIENCE = 180.0
DOWNLOADS_AT_ONCE = 16
REMEMBERED_ATTEMPTS = 4_096
OWNERS_EVERY = 600.0  # while a repository has runs, so that an idle one costs no requests


@dataclass
class _CachedAttempt:
    lock: threading.Lock = field(default_factory=threading.Lock)
    attempt: RunAttempt | None = None


class Actions:
    def __init__(
        self, client: GitHubClient, publisher: Publisher, clock: Callable[[], float], read: JobReader
    ) -> None:
        self._client, self._publisher, self._clock, self._read = client, publisher, clock, read
        self._downloads = threading.Semaphore(DOWNLOADS_AT_ONCE)
        # A run's jobs start together, and one of them asks for all.
        self._cached = lru_cache(REMEMBERED_ATTEMPTS)(lambda *_: _CachedAttempt())
        self._owners_due: dict[str, float] = {}  # by repository

    def read_job(self, task: ReadJob, memo: str) -> str:
        listed, patient = msgspec.json.decode(task.listed, type=GitHubJob), self._patient(task)
        attempt = self._attempt(task.repo, str(listed.run_id), listed.run_attempt or 1, patient)
        if not attempt.carries_over(listed):
            with self._downloads:
                for batch in self._read(self._client, attempt.run, listed, task.heard_at, "live", patient):
                    self._publisher.publish(batch)
        return ""

    def read_run(self, task: ReadRun, memo: str) -> str:
        repo, patient, now = task.repo, self._patient(task), self._clock()
        found = self._find(repo, str(task.run_id), task.attempt, patient)
        attempt = self._attempt(repo, str(task.run_id), task.attempt, patient, found)
        listed = runs.list_jobs(self._client, repo, task.run_id, task.attempt)
        jobs = [job for job in listed if not attempt.carries_over(job)]
        lagging = patient and not (found.ended and all(job.status == "completed" for job in jobs))
        news: list[Event] = []
        if task.attempt > 1:  # whose jobs stand for those that were carried over
            news.append(want_run(repo, task.run_id, task.attempt - 1, True, now))
        if task.ended and not lagging:
            jobs = list(map(runs.closed, jobs))
            news.append(runs.run_ended(found, attempt.run, jobs, now, "live"))
        self._publisher.publish([*news, *(wanted for job in jobs for wanted in want_job(repo, job, now))])
        self._read_owners(repo, now)
        if task.ended and lagging:
            raise Unavailable("GitHub does not list all of the run as completed yet")
        return ""

    def _read_owners(self, repo: Repo, now: float) -> None:
        if now >= self._owners_due.get(repo.key, now):
            with suppress(Unavailable):  # the next run asks again
                self._publisher.publish(read_code_owners(self._client, repo, now))
                self._owners_due[repo.key] = now + OWNERS_EVERY

    def _patient(self, task: ReadJob | ReadRun) -> bool:
        return self._clock() < task.heard_at + PATIENCE

    def _find(self, repo: Repo, run_id: str, number: int, patient: bool) -> GitHubRun:
        try:
            return runs.read_run(self._client, repo, run_id, number)
        except Refused as error:
            if error.status == 404 and patient:
                raise Unavailable(str(error)) from error
            raise

    def _attempt(
        self, repo: Repo, run_id: str, number: int, patient: bool, found: GitHubRun | None = None
    ) -> RunAttempt:
        cached = self._cached(repo.key, run_id, number)
        with cached.lock:
            if cached.attempt is None:
                found = found or self._find(repo, run_id, number, patient)
                attempt = runs.describe(self._client, repo, found)
                if attempt.run.pr is not None:
                    # Its changed files are needed even if it was opened before we listened.
                    self._publisher.publish([want_pull(repo, attempt.run.pr, self._clock())])
                elif found.for_pull_request and found.head_repository and patient:
                    raise Unavailable("GitHub does not list the run's pull request yet")
                self._publisher.publish(group_of_run(repo, found))  # before any of its jobs
                cached.attempt = attempt
            return cached.attempt
