"""Turns one of GitHub's jobs into its events, holding only one block of its log at a time."""

import codecs
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.jobs import LOG, JobEvent
from firstfault.core.identity import FAILED, Job, Run, Stream, short_hash
from firstfault.core.messages import Origin
from firstfault.core.text.redaction import Redactor
from firstfault.producers.chunking import Chunker
from firstfault.producers.files.logs.github_jobs import GitHubJob, result_of, seconds
from firstfault.producers.github.optional import optional
from firstfault.transport.github.client import GitHubClient

_REASONS: dict[int | None, str] = {404: "GitHub has none", 410: "it has expired"}
_TIME_LIMIT = re.compile(r"The job .*has exceeded the maximum execution time")
_LONG_WAIT = 23 * 3_600.0  # GitHub gives up on finding a runner after a day

log = logging.getLogger(__name__)

JobReader = Callable[[GitHubClient, Run, GitHubJob, float, Origin, bool], Iterator[list[JobEvent]]]


class _Annotation(Struct):
    annotation_level: str | None = None
    message: str | None = None


def job_batches(
    client: GitHubClient, run: Run, listed: GitHubJob, now: float, origin: Origin, wait_for_log: bool = False
) -> Iterator[list[JobEvent]]:
    """Yield the job's report, then its log. Fetching it again gives the same stream and lines.

    With `wait_for_log`, a log that is not there yet raises `Unavailable` before anything is yielded.
    """
    job = listed.job(run)
    at = seconds(listed.completed_at) or seconds(listed.started_at) or now
    with ExitStack() as stack:
        blocks: Iterable[bytes] = ()
        if listed.status == "completed" and _ever_ran(listed):
            try:
                blocks = stack.enter_context(client.download(run.repo, f"actions/jobs/{job.id}/logs"))
            except Refused as error:
                if error.status == 404 and wait_for_log:
                    raise Unavailable("the job's log is not ready") from error
                reason = _REASONS.get(error.status, str(error))
                log.warning("job %s of %s has no log: %s", job.id, run.repo.name, reason)
        notes = _annotations(client, job) if _needs_explaining(listed, has_log=bool(blocks)) else []
        if listed.conclusion == "cancelled" and any(map(_TIME_LIMIT.match, notes)):
            listed = _timed_out(listed)
        report = replace(listed.report(job, at=at, origin=origin), trusted=True)
        stream = Stream(short_hash("github", job.id), "finished", source=job.url, steps=report.steps)
        if not blocks and report.result in FAILED:
            step = next((step.name for step in report.steps if step.result == "timeout"), None)
            # Not "finished", since these must add to a live console, not replace it.
            stream = Stream(short_hash("annotations", job.id), "rank", source="annotations", step=step)
            blocks = [f"{note}\n".encode() for note in notes]
        unread = (LOG,) if report.result == "success" and not blocks else ()  # a loss may be NaN all the same
        yield [replace(report, streams=(stream.id,) if blocks else (), unread=unread)]
        if blocks:
            chunker = Chunker(job, stream, Redactor(), origin)
            for text in codecs.iterdecode(blocks, "utf-8", errors="replace"):  # as GitHub's runner writes it
                yield [replace(chunk, trusted=True) for chunk in chunker.feed(text.encode(), at)]
            yield [replace(event, trusted=True) for event in chunker.close(at)]


def _needs_explaining(job: GitHubJob, has_log: bool) -> bool:
    """Only GitHub's notes on a job tell a time limit from a cancellation, or that its runner was lost."""
    if job.conclusion != "cancelled":
        return not has_log and result_of(job.conclusion, running=False) in FAILED
    waited = (seconds(job.completed_at) or 0.0) - (seconds(job.created_at) or 0.0)
    return _ever_ran(job) or waited >= _LONG_WAIT


def _annotations(client: GitHubClient, job: Job) -> list[str]:
    with optional(f"the reason why job {job.id} ended, which needs Checks: read"):
        notes = client.items(job.run.repo, f"check-runs/{job.id}/annotations", _Annotation)
        return [note.message for note in notes if note.message and note.annotation_level == "failure"]
    return []


def _timed_out(job: GitHubJob) -> GitHubJob:
    """The first step that was stopped is the one that overran."""
    steps = list(job.steps or ())
    for place, step in enumerate(steps):
        if step.conclusion == "cancelled" or step.status == "in_progress":
            steps[place] = replace(step, conclusion="timed_out")
            break
    return replace(job, conclusion="timed_out", steps=tuple(steps))


def _ever_ran(job: GitHubJob) -> bool:
    never_started = job.conclusion == "cancelled" and not (job.steps or job.runner_name)
    return job.conclusion != "skipped" and not never_started
