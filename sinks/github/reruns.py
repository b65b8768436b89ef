"""Reruns a run's failed jobs once. GitHub has no idempotency key, so the run's attempt stands in for one."""

from msgspec import Struct

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import Rerun
from firstfault.transport.github.client import GitHubClient


class _Progress(Struct):
    run_attempt: int = 1


def send_rerun(client: GitHubClient, rerun: Rerun, memo: str) -> str:
    if not rerun.run_id.isdecimal():
        raise Refused(f"{rerun.run_id[:80]!r} is not the id of a GitHub run")
    path = f"actions/runs/{rerun.run_id}"

    def needed() -> bool:
        return client.get(rerun.repo, path, _Progress).run_attempt == rerun.attempt

    try:
        if needed():
            client.write("POST", rerun.repo, f"{path}/rerun-failed-jobs", {}, needed)
    except Refused as error:
        # Other 403s are final: a missing permission, or a run that is too old.
        if error.status == 403 and "already running" in str(error):
            raise Unavailable(str(error), 10.0) from error
        raise
    return ""
