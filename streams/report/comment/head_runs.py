"""Which runs speak for a pull request: those of its head commit."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bounds import trimmed
from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestState
from firstfault.core.events.verdicts import Verdict
from firstfault.streams.history.pull_requests import next_state
from firstfault.streams.report.summary.views import JobView, RerunView

MAX_RUNS_BYTES = 64 * 1024  # about 1,000


class Scope(NamedTuple):
    """The runs whose jobs are kept. The newest commit's stay too: the news of its push may be late."""

    head: str
    runs: dict[str, str]  # oldest first, each with its commit


class SeenRun(Struct, array_like=True):
    sha: str
    started_at: float


class HeadRuns(Struct, omit_defaults=True):
    runs: dict[str, SeenRun] = {}  # oldest first
    change: PullRequestChanged | None = None  # without its paths
    merged_at: float | None = None  # only in a state from 0.1.0, whose `change` may have a later time
    overflowed: str = ""  # a commit with more runs than fit
    # Only in a state from 0.1.0, until they move to their shards.
    views: dict[str, JobView] = {}
    reruns: list[RerunView] = []

    @property
    def head(self) -> str:
        return self.change.head if self.change else self.newest

    @property
    def newest(self) -> str:
        """The commit of the newest run that names one."""
        return next((seen.sha for seen in reversed(self.runs.values()) if seen.sha), "")

    def state_at(self, at: float) -> PullRequestState:
        return self.change.state if self.change and at > (self.merged_at or self.change.at) else "open"

    def scope(self) -> Scope:
        head, newest = self.head, self.newest
        commits = ((run, seen.sha or head) for run, seen in self.runs.items())
        return Scope(head, {run: sha for run, sha in commits if sha in (head, newest)})


def apply_change(head_runs: HeadRuns, event: PullRequestChanged) -> None:
    head_runs.change = replace(next_state(head_runs.change, event), paths=None)
    _drop_outdated(head_runs)


def apply_verdict(head_runs: HeadRuns, verdict: Verdict) -> None:
    run = verdict.job.run
    known = head_runs.runs.get(run.id)
    seen = known or SeenRun("", verdict.started_at)
    sha = run.sha.lower() if run.sha and (verdict.ci_reported or not seen.sha) else seen.sha
    head_runs.runs[run.id] = SeenRun(sha, min(seen.started_at, verdict.started_at))
    if head_runs.runs[run.id] != known:
        _drop_outdated(head_runs)


def _drop_outdated(head_runs: HeadRuns) -> None:
    # Run numbers beat times, since a stale run's last job can start at any time.
    if all(run.isdecimal() for run in head_runs.runs):
        order = sorted(head_runs.runs, key=lambda run: (len(run), run))
    else:
        order = sorted(head_runs.runs, key=lambda run: (head_runs.runs[run].started_at, run))
    head_runs.runs = {run: head_runs.runs[run] for run in order}
    head, wanted = head_runs.scope()
    head_runs.runs = trimmed(head_runs.runs, MAX_RUNS_BYTES, worth=lambda seen: seen.sha in (head, ""))
    for run in wanted.keys() - head_runs.runs.keys():
        head_runs.overflowed = wanted[run] or head
