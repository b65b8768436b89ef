"""What blame's processors hand to each other, in the order that they do."""

from typing import Literal

from msgspec import Struct, field

from firstfault.core.events.blame import Hindsight
from firstfault.core.events.covers import CommandDiagnosed
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Blame, Evidence
from firstfault.core.identity import Repo
from firstfault.core.messages import Message, Origin
from firstfault.streams.history.failures import FailureKey
from firstfault.streams.history.job_results import JobResult

# differs: it fails in some of the same ways as this job, but not in this one.
Base = Literal["same", "differs", "passed", "unknown"]


class JobEvidence(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What its own job's history says about one failure of a job."""

    trusted: bool = field(default=False, name="vouched")  # the job may serve as evidence about others
    later: Hindsight | None = None
    later_url: str = ""
    flaked: bool = False  # the same commit passed later, and nothing else explains that
    retried: bool = False  # it passed on a retry inside the job, so it is evidence and needs no blame
    failed_again: bool = False  # another attempt at the same commit failed in the same way
    repeats: int = 1  # failures in a row of this pull request
    streak: int = 1  # failures in a row of the job, whoever's they were
    runs: int = 0  # of other work, before that streak
    flakes: int = 0  # among those runs
    retries: int = 0  # of those runs, in which it passed on a retry inside the job
    base: Base = "unknown"
    base_url: str = ""
    runner_suspect: bool = False  # other runners pass this job, and this one has not lately
    new: bytes = b""  # the first ids of those of a set's members that the base branch lacks
    new_count: int = 0
    unseen: bytes = b""  # the ids of the rest of the job's set that the base branch does not show either


class Opinion(Struct, frozen=True, omit_defaults=True):
    blame: Blame
    evidence: tuple[Evidence, ...]
    later: Hindsight | None = None
    # As in JobEvidence. `unseen` also lacks what the jobs that excuse this failure have shown.
    new: bytes = b""
    new_count: int = 0
    unseen: bytes = b""

    def cites(self, *kinds: str) -> bool:
        """Whether any of its evidence is of one of these kinds."""
        return any(evidence.kind in kinds for evidence in self.evidence)


class BlameMessage(Message, frozen=True, kw_only=True):
    repo: Repo
    at: float
    origin: Origin


class Described(BlameMessage, frozen=True, kw_only=True):
    """A pull request's failed job, with what is known of its change."""

    job: JobResult


class CommandDescribed(Message, frozen=True, kw_only=True):
    """A command that asks for the quarantine's cover, with its pull request if that is known."""

    command: CommandDiagnosed
    change: PullRequestChanged | None


class CommandCompared(Message, frozen=True, kw_only=True):
    """The same, with the ids of what its job prints even when it passes on the base branch."""

    command: CommandDiagnosed
    change: PullRequestChanged | None
    harmless: frozenset[bytes]


class Occurred(BlameMessage, frozen=True, kw_only=True):
    job: JobResult
    failure: FailureKey
    job_evidence: JobEvidence | None  # None: a newer diagnosis has withdrawn the failure


class Judged(BlameMessage, frozen=True, kw_only=True):
    job_id: str
    version: int
    failure_key: str
    opinion: Opinion


class Blamed(Message, frozen=True, kw_only=True):
    """A revised verdict, for this stage's later processors, which need not wait for its trip to the log."""

    verdict: Verdict
