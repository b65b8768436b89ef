"""Merged pull requests, kept so that reverted work cannot be excused by the damage it did itself."""

from zlib import crc32

from msgspec import Struct

from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.tables import Facts, Table

MAX_PATHS = 64
MAX_LANDINGS = 5
REVERTED_WITHIN = 2 * 86400.0


class Landing(Struct, frozen=True, array_like=True):
    pr: int
    at: float
    author: str
    paths: frozenset[int]  # a sample of their hashes


LANDINGS = Table("landings", Landing)


def landing_of(account: PullRequestChanged, at: float) -> Landing:
    return Landing(account.pr, at, account.author.lower(), frozenset(sorted(_hashes(account))[:MAX_PATHS]))


def earlier_landings(account: PullRequestChanged, facts: Facts) -> tuple[float, ...]:
    """Return when this work seems to have landed before.

    A second try has a new number. It changes the same files again, and has the same author or follows
    a revert: one more landing of exactly those files, soon after.
    """
    own = _hashes(account)
    alike = [
        landing
        for _, landing in LANDINGS.scan(facts, f"{account.repo.key}/")
        if landing.pr != account.pr
        and (account.state != "merged" or landing.at < account.at)
        and landing.paths
        and landing.paths <= own
        and 2 * len(landing.paths) >= min(len(own), MAX_PATHS)
    ]
    times = sorted(
        landing.at
        for landing in alike
        if landing.author == account.author.lower()
        or any(
            0 < other.at - landing.at < REVERTED_WITHIN and other.paths == landing.paths for other in alike
        )
    )
    return tuple(times[-MAX_LANDINGS:])


def _hashes(account: PullRequestChanged) -> set[int]:
    return {crc32(path.encode(errors="replace")) for path in account.paths or ()}
