"""Assembles what `serve` does with GitHub: its routes, its senders and fetch tasks, and the polls."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from firstfault.core.events.bisection import Dispatch, FindProbe, ReadCulprit, ReadRange
from firstfault.core.events.effects import Sender
from firstfault.core.events.github import Poll, ReadGroup, ReadJob, ReadPull, ReadRun
from firstfault.core.processing import Host, Publisher
from firstfault.core.roles import Role
from firstfault.core.settings.gate import gates_by_repo
from firstfault.core.settings.root import Settings
from firstfault.core.settings.section import secret
from firstfault.producers.github.actions import Actions
from firstfault.producers.github.bisection import BisectionReads
from firstfault.producers.github.poller import Poller
from firstfault.producers.github.pulls import read_pull
from firstfault.producers.github.queues import read_group
from firstfault.producers.github.schedule import keep_polling
from firstfault.server.api.job_tokens import job_token_routes
from firstfault.server.api.routing import Routes
from firstfault.server.api.webhooks import webhook_routes
from firstfault.server.artifacts import job_reader
from firstfault.server.auth.job_tokens import JobTokens
from firstfault.sinks.github.dispatches import dispatch_sender
from firstfault.sinks.github.senders import senders_through
from firstfault.transport.github.client import GitHubClient
from firstfault.transport.github.connect import connect, own_secret
from firstfault.transport.threads import join_all, spawn

STOP_SECONDS = 5.0


class GitHubParts:
    """Each part is empty unless the settings and the roles call for it."""

    def __init__(self, whole: Settings, roles: Collection[Role], environ: Mapping[str, str]) -> None:
        """Raise `InputError` for a missing secret. Nothing is sent yet."""
        self._whole = whole
        self._settings = settings = whole.github
        self._client: GitHubClient | None = None
        self._webhook_secret = self._hook_secret = ""
        self._notifies = Role.NOTIFY in roles
        self.job_tokens: JobTokens | None = None
        if settings is None:
            return
        if Role.API in roles and settings.webhook_secret_env:
            self._webhook_secret = secret(environ, settings.webhook_secret_env, "github.webhook_secret_env")
        if Role.API in roles and settings.hook_secret_env:
            self._hook_secret = secret(environ, settings.hook_secret_env, "github.hook_secret_env")
            self.job_tokens = JobTokens(own_secret(settings, environ), settings.job_token_lifetime)
        if self._notifies or self.job_tokens:
            self._client = connect(settings, environ)

    def routes(self, publisher: Publisher) -> Routes:
        routes = []
        if self._settings and self._webhook_secret:
            routes += webhook_routes(publisher, self._settings, self._webhook_secret)
        if self._settings and self._client and self.job_tokens:
            routes += job_token_routes(self._client, self._settings, self._hook_secret, self.job_tokens)
        return routes

    def senders(self, publisher: Publisher) -> dict[type, Sender]:
        if not (self._settings and self._client):
            return {}
        fetch_tasks = fetch_senders(self._client, publisher, self._whole)
        dispatches = {Dispatch: dispatch_sender(self._client, self._settings, publisher)}
        return senders_through(self._client, self._settings) | dispatches | fetch_tasks

    @contextmanager
    def polling(self, host: Host) -> Iterator[None]:
        """Enter it once the host has started."""
        stop, threads = threading.Event(), []
        if self._settings and self._notifies and self._settings.seconds_between_polls:
            threads.append(spawn("polls", partial(keep_polling, host, self._settings, stop)))
        try:
            yield
        finally:
            stop.set()
            join_all(threads, STOP_SECONDS)


def fetch_senders(
    client: GitHubClient, publisher: Publisher, settings: Settings, clock: Callable[[], float] = time.time
) -> dict[type, Sender]:
    actions, gated = Actions(client, publisher, clock, job_reader(settings)), gates_by_repo(settings.gates)
    bisection = BisectionReads(client, publisher, clock)
    return {
        ReadJob: actions.read_job,
        ReadRun: actions.read_run,
        ReadPull: partial(read_pull, client, publisher, clock, gated),
        ReadGroup: partial(read_group, client, publisher, clock),
        ReadRange: bisection.read_range,
        FindProbe: bisection.find_probe,
        ReadCulprit: bisection.read_culprit,
        Poll: Poller(client, publisher, clock, gated).poll,
    }
