"""Reads a pull request whole, and says what is new since the last reading."""

from collections.abc import Callable, Iterator, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.diffs import hunks_of
from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import MARKER
from firstfault.core.events.github import ReadPull
from firstfault.core.events.pull_requests import (
    PullRequestChanged,
    PullRequestCommented,
    PullRequestDiff,
    PullRequestEvent,
    PullRequestReviewed,
    ReviewState,
    TeamsRead,
    commands_in,
)
from firstfault.core.identity import Repo, short_hash
from firstfault.core.processing import Publisher
from firstfault.core.settings.gate import GateSettings
from firstfault.producers.files.logs.github_jobs import seconds
from firstfault.producers.github.optional import optional
from firstfault.producers.github.runs import Branch
from firstfault.producers.github.teams import read_teams
from firstfault.transport.github.client import GONE, GitHubClient, IssueComment, User

MAX_PATH_BYTES = 512 * 1024  # of all of a pull request's paths
# GitHub's times are whole seconds, and two changes within one must still be in order.
_INSTANT = 0.001

_REVIEW_STATES: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "COMMENTED": "commented",
    "DISMISSED": "dismissed",
}
_EDITOR = "query($id:ID!){node(id:$id){...on IssueComment{editor{login}}}}"


class PullMemo(Struct):
    """The fetch task's memo: a stored format."""

    pull: str = ""
    pull_at: float = 0.0
    reviews: dict[int, str] = {}  # their states
    commands: dict[int, tuple[float, str]] = {}  # by comment: its time, and a digest


class _Pull(Struct):
    state: str
    head: Branch
    base: Branch
    updated_at: str
    user: User | None = None
    draft: bool = False
    merged_at: str | None = None
    changed_files: int = 0


class _File(Struct):
    filename: str
    previous_filename: str | None = None
    patch: str | None = None  # none for a binary file, a bare rename, or too large a change


class _Review(Struct):
    id: int
    state: str
    user: User | None = None
    commit_id: str | None = None
    submitted_at: str | None = None


class _Comment(IssueComment, kw_only=True):
    created_at: str
    updated_at: str
    node_id: str = ""


class _Edited(Struct):
    editor: User | None = None


class _Node(Struct):
    node: _Edited | None = None


class _Permission(Struct):
    permission: str


def read_pull(
    client: GitHubClient,
    publisher: Publisher,
    clock: Callable[[], float],
    gates: Mapping[str, GateSettings],
    task: ReadPull,
    memo: str,
) -> str:
    seen = msgspec.json.decode(memo, type=PullMemo) if memo else PullMemo()
    news, failure = pull_news(client, task.repo, task.pr, seen), None
    if (gate := gates.get(task.repo.key)) and gate.teams:
        members, failure = read_teams(client, task.repo, gate.teams)
        news.insert(0, TeamsRead(at=clock(), repo=task.repo, pr=task.pr, members=members))
    publisher.publish(news)
    if failure:  # only now, since the news may be what closes the gate
        raise failure
    return msgspec.json.encode(seen).decode()


def pull_news(client: GitHubClient, repo: Repo, pr: int, seen: PullMemo) -> list[PullRequestEvent]:
    """Return what `seen` lacks, oldest first, and add it there."""
    pull = client.get(repo, f"pulls/{pr}", _Pull)
    news = [
        *_change(client, repo, pr, pull, seen),
        *_reviews(client, repo, pr, seen),
        *_commands(client, repo, pr, pull, seen),
    ]
    return sorted(news, key=lambda event: event.at)


def change_news(
    client: GitHubClient, repo: Repo, pr: int, seen: PullMemo
) -> Iterator[PullRequestDiff | PullRequestChanged]:
    """As `pull_news`, without reviews and commands."""
    return _change(client, repo, pr, client.get(repo, f"pulls/{pr}", _Pull), seen)


def _change(
    client: GitHubClient, repo: Repo, pr: int, pull: _Pull, seen: PullMemo
) -> Iterator[PullRequestDiff | PullRequestChanged]:
    at = seconds(pull.merged_at or pull.updated_at) or 0.0
    change = PullRequestChanged(
        at=0.0,
        repo=repo,
        pr=pr,
        state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
        author=pull.user.login if pull.user else "",
        head=pull.head.sha.lower(),
        base=pull.base.ref,
        draft=pull.draft,
    )
    digest = short_hash(change.precedence, pull.changed_files)
    if digest == seen.pull or (at < int(seen.pull_at) and not pull.merged_at):
        return
    files = _files(client, repo, pr, pull)
    seen.pull, seen.pull_at = digest, max(at, seen.pull_at + _INSTANT)
    if change.state == "open" and (hunks := hunks_of((f.filename, f.patch) for f in files or () if f.patch)):
        yield PullRequestDiff(
            at=seen.pull_at, repo=repo, pr=pr, head=change.head, base=change.base, hunks=hunks
        )
    yield replace(change, at=seen.pull_at, paths=None if files is None else _paths(files, pull))


