"""A verdict cut down to what history needs: one attempt of a job, and the ways in which it failed."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.branches import default_branch, is_branch_run
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import FAILED, Result, short_hash
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.times import DAY
from firstfault.streams.diagnose.failures.values import is_like
from firstfault.streams.history.failures import (
    MAX_REST,
    FailureKey,
    failures_of,
    ids_in,
    rest_of,
    retried_failures,
)

MEMORY = 30 * DAY
MAX_STATE = 200 * 1024


class Change(Struct, frozen=True, array_like=True):
    """What the code host says of a job's pull request."""

    author: str
    harmless: bool | None = None  # none of its files could matter; None where they are not known
    merged_at: float | None = None  # only if this very commit was merged
    merged_before: tuple[float, ...] = field(default=(), name="landings")  # earlier merges of the same work


class JobResult(Struct, frozen=True, array_like=True, kw_only=True):
    id: str
    version: int
    history_key: str = field(name="slot")  # the same for a job in every run of its workflow
    run: str
    attempt: int
    sha: str
    pr: int | None
    branch: str
    base: str
    on_base: bool  # it ran the base branch's own code
    source: Literal["ci", "runner"]  # who sent its log, or else its report
    live: bool
    runner: str
    url: str
    queued_at: float  # when its code was fixed, as near as we know
    started_at: float
    ended_at: float
    result: Result  # running until it has settled
    failures: tuple[FailureKey, ...] = field(name="marks")
    change: Change | None = None
    retried: tuple[FailureKey, ...] = ()  # the tests that passed on a retry inside the job, and their errors
    rest: bytes = b""  # the ids of the members of its set that none of `failures` stands for
    whole: bool = False  # it failed in no other way

    @property
    def failed(self) -> bool:
        return self.result in FAILED

    @property
    def passed(self) -> bool:
        return self.result == "success"

    @property
    def work(self) -> int | str:
        """Equal for the commits of one pull request or side branch. Each base commit stands alone."""
        if self.pr is not None:
            return self.pr
        return (self.sha or self.run) if self.on_base else f"branch {self.branch or self.run}"

    @property
    def author(self) -> str:
        return self.change.author if self.change else ""

    @property
    def files_unknown(self) -> bool:
        """The code host did not list its pull request's files, so a failure may name any of them."""
        return self.change is not None and self.change.harmless is None

    @property
    def ids(self) -> frozenset[bytes]:
        """Of all the members of its set."""
        return ids_in(b"".join([self.rest, *(failure.ids for failure in self.failures)]))

    def shows(self, key: str) -> bool:
        """With whatever error."""
        return bool(self.failures) and key in [failure.key for failure in self.failures]

    def fails_alike(self, failure: FailureKey) -> bool:
        if not (self.failures and failure.error):
            return False
        same = [own.values for own in self.failures if (own.key, own.error) == (failure.key, failure.error)]
        return is_like(failure.values, same) or (bool(failure.ids) and ids_in(failure.ids) <= self.ids)


def job_id_of(verdict: Verdict) -> str:
    return short_hash(verdict.job_key)


def history_key_of(verdict: Verdict) -> str:
    return short_hash(verdict.job.run.workflow, verdict.job.name)


def result_of(verdict: Verdict, settings: PrecisionSettings, tables: GlobalTables) -> JobResult:
    job = bare_result_of(verdict, settings, tables)
    failures: dict[str, FailureKey] = {}
    for failure in failures_of(verdict):
        failures.setdefault(failure.key.key, failure.key)
    if not (failures or job.on_base):
        return job
    # A pull request can print whatever it likes, so only the base branch's retries are believed.
    retried = {one.key: one for one in retried_failures(verdict)} if job.on_base and verdict.settled else {}
    rest = rest_of(verdict, failures.values())
    return replace(
        job,
        failures=tuple(failures.values()),
        retried=tuple(failure for key, failure in retried.items() if key not in failures),
        rest=b"".join(member.id for member in rest[:MAX_REST]),
        whole=bool(failures) and verdict.failures.whole and len(rest) <= MAX_REST,
    )


def bare_result_of(verdict: Verdict, settings: PrecisionSettings, tables: GlobalTables) -> JobResult:
    """Without the ways in which it failed."""
    run = verdict.job.run
    own_code, default = is_branch_run(run), default_branch(run.repo, settings, tables)
    finished = [stream for stream in verdict.streams if stream.kind == "finished"]
    logs = finished or [stream for stream in verdict.streams if stream.kind != "rank"] or verdict.streams
    from_ci = all(log.trusted for log in logs) if logs else verdict.ci_reported
    return JobResult(
        id=job_id_of(verdict),
        version=verdict.version,
        history_key=history_key_of(verdict),
        run=run.id,
        attempt=run.attempt,
        sha=run.sha.lower(),
        pr=run.pr,
        branch=run.branch[:255] if own_code or run.pr is not None else "",
        base=run.base_branch or default,
        on_base=own_code and run.branch == default,
        source="ci" if from_ci else "runner",
        live=verdict.origin == "live",
        runner=verdict.job.runner[:100],
        url=(verdict.job.url or run.url)[:300],
        queued_at=verdict.queued_at or verdict.started_at,
        started_at=verdict.started_at,
        ended_at=verdict.finished_at or verdict.at,
        result=verdict.result if verdict.settled else "running",
        failures=(),
    )
