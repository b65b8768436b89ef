"""When to poll which repositories. Every worker asks for every round, and the outbox has it done once."""

import logging
import threading
import time
from collections.abc import Callable

from msgspec import Struct

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import Wanted
from firstfault.core.events.github import Poll
from firstfault.core.global_tables import GlobalTable, GlobalTables, TableUpdate
from firstfault.core.identity import Repo
from firstfault.core.processing import Host
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.times import DAY

QUIET_FOR = 14 * DAY  # a repository whose webhook is silent for longer is no longer polled

log = logging.getLogger(__name__)


class Heard(Struct, frozen=True):
    repo: Repo
    at: float


HEARD = GlobalTable("github-repos", Heard)


def heard_from(repo: Repo, now: float) -> TableUpdate:
    return HEARD.update(repo.key, Heard(repo, now), version=int(now), at=now)


def due_polls(settings: GitHubSettings, tables: GlobalTables, now: float) -> list[Wanted]:
    repos = [settings.repo(name) for name in settings.repos] or [
        heard.repo for _, heard in HEARD.scan(tables) if now < heard.at + QUIET_FOR
    ]
    # The round's start, so that rounds still rise after the interval is changed.
    start = round(now // settings.seconds_between_polls * settings.seconds_between_polls * 1000)
    return [Wanted(at=now, effect=Poll(repo=repo, heard_at=now), version=start) for repo in repos]


def keep_polling(
    host: Host, settings: GitHubSettings, stop: threading.Event, clock: Callable[[], float] = time.time
) -> None:
    while True:
        try:
            host.publish(due_polls(settings, host.tables, clock()))
        except (Unavailable, Refused) as error:
            log.warning("this round of polls is skipped: %s", error)
        if stop.wait(settings.seconds_between_polls):
            return
