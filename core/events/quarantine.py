"""What is asked of a repository's quarantine, and what becomes of its entries."""

from firstfault.core.messages import RepoEvent
from firstfault.core.quarantine import Entry


class QuarantineRequested(RepoEvent, frozen=True, kw_only=True, tag="QuarantineRequested"):
    """Only an administrator or the pipeline itself may be the source of this."""

    request: str  # equal in a request and its repeats
    entry: Entry  # as it should be, with no history
    by: str
    reason: str = ""


class QuarantineChanged(RepoEvent, frozen=True, kw_only=True, tag="QuarantineChanged"):
    """The whole entry. The last item of its history is the change."""

    entry: Entry
