"""Which run, job, step and stream of text an event is about. Times are seconds since the epoch."""

from functools import lru_cache
from hashlib import blake2b
from typing import Literal, NamedTuple
from urllib.parse import quote

from msgspec import Struct

from firstfault.core.text.regexes import lazy_regex

DEFAULT_HOST = "github.com"

# OpenTelemetry's CI/CD results, plus two for a job that has none.
Result = Literal["success", "failure", "error", "timeout", "cancellation", "skip", "running", "unknown"]
FAILED: frozenset[Result] = frozenset({"failure", "error", "timeout"})

# One agent invocation's output, one rank's file, or a log that was complete when we got it.
StreamKind = Literal["console", "rank", "finished"]

_QUEUE_BRANCH = lazy_regex(r"gh-readonly-queue/(.+)/pr-([1-9][0-9]{0,8})-([0-9a-f]+)")


@lru_cache(maxsize=8192)  # each processor asks again for every event
def join_key(*parts: str | int) -> str:
    """Join names into a key. Names come from CI, so a slash in one must not forge another key."""
    return "/".join(quote(str(part), safe="") for part in parts)


def short_hash(*parts: object, length: int = 16) -> str:
    """Return hex digits that are equal for equal parts in any process."""
    text = "\0".join(map(str, parts)).encode(errors="replace")
    return blake2b(text, digest_size=32).hexdigest()[:length]


class Repo(Struct, frozen=True, omit_defaults=True):
    name: str  # owner/name
    host: str = DEFAULT_HOST

    @property
    def key(self) -> str:
        # Hosts ignore the case of repository names, and people type them either way.
        return join_key(self.host.lower(), self.name.lower())


class QueuePlace(NamedTuple):
    """What the name of a merge queue's branch says."""

    base: str
    pr: int
    parent: str  # the commit that it is built on: the base branch's, or that of the entry ahead


def queue_place(branch: str) -> QueuePlace | None:
    named = _QUEUE_BRANCH.fullmatch(branch)
    return QueuePlace(named[1], int(named[2]), named[3]) if named else None


class Run(Struct, frozen=True, omit_defaults=True):
    """One attempt of a workflow run. Fields that a source does not know stay empty."""

    repo: Repo
    id: str
    attempt: int = 1
    workflow: str = ""
    sha: str = ""  # the head commit, never a pull request's test merge
    branch: str = ""
    base_branch: str = ""
    pr: int | None = None
    trigger: str = ""  # such as pull_request, push or schedule
    url: str = ""
    probe: str = ""  # the id under which a search for a culprit dispatched it

    @property
    def key(self) -> str:
        """Shared by all attempts."""
        return f"{self.repo.key}/{join_key(self.id)}"

    @property
    def attempt_key(self) -> str:
        return f"{self.key}/{self.attempt}"

    @property
    def queued(self) -> QueuePlace | None:
        """A merge queue's run tests a pull request's code, but not its head, so it has no `pr`."""
        return queue_place(self.branch) if self.pr is None else None


class Job(Struct, frozen=True, omit_defaults=True):
    """A job as one source knows it. `JobMatching` decides which of these are the same job."""

    run: Run
    name: str
    id: str = ""  # the CI's own
    instance: str = ""  # tells apart matrix legs that share a name and have no id
    runner: str = ""
    hardware: str = ""
    url: str = ""


class Step(Struct, frozen=True, omit_defaults=True):
    name: str
    result: Result = "unknown"
    number: int | None = None  # the CI's own, for links
    started_at: float | None = None
    finished_at: float | None = None
    exit_code: int | None = None


class Stream(Struct, frozen=True, omit_defaults=True):
    """A sequence of lines. Lines of different streams are never merged."""

    id: str  # unique within the run's attempt
    kind: StreamKind
    source: str = ""  # the file's path as it was given
    step: str | None = None  # set when the whole stream belongs to one step
    rank: int | None = None
    case: str = ""
    steps: tuple[Step, ...] = ()  # the CI's list, to name the steps inside a finished log


ARTIFACT_PREFIX = "a-"  # of the id of a stream that stands for what a job uploaded


def runner_prefix(job: Job | None = None) -> str:
    """How the id of a runner's stream starts, and of one that only this job's token may write."""
    return f"r-{job.id}." if job and job.id.isdecimal() else "r-"
