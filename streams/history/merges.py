"""Who merged what lately. It names suspects, and keeps reverted work from being excused by its own damage."""

from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.global_tables import GlobalTable, GlobalTables, TableUpdate
from firstfault.core.identity import Repo
from firstfault.core.processing import Context
from firstfault.core.times import DAY

MAX_PATHS = 30
MAX_HASHES = 64
MAX_EARLIER = 5
REVERTED_WITHIN = 2 * DAY


class Merge(Struct, frozen=True):
    pr: int
    author: str
    at: float
    paths: tuple[str, ...] = ()  # empty where they are not known, or too many to rule anything out
    hashes: tuple[int, ...] = ()  # the lowest of its paths' hashes, as a sample of however many


class _OldMerge(NamedTuple):
    pr: int
    at: float
    author: str
    paths: frozenset[int]


MERGES = GlobalTable("incident-merges", Merge)  # by repository and pull request
# 0.1.0 kept the hashes apart, with the lowest in the key. These rows are only read and removed.
OLD_MERGES = GlobalTable("landings", _OldMerge)


def merge_update(change: PullRequestChanged, context: Context) -> TableUpdate:
    paths = change.paths or ()
    listed, sample = paths if len(paths) <= MAX_PATHS else (), tuple(sorted(_hashes(paths))[:MAX_HASHES])
    merge = Merge(change.pr, change.author.lower()[:100], change.at, listed, sample)
    return MERGES.update(f"{change.repo.key}/{change.pr}", merge, version=context.version(), at=context.now)


def merge_removals(key: str, context: Context) -> list[TableUpdate]:
    version, now = context.version(), context.now
    old = OLD_MERGES.scan(context.tables, f"{key}/")
    return [
        MERGES.update(key, None, version=version, at=now),
        *(OLD_MERGES.update(old_key, None, version=version, at=now) for old_key, _ in old),
    ]


def merges_of(repo: Repo, tables: GlobalTables) -> list[Merge]:
    merges = {merge.pr: merge for _, merge in MERGES.scan(tables, f"{repo.key}/")}
    for _, old in OLD_MERGES.scan(tables, f"{repo.key}/"):
        merge = merges.get(old.pr) or Merge(old.pr, old.author, old.at)
        merges[old.pr] = replace(merge, hashes=tuple(sorted(old.paths)))
    return list(merges.values())


def is_known_author(author: str, repo: Repo, tables: GlobalTables) -> bool:
    """Where the code host reports nothing, nobody can be told from anybody else."""
    authors = {merge.author for merge in merges_of(repo, tables)}
    return author in authors if author else not authors


def earlier_merges(change: PullRequestChanged, tables: GlobalTables) -> tuple[float, ...]:
    """Return when this work seems to have been merged before.

    A second try has a new number. It changes the same files again, and has the same author or follows
    a revert: one more merge of exactly those files, soon after.
    """
    own = _hashes(change.paths or ())
    alike = [
        merge
        for merge in merges_of(change.repo, tables)
        if merge.pr != change.pr
        and (change.state != "merged" or merge.at < change.at)
        and own.issuperset(merge.hashes)
        and 0 < min(len(own), MAX_HASHES) <= 2 * len(merge.hashes)
    ]
    times = sorted(
        merge.at
        for merge in alike
        if merge.author == change.author.lower()
        or any(0 < other.at - merge.at < REVERTED_WITHIN and other.hashes == merge.hashes for other in alike)
    )
    return tuple(times[-MAX_EARLIER:])


def _hashes(paths: Iterable[str]) -> set[int]:
    return {crc32(path.encode(errors="replace")) for path in paths}
