"""GitHub's job object, as its API and its webhooks give it. Unknown fields and values are tolerated."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from firstfault.core.errors import InputError
from firstfault.core.events.jobs import JobReported
from firstfault.core.identity import Job, Result, Run, Step
from firstfault.core.messages import Origin
from firstfault.core.text.regexes import lazy_regex

_RESULTS: dict[str, Result] = {
    "success": "success",
    "neutral": "success",
    "failure": "failure",
    "action_required": "failure",
    "startup_failure": "error",
    "timed_out": "timeout",
    "cancelled": "cancellation",
    "stale": "cancellation",
    "skipped": "skip",
}
# As `gh run view --json jobs` names them.
_RENAMED = {"databaseId": "id", "startedAt": "started_at", "completedAt": "completed_at"}
_VALUE_START = lazy_regex(r"[^\s\ufeff]")


class GitHubStep(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str | None = None
    number: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    status: str | None = None
    conclusion: str | None = None
    started_at: str | None = None
    completed_at: str | None = None

    def step(self) -> Step:
        return Step(
            name=self.name or f"Step {self.number}",
            result=result_of(self.conclusion, running=self.status == "in_progress"),
            number=self.number,
            started_at=seconds(self.started_at),
            finished_at=seconds(self.completed_at),
        )


class GitHubJob(Struct, frozen=True, kw_only=True):
    id: int | str
    name: str | None = None
    run_id: int | str | None = None
    run_attempt: Annotated[int, Meta(ge=0, lt=2**16)] | None = None
    workflow_name: str | None = None
    head_sha: str | None = None
    head_branch: str | None = None
    status: str | None = None
    conclusion: str | None = None
    html_url: str | None = None
    runner_name: str | None = None
    created_at: str | None = None
    started_at: str | None = None
    completed_at: str | None = None
    steps: tuple[GitHubStep, ...] | None = None

    def job(self, run: Run) -> Job:
        """What `run` already says is kept."""
        run = replace(
            run,
            workflow=run.workflow or self.workflow_name or "",
            sha=run.sha or self.head_sha or "",
            branch=run.branch or self.head_branch or "",
        )
        return Job(
            run=run,
            name=self.name or str(self.id),
            id=str(self.id),
            runner=self.runner_name or "",
            url=self.html_url or "",
        )

    def job_steps(self) -> tuple[Step, ...]:
        return tuple(step.step() for step in self.steps or ())

    def report(self, job: Job, *, at: float, origin: Origin, streams: tuple[str, ...] = ()) -> JobReported:
        return JobReported(
            at=at,
            origin=origin,
            job=job,
            result=result_of(self.conclusion, running=self.status not in (None, "completed")),
            steps=self.job_steps(),
            queued_at=seconds(self.created_at),
            started_at=seconds(self.started_at),
            finished_at=seconds(self.completed_at),
            streams=streams,
        )


def parse_job_list(text: str, source: str) -> list[GitHubJob]:
    """Read GitHub's list of a run's jobs: one page, several in a row, or only the jobs."""
    if not text.strip():
        raise InputError(f"{source} is empty")
    try:
        found = [job for value in _values(text) for job in _jobs_in(value)]
        # Through bytes, which also refuses the half characters that JSON's escapes can spell.
        jobs = msgspec.json.decode(json.dumps(found), type=list[GitHubJob], strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"{source} is not GitHub's list of a run's jobs: {error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}") from error
    # Pages overlap when a job is added while they are fetched.
    return list({str(job.id): job for job in jobs}.values())


def _values(text: str) -> Iterator[object]:
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: {_RENAMED.get(k, k): v for k, v in pairs})
    position = 0
    while start := _VALUE_START.search(text, position):
        value, position = decoder.raw_decode(text, start.start())
        yield value


def _jobs_in(value: object) -> Iterator[object]:
    if isinstance(value, dict) and "jobs" in value:
        value = value["jobs"]
    if isinstance(value, list):
        for item in value:
            yield from _jobs_in(item)
    else:
        yield value


def result_of(conclusion: str | None, running: bool) -> Result:
    return _RESULTS.get((conclusion or "").lower(), "running" if running else "unknown")


def seconds(stamp: str | None) -> float | None:
    try:
        time = datetime.fromisoformat(stamp or "")
    except ValueError:
        return None
    # Clients written in Go give the year 1 for a time that is not set.
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time.year > 1970 else None
