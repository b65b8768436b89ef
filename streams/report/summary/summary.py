"""All that is said about some jobs: exact counts of them all, and the few that are shown.

Summaries of parts add up to the summary of the whole, so a change to one job recounts only its part.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.findings import EXCUSES
from firstfault.core.identity import Result, short_hash
from firstfault.streams.report.summary.faults import Fault, JobProblem, group_faults
from firstfault.streams.report.summary.views import JobView, RerunView

MAX_ROWS = 15
MAX_PLACES = 4  # shown for each fault, and as many of its knock-ons
MAX_EXCERPTS = 8
MAX_PARTIAL = 5
MAX_RUNS_NAMED = 6
MAX_RERUNS_NAMED = 3


class RunView(Struct, frozen=True, array_like=True):
    id: str
    attempt: int
    workflow: str


class Summary(Struct, kw_only=True, omit_defaults=True):
    shown: list[JobView] = []
    runs: list[RunView] = []
    reruns: list[RerunView] = []
    rerun_count: int = 0
    results: dict[Result, int] = {}
    explained: int = 0  # jobs with a problem
    unexplained: int = 0  # failing jobs with neither a problem nor a loss
    losses: int = 0
    places: dict[int, int] = {}  # by the hash of each signature: how often it struck
    knock_ons: dict[int, int] = {}  # and how many steps it took down
    generic: int = 0  # faults that only look alike, so each counts by itself
    unexcused: bool = False
    incomplete: bool = False  # something could not even be counted
    unread: int = 0  # jobs of which something was not read

    @property
    def failing(self) -> bool:
        return bool(self.explained or self.unexplained or self.losses)

    @property
    def running(self) -> bool:
        return "running" in self.results

    @property
    def causes(self) -> int:
        return len(self.places) + self.generic + self.unexplained

    @property
    def unshown_losses(self) -> int:
        return self.losses - sum(len(job.losses) for job in self.shown)

    def faults(self) -> list[Fault]:
        """Those of the jobs that are shown, with the counts of all jobs."""
        faults = _faults(self.shown)
        for fault in faults:
            if (key := _key(fault)) is not None:
                fault.struck = max(fault.struck, self.places.get(key, 0))
                fault.took_down = max(fault.took_down, self.knock_ons.get(key, 0))
        return faults


def summarise(jobs: Iterable[JobView], reruns: Sequence[RerunView] = ()) -> Summary:
    jobs = _in_order(jobs)
    faults = _faults(jobs)
    summary = Summary(
        shown=_worth_showing(jobs, faults),
        runs=_latest(RunView(job.run_id, job.attempt, job.workflow) for job in jobs),
        reruns=_first(reruns),
        rerun_count=len(reruns),
    )
    for job in jobs:
        summary.results[job.result] = summary.results.get(job.result, 0) + job.copies
        summary.explained += job.copies if job.problems else 0
        summary.unexplained += job.copies if job.unexplained else 0
        summary.losses += len(job.losses)
        summary.incomplete |= job.unshown_fault and job.failing
        summary.unread += job.copies if job.unread else 0
    for fault in faults:
        summary.unexcused |= fault.finding.blame not in EXCUSES
        if (key := _key(fault)) is None:
            summary.generic += fault.struck
        else:
            summary.places[key] = fault.struck
            summary.knock_ons |= {key: fault.took_down} if fault.took_down else {}
    return summary


def added(parts: Sequence[Summary]) -> Summary:
    whole = Summary()
    for part in parts:
        whole.runs += part.runs
        for result, count in part.results.items():
            whole.results[result] = whole.results.get(result, 0) + count
        if part.failing or part.shown or part.rerun_count or part.incomplete or part.unread:
            _add_trouble(whole, part)
    shown = _in_order(whole.shown)
    whole.shown = _worth_showing(shown, _faults(shown))
    whole.runs, whole.reruns = _latest(whole.runs), _first(whole.reruns)
    return whole


def _add_trouble(whole: Summary, part: Summary) -> None:
    whole.shown += part.shown
    whole.reruns += part.reruns
    whole.rerun_count += part.rerun_count
    whole.explained += part.explained
    whole.unexplained += part.unexplained
    whole.losses += part.losses
    whole.generic += part.generic
    whole.unexcused |= part.unexcused
    whole.incomplete |= part.incomplete
    whole.unread += part.unread
    _add(whole.places, part.places)
    _add(whole.knock_ons, part.knock_ons)


def without_signatures(summary: Summary) -> Summary:
    """Its faults can then no longer be told from those of other parts."""
    shown = {_key(fault) for fault in _faults(summary.shown)}
    places = {key: count for key, count in summary.places.items() if key in shown}
    knock_ons = {key: count for key, count in summary.knock_ons.items() if key in shown}
    incomplete = summary.incomplete or places != summary.places
    return replace(summary, places=places, knock_ons=knock_ons, incomplete=incomplete)


def _add(total: dict[int, int], part: dict[int, int]) -> None:
    """Nearly all of a great many keys are new, and `Counter` would loop over them."""
    both = {key: total[key] + part[key] for key in part.keys() & total.keys()}
    total.update(part)
    total.update(both)


def _in_order(jobs: Iterable[JobView]) -> list[JobView]:
    return sorted(jobs, key=lambda job: (job.workflow, job.name, job.url))


def _faults(jobs: Iterable[JobView]) -> list[Fault]:
    places = [JobProblem(job, problem) for job in jobs for problem in job.problems]
    return group_faults(places) if places else []


def _key(fault: Fault) -> int | None:
    return None if fault.finding.generic else int(short_hash(fault.finding.signature, length=15), 16)


def _worth_showing(jobs: Sequence[JobView], faults: Sequence[Fault]) -> list[JobView]:
    if not (jobs := [job for job in jobs if job.may_be_shown]):
        return []
    chosen = [
        *(p.job for f in faults[:MAX_ROWS] for p in (*f.places[:MAX_PLACES], *f.knock_ons[:MAX_PLACES])),
        *islice((job for job in jobs if job.unexplained), MAX_ROWS),
        *islice((job for job in jobs if job.failed_test_count), MAX_EXCERPTS),
        *islice((job for job in jobs if job.partial and job.result != "success"), MAX_PARTIAL),
        *islice((job for job in jobs if job.unread), MAX_PARTIAL),
    ]
    ids = set(map(id, chosen))
    return [job for job in jobs if job.losses or id(job) in ids]


def _first(reruns: Iterable[RerunView]) -> list[RerunView]:
    return sorted(reruns, key=lambda rerun: (rerun.name, rerun.run_id))[:MAX_RERUNS_NAMED]


def _latest(runs: Iterable[RunView]) -> list[RunView]:
    by_id: dict[str, RunView] = {}
    for run in sorted(set(runs), key=lambda run: (-run.attempt, run.workflow, run.id)):
        by_id.setdefault(run.id, run)
    return list(by_id.values())[:MAX_RUNS_NAMED]
