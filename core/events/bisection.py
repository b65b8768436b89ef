"""What a search from an incident asks of the CI, what it hears back, and what it tells."""

from typing import ClassVar, Literal

from msgspec import Struct

from firstfault.core.bisection import Answer, Bisection, Commit
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo
from firstfault.core.messages import RepoEvent


class _Request(Struct, frozen=True, kw_only=True, tag_field="type"):
    kind: ClassVar[str]

    repo: Repo
    id: str  # of a search, or of one of its probes. The reply has the same

    @property
    def destination(self) -> str:
        return f"{self.kind}/{self.repo.key}/{self.id}"


class ReadRange(_Request, frozen=True, kw_only=True, tag="ReadRange"):
    """List the commits to search, if the workflow and both ends are fit for it."""

    kind = "read-range"

    workflow: str
    branch: str
    good: str
    bad: str


class Dispatch(_Request, frozen=True, kw_only=True, tag="Dispatch"):
    """Start a probe. It is tried only once, since a try that failed may have started it."""

    kind = "dispatch"

    workflow: str
    branch: str  # whose workflow file is run
    commit: str
    job: str


class FindProbe(_Request, frozen=True, kw_only=True, tag="FindProbe"):
    kind = "find-probe"

    workflow: str
    since: float  # when it was dispatched
    at: float  # without it, the outbox would take each look for the last, and send nothing


class ReadCulprit(_Request, frozen=True, kw_only=True, tag="ReadCulprit"):
    """Find the pull request that merged a commit."""

    kind = "read-culprit"

    commit: str


BisectionRequest = ReadRange | Dispatch | FindProbe | ReadCulprit


class BisectionReply(RepoEvent, frozen=True, kw_only=True, tag="BisectionReply"):
    id: str
    refusal: str = ""
    good: str = ""  # in full
    commits: tuple[Commit, ...] = ()
    run: Literal["", "missing", "running", "ended"] = ""
    pr: int | None = None


class ProbeDiagnosed(RepoEvent, frozen=True, kw_only=True, tag="ProbeDiagnosed"):
    """It stands in for the verdict of a probe's job, so that nothing else can count that job."""

    verdict: Verdict


class BisectionChanged(RepoEvent, frozen=True, kw_only=True, tag="BisectionChanged"):
    incident: str
    bisection: Bisection


class CulpritConfirmed(RepoEvent, frozen=True, kw_only=True, tag="CulpritConfirmed"):
    pr: int
    incident: str
    job: str
    branch: str
    answer: Answer
