"""Gives the reader of GitHub's artifacts the readers of loss files, which a producer may not import."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from firstfault.core.errors import InputError
from firstfault.core.identity import Job
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.settings.root import Settings
from firstfault.producers.github.artifacts import Artifacts, ReadBlocks
from firstfault.producers.github.logs import JobReader, job_batches
from firstfault.server.run_files import RunFiles
from firstfault.streams.diagnose.losses.diff import numbered
from firstfault.streams.diagnose.losses.exact import exact_lines


def job_reader(settings: Settings) -> JobReader:
    github = settings.github
    if github and (github.junit_artifacts or github.loss_artifacts):
        return Artifacts(github, partial(_loss_lines, settings.precision)).job_batches
    return job_batches


def _loss_lines(
    precision: PrecisionSettings, path: Path, blocks: ReadBlocks, job: Job, step: str
) -> Iterator[str]:
    """What `firstfault loss print` would have put in the log."""
    rules = precision.comparison(*precision.name_case(job, step))
    series = RunFiles(blocks, rules.metric, None, precision.patterns).read(path)
    if series.counted and not rules.log_every:
        raise InputError("it has no step numbers; set the case's log_every")
    return exact_lines(numbered(series, None, rules))
