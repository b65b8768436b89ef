"""Matching and checking the names that settings hold."""

from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase


def fits(name: str, pattern: str) -> bool:
    """Only * and ? are special: the names of workflows and matrix jobs often hold brackets."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def check_unique(names: Iterable[str], what: str) -> None:
    """Raise ValueError for a repeated name. `what` completes "two ... NAME"."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {what} {repeated[0]!r}")
