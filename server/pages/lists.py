"""What the pages with lists share."""

from collections.abc import Sequence

from firstfault.core.identity import Repo, short_hash
from firstfault.server.pages.visit import Visit
from firstfault.sinks.clickhouse import browsing
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore


def readable_repos(visit: Visit, store: ReadOnlyStore) -> list[Repo]:
    """The last active first."""
    return [repo for repo in browsing.repositories(store) if visit.may(repo)]


def list_version(visit: Visit, store: ReadOnlyStore, repos: Sequence[Repo]) -> str:
    """It changes with any job of theirs, and each minute, since a list says how long ago things were."""
    return short_hash(browsing.revision(store, repos), visit.now // 60)
