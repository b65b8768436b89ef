"""Turns PATH arguments into jobs and their streams."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.errors import InputError
from firstfault.core.identity import Job, Run, Stream, short_hash
from firstfault.core.text.decoding import encodable
from firstfault.producers.files.logs.files import File, find_files
from firstfault.producers.files.logs.github_jobs import GitHubJob
from firstfault.producers.files.logs.layouts import JobFiles, Part, group_files


class ImportedJob(Struct, frozen=True):
    job: Job
    logs: tuple[tuple[Stream, File], ...]
    listed: GitHubJob | None = None
    reports: tuple[File, ...] = ()  # JUnit XML

    @property
    def size(self) -> int:
        """Uncompressed bytes."""
        return sum(file.size for _, file in self.logs) + sum(file.size for file in self.reports)


def find_jobs(
    paths: Sequence[str], run: Run, name: str | None = None, vet: Callable[[str], object] = str
) -> list[ImportedJob]:
    """Check every path, and name the jobs. With `name`, all logs that no job list claims are one job.

    `vet` may refuse any file that was found, by its path.
    """
    files = list(find_files(paths))
    for file in files:
        vet(str(file.path))
    groups = group_files(files)
    if not groups:
        raise InputError(f"there are no jobs or logs in {encodable(', '.join(paths))}")
    listed = [group for group in groups if group.listed]
    others = [group for group in groups if not group.listed]
    if name and others:
        others = [
            JobFiles(encodable(name), others[0].folder, [part for group in others for part in group.parts])
        ]
    attempts = {group.listed.run_attempt for group in listed if group.listed}
    # 1 is also what a run has when nobody named its attempt.
    trust_listed_attempts = run.attempt == 1 or len(attempts) > 1
    seen: Counter[str] = Counter()
    jobs = []
    for group in (*listed, *others):
        logs = tuple(
            (_stream(group, part, seen), part.file) for part in group.parts if not part.file.is_report
        )
        reports = tuple(part.file for part in group.parts if part.file.is_report)
        if group.listed:
            attempt = group.listed.run_attempt if trust_listed_attempts else None
            job = group.listed.job(replace(run, attempt=attempt or run.attempt))
        else:
            ids = [stream.id for stream, _ in logs] or [_stream(group, group.parts[0], seen).id]
            instance = "" if name else short_hash(*ids)
            job = Job(run, group.name, instance=instance)
        jobs.append(ImportedJob(job, logs, group.listed, reports))
    return jobs


def _stream(group: JobFiles, part: Part, seen: Counter[str]) -> Stream:
    """The id comes from the content, so that a log is the same one wherever it was downloaded to."""
    file = part.file
    identity = short_hash(
        group.listed.id if group.listed else group.name, file.name, file.size, file.checksum
    )
    seen[identity] += 1
    is_whole_log = part.rank is None and part.step is None
    return Stream(
        id=short_hash(identity, seen[identity]),
        kind="finished" if part.rank is None else "rank",
        source=file.source,
        step=part.step,
        rank=part.rank,
        steps=group.listed.job_steps() if group.listed and is_whole_log else (),
    )
