"""POST /api/v1/job-tokens: a runner's hook asks for a token for the job that GitHub says it is running."""

import hmac
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from litestar.params import JSONBody
from msgspec import Meta, Struct

from firstfault.core.answers.status import JobToken
from firstfault.core.identity import Job
from firstfault.core.settings.github import GitHubSettings
from firstfault.producers.github import runs
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.auth.access import Connection
from firstfault.server.auth.job_tokens import JobTokens
from firstfault.server.errors import HttpError
from firstfault.transport.github.client import GitHubClient

PATH = "/api/v1/job-tokens"
_THREADS = 16


class JobTokenRequest(Struct):
    repo: str
    run: Annotated[int, Meta(ge=1)]
    attempt: Annotated[int, Meta(ge=1)]
    runner: Annotated[str, Meta(min_length=1)]


def job_token_routes(
    client: GitHubClient, settings: GitHubSettings, secret: str, tokens: JobTokens
) -> Routes:
    threads = CapacityLimiter(_THREADS)

    async def check_secret(request: Connection) -> None:
        offered = request.headers.get("authorization", "").encode()
        if not hmac.compare_digest(offered, f"Bearer {secret}".encode()):
            raise HttpError(
                401, "FIRSTFAULT_HOOK_SECRET is not this server's", {"WWW-Authenticate": "Bearer"}
            )

    @api_route("POST", PATH, check_secret)
    async def issue_job_token(data: JSONBody[JobTokenRequest]) -> JobToken:
        """The Bearer token is the secret that `github.hook_secret_env` names."""
        if not settings.follows(data.repo):
            raise HttpError(403, f"github.repos does not name {data.repo!r}")
        job = await to_thread.run_sync(_running_job, client, settings, data, limiter=threads)
        return JobToken(tokens.issue(job), job.id)

    return [issue_job_token]


def _running_job(client: GitHubClient, settings: GitHubSettings, asked: JobTokenRequest) -> Job:
    repo = settings.repo(asked.repo)
    listed = runs.list_jobs(client, repo, asked.run, asked.attempt)
    running = [job for job in listed if job.status == "in_progress" and job.runner_name == asked.runner]
    if len(running) != 1:
        raise HttpError(409, f"GitHub shows {len(running)} jobs of this run on the runner {asked.runner!r}")
    found = runs.read_run(client, repo, asked.run, asked.attempt)
    return running[0].job(runs.describe(client, repo, found).run)
