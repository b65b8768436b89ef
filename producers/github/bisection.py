"""The fetch tasks of a search from an incident. Each publishes a reply."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import islice, takewhile
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from firstfault.core.bisection import Commit
from firstfault.core.branches import PROBE_WORKFLOW
from firstfault.core.errors import Refused
from firstfault.core.events.bisection import (
    BisectionReply,
    BisectionRequest,
    FindProbe,
    ReadCulprit,
    ReadRange,
)
from firstfault.core.processing import Publisher
from firstfault.producers.files.logs.github_jobs import seconds
from firstfault.producers.github.fetch_tasks import want_pull, want_run
from firstfault.producers.github.optional import optional
from firstfault.producers.github.poller import OVERLAP
from firstfault.producers.github.runs import GitHubRun, Workflow, probe_id
from firstfault.transport.github.client import GitHubClient

MAX_COMMITS = 1_000


class _Sha(Struct):
    sha: str


class _Commit(Struct):
    sha: str
    parents: list[_Sha]


class _Comparison(Struct):
    status: str
    total_commits: int
    merge_base_commit: _Sha


class _Pull(Struct):
    number: int
    merged_at: str | None = None


@dataclass(frozen=True)
class BisectionReads:
    client: GitHubClient
    publisher: Publisher
    clock: Callable[[], float]

    def read_range(self, task: ReadRange, memo: str) -> str:
        try:
            good, commits = self._range(task)
        except Refused as error:
            return self._reply(task, refusal=str(error))
        return self._reply(task, good=good, commits=commits)

    def find_probe(self, task: FindProbe, memo: str) -> str:
        path = f"actions/workflows/{task.workflow}/runs"
        listed = self.client.items(task.repo, path, GitHubRun, inside="workflow_runs")
        recent = takewhile(lambda run: (seconds(run.created_at) or 0.0) >= task.since - OVERLAP, listed)
        try:
            run = next((run for run in recent if probe_id(run) == task.id), None)
        except Refused as error:
            return self._reply(task, refusal=str(error))
        if run and run.ended:  # its webhook may have been lost
            self.publisher.publish([want_run(task.repo, run.id, 1, True, self.clock())])
        return self._reply(task, run="missing" if run is None else "ended" if run.ended else "running")

    def read_culprit(self, task: ReadCulprit, memo: str) -> str:
        pr = None
        with optional(f"the pull request of {task.commit}"):
            pulls = self.client.items(task.repo, f"commits/{task.commit}/pulls", _Pull)
            # Later ones may have brought it to other branches.
            _, pr = min(
                ((pull.merged_at, pull.number) for pull in pulls if pull.merged_at), default=("", None)
            )
        self.publisher.publish([want_pull(task.repo, pr, self.clock())] if pr else [])
        return self._reply(task, pr=pr)

    def _range(self, task: ReadRange) -> tuple[str, tuple[Commit, ...]]:
        def compare(base: str, head: str) -> _Comparison:
            return self.client.get(task.repo, f"compare/{base}...{quote(head)}?per_page=1", _Comparison)

        if not all(re.fullmatch("[0-9a-f]{7,64}", sha) for sha in (task.good, task.bad)):
            raise Refused("the incident's commits are not SHAs")
        if self.client.get(task.repo, f"actions/workflows/{task.workflow}", Workflow).name != PROBE_WORKFLOW:
            raise Refused(
                f"{task.workflow} needs `name: {PROBE_WORKFLOW}`, or its runs would count as the branch's"
            )
        # A runner can name any commit, and a probe has the branch's secrets.
        if compare(task.bad, task.branch).status not in ("ahead", "identical"):
            raise Refused("the first bad commit is not on the branch")
        between = compare(task.good, task.bad)
        if between.status != "ahead":
            raise Refused("the first bad commit does not descend from the last good one")
        if between.total_commits > MAX_COMMITS:
            raise Refused(f"there are {between.total_commits:,} commits, and {MAX_COMMITS:,} is the most")
        listed = self.client.items(task.repo, f"compare/{task.good}...{task.bad}", _Commit, inside="commits")
        parents = {one.sha: tuple(p.sha for p in one.parents) for one in islice(listed, MAX_COMMITS)}
        ordered = TopologicalSorter(parents).static_order()  # GitHub's order is by date
        return between.merge_base_commit.sha, tuple(
            Commit(sha, parents[sha]) for sha in ordered if sha in parents
        )

    def _reply(self, task: BisectionRequest, **fields: Any) -> str:
        self.publisher.publish([BisectionReply(at=self.clock(), repo=task.repo, id=task.id, **fields)])
        return ""
