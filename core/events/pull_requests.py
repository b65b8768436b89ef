"""What happens on a pull request. Only the code host or an administrator may be the source of these.

`at` is the host's own time for the change, never the time of delivery. Events may then arrive in any
order, and any number of times.
"""

import re
from typing import Literal

from firstfault.core.diffs import Hunk
from firstfault.core.messages import RepoEvent
from firstfault.core.text.regexes import lazy_regex

MAX_COMMANDS = 50  # in one comment
MAX_COMMAND_LENGTH = 300

PullRequestState = Literal["open", "closed", "merged"]
ReviewState = Literal["approved", "changes_requested", "commented", "dismissed"]

_COMMAND = lazy_regex(r" {0,3}/firstfault(?![\w./-])[:,：，]?(.*)", re.IGNORECASE | re.ASCII)
_HIDDEN = lazy_regex(r"<!--.*?(?:-->|\Z)|^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)", re.DOTALL | re.MULTILINE)


class PullRequestEvent(RepoEvent, frozen=True, kw_only=True):
    pr: int


class PullRequestChanged(PullRequestEvent, frozen=True, kw_only=True, tag="PullRequestChanged"):
    """The whole pull request, after it was opened, pushed to, retargeted, closed, reopened or merged."""

    state: PullRequestState
    author: str
    head: str  # the full SHA, in lower case
    base: str  # the branch
    draft: bool = False
    paths: tuple[str, ...] | None = None  # all that it changes, old names too; None: not known, or not all

    @property
    def precedence(self) -> tuple[bool, float, str, str, str, bool]:
        """Of two accounts the greater holds. A merge is for good, and the last fields only break ties."""
        return self.state == "merged", self.at, self.state, self.head, self.base, self.draft


class PullRequestDiff(PullRequestEvent, frozen=True, kw_only=True, tag="PullRequestDiff"):
    """It goes just before the `PullRequestChanged` of the same time. Any hunk may be missing."""

    head: str
    base: str
    hunks: tuple[Hunk, ...] = ()


class PullRequestReviewed(PullRequestEvent, frozen=True, kw_only=True, tag="PullRequestReviewed"):
    """`at` is when the review was submitted. A dismissal repeats the review's id."""

    id: str
    reviewer: str
    state: ReviewState
    sha: str = ""  # the commit that was reviewed


class PullRequestCommented(PullRequestEvent, frozen=True, kw_only=True, tag="PullRequestCommented"):
    """An edit repeats the comment's id at a later time. So does a deletion, with no commands."""

    id: str
    author: str  # of this text: after an edit, whoever edited it
    commands: tuple[str, ...] = ()  # from `commands_in`
    insider: bool = False  # the pull request's author, or somebody with write access

    def replaces(self, at: float, commands: tuple[str, ...]) -> bool:
        """Whether this is newer than a known text. Within one second, a deletion comes last."""
        return (self.at, not self.commands, self.commands) > (at, not commands, commands)


class TeamsRead(PullRequestEvent, frozen=True, kw_only=True, tag="TeamsRead"):
    """Who is in the gate's teams at `at`, by our clock. A team that could not be read is left out."""

    members: dict[str, tuple[str, ...]]  # by @org/team, and all in lower case


class GateOverridden(PullRequestEvent, frozen=True, kw_only=True, tag="GateOverridden"):
    """The record of an administrator opening the gate for one commit."""

    sha: str
    by: str
    reason: str


def commands_in(body: str) -> tuple[str, ...]:
    """Return what follows `/firstfault` on each line that starts with it. Quoted text commands nothing."""
    matches = map(_COMMAND.match, _HIDDEN.sub("", body).splitlines())
    return tuple(match[1].strip()[:MAX_COMMAND_LENGTH] for match in matches if match)[:MAX_COMMANDS]