def _files(client: GitHubClient, repo: Repo, pr: int, pull: _Pull) -> list[_File] | None:
    """GitHub lists at most 3,000 files, and turns down a diff that is too large to work out."""
    files = None
    with optional(f"the changed files of pull request {pr}"):
        files = list(client.items(repo, f"pulls/{pr}/files", _File))
    if files is None:
        return None
    if client.get(repo, f"pulls/{pr}", _Pull).head.sha != pull.head.sha:
        raise Unavailable("the pull request was pushed to while its files were listed")
    return files


def _paths(files: list[_File], pull: _Pull) -> tuple[str, ...] | None:
    names = (name for file in files for name in (file.filename, file.previous_filename) if name)
    paths = tuple(dict.fromkeys(names))
    whole = len(files) >= pull.changed_files and len("".join(paths).encode()) <= MAX_PATH_BYTES
    return paths if whole else None


def _reviews(client: GitHubClient, repo: Repo, pr: int, seen: PullMemo) -> Iterator[PullRequestReviewed]:
    for review in client.items(repo, f"pulls/{pr}/reviews", _Review):
        state = _REVIEW_STATES.get(review.state.upper())
        if state and review.user and seen.reviews.get(review.id) != state:
            seen.reviews[review.id] = state
            yield PullRequestReviewed(
                at=seconds(review.submitted_at) or 0.0,
                repo=repo,
                pr=pr,
                id=str(review.id),
                reviewer=review.user.login,
                state=state,
                sha=review.commit_id or "",
            )


def _commands(
    client: GitHubClient, repo: Repo, pr: int, pull: _Pull, seen: PullMemo
) -> Iterator[PullRequestCommented]:
    comments = {comment.id: comment for comment in client.items(repo, f"issues/{pr}/comments", _Comment)}
    for number, comment in comments.items():
        commands = commands_of(comment.body)
        last_at, digest = seen.commands.get(number, (0.0, short_hash(())))
        if short_hash(commands) != digest:
            at = max(seconds(comment.updated_at) or 0.0, last_at + _INSTANT)
            author = _writer(client, repo, comment)
            commands = commands if author else ()  # so the next reading asks again
            seen.commands[number] = (at, short_hash(commands))
            yield PullRequestCommented(
                at=at,
                repo=repo,
                pr=pr,
                id=str(number),
                author=author,
                commands=commands,
                insider=bool(commands) and _is_insider(client, repo, pull, author),
            )
    for number in sorted(seen.commands.keys() - comments.keys()):
        if _is_deleted(client, repo, number):  # and not just missed between two pages
            at = max(seconds(pull.updated_at) or 0.0, seen.commands.pop(number)[0] + _INSTANT)
            yield PullRequestCommented(at=at, repo=repo, pr=pr, id=str(number), author="")


def commands_of(body: str | None) -> tuple[str, ...]:
    """Our own comment quotes logs and explains the commands, so it commands nothing."""
    return () if body is None or body.startswith(MARKER) else commands_in(body)


def _writer(client: GitHubClient, repo: Repo, comment: _Comment) -> str:
    """Anybody with write access can put words in another's comment. Only GraphQL tells who did."""
    if comment.updated_at == comment.created_at:
        return comment.user.login if comment.user else ""
    with optional(f"the editor of comment {comment.id}"):
        answer = client.graphql(repo, _EDITOR, {"id": comment.node_id}, _Node)
        if not answer:
            raise Unavailable(f"GitHub did not say who edited comment {comment.id}")
        if answer.node and (writer := answer.node.editor or comment.user):
            return writer.login
    return ""


def _is_insider(client: GitHubClient, repo: Repo, pull: _Pull, login: str) -> bool:
    """A comment's `author_association` will not do: it hides private members, and counts mere readers."""
    if not login:
        return False
    if pull.user and pull.user.login == login:
        return True
    with optional(f"the role of {login}"):
        role = client.get(repo, f"collaborators/{login}/permission", _Permission)
        return role.permission in ("admin", "write")
    return False


def _is_deleted(client: GitHubClient, repo: Repo, number: int) -> bool:
    try:
        client.get(repo, f"issues/comments/{number}", _Comment)
    except Refused as error:
        return error.status in GONE
    return False
