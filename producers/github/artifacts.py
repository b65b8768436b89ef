"""Adds to a job the JUnit reports and losses that it uploaded.

Whoever wrote the job wrote these, as they did its log. They join it as files beside the log: they can fail a
case, and confirm nothing to a gate.
"""

import logging
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.jobs import JobEvent, JobReported, LogChunk, StreamEnded
from firstfault.core.identity import ARTIFACT_PREFIX, Job, Run, Stream
from firstfault.core.messages import Origin
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.settings.names import fits
from firstfault.core.text.redaction import Redactor
from firstfault.producers.chunking import Chunker
from firstfault.producers.files.junit.events import report_events
from firstfault.producers.files.junit.parser import MAX_CASES
from firstfault.producers.files.junit.report import JUnitReport, read_report
from firstfault.producers.files.logs import content
from firstfault.producers.files.logs.files import ExpansionLimit, extract
from firstfault.producers.files.logs.github_jobs import GitHubJob, seconds
from firstfault.producers.github.logs import job_batches
from firstfault.producers.github.runs import list_jobs
from firstfault.transport.github.client import GitHubClient

MAX_BYTES = 256 * 1024**2  # of one artifact, packed or not, and of all that is read for one job
MAX_ARTIFACTS = 32  # of one job
ALL = "artifacts"
_SLACK = 2.0  # GitHub's times are whole seconds
# What actions/upload-artifact prints. Nothing else says which job and attempt an artifact is from.
_UPLOADED = b" has been successfully uploaded! "
_UPLOAD = re.compile(
    rb"Artifact (.{1,300}?)%bFinal size is \d+ bytes\. Artifact ID is (\d{1,18})" % _UPLOADED
)

log = logging.getLogger(__name__)

Batches = Iterator[list[JobEvent]]
ReadBlocks = Callable[[str], Iterator[bytes]]  # of a file


class _Artifact(Struct):
    id: int
    name: str
    size_in_bytes: int
    created_at: str | None = None

    def made_during(self, job: GitHubJob) -> bool:
        at, start, end = map(seconds, (self.created_at, job.started_at, job.completed_at))
        return bool(at and start and start - _SLACK <= at <= (end or at) + _SLACK)


