"""Starts a probe. GitHub has no idempotency key, so the outbox hands each dispatch over only once."""

import time
from collections.abc import Callable

from firstfault.core.errors import Refused
from firstfault.core.events.bisection import BisectionReply, Dispatch
from firstfault.core.events.effects import Sender, Withheld
from firstfault.core.processing import Publisher
from firstfault.core.settings.github import GitHubSettings
from firstfault.transport.github.client import GitHubClient


def dispatch_sender(
    client: GitHubClient,
    settings: GitHubSettings,
    publisher: Publisher,
    clock: Callable[[], float] = time.time,
) -> Sender:
    def send(probe: Dispatch, memo: str) -> str:
        # The ref must be a branch or a tag, so the commit is an input.
        body = {"ref": probe.branch, "inputs": {"commit": probe.commit, "job": probe.job, "probe": probe.id}}
        try:
            if settings.shadow:
                raise Withheld("github.shadow is on")
            client.write("POST", probe.repo, f"actions/workflows/{probe.workflow}/dispatches", body)
        except (Refused, Withheld) as error:
            publisher.publish([BisectionReply(at=clock(), repo=probe.repo, id=probe.id, refusal=str(error))])
            raise
        return ""

    return send
