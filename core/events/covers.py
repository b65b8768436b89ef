"""How a failed command comes to exit with 0 because its failures are quarantined."""

from firstfault.core.events.jobs import JobEvent
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Stream
from firstfault.core.messages import RepoEvent


class CoverAsked(JobEvent, frozen=True, kw_only=True, tag="CoverAsked"):
    """The agent has sent all of a failed command, and asks whether the quarantine covers it."""

    stream: Stream  # the command's console


class CommandDiagnosed(RepoEvent, frozen=True, kw_only=True, tag="CommandDiagnosed"):
    """What that command showed, as if it were the whole job."""

    stream: str
    exit_code: int | None  # None: its end has not arrived
    verdict: Verdict


class CommandQuarantined(JobEvent, frozen=True, kw_only=True, tag="CommandQuarantined"):
    """The server has told the agent to exit with 0, so the CI will not know that the command failed."""

    stream: Stream
