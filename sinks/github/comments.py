"""Keeps exactly one comment of ours on a pull request.

GitHub has no idempotency key and no lock. So every delivery lists the comments before it writes, and
again after it creates one. Should two exist all the same, every worker keeps the oldest and deletes the rest.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import MARKER, Comment
from firstfault.transport.github.client import GitHubClient, IssueComment, decode

T = TypeVar("T")

MAX_BODY = 65_536


def send_comment(client: GitHubClient, comment: Comment, memo: str) -> str:
    """The memo is the comment's id, or empty while there is none."""
    bodies = [body for text in comment.bodies if len(body := f"{MARKER}\n{text}") <= MAX_BODY]
    if not bodies:
        raise Refused(f"the comment has no text within GitHub's {MAX_BODY:,} characters")
    # A listing can lag behind a write, so a comment that we know of is tried even when it is not listed.
    ours = _find(client, comment) or ([IssueComment(int(memo))] if memo.isdecimal() else [])
    kept = _keep_one(client, comment, ours, bodies)
    if kept or not comment.create:
        return kept
    body, created = _first_accepted(partial(_create, client, comment), bodies)
    by_id = {posted.id: posted for posted in created + _find(client, comment)}
    ours = _in_order(client, comment, by_id.values())
    if kept := _keep_one(client, comment, ours, bodies[bodies.index(body) :]):
        return kept
    raise Unavailable("the comment was deleted while it was being written")


def _find(client: GitHubClient, comment: Comment) -> list[IssueComment]:
    login = client.login(comment.repo)
    listed = client.items(comment.repo, f"issues/{comment.pr}/comments", IssueComment)
    return _in_order(client, comment, (posted for posted in listed if posted.is_ours(login)))


def _in_order(client: GitHubClient, comment: Comment, ours: Iterable[IssueComment]) -> list[IssueComment]:
    """Oldest first, but the Action's last: beside one of our own, it may be one that we cannot edit."""
    login = client.login(comment.repo)
    return sorted(ours, key=lambda posted: (not posted.is_by(login), posted.id))


def _create(client: GitHubClient, comment: Comment, body: str) -> list[IssueComment]:
    """Return the new comment, or nothing if another worker made one while we waited to write."""

    def needed() -> bool:
        return not any(posted.is_by(client.login(comment.repo)) for posted in _find(client, comment))

    answer = client.write("POST", comment.repo, f"issues/{comment.pr}/comments", {"body": body}, needed)
    return [] if answer is None else [decode(answer, IssueComment)]


def _keep_one(
    client: GitHubClient, comment: Comment, ours: Sequence[IssueComment], bodies: Sequence[str]
) -> str:
    """Update the first that still exists, and delete the rest. Return its id, or nothing."""
    for position, posted in enumerate(ours):
        _, exists = _first_accepted(partial(_edit, client, comment, posted), bodies)
        if exists:
            for duplicate in ours[position + 1 :]:
                _change(client, "DELETE", comment, duplicate)
            return str(posted.id)
    return ""


def _edit(client: GitHubClient, comment: Comment, posted: IssueComment, body: str) -> bool:
    unchanged = body.strip() == (posted.body or "").strip()
    return unchanged or _change(client, "PATCH", comment, posted, {"body": body})


def _change(
    client: GitHubClient, method: str, comment: Comment, posted: IssueComment, body: object = None
) -> bool:
    """Return whether the comment was still there to be changed."""
    try:
        client.write(method, comment.repo, f"issues/comments/{posted.id}", body)
    except Refused as error:
        # It may be the Action's or, where only the memo names it, that of an earlier token's account.
        if error.status == 404 or (error.status == 403 and not posted.is_by(client.login(comment.repo))):
            return False
        raise
    return True


def _first_accepted(write: Callable[[str], T], bodies: Sequence[str]) -> tuple[str, T]:
    for body in bodies[:-1]:
        try:
            return body, write(body)
        except Refused as error:
            if error.status not in (413, 422):
                raise
    return bodies[-1], write(bodies[-1])
