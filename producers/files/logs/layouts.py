"""Decides from names and folders which files belong to the same job."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec import Struct

from firstfault.core.errors import InputError
from firstfault.core.kpis import FACTOR_BASELINES
from firstfault.core.text.decoding import decode_file, encodable
from firstfault.core.text.regexes import lazy_regex
from firstfault.producers.files.logs.factors import as_kpi_lines
from firstfault.producers.files.logs.files import JOB_LIST, File
from firstfault.producers.files.logs.github_jobs import GitHubJob, parse_job_list

MAX_JOB_LIST_BYTES = 64 * 1024 * 1024

_WORKER_LOG = lazy_regex(r"(?:(.+)\.)?workerlog\.(\d{1,6})(?:\.log|\.txt)?")
# GitHub's archive of a run has `{ordinal}_{job}.txt`, and `{job}/{number}_{step}.txt` with the same lines.
_NUMBERED = lazy_regex(r"-?\d+_(.+)\.txt")
_RUNNER_LOG = "system.txt"
_FIRST_STEP = "1_Set up job.txt"


class Part(Struct, frozen=True):
    file: File
    rank: int | None = None
    step: str | None = None


class JobFiles(Struct):
    name: str
    folder: PurePath  # where a job list that describes it would be
    parts: list[Part] = []
    listed: GitHubJob | None = None


def group_files(files: Sequence[File]) -> list[JobFiles]:
    """Return the jobs of each job list in its order, then the others in the order of their files."""
    groups = _by_name([file for file in files if file.name != JOB_LIST])
    listed = [job for file in files if file.name == JOB_LIST for job in _listed_jobs(file)]
    claims: defaultdict[tuple[PurePath, str], list[JobFiles]] = defaultdict(list)
    for job in listed:
        assert job.listed
        for label in {str(job.listed.id), _comparable(job.name)}:
            claims[job.folder, label].append(job)
    unlisted = []
    for group in groups:
        owners = claims[group.folder, _comparable(group.name)]
        if len(owners) == 1:
            owners[0].parts += group.parts
        else:
            unlisted.append(group)
    return [*listed, *unlisted]


def _listed_jobs(file: File) -> Iterator[JobFiles]:
    if file.size > MAX_JOB_LIST_BYTES:
        raise InputError(f"{file.source} has over {MAX_JOB_LIST_BYTES:,} bytes, too many for a list of jobs")
    for job in parse_job_list(decode_file(b"".join(file.blocks())), file.source):
        yield JobFiles(job.name or str(job.id), file.path.parent, listed=job)


def _by_name(files: Sequence[File]) -> list[JobFiles]:
    numbered = {file.path: label for file in files if (label := _archive_label(file))}
    whole_logs = {
        file.path.parent / numbered[file.path] for file in files if file.path in numbered and file.size
    }
    step_folders = whole_logs | {file.path.parent for file in files if file.name == _FIRST_STEP}
    logs = {(file.path.parent, file.stem): file.path for file in files if not file.is_report}
    groups: dict[object, JobFiles] = {}

    def add(key: object, name: str, folder: PurePath, part: Part) -> None:
        groups.setdefault(key, JobFiles(encodable(name) or part.file.stem, folder)).parts.append(part)

    for file in files:
        folder, label = file.path.parent, numbered.get(file.path)
        if file.is_report:  # unit.xml belongs to unit.log
            add(logs.get((folder, file.stem), file.path), file.stem, folder, Part(file))
        elif worker := _WORKER_LOG.fullmatch(file.name):
            name, home = (worker[1], folder) if worker[1] else (folder.name, folder.parent)
            add((folder, worker[1]), name, home, Part(file, rank=int(worker[2])))
        elif factors := as_kpi_lines(file):
            # Like a rank's file, it adds to a job's console and does not replace it.
            if file.given or folder.name != FACTOR_BASELINES:
                add((folder, None), folder.name, folder.parent, Part(factors, rank=0))
        elif folder in step_folders and (label or (file.name == _RUNNER_LOG and not file.given)):
            if label and folder not in whole_logs:
                add(folder, folder.name, folder.parent, Part(file, step=label))
        else:
            add(file.path, label or file.stem, folder, Part(file))
    for group in groups.values():
        group.parts.sort(key=lambda part: part.rank or 0)
    return list(groups.values())


def _archive_label(file: File) -> str | None:
    """Step files are left out beside a whole log, so a name alone must not make a file one of them."""
    if file.given or not (match := _NUMBERED.fullmatch(file.name)):
        return None
    in_zip = any(folder.suffix == ".zip" for folder in file.path.parents)
    return match[1] if file.from_github or in_zip or not file.size else None


def _comparable(name: str) -> str:
    """GitHub's archives drop or replace the punctuation in a job's name, and cut it short."""
    return re.sub(r"[\W_]", "", re.sub(r"[/:]", "", name)[:90]) or name
