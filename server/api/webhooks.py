"""POST /webhooks/github. A delivery is answered once its fetch tasks are durable, and before any is done."""

import hmac
import time
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar
from urllib.parse import parse_qs

import msgspec
from anyio import CapacityLimiter, move_on_after, to_thread
from litestar.params import HeaderParameter
from msgspec import Meta, Struct, field

from firstfault.core.answers.status import Accepted
from firstfault.core.errors import InputError, Unavailable
from firstfault.core.identity import Repo
from firstfault.core.messages import Event
from firstfault.core.processing import Publisher
from firstfault.core.settings.github import GitHubSettings
from firstfault.producers.files.logs.github_jobs import GitHubJob
from firstfault.producers.github.fetch_tasks import want_job, want_pull, want_run
from firstfault.producers.github.pulls import commands_of
from firstfault.producers.github.queues import group_on
from firstfault.producers.github.repositories import GitHubRepository, default_branch_updates
from firstfault.producers.github.runs import GitHubRun
from firstfault.producers.github.schedule import heard_from
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.errors import HttpError
from firstfault.server.requests import AnyRequest

T = TypeVar("T")

PATH = "/webhooks/github"
ANSWER_WITHIN = 8.0  # GitHub hangs up after 10 s
_THREADS = 16
EVENTS = ("workflow_job", "workflow_run", "pull_request", "pull_request_review", "issue_comment")
QUEUE_EVENT = "merge_group"  # needed only with a merge queue


class _Issue(Struct):
    number: Annotated[int, Meta(ge=1, lt=2**31)]
    pull_request: object = None


class _Comment(Struct):
    body: str | None = None


class _Before(Struct):
    text: str | None = field(default=None, name="from")


class _Changes(Struct):
    body: _Before = field(default_factory=_Before)


class _Group(Struct):
    head_ref: str
    head_sha: str
    base_sha: str | None = None


class _Payload(Struct):
    repository: GitHubRepository
    action: str = ""
    workflow_job: GitHubJob | None = None
    workflow_run: GitHubRun | None = None
    pull_request: _Issue | None = None
    merge_group: _Group | None = None
    issue: _Issue | None = None
    comment: _Comment | None = None
    changes: _Changes | None = None


def webhook_routes(
    publisher: Publisher, settings: GitHubSettings, secret: str, clock: Callable[[], float] = time.time
) -> Routes:
    threads = CapacityLimiter(_THREADS)
    noted: dict[str, tuple[int, str]] = {}  # by repository: in which hour, and with which default branch

    def store(event: str, body: bytes, signature: str) -> int:
        _check_signature(secret, body, signature)
        if event not in (*EVENTS, QUEUE_EVENT):
            return 0
        payload, now = _decode(event, body), clock()
        if not settings.follows(payload.repository.full_name):
            return 0
        repo = settings.repo(payload.repository.full_name)
        note = int(now // 3600), payload.repository.default_branch
        fetch_tasks = _fetch_tasks(event, payload, repo, now)
        updates = [heard_from(repo, now), *default_branch_updates(repo, payload.repository, now)]
        publisher.publish(fetch_tasks if noted.get(repo.key) == note else [*updates, *fetch_tasks])
        noted[repo.key] = note
        return len(fetch_tasks)

    @api_route("POST", PATH, None, raw_body="application/json")
    async def take_webhook(
        request: AnyRequest,
        event: Annotated[str, HeaderParameter(name="X-GitHub-Event")] = "",
        signature: Annotated[str, HeaderParameter(name="X-Hub-Signature-256")] = "",
    ) -> Accepted:
        if not signature:
            raise HttpError(401, "the delivery is not signed; give the webhook its secret")
        with move_on_after(ANSWER_WITHIN):
            accepted = await to_thread.run_sync(
                store, event, await request.body(), signature, limiter=threads, abandon_on_cancel=True
            )
            return Accepted(accepted)
        raise Unavailable(f"the delivery could not be stored within {ANSWER_WITHIN:g} seconds")

    return [take_webhook]


def _check_signature(secret: str, body: bytes, signature: str) -> None:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    if not hmac.compare_digest(expected.encode(), signature.encode()):
        raise HttpError(401, "the signature is wrong; the webhook's secret is not this server's")


def _decode(event: str, body: bytes) -> _Payload:
    try:
        # A form is what GitHub offers first when a webhook is added.
        content = parse_qs(body.decode()).get("payload", [""])[0] if body.startswith(b"payload=") else body
        return msgspec.json.decode(content, type=_Payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the body is not GitHub's {event} payload: {error}") from error


def _fetch_tasks(event: str, payload: _Payload, repo: Repo, now: float) -> Sequence[Event]:
    """News of a pull request only says where to look, so its order cannot matter."""
    if event == "workflow_job":
        return want_job(repo, _required(payload.workflow_job, "workflow_job"), now)
    if event == "workflow_run":
        run = _required(payload.workflow_run, "workflow_run")
        return [want_run(repo, run.id, run.run_attempt, True, now)] if payload.action == "completed" else []
    if event == QUEUE_EVENT:
        group = _required(payload.merge_group, "merge_group")
        return group_on(
            repo, group.head_ref, group.head_sha, now, group.base_sha, payload.action == "destroyed"
        )
    if event == "issue_comment":
        issue, comment = _required(payload.issue, "issue"), _required(payload.comment, "comment")
        before_edit = payload.changes.body.text if payload.changes else None
        commands = commands_of(comment.body) or commands_of(before_edit)
        return [want_pull(repo, issue.number, now)] if commands and issue.pull_request is not None else []
    return [want_pull(repo, _required(payload.pull_request, "pull_request").number, now)]


def _required(value: T | None, name: str) -> T:
    if value is None:
        raise InputError(f"the payload has no {name}")
    return value