@dataclass(frozen=True)
class Artifacts:
    settings: GitHubSettings
    loss_lines: Callable[[Path, ReadBlocks, Job, str], Iterable[str]]  # of a file or folder, for a step

    def job_batches(
        self, client: GitHubClient, run: Run, listed: GitHubJob, now: float, origin: Origin, patient: bool
    ) -> Batches:
        """The log's end comes last, so that the job does not settle on part of its evidence."""
        uploads: dict[int, str] = {}
        report = end = None
        for batch in job_batches(client, run, listed, now, origin, patient):
            for event in batch:
                if isinstance(event, LogChunk) and _UPLOADED in event.data and len(uploads) <= MAX_ARTIFACTS:
                    found = (
                        (int(id), name.decode(errors="replace")) for name, id in _UPLOAD.findall(event.data)
                    )
                    uploads |= {id: name for id, name in found if self._is_wanted(name)}
                elif isinstance(event, StreamEnded) and event.stream.kind == "finished":
                    end = event
                elif isinstance(event, JobReported):
                    report = event
            yield [event for event in batch if event is not end]
        if not (report and end):  # with no log to hold them against, they could excuse what it would not have
            return
        unread: list[str] = []
        try:
            with _or_left_out(ALL, end.job, unread):
                own = self._own(client, run, listed, uploads, patient)
                unread += [artifact.name for artifact in own[MAX_ARTIFACTS:]]
                yield from self._batches(client, own[:MAX_ARTIFACTS], end, unread)
        except Exception:
            if not patient:  # the diagnosis waits no longer, and a later try adds to it
                yield [replace(report, unread=(ALL,)), end]
            raise
        yield [replace(report, unread=tuple(unread)), end] if unread else [end]

    def _is_wanted(self, name: str) -> bool:
        return _fits_any(name, (*self.settings.junit_artifacts, *self.settings.loss_artifacts))

    def _own(
        self, client: GitHubClient, run: Run, job: GitHubJob, uploads: Mapping[int, str], patient: bool
    ) -> list[_Artifact]:
        """A run lists the artifacts of all its attempts. One that could be another job's is left alone."""
        listed = list(
            client.items(run.repo, f"actions/runs/{run.id}/artifacts", _Artifact, inside="artifacts")
        )
        if patient and uploads.keys() - {one.id for one in listed}:
            raise Unavailable("GitHub does not list all of the job's artifacts yet")
        timely = [one for one in listed if self._is_wanted(one.name) and one.made_during(job)]
        if uploads or not timely:
            own = [one for one in timely if one.id in uploads]
        else:
            jobs = list_jobs(client, run.repo, int(run.id), run.attempt)
            others = [one for one in jobs if str(one.id) != str(job.id) and one.runner_name]
            own = [one for one in timely if not any(map(one.made_during, others))]
        return sorted(own, key=lambda one: one.id)

    def _batches(
        self, client: GitHubClient, artifacts: list[_Artifact], end: StreamEnded, unread: list[str]
    ) -> Batches:
        job, reports = end.job, list[JUnitReport]()
        blocks = partial(_blocks, ExpansionLimit("what the job uploaded", MAX_BYTES))
        for artifact in artifacts:
            with tempfile.TemporaryDirectory() as name, _or_left_out(artifact.name, job, unread):
                files = _unpacked(client, job, artifact, folder := Path(name, "files"))
                for file in files if _fits_any(artifact.name, self.settings.junit_artifacts) else ():
                    source = f"{artifact.name}/{file.relative_to(folder)}"
                    with _or_left_out(source, job, unread):
                        _add_report(reports, blocks(str(file)), source)
                if step := _step_named(artifact.name, self.settings.loss_artifacts):
                    lines = self.loss_lines(files[0] if len(files) == 1 else folder, blocks, job, step)
                    stream = Stream(f"{ARTIFACT_PREFIX}{artifact.id}", "rank", artifact.name, step)
                    chunker, text = Chunker(job, stream, Redactor(), end.origin), "\n".join(lines)
                    events = (*chunker.feed(text.encode(errors="replace"), end.at), *chunker.close(end.at))
                    yield [replace(event, trusted=True) for event in events]
        if reports:
            stream = Stream(f"{ARTIFACT_PREFIX}tests-{job.id}", "rank", "artifacts")
            for event in report_events(reports, job, stream, end.at, end.origin):
                yield [replace(event, trusted=True)]


@contextmanager
def _or_left_out(name: str, job: Job, unread: list[str]) -> Iterator[None]:
    """What has expired or cannot be read costs the job nothing else."""
    try:
        yield
    except (InputError, Refused) as error:
        log.warning("going on without the artifact %r of job %s: %r", name, job.id, str(error))
        unread.append(name)


def _unpacked(client: GitHubClient, job: Job, artifact: _Artifact, folder: Path) -> list[Path]:
    too_large = InputError(f"it has over {MAX_BYTES >> 20} MiB")
    if artifact.size_in_bytes > MAX_BYTES:
        raise too_large
    download, address = folder.with_name("download"), f"actions/artifacts/{artifact.id}/zip"
    with client.download(job.run.repo, address) as blocks, download.open("wb") as file:
        for block in blocks:
            if file.tell() + file.write(block) > MAX_BYTES:
                raise too_large
    folder.mkdir()
    with content.reading("it"):
        if zipfile.is_zipfile(download):
            return extract(download, folder, MAX_BYTES)
    return [download.rename(folder / "file")]  # it was uploaded with `archive: false`


def _blocks(allowance: ExpansionLimit, file: str) -> Iterator[bytes]:
    for block in content.blocks(lambda: Path(file).open("rb"), "it"):  # noqa: SIM115
        allowance.take(len(block))
        yield block


def _add_report(reports: list[JUnitReport], blocks: Iterator[bytes], source: str) -> None:
    first = next(blocks, b"")
    if content.kind_of(first[: content.SAMPLE_BYTES]) == "junit":
        if sum(len(report.results) for report in reports) >= MAX_CASES:
            raise InputError(f"the job has over {MAX_CASES:,} tests")
        reports.append(read_report(chain([first], blocks), source))


def _fits_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fits(name, pattern) for pattern in patterns)


def _step_named(name: str, patterns: Iterable[str]) -> str:
    """The name less what its pattern has before the first `*` and after the last."""
    for pattern in patterns:
        if fits(name, pattern):
            before, after = pattern.partition("*")[0], pattern.rpartition("*")[2]
            return name[len(before) : len(name) - len(after)] or name
    return ""
