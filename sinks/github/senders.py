"""The dispatcher's senders for GitHub."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from firstfault.core.errors import Refused
from firstfault.core.events.effects import (
    CheckRun,
    Comment,
    CommitStatus,
    Rerun,
    ReviewRequest,
    Sender,
    Withheld,
)
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.text.decoding import shorten
from firstfault.core.text.public import for_the_public
from firstfault.sinks.github.check_runs import send_check_run
from firstfault.sinks.github.comments import send_comment
from firstfault.sinks.github.reruns import send_rerun
from firstfault.transport.github.client import GitHubClient

MAX_DESCRIPTION = 140


def senders_through(client: GitHubClient, settings: GitHubSettings) -> dict[type, Sender]:
    def switched(on: bool, name: str, send: Callable[..., str]) -> Sender:
        if not on:
            return partial(_withhold, f"github.{name} is off")
        return partial(_withhold, "github.shadow is on") if settings.shadow else partial(send, client)

    return {
        Comment: switched(settings.comments, "comments", send_comment),
        CommitStatus: switched(settings.statuses, "statuses", _send_status),
        CheckRun: switched(settings.check_runs, "check_runs", send_check_run),
        ReviewRequest: switched(settings.review_requests, "review_requests", _request_reviews),
        Rerun: switched(settings.reruns, "reruns", send_rerun),
    }


def _withhold(reason: str, effect: object, memo: str) -> str:
    raise Withheld(reason)


def _send_status(client: GitHubClient, status: CommitStatus, memo: str) -> str:
    """A repeat is harmless: GitHub shows only the newest status of a context."""
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", status.sha):
        raise Refused(f"{status.sha[:80]!r} is not a commit's SHA")
    # GitHub turns down a description with four-byte characters, such as emoji.
    description = re.sub("[\U00010000-\U0010ffff]", "\ufffd", for_the_public(status.description))
    body = {
        "state": status.state,
        "context": status.context,
        "description": shorten(description, MAX_DESCRIPTION),
    }
    client.write("POST", status.repo, f"statuses/{status.sha}", body | {"target_url": status.url or None})
    return ""


def _request_reviews(client: GitHubClient, request: ReviewRequest, memo: str) -> str:
    """One name that cannot review, such as the author's, fails the whole call. Then each is asked alone."""
    names = list(dict.fromkeys(name.removeprefix("@") for name in request.reviewers))
    if names and (refusal := _ask(client, request, names)):
        alone = [_ask(client, request, [name]) for name in names] if len(names) > 1 else [refusal]
        if all(alone):
            raise refusal
    return ""


def _ask(client: GitHubClient, request: ReviewRequest, names: Sequence[str]) -> Refused | None:
    body = {
        "reviewers": [name for name in names if "/" not in name],
        "team_reviewers": [name.partition("/")[2] for name in names if "/" in name],
    }
    try:
        client.write("POST", request.repo, f"pulls/{request.pr}/requested_reviewers", body)
    except Refused as error:
        if error.status != 422:
            raise
        return error
    return None
