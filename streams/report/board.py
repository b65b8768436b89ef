"""Which jobs speak for a pull request: those of its head commit, each in its latest attempt."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import Verdict
from firstfault.streams.report.views import JobView, RerunView, rerun_of

MAX_RUNS = 200
MAX_RERUNS = 20
MAX_VIEWS_BYTES = 200 * 1024


class SeenRun(Struct, array_like=True):
    sha: str
    started_at: float


class Board(Struct, omit_defaults=True):
    runs: dict[str, SeenRun] = {}
    views: dict[str, JobView] = {}  # by job key
    change: PullRequestChanged | None = None  # the code host's own account, without its paths
    reruns: list[RerunView] = []
    merged_at: float | None = None

    @property
    def head(self) -> str:
        return self.change.head if self.change else self.newest

    @property
    def newest(self) -> str:
        """The commit of the newest run that names one."""
        return next((self.runs[run].sha for run in reversed(self.run_order()) if self.runs[run].sha), "")

    def run_order(self) -> list[str]:
        """Oldest first. Run numbers beat times, since a stale run's last job can start at any time."""
        if all(run.isdecimal() for run in self.runs):
            return sorted(self.runs, key=lambda run: (len(run), run))
        return sorted(self.runs, key=lambda run: (self.runs[run].started_at, run))

    def jobs(self) -> list[JobView]:
        head = self.head
        views = (view for view in self.views.values() if self.runs[view.run_id].sha in (head, ""))
        return sorted(views, key=lambda view: (view.workflow, view.name, view.url))

    def reruns_of_head(self) -> list[RerunView]:
        head = self.head
        return [view for view in self.reruns if self.runs[view.run_id].sha in (head, "")]


def follow(board: Board, change: PullRequestChanged) -> None:
    if change.state == "merged":
        board.merged_at = min(change.at, board.merged_at or change.at)
    if board.change is None or change.precedence > board.change.precedence:
        board.change = replace(change, paths=None)
        _drop_outdated(board)


def post(board: Board, verdict: Verdict, view: JobView) -> None:
    run = verdict.job.run
    seen = board.runs.setdefault(run.id, SeenRun("", verdict.started_at))
    if run.sha and (verdict.vouched or not seen.sha):
        seen.sha = run.sha.lower()
    seen.started_at = min(seen.started_at, verdict.started_at)
    known = board.views.get(verdict.job_key)
    if known is None or known.version < verdict.version:
        board.views[verdict.job_key] = view
    if rerun := rerun_of(verdict):
        _add_rerun(board, rerun)
    else:
        board.reruns = [one for one in board.reruns if not _is_withdrawn(one, verdict)]
    _drop_outdated(board)
    _shrink(board)


def _is_withdrawn(rerun: RerunView, verdict: Verdict) -> bool:
    """The pass that it told of was another matrix leg's, say."""
    return rerun.job_key == verdict.job_key and rerun.version < verdict.version


def _add_rerun(board: Board, new: RerunView) -> None:
    """Each job keeps only its last failed attempt."""
    by_job = {
        (v.name, v.run_id): v for v in sorted([*board.reruns, new], key=lambda v: (v.attempt, v.version))
    }
    board.reruns = [by_job[job] for job in sorted(by_job)]


def _drop_outdated(board: Board) -> None:
    order = {run: place for place, run in enumerate(board.run_order()[-MAX_RUNS:])}
    board.runs = {run: board.runs[run] for run in order}
    # The newest run's jobs stay even if they are not the head's: the news of their push may be late.
    head, newest = board.head, board.newest
    wanted = {run for run, seen in board.runs.items() if seen.sha in (head, newest, "")}
    board.reruns = [view for view in board.reruns if view.run_id in wanted][:MAX_RERUNS]
    current = {
        key: ((sha, view.workflow, view.name), _rank(view, order[view.run_id]))
        for key, view in board.views.items()
        if view.run_id in order and (sha := board.runs[view.run_id].sha or head) in (head, newest)
    }
    latest: dict[tuple[str, str, str], tuple[int, ...]] = {}
    for slot, rank in current.values():
        latest[slot] = max(rank, latest.get(slot, rank))
    board.views = {key: board.views[key] for key, (slot, rank) in current.items() if latest[slot] == rank}


def _rank(view: JobView, run_place: int) -> tuple[int, ...]:
    """The latest wins, but a skipped job undoes no result, and a runner can claim any run or attempt."""
    return view.result != "skip", view.vouched, run_place, view.attempt


def _shrink(board: Board) -> None:
    """With hundreds of failing jobs, the last lose their excerpts, then their findings. They stay red."""
    excess = len(msgspec.msgpack.encode(board.views)) - MAX_VIEWS_BYTES
    for lighten in (_without_excerpts, _without_findings):
        for key, view in reversed(board.views.items()):
            if excess <= 0:
                return
            board.views[key] = lighter = lighten(view)
            excess -= len(msgspec.msgpack.encode(view)) - len(msgspec.msgpack.encode(lighter))


def _without_excerpts(view: JobView) -> JobView:
    problems = tuple(replace(p, finding=replace(p.finding, excerpt=())) for p in view.problems)
    return replace(view, problems=problems, failed_tests=())


def _without_findings(view: JobView) -> JobView:
    return replace(view, problems=(), losses=view.losses[:1], url="", unshown_fault=True)
