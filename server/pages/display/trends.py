"""A loss case or a KPI run by run: where it moved, and the stretch of runs that one page shows."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from firstfault.core.identity import Repo
from firstfault.core.losses import FAILING, MOVED, PASSING
from firstfault.dashboards.panel import Unit
from firstfault.server.pages.display.charts import Chart, ChartMark, ChartSeries
from firstfault.server.pages.display.formats import moment
from firstfault.sinks.clickhouse.trends import BaselineEdit, LossResult, Measured

PAGE_RUNS = 50

R = TypeVar("R", bound=Measured)


@dataclass
class DriftPeriod:
    """A stretch of runs in which the losses were off. A run that compared nothing does not end it."""

    before: LossResult | None  # the last pass
    runs: list[LossResult]
    after: LossResult | None = None  # the pass that ended it


class TrendPoint(NamedTuple):
    value: float | None
    tone: str
    link: str


class Stretch(NamedTuple, Generic[R]):
    """The page of runs that holds the chosen one. Pages are counted from the newest run."""

    runs: Sequence[R]  # oldest first
    chosen: R
    older: R | None
    newer: R | None
    total: int

    @classmethod
    def around(cls, results: Sequence[R], run: str) -> "Stretch[R]":
        """Choose the newest if there is no such run."""
        total = len(results)
        place = next((n for n, result in enumerate(results) if result.run == run), total - 1)
        end = total - (total - 1 - place) // PAGE_RUNS * PAGE_RUNS
        start = max(end - PAGE_RUNS, 0)
        older, newer = results[start - 1] if start else None, results[end] if end < total else None
        return cls(results[start:end], results[place], older, newer, total)

    def chart(
        self, label: str, unit: Unit, point: Callable[[R], TrendPoint], marks: Iterable[ChartMark]
    ) -> Chart:
        series = ChartSeries(label)
        for place, result in enumerate(self.runs):
            value, tone, link = point(result)
            series.add(place, value)
            series.tones.append(tone)
            series.links.append(link)
            series.notes.append(" · ".join(filter(None, (commit(result), moment(result.at), result.runner))))
        labels, chosen = [commit(result) for result in self.runs], self.runs.index(self.chosen)
        return Chart(
            label, "lines", [series], unit, "commit", marks=list(marks), x_labels=labels, chosen=chosen
        )


def commit(result: Measured) -> str:
    return result.sha[:7] or f"run {result.run}"


def by_run(results: Iterable[R], badness: Callable[[R], tuple[float, ...]] = lambda _: ()) -> list[R]:
    """Return each run's worst result among its jobs' last attempts, given all in order of time.

    A rerun keeps its run's place, since it says nothing about later commits.
    """
    runs: dict[str, dict[str, list[R]]] = {}
    for result in results:
        runs.setdefault(result.run, {}).setdefault(result.job, []).append(result)
    return [
        max((one for tries in jobs.values() for one in _last_attempt(tries)), key=badness)
        for jobs in runs.values()
    ]


def loss_badness(result: LossResult) -> tuple[float, ...]:
    severity = FAILING.index(result.verdict) if result.verdict in FAILING else -1
    return severity, result.too_coarse, result.difference or 0


def drifts(results: Iterable[LossResult]) -> list[DriftPeriod]:
    found: list[DriftPeriod] = []
    last_pass = None
    for result in results:
        going_on = found[-1] if found and not found[-1].after else None
        if result.verdict in MOVED and going_on:
            going_on.runs.append(result)
        elif result.verdict in MOVED:
            found.append(DriftPeriod(last_pass, [result]))
        elif _passed(result):
            last_pass = result
            if going_on:
                going_on.after = result
    return found


def that_apply(changes: Sequence[BaselineEdit], branch: str) -> list[BaselineEdit]:
    """A branch inherits another's changes until it has a baseline of its own."""
    first_own = next((n for n, change in enumerate(changes) if change.branch == branch), len(changes))
    return [*changes[:first_own], *(change for change in changes[first_own:] if change.branch == branch)]


def placed(changes: Sequence[BaselineEdit], stretch: Stretch[R]) -> list[tuple[int, BaselineEdit]]:
    """Return those within the stretch, each with the place of the first run that began after it."""
    times = sorted(result.at for result in stretch.runs)
    return [
        (bisect_left(times, change.at), change)
        for change in changes
        if not (stretch.older and change.at <= times[0])
        and not (stretch.newer and change.at > stretch.newer.at)
    ]


def compare_url(repo: Repo, job_url: str, good: str, bad: str) -> str:
    """Only a job of GitHub Actions shows that the repository is on GitHub."""
    home = f"https://{repo.host}/{repo.name}"
    on_github = job_url.lower().startswith(f"{home}/actions/".lower())
    return f"{home}/compare/{good}...{bad}" if on_github and good.isalnum() and bad.isalnum() else ""


def _passed(result: LossResult) -> bool:
    """A pass that rounding could have faked neither clears a commit nor ends a drift."""
    return result.verdict in PASSING and not result.too_coarse


def _last_attempt(tries: Sequence[R]) -> list[R]:
    last = max(one.attempt for one in tries)
    return [one for one in tries if one.attempt == last]
