"""A branch as a grid of commits by jobs, in which one cause has one colour and one label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_uppercase
from typing import NamedTuple

from firstfault.core.identity import FAILED
from firstfault.sinks.clickhouse.branches import BranchCommit, BranchJob
from firstfault.streams.report.summary.attempts import Leg, not_replaced

COLOURS = 8  # later causes share a grey, and differ by their labels

Column = tuple[str, str]  # a workflow and a job's name

_WORST_FIRST = ("running", "cancellation", "unknown", "success", "skip")  # after any failure


class GridCell(NamedTuple):
    job: BranchJob
    cause: str  # empty unless it failed
    earlier_failure: BranchJob | None  # on the same commit

    @property
    def passed(self) -> bool:
        return self.job.result == "success" and not self.cause


class GridCause(NamedTuple):
    label: str
    colour: int | None
    example: BranchJob  # the latest
    cells: int
    failing: list[Column]  # whose last result it is
    began: BranchCommit  # where its latest stretch did
    last_pass: (
        BranchCommit | None
    )  # before that, of the same job; None where the grid does not go back so far


@dataclass(frozen=True)
class Grid:
    commits: Sequence[BranchCommit]  # the newest first
    older: Sequence[BranchCommit]  # with the last results of the jobs that have none on those
    columns: list[Column]
    cells: dict[tuple[str, Column], GridCell]  # by the commit's name
    causes: dict[str, GridCause]  # those that are still failing first
    passing: int  # the columns whose last result is a pass

    @property
    def failing(self) -> int:
        return sum(len(cause.failing) for cause in self.causes.values())

    def row(self, commit: BranchCommit) -> list[GridCell | None]:
        return [self.cells.get((commit.name, column)) for column in self.columns]

    def worst(self, commit: BranchCommit) -> GridCell:
        order = {key: place for place, key in enumerate(self.causes)}
        return min(
            filter(None, self.row(commit)),
            key=lambda cell: (order.get(cell.cause, len(order)), _rank(cell.job)),
        )


def grid_of(commits: Sequence[BranchCommit], jobs: Sequence[BranchJob]) -> Grid:
    places = defaultdict(list)
    for job in jobs:
        places[job.commit, (job.workflow, job.name)].append(job)
    cells = {place: _cell(tries) for place, tries in places.items()}
    shown = {commit.name for commit in commits}
    others = {job.commit: job.started_at for job in jobs if job.commit not in shown}
    older = sorted(map(BranchCommit._make, others.items()), key=lambda commit: commit.at, reverse=True)
    # Each column's passes and failures, the newest first.
    results = {
        column: [
            (commit, cell)
            for commit in (*commits, *older)
            if (cell := cells.get((commit.name, column))) and (cell.passed or cell.cause)
        ]
        for column in sorted({column for _, column in cells})
    }
    keys = sorted({cell.cause for cell in cells.values() if cell.cause})
    causes = sorted(
        ((key, _cause(key, results)) for key in keys), key=lambda pair: (not pair[1].failing, -pair[1].cells)
    )
    labelled = {
        key: cause._replace(label=_label(place), colour=place if place < COLOURS else None)
        for place, (key, cause) in enumerate(causes)
    }
    passing = sum(ended[0][1].passed for ended in results.values() if ended)
    # A job can learn its commit between the two reads.
    named = {name for name, _ in cells}
    return Grid(
        [commit for commit in commits if commit.name in named], older, list(results), cells, labelled, passing
    )


def _cause_key(job: BranchJob) -> str:
    """A loss's signature holds its case and values, so one change to the numbers would have many."""
    if job.category in ("loss_diff", "loss_nan"):
        return job.category
    return job.signature or ("unexplained" if job.result in FAILED else "")


def _rank(job: BranchJob) -> int:
    return -1 if _cause_key(job) else _WORST_FIRST.index(job.result)


def _cell(jobs: Sequence[BranchJob]) -> GridCell:
    """The newest run's last attempt holds. One that was skipped or cancelled clears no failure."""
    tries: dict[tuple[str, int], BranchJob] = {}
    for job in sorted(jobs, key=lambda job: (job.attempt, _rank(job), job.key)):
        tries.setdefault((job.run, job.attempt), job)
    ended = [job for job in tries.values() if _cause_key(job) or job.result == "success"]
    last_of_run = {job.run: job for job in ended or tries.values()}
    # A rerun of some of the legs that failed leaves the others failing.
    counting = not_replaced(jobs, lambda job: Leg(job.run, job.attempt, job.result, bool(job.case)))
    last_of_run |= {job.run: job for job in ended if _cause_key(job) and job in counting}
    last = max(last_of_run.values(), key=lambda job: (job.started_at, len(job.run), job.run))
    earlier = next((job for job in ended if job is not last and _cause_key(job)), None)
    return GridCell(last, _cause_key(last), earlier)


def _cause(key: str, results: dict[Column, list[tuple[BranchCommit, GridCell]]]) -> GridCause:
    seen = [(commit, cell) for ended in results.values() for commit, cell in ended if cell.cause == key]
    stretches = [found for ended in results.values() if (found := _latest_stretch(key, ended))]
    # Stretches in several jobs are one as long as they overlap.
    stretches.sort(key=lambda stretch: stretch[0].at, reverse=True)
    _, began, last_pass = stretches[0]
    for last, first, before in stretches[1:]:
        if first.at < began.at and (last_pass is None or last.at >= last_pass.at):
            began, last_pass = first, before
    failing = [column for column, ended in results.items() if ended and ended[0][1].cause == key]
    example = max(seen, key=lambda pair: pair[0].at)[1].job
    return GridCause("", None, example, len(seen), failing, began, last_pass)


def _latest_stretch(
    key: str, ended: Sequence[tuple[BranchCommit, GridCell]]
) -> tuple[BranchCommit, BranchCommit, BranchCommit | None] | None:
    """Return the last and first commit of a job's failures with no pass between, and the pass before."""
    start = next((place for place, (_, cell) in enumerate(ended) if cell.cause == key), None)
    if start is None:
        return None
    failures = list(takewhile(lambda pair: not pair[1].passed, ended[start:]))
    own = [commit for commit, cell in failures if cell.cause == key]
    return own[0], own[-1], next((commit for commit, _ in ended[start + len(failures) :]), None)


def _label(place: int) -> str:
    rounds, letter = divmod(place, len(ascii_uppercase))
    return ascii_uppercase[letter] + (str(rounds) if rounds else "")
