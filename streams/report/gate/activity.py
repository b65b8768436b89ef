"""Whether the CI is still at work on a commit, and so whether a result can still come."""

from msgspec import Struct

from firstfault.core.events.github import RunEnded
from firstfault.core.times import DAY
from firstfault.streams.report.gate.results import JobCases

# A run's end can be heard before its logs are read, and another workflow may start after it.
AFTER_RUNS_SECONDS = 600.0
# Where nobody says that runs have ended, or none has begun.
SILENCE_SECONDS = 1_800.0
RUNNING_SECONDS = 5 * DAY  # the longest that GitHub lets a job run
MAX_RUNS = 30
MAX_RUNNING = 20  # jobs of one run; with more, the run counts as busy until it ends


class RunActivity(Struct, array_like=True):
    sha: str
    attempt: int
    ended: bool = False
    running: list[str] = []


class Activity(Struct, omit_defaults=True):
    runs: dict[str, RunActivity] = {}  # by id, the latest heard of last
    at: float = 0.0  # of the last push, or news of a job

    def of(self, sha: str) -> list[RunActivity]:
        return [run for run in self.runs.values() if run.sha == sha]

    def has_ended(self, sha: str) -> bool:
        return bool(runs := self.of(sha)) and all(run.ended for run in runs)

    def is_rerun(self, job: JobCases) -> bool:
        run = self.runs.get(job.run_id[:64])
        return run is not None and run.attempt > job.attempt and not run.ended

    def give_up_at(self, sha: str) -> float:
        if any(run.running for run in self.of(sha)):
            return self.at + RUNNING_SECONDS
        return self.at + (AFTER_RUNS_SECONDS if self.has_ended(sha) else SILENCE_SECONDS)


def apply_job(activity: Activity, job: str, results: JobCases, now: float) -> None:
    run = _run(activity, results.run_id, results.attempt, results.sha, now)
    if results.attempt == run.attempt and not run.ended and len(run.running) <= MAX_RUNNING:
        others = [other for other in run.running if other != job]
        run.running = [*others, job] if results.running else others


def end_run(activity: Activity, event: RunEnded, now: float) -> None:
    run = _run(activity, event.run.id, event.run.attempt, event.run.sha[:64].lower(), now)
    if event.run.attempt == run.attempt:
        run.ended, run.running = True, []


def _run(activity: Activity, run_id: str, attempt: int, sha: str, now: float) -> RunActivity:
    run = activity.runs.pop(run_id[:64], None)
    if run is None or run.attempt < attempt:
        run = RunActivity(sha, attempt)
    run.sha = sha or run.sha
    activity.runs = dict([*activity.runs.items(), (run_id[:64], run)][-MAX_RUNS:])
    activity.at = now
    return run
