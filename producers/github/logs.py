"""Turns one of GitHub's jobs into its events, holding only one block of its log at a time."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.base import Origin
from firstfault.core.events.jobs import JobEvent
from firstfault.core.identity import FAILED, Job, Run, Stream, short_hash
from firstfault.core.redaction import Redactor
from firstfault.producers.chunking import Chunker
from firstfault.producers.logs.github_jobs import GitHubJob, seconds
from firstfault.transport.github.client import GitHubClient

_REASONS: dict[int | None, str] = {404: "GitHub has none", 410: "it has expired"}

log = logging.getLogger(__name__)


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
    report = replace(listed.report(job, at=at, origin=origin), trusted=True)
    stream = Stream(short_hash("github", job.id), "finished", source=job.url, steps=listed.job_steps())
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
                # Not "finished", since these must add to a live console, not replace it.
                stream = Stream(short_hash("annotations", job.id), "rank", source="annotations")
                blocks = _annotations(client, job) if report.result in FAILED else ()
        yield [replace(report, streams=(stream.id,) if blocks else ())]
        if blocks:
            chunker = Chunker(job, stream, Redactor(), origin)
            for block in blocks:
                yield [replace(chunk, trusted=True) for chunk in chunker.feed(block, at)]
            yield [replace(event, trusted=True) for event in chunker.close(at)]


def _annotations(client: GitHubClient, job: Job) -> list[bytes]:
    """A runner that is lost uploads no log, and only GitHub's note on the job says so."""
    try:
        notes = list(client.items(job.run.repo, f"check-runs/{job.id}/annotations", _Annotation))
    except Refused:
        return []  # they need a permission of their own
    return [
        f"{note.message}\n".encode() for note in notes if note.message and note.annotation_level == "failure"
    ]


def _ever_ran(job: GitHubJob) -> bool:
    never_started = job.conclusion == "cancelled" and not (job.steps or job.runner_name)
    return job.conclusion != "skipped" and not never_started
