"""Finds the votes on our recent comments. GitHub has no webhook for them."""

from collections.abc import Iterator

from msgspec import Struct, field

from firstfault.core.events.github import Reactions, Thumb
from firstfault.core.identity import Repo, short_hash
from firstfault.core.times import DAY, utc_time
from firstfault.producers.files.logs.github_jobs import seconds
from firstfault.producers.github.optional import optional
from firstfault.transport.github.client import GitHubClient, IssueComment, User

RECENT = 3 * DAY  # since the comment was last edited
MAX_REMEMBERED = 2_000


class _Summary(Struct):
    up: int = field(default=0, name="+1")
    down: int = field(default=0, name="-1")


class _Comment(IssueComment, kw_only=True):
    issue_url: str
    reactions: _Summary = field(default_factory=_Summary)


class _Reaction(Struct):
    content: str
    created_at: str
    user: User | None = None


def changed_reactions(
    client: GitHubClient, repo: Repo, known: dict[int, str], now: float
) -> Iterator[Reactions]:
    """Yield the snapshots that differ from `known`, which holds a digest for each comment that has votes."""
    # From the start of a day, so that the address and its ETag last.
    since = utc_time((now - RECENT) // DAY * DAY)
    for comment in client.items(repo, "issues/comments", _Comment, {"since": since}):
        if not comment.is_ours(client.login(repo)):
            continue
        # Equal counts can hide a change of voters, so any thumb means a look. An unchanged list is free.
        thumbs = _thumbs(client, repo, comment.id) if comment.reactions.up or comment.reactions.down else ()
        digest = short_hash(thumbs) if thumbs else ""
        if thumbs is not None and digest != known.get(comment.id, ""):
            known[comment.id] = digest
            pr = int(comment.issue_url.rpartition("/")[2])
            yield Reactions(at=now, repo=repo, pr=pr, comment_id=comment.id, thumbs=thumbs)
    for oldest in sorted(known)[:-MAX_REMEMBERED]:
        del known[oldest]


def _thumbs(client: GitHubClient, repo: Repo, comment_id: int) -> tuple[Thumb, ...] | None:
    """Return None if they cannot be read."""
    with optional(f"the votes on comment {comment_id}"):
        return tuple(
            Thumb(found.user.login, "+1" if found.content == "+1" else "-1", seconds(found.created_at) or 0.0)
            for found in client.items(repo, f"issues/comments/{comment_id}/reactions", _Reaction)
            if found.content in ("+1", "-1") and found.user and not found.user.is_bot
        )
    return None
