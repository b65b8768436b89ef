"""The outbox: what should be true in the outside world, and how attempts to make it so went."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from firstfault.core.events.bisection import BisectionRequest, Dispatch
from firstfault.core.events.explanations import AskModel
from firstfault.core.events.github import FetchTask
from firstfault.core.events.pages import Page
from firstfault.core.global_tables import GlobalTable
from firstfault.core.identity import Repo, join_key
from firstfault.core.messages import Event, Message, Topic

MAX_ANNOTATIONS = 50  # what GitHub takes in one request
# Released: comments already posted are found by it. Only at the very start, since a quote of it is not ours.
MARKER = "<!-- firstfault -->"


class Comment(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="Comment"):
    """The one comment on a pull request."""

    repo: Repo
    pr: int
    bodies: tuple[str, ...]  # the full text, then shorter ones in case it is refused as too long
    create: bool = True  # false: only edit a comment that is already there

    @property
    def destination(self) -> str:
        return f"comment/{self.repo.key}/{self.pr}"


class CommitStatus(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="CommitStatus"):
    repo: Repo
    sha: str
    context: str
    state: Literal["pending", "success", "failure", "error"]
    description: str
    url: str = ""

    @property
    def destination(self) -> str:
        return f"status/{self.repo.key}/{join_key(self.sha, self.context)}"


class Annotation(Struct, frozen=True, kw_only=True):
    """Plain text, shown on a line of the repository."""

    path: str
    line: int
    level: Literal["failure", "notice"]
    title: str
    message: str


class CheckRun(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="CheckRun"):
    """A commit's annotations. With none, it withdraws the earlier ones."""

    repo: Repo
    sha: str
    title: str
    summary: str
    annotations: tuple[Annotation, ...] = ()

    @property
    def destination(self) -> str:
        return f"check/{self.repo.key}/{join_key(self.sha)}"


class ReviewRequest(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="ReviewRequest"):
    repo: Repo
    pr: int
    reviewers: tuple[str, ...]

    @property
    def destination(self) -> str:
        return f"reviewers/{self.repo.key}/{self.pr}"


class Rerun(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="Rerun"):
    """Run the failed jobs again, unless the run has gone past this attempt."""

    repo: Repo
    run_id: str
    attempt: int  # the one that failed

    @property
    def destination(self) -> str:
        return f"rerun/{self.repo.key}/{join_key(self.run_id, self.attempt)}"


Effect = (
    Comment | CommitStatus | CheckRun | ReviewRequest | Rerun | Page | FetchTask | AskModel | BisectionRequest
)

# Takes an effect and the last memo, makes the effect true, and returns the new memo. It may block, and
# raises `Unavailable`, `Refused` or `Withheld`. After a crash it may get an effect that it already delivered.
Sender = Callable[[Any, str], str]


class Withheld(Exception):
    """The settings say not to send this. It is recorded, and never sent later."""


class Unsent(Struct, frozen=True):
    effect: Effect
    at: float
    reason: str


UNSENT = GlobalTable("unsent", Unsent)  # by destination: the last effect that was withheld


class Wanted(Event, frozen=True, kw_only=True, tag="Wanted"):
    """The desired state of one destination. It replaces any lower version that is not yet delivered."""

    topic = Topic.EFFECTS

    effect: Effect
    version: int

    @property
    def partition_key(self) -> str:
        return self.effect.destination


class Attempt(Message, frozen=True, kw_only=True):
    """Tells the dispatcher to deliver now. Hosts hand it over only once the intent is durable."""

    wanted: Wanted
    memo: str = ""  # what the last delivery asked to remember, such as the comment's id
    number: int = 0  # with the version, it tells a new try from a reminder of the last one

    @property
    def only_once(self) -> bool:
        return isinstance(self.wanted.effect, Dispatch)


class Attempted(Event, frozen=True, kw_only=True, tag="Attempted"):
    topic = Topic.EFFECTS

    destination: str
    version: int
    outcome: Literal["delivered", "retry", "refused", "withheld"]
    detail: str = ""
    retry_after: float | None = None
    memo: str = ""
    number: int = 0  # the Attempt's

    @property
    def partition_key(self) -> str:
        return self.destination
