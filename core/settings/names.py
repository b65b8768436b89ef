"""Matching and checking the names that settings hold."""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

from firstfault.core.identity import DEFAULT_HOST, Repo


def fits(name: str, pattern: str) -> bool:
    """Only * and ? are special: the names of workflows and matrix jobs often hold brackets."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def covers(pattern: str, repo: Repo) -> bool:
    host, _, name = pattern.lower().rpartition(":")
    on_host = pattern == "*" or fnmatchcase(repo.host.lower(), host or DEFAULT_HOST)
    return on_host and fnmatchcase(repo.name.lower(), name)


def named_repo(text: str) -> Repo:
    if not (match := re.fullmatch(r"(?:([^\s/*]+):)?([^\s/:*]+(?:/[^\s/:*]+)+)", text)):
        raise ValueError(f'write a repository like "owner/name" or "host:owner/name", not {text!r}')
    return Repo(match[2], match[1] or DEFAULT_HOST)


def check_unique(names: Iterable[str], what: str) -> None:
    """Raise ValueError for a repeated name. `what` completes "two ... NAME"."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {what} {repeated[0]!r}")
