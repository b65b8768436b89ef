"""Who merged what lately. It names the suspects, and tells a colleague from a stranger."""

from collections.abc import Iterator

from msgspec import Struct

from firstfault.core.identity import Repo
from firstfault.core.tables import Facts, Table


class Merge(Struct, frozen=True):
    pr: int
    author: str
    at: float


MERGES = Table("incident-merges", Merge)  # by repository and pull request


def merges_of(repo: Repo, facts: Facts) -> Iterator[Merge]:
    return (merge for _, merge in MERGES.scan(facts, f"{repo.key}/"))


def is_known(author: str, repo: Repo, facts: Facts) -> bool:
    """Where the code host reports nothing, nobody can be told from anybody else."""
    if not author:
        return next(merges_of(repo, facts), None) is None
    return any(merge.author == author for merge in merges_of(repo, facts))
