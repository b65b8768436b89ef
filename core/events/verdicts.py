"""What the pipeline concludes about a job."""

from msgspec import Struct, field

from firstfault.core.failures import FailureSet
from firstfault.core.findings import Finding
from firstfault.core.identity import Job, Result, Step, StreamKind
from firstfault.core.kpis import Kpi
from firstfault.core.losses import LossCheck
from firstfault.core.messages import RepoEvent
from firstfault.core.versions import VersionChanges, Versions


class StreamSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    kind: StreamKind
    source: str = ""
    step: str | None = None
    rank: int | None = None
    lines: int = 0
    trusted: bool = False  # every line of it came from a trusted source


class Verdict(RepoEvent, frozen=True, kw_only=True, tag="Verdict"):
    """Everything known about one job. It is always emitted whole, and the highest version wins."""

    job_key: str  # one per job and attempt, however many sources report it
    version: int
    job: Job
    result: Result
    settled: bool = False  # no more input is expected
    partial: bool = False  # some lines never arrived
    truncated: bool = False  # `findings` or `failed_tests` reached a limit
    ci_reported: bool = field(default=False, name="vouched")  # by the CI itself, not just by a runner
    ci_ended: bool = field(default=False, name="vouched_end")  # a runner says so sooner
    source: str = ""
    queued_at: float | None = None
    started_at: float  # may be corrected by a later version
    finished_at: float | None = None
    steps: tuple[Step, ...] = ()
    streams: tuple[StreamSummary, ...] = ()
    findings: tuple[Finding, ...] = ()  # most important first
    failed_tests: tuple[str, ...] = ()
    unlisted_tests: int = 0  # how many more failed
    knock_on_tests: tuple[str, ...] = ()  # those of them that failed only in steps that were knock-ons
    retried_tests: tuple[str, ...] = ()  # they failed, and passed when the job tried them again
    failures: FailureSet = FailureSet()
    # These failed, but `run --quarantine` let the CI see them pass. None stands for the whole job.
    quarantined_steps: tuple[str | None, ...] = ()
    tests_reported: int = 0  # how many tests its JUnit reports hold
    loss_checks: tuple[LossCheck, ...] = ()
    kpis: tuple[Kpi, ...] = ()  # only once it has settled, and not if it failed
    versions: Versions = {}  # only of a branch's pass, and from the CI's own log
    version_changes: VersionChanges | None = None  # only if something failed
    analysis: str = ""  # the versions of the rules and the ranker
    unread: tuple[str, ...] = ()  # as in `JobReported`

    @property
    def failed_test_count(self) -> int:
        return len(self.failed_tests) + self.unlisted_tests


class JobPassed(RepoEvent, frozen=True, kw_only=True, tag="JobPassed"):
    """The alarming lines that a passing job printed, so that later runs can discount them."""

    job_key: str
    job: Job
    shapes: tuple[int, ...]
