"""POST /api/v1/pull-requests: an administrator reports what happened on a pull request."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Annotated, Any, get_args

from anyio import to_thread
from litestar.params import JSONBody
from msgspec import Meta, Struct

from firstfault.core.answers.status import Accepted
from firstfault.core.bounds import size_of
from firstfault.core.diffs import HUNK_HEADER, hunks_of
from firstfault.core.errors import InputError
from firstfault.core.events.pull_requests import (
    PullRequestChanged,
    PullRequestCommented,
    PullRequestDiff,
    PullRequestEvent,
    PullRequestReviewed,
    PullRequestState,
    ReviewState,
    commands_in,
)
from firstfault.core.identity import DEFAULT_HOST, Repo
from firstfault.core.processing import Publisher
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.auth.access import Access, CallerRequest

MAX_EVENTS = 1_000
MAX_PATHS_BYTES = 512 * 1024
# An account from the future would outrank every true one until then.
MAX_CLOCK_SKEW = 300.0

Name = Annotated[str, Meta(min_length=1, max_length=255)]
Sha = Annotated[str, Meta(pattern=r"\A([0-9a-fA-F]{40}|[0-9a-fA-F]{64})\Z")]


class _Item(Struct, kw_only=True, forbid_unknown_fields=True):
    at: Annotated[datetime, Meta(tz=True)]


class ReportedChange(_Item, kw_only=True, tag="pull_request"):
    state: PullRequestState
    author: Name
    head: Sha
    base: Name
    draft: bool = False
    paths: tuple[str, ...] | None = None
    patches: dict[Annotated[str, Meta(min_length=1, max_length=4096)], str | None] = {}  # by path


class ReportedReview(_Item, kw_only=True, tag="review"):
    id: Name | int
    reviewer: Name
    state: Name  # GitHub's API writes it in upper case, and its webhooks in lower
    sha: Sha | None = None


class ReportedComment(_Item, kw_only=True, tag="comment"):
    id: Name | int
    author: Name
    body: str
    insider: bool = False


class ReportedPullRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    repo: Annotated[str, Meta(pattern=r"\A[^/\s:]+(/[^/\s:]+)+\Z", max_length=255)]
    host: Name = DEFAULT_HOST
    pr: Annotated[int, Meta(ge=1, lt=2**31)]
    events: Annotated[list[ReportedChange | ReportedReview | ReportedComment], Meta(max_length=MAX_EVENTS)]


def pull_request_routes(
    publisher: Publisher, access: Access, clock: Callable[[], float] = time.time
) -> Routes:
    @api_route("POST", "/api/v1/pull-requests", access.guard)
    async def report_pull_request(request: CallerRequest, data: JSONBody[ReportedPullRequest]) -> Accepted:
        repo = Repo(data.repo, data.host)
        request.user.require(repo, "admin")
        await to_thread.run_sync(lambda: publisher.publish(list(_events(data, repo, clock()))))
        return Accepted(len(data.events))

    return [report_pull_request]


def _events(report: ReportedPullRequest, repo: Repo, now: float) -> Iterator[PullRequestEvent]:
    for item in report.events:
        event = _event(item, repo, report.pr, now)
        if isinstance(item, ReportedChange) and item.patches:
            patches = {path: patch for path, patch in item.patches.items() if patch}
            if wrong := [path for path, patch in patches.items() if not HUNK_HEADER.search(patch)]:
                raise InputError(f"the patch of {wrong[0]!r} has no line like `@@ -1,2 +1,3 @@`")
            head, hunks = item.head.lower(), hunks_of(patches.items())
            yield PullRequestDiff(at=event.at, repo=repo, pr=event.pr, head=head, base=item.base, hunks=hunks)
        yield event


def _event(
    item: ReportedChange | ReportedReview | ReportedComment, repo: Repo, pr: int, now: float
) -> PullRequestEvent:
    if item.at.timestamp() > now + MAX_CLOCK_SKEW:
        raise InputError(f"the time {item.at.isoformat()} is in the future")
    common: dict[str, Any] = {"at": item.at.timestamp(), "repo": repo, "pr": pr}
    if isinstance(item, ReportedComment):
        return PullRequestCommented(
            **common,
            id=str(item.id),
            author=item.author,
            commands=commands_in(item.body),
            insider=item.insider,
        )
    if isinstance(item, ReportedReview):
        state, sha = _review_state(item.state), (item.sha or "").lower()
        return PullRequestReviewed(**common, id=str(item.id), reviewer=item.reviewer, state=state, sha=sha)
    fits = size_of(item.paths) <= MAX_PATHS_BYTES
    return PullRequestChanged(
        **common,
        state=item.state,
        author=item.author,
        head=item.head.lower(),
        base=item.base,
        draft=item.draft,
        paths=item.paths if fits else None,
    )


def _review_state(text: str) -> ReviewState:
    states: tuple[ReviewState, ...] = get_args(ReviewState)
    for state in states:
        if state == text.lower():
            return state
    raise InputError(f"a review's state is one of {', '.join(states)}, not {text!r}")
