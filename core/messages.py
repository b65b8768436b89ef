"""What all events share: a topic, a partition key, a time and an origin."""

from enum import StrEnum
from typing import ClassVar, Literal

from msgspec import Struct

from firstfault.core.identity import Repo

# Only live events may notify anybody. Processors copy the origin to what they emit.
Origin = Literal["live", "import", "replay"]


class Topic(StrEnum):
    JOBS = "jobs"  # by run; nearly all of the volume
    RESULTS = "results"  # by repository
    EFFECTS = "effects"  # by destination
    TABLES = "facts"  # by table and key; only the newest of each is kept
    DEAD_LETTERS = "dead-letters"


class Message(Struct, frozen=True, kw_only=True):
    """Anything a processor handles or emits.

    A message that is not an `Event` is never stored: it goes to the later processors of the same
    stage, in the same batch.
    """

    # Each processor then gets it after all else that the same input has caused.
    comes_last: ClassVar[bool] = False

    @property
    def only_once(self) -> bool:
        """A host dispatches it only when no other worker can, and sooner not at all than twice."""
        return False


class RepoMessage(Message, frozen=True, kw_only=True):
    repo: Repo
    origin: Origin


class PullRequestMessage(RepoMessage, frozen=True, kw_only=True):
    pr: int


class Event(Message, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """A stored message. Its `tag` and fields are a released format: only add fields, with defaults."""

    topic: ClassVar[Topic]

    at: float  # when its cause happened, by the clock of whoever saw that
    origin: Origin = "live"

    @property
    def partition_key(self) -> str:
        raise NotImplementedError


class RepoEvent(Event, frozen=True, kw_only=True):
    topic = Topic.RESULTS

    repo: Repo

    @property
    def partition_key(self) -> str:
        return self.repo.key
