"""Compares the versions that a failing job printed with those of its last pass."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bounds import trimmed
from firstfault.core.branches import default_branch, is_branch_run
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import GlobalTable, GlobalTables, TableUpdate
from firstfault.core.identity import FAILED, Job, join_key
from firstfault.core.losses import MOVED
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.versions import VersionChange, VersionChanges, Versions
from firstfault.streams.diagnose.findings.versions import MAX_BYTES
from firstfault.streams.diagnose.jobs.reading import Reading

MAX_LISTED = 10
_UNNAMED = ""  # the branch of a pass that a user gives, or of a scheduled run that names none


class Pass(Struct, frozen=True):
    job_key: str
    finished_at: float
    url: str
    versions: Versions


# A few, oldest first, since a failure's log may arrive after the next pass.
PASSED_VERSIONS = GlobalTable("passed-versions", tuple[Pass, ...])


def versions_key(job: Job, branch: str) -> str:
    return f"{job.run.repo.key}/{join_key(branch, job.run.workflow, job.name, job.hardware)}"


def given_pass(job: Job, passes: Sequence[Verdict]) -> TableUpdate:
    """Set a job's last pass from logs that the user says passed: those of its name, or the only one."""
    own = [one for one in passes if one.job.name == job.name or len(passes) == 1]
    row = tuple(Pass("", 0.0, one.job.url, one.versions) for one in own[-1:])
    return PASSED_VERSIONS.update(versions_key(job, _UNNAMED), row, version=0, at=0.0)


def with_versions(
    verdict: Verdict, readings: Mapping[str, Reading], precision: PrecisionSettings, tables: GlobalTables
) -> Verdict:
    """A failure gets what has changed. A branch's pass gets the versions in the CI's own log."""
    counted, run = [readings[stream.id] for stream in verdict.streams], verdict.job.run
    if not any(reading.versions for reading in counted):
        return verdict
    has_failed = verdict.result in FAILED or any(f.role == "root_cause" for f in verdict.findings)
    if has_failed or any(check.verdict in MOVED for check in verdict.loss_checks):
        base = run.base_branch or default_branch(run.repo, precision, tables)
        branches = (run.branch if is_branch_run(run) else base, base, _UNNAMED)
        return replace(verdict, version_changes=_changes(verdict, merged(counted), branches, tables))
    is_pass = verdict.result == "success" and verdict.settled and not verdict.partial
    if is_pass and verdict.ci_reported and is_branch_run(run):
        return replace(verdict, versions=merged(one for one in counted if one.stream.trusted))
    return verdict


def merged(readings: Iterable[Reading]) -> Versions:
    every: Versions = {}
    for reading in readings:
        for name, versions in reading.versions.items():
            every[name] = [*every.get(name, ()), *versions]
    return trimmed(every, MAX_BYTES)


def _changes(
    verdict: Verdict, now: Versions, branches: Iterable[str], tables: GlobalTables
) -> VersionChanges | None:
    for branch in branches:
        passes = PASSED_VERSIONS.get(tables, versions_key(verdict.job, branch)) or ()
        if earlier := [one for one in passes if one.finished_at <= (verdict.finished_at or verdict.at)]:
            changes = differences(earlier[-1].versions, now)
            listed = tuple(changes[:MAX_LISTED])
            return VersionChanges(listed, len(changes), earlier[-1].url) if changes else None
    return None


def differences(before: Versions, now: Versions) -> list[VersionChange]:
    """Only what both printed. A version that the pass had on its way may be as far as this job got."""
    changes = (
        VersionChange(name, before[name][-1], versions[-1])
        for name, versions in now.items()
        if name in before and versions[-1] not in before[name]
    )
    return sorted(changes, key=_smallness)


def _smallness(change: VersionChange) -> tuple[bool, int, str]:
    """The machine comes before packages, and a major version before a minor one."""
    pairs = zip(change.before.split("."), change.after.split("."), strict=False)
    is_package = re.search("[A-Z ]", change.name) is None
    return is_package, len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))), change.name
