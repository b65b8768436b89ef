"""The fetch task that looks over a repository, and asks for what its webhook would have."""

import logging
from collections.abc import Callable, Container, Iterator
from itertools import takewhile

import msgspec
from msgspec import Struct

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import Wanted
from firstfault.core.events.github import Poll
from firstfault.core.identity import Repo
from firstfault.core.processing import Publisher
from firstfault.core.times import DAY
from firstfault.producers.files.logs.github_jobs import seconds
from firstfault.producers.github.fetch_tasks import want_pull, want_run
from firstfault.producers.github.optional import optional
from firstfault.producers.github.queues import queued_groups
from firstfault.producers.github.reactions import changed_reactions
from firstfault.producers.github.repositories import read_default_branch
from firstfault.producers.github.runs import GitHubRun, newest_runs, read_run
from firstfault.transport.github.client import PAGE_SIZE, GitHubClient

FIRST_LOOK_BACK = 3_600.0
# Shorter than the pipeline remembers a job, so that catching up counts none twice.
LONGEST_LOOK_BACK = 2 * DAY
OVERLAP = 120.0  # for listings that lag, and clocks that differ
# Runs are listed by creation, so a rerun that came and went between two polls has to be searched for.
SWEEP_EVERY = 5
SWEPT_RUNS = 1_000
MAX_OPEN_RUNS = 1_000

log = logging.getLogger(__name__)


class PollCursor(Struct):
    """The fetch task's memo: a stored format."""

    polled_at: float
    swept_at: float
    rounds: int = 0
    open_runs: list[int] = []
    votes: dict[int, str] = {}
    pulls_due_since: float | None = None  # while their listing is refused


class _Updated(Struct):
    number: int
    updated_at: str | None = None


class Poller:
    def __init__(
        self, client: GitHubClient, publisher: Publisher, clock: Callable[[], float], gated: Container[str]
    ) -> None:
        self._client, self._publisher, self._clock, self._gated = client, publisher, clock, gated

    def poll(self, task: Poll, memo: str) -> str:
        repo, now = task.repo, self._clock()
        first = now - FIRST_LOOK_BACK
        cursor = msgspec.json.decode(memo, type=PollCursor) if memo else PollCursor(first, first)
        since, swept = (
            max(at, now - LONGEST_LOOK_BACK) - OVERLAP for at in (cursor.polled_at, cursor.swept_at)
        )
        sweeping = cursor.rounds % SWEEP_EVERY == 0

        if sweeping:  # first, since what a job means depends on it
            self._publisher.publish(read_default_branch(self._client, repo, now))
        listed = self._recent_runs(repo, since, SWEPT_RUNS if sweeping else PAGE_SIZE)
        changed_since = swept if sweeping else since
        runs = {r.id: r for r in listed if not r.ended or (seconds(r.updated_at) or now) >= changed_since}
        runs |= {run.id: run for run in newest_runs(self._client, repo, {"status": "in_progress"})}
        runs |= {run.id: run for run in self._look_up(repo, set(cursor.open_runs) - set(runs))}
        self._publisher.publish([want_run(repo, r.id, r.run_attempt, r.ended, now) for r in runs.values()])
        cursor.pulls_due_since = max(cursor.pulls_due_since or since, now - LONGEST_LOOK_BACK - OVERLAP)
        with optional(f"the pull requests of {repo.name}"):
            self._publisher.publish(self._changed_pulls(repo, cursor.pulls_due_since))
            cursor.pulls_due_since = None
        if repo.key in self._gated:
            self._publisher.publish(queued_groups(self._client, repo, now))
        if sweeping:
            self._read_votes(repo, cursor, now)
            cursor.swept_at = now

        cursor.polled_at, cursor.rounds = now, cursor.rounds + 1
        cursor.open_runs = sorted(run.id for run in runs.values() if not run.ended)[-MAX_OPEN_RUNS:]
        return msgspec.json.encode(cursor).decode()

    def _recent_runs(self, repo: Repo, since: float, at_least: int) -> Iterator[GitHubRun]:
        for count, run in enumerate(newest_runs(self._client, repo), 1):
            yield run
            if count >= at_least and (seconds(run.created_at) or 0.0) < since:
                return

    def _look_up(self, repo: Repo, run_ids: set[int]) -> Iterator[GitHubRun]:
        for run_id in sorted(run_ids):
            with optional(f"run {run_id}"):
                yield read_run(self._client, repo, run_id)

    def _read_votes(self, repo: Repo, cursor: PollCursor, now: float) -> None:
        """The next sweep reads them afresh, so no failure here is worth repeating the round for."""
        votes = dict(cursor.votes)
        try:
            self._publisher.publish(list(changed_reactions(self._client, repo, votes, now)))
            cursor.votes = votes
        except (Refused, Unavailable) as error:
            log.warning("going on without the votes of %s: %s", repo.name, error)

    def _changed_pulls(self, repo: Repo, since: float) -> list[Wanted]:
        """A push, a review, a comment and a merge each move a pull request's time."""
        query = {"state": "all", "sort": "updated", "direction": "desc"}
        listed = self._client.items(repo, "pulls", _Updated, query)
        changed = list(takewhile(lambda pull: (seconds(pull.updated_at) or 0.0) >= since, listed))
        return [want_pull(repo, pull.number, self._clock()) for pull in changed]
