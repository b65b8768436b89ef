"""One sign of trouble. Each processor adds what it knows, and hands it on whole whenever that changes."""

from collections.abc import Iterable
from typing import Literal, TypeVar

from msgspec import Struct, field

from firstfault.core.bounds import fitting
from firstfault.core.findings import Blame, Words
from firstfault.core.messages import RepoMessage
from firstfault.streams.history.machines import Hit

T = TypeVar("T")

# On a pull request these are its author's business. On the base branch only a measurement pages.
AUTHORS_OWN = frozenset({"lint", "type_check", "approval_missing", "merge_conflict"})
MEASUREMENTS = frozenset({"loss_diff", "kpi_regression"})
MANY_FAILURES = 4  # with no pass between: too many for a new flake
MAX_HELD = 150 * 1024  # bytes of symptoms in one state


class QueuedCommit(Struct, frozen=True, array_like=True):
    sha: str
    at: float  # when its first job was queued


class Symptom(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    source: Literal["job", "kpi", "silence", "promotion"]
    history_key: str = field(name="slot")  # the job or series, in every run
    category: str
    signature: str
    at: float  # when its job was queued
    live: bool
    trusted: bool = True
    withdrawn: bool = False
    cleared: bool = False  # enough passes have followed

    job: str
    workflow: str = ""
    branch: str = ""  # empty unless the branch is watched
    scheduled: bool = False
    sha: str = ""
    pr: int | None = None
    author: str = ""
    known_author: bool = field(default=True, name="vouched")  # false for the pull request of a stranger
    runner: str = ""
    url: str = ""
    says: Words
    evidence: tuple[str, ...] = ()
    version_changes: str = ""  # since its job's last pass
    measure: str = ""  # a KPI's name and unit

    job_id: str = field(default="", name="trial")  # one attempt of the job
    tests: tuple[str, ...] = ()  # keys of those that failed
    generic: bool = False
    transient: bool = False
    broken_gpu: bool = False  # the device reports a fault of its own, which no code can cause
    blame: Blame = "unknown"
    touched: bool = False  # its pull request changes a file that it names
    far_from_merge: bool = False  # the merge that it tests changes no such file

    # From the job's other results.
    last_good: QueuedCommit | None = None
    first_bad: QueuedCommit | None = None
    repeats: int = 1  # such failures in a row on its branch
    recovering: bool = False  # its branch has passed the job since
    next_pass: float | None = None  # of the job, on anybody's code
    cured: bool = False  # a rerun has passed
    others_pass: bool = False  # on other runners

    # From the signature's other occurrences.
    spread: bool = False  # it is on enough pull requests to be everybody's problem
    seconded: bool = False  # other work fails the same way, with no pass between
    confirmed: bool = False  # others fail the same way, and chance does not explain it
    flaky: bool = False  # the error has flaked
    widespread: bool = False  # it does not belong to one runner
    runner_shown_bad: bool = False  # by its victims there, if it may be the runner's fault at all

    bad_runner: bool = False
    relapse: bool = False  # its runner was at fault before, but has worked since or had another fault

    # Stored by 0.1.0, and no longer set.
    flaky_tests: bool = False
    lately_failed: bool = False
    only_here: bool = False

    @property
    def work(self) -> int | str:
        return self.pr or self.sha or self.job_id

    @property
    def hit(self) -> Hit:
        # An error that repeats on a branch may have come with the code.
        sound = self.cured or self.broken_gpu or (bool(self.branch) and self.repeats == 1)
        return Hit(
            self.at, self.runner, self.history_key, self.work, self.author or self.work, sound, self.url
        )

    @property
    def flaked(self) -> bool:
        """A pull request that meets a broken base passes at the same commit once the base is mended."""
        return self.cured and not (self.pr and self.blame == "broken_on_base")


class JobAttempt(Struct, frozen=True, kw_only=True, array_like=True):
    """One attempt of a job, whatever its result."""

    job_id: str = field(name="trial")
    version: int
    history_key: str = field(name="slot")
    at: float
    sha: str
    branch: str  # as in a symptom
    runner: str
    passed: bool
    rerun: bool
    failures: tuple[str, ...] = field(name="marks")  # its signatures and failed tests
    run: str = ""  # this and the next two are unknown in a history from 0.1.0
    attempt: int = 1
    pr: int | None = None

    @property
    def started_at(self) -> float:
        return self.at


class Ran(RepoMessage, frozen=True, kw_only=True):
    run: JobAttempt
    symptoms: tuple[Symptom, ...]


class Placed(RepoMessage, frozen=True, kw_only=True):
    """A symptom, among its job's results."""

    symptom: Symptom


class Compared(RepoMessage, frozen=True, kw_only=True):
    """A symptom, among its signature's occurrences."""

    symptom: Symptom


class Reported(RepoMessage, frozen=True, kw_only=True):
    """A symptom with all that is known of it."""

    symptom: Symptom


class Filed(RepoMessage, frozen=True, kw_only=True):
    incident: str
    symptom: Symptom


def last_that_fit(items: Iterable[T], most: int, size: int = MAX_HELD) -> list[T]:
    return fitting(list(items)[-most:], size)


def updated(held: Iterable[Symptom], symptom: Symptom) -> list[Symptom]:
    """Put the symptom in its place by time, or take it out if it is withdrawn."""
    others = [other for other in held if other.key != symptom.key]
    return others if symptom.withdrawn else sorted([*others, symptom], key=lambda s: (s.at, s.key))
