"""The route behind `firstfault search`, and the checks that the page shares with it."""

import threading
import time
from typing import Annotated

from litestar.params import FromQuery, QueryParameter

from firstfault.core.answers.runs import Found
from firstfault.core.errors import InputError, Unavailable
from firstfault.core.identity import Repo
from firstfault.core.times import start_of
from firstfault.server.api.parameters import PermittedRepo, Text
from firstfault.server.api.routing import Routes, reading
from firstfault.server.auth.access import Access
from firstfault.sinks.clickhouse.search import MAX_SECONDS, search_logs
from firstfault.sinks.clickhouse.store import Store

MAX_TEXT = 1_000
DEFAULT_LIMIT = 20
MAX_LIMIT = 200
AT_ONCE = 2  # a search can keep every core busy, and the embedded store shares them with the pipeline

Limit = Annotated[int, QueryParameter(ge=1, le=MAX_LIMIT, description=f"from 1 to {MAX_LIMIT}")]

_running = threading.BoundedSemaphore(AT_ONCE)


def search_routes(store: Store, access: Access) -> Routes:
    @reading(access, "/api/v1/search")
    def search(
        repo: PermittedRepo,
        text: FromQuery[str] = "",
        ignore_case: Annotated[bool, QueryParameter(description="true or false")] = False,
        since: Text = "",
        limit: Limit = DEFAULT_LIMIT,
    ) -> Found:
        """Find `text`, which must be given, in the stored logs. `since` is an age such as 7d, or a time."""
        return checked_search(store, repo, text, ignore_case, since, limit)

    return [search]


def checked_search(
    store: Store, repo: Repo, text: str, ignore_case: bool, since: str, limit: int, before: int | None = None
) -> Found:
    if not text.strip() or len(text) > MAX_TEXT or "\n" in text:
        raise InputError(f"the text must be part of one line, of 1 to {MAX_TEXT} characters")
    start = start_of(since, time.time(), "since") if since else 0.0
    if not _running.acquire(blocking=False):
        raise Unavailable(f"{AT_ONCE} searches are running already; try again soon", MAX_SECONDS)
    try:
        return search_logs(
            store, repo, text, ignore_case=ignore_case, since=start, limit=limit, before=before
        )
    finally:
        _running.release()
