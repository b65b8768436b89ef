"""Who owns a test, by GitHub's rules for CODEOWNERS."""

import re
import zlib
from functools import lru_cache
from typing import NamedTuple

from firstfault.core.global_tables import GlobalTable, GlobalTables
from firstfault.core.identity import Repo
from firstfault.core.settings.precision import compile_pattern
from firstfault.core.text.decoding import decode_file
from firstfault.core.text.regexes import lazy_regex

CODE_OWNERS = GlobalTable("code-owners", bytes)  # by `Repo.key`: the default branch's file, by zlib

_WORD = lazy_regex(r"(?:\\.|\S)+")
_OWNER = lazy_regex(r"@[\w-]+(?:/[\w.-]+)?|[^\s@]+@[^\s@]+\.\w+")
_WILDCARD = lazy_regex(r"(\\.|(?<![^/])\*\*/|\*+|\?)")
_MEANINGS = {"**/": "(?:.*/)?", "?": "[^/]"}
_NOT_GITHUBS = lazy_regex(r"^!|^\\#|(?<!\\)\[.*\]")  # what .gitignore has and CODEOWNERS lacks
# pytest, Jest, Vitest and RSpec start an id with its file.
_FILE_OF_TEST = lazy_regex(r"(?:\./)?([^:›>]+?\.(?:py|rb|[cm]?[jt]sx?))(?:$|:|\[| [›>] )")


class OwnerRule(NamedTuple):
    regex: str
    literal: str  # every path that matches holds it, so most rules are never compiled
    owners: tuple[str, ...]


def owners_of_test(tables: GlobalTables, repo: Repo, test: str) -> tuple[str, ...]:
    """A test whose id names no file has none."""
    packed, file = CODE_OWNERS.get(tables, repo.key), _FILE_OF_TEST.match(test)
    return owners_of(_stored_rules(packed), file[1].replace("\\", "/")) if packed and file else ()


def owners_of(rules: list[OwnerRule], path: str) -> tuple[str, ...]:
    """The last rule that matches decides, even if it names nobody."""
    for rule in reversed(rules):
        if rule.literal in path and compile_pattern(rule.regex).fullmatch(path.encode(errors="replace")):
            return rule.owners
    return ()


def parse_rules(data: bytes) -> list[OwnerRule]:
    """As GitHub does, it skips a line that is not valid."""
    rules = []
    for line in decode_file(data).splitlines():
        pattern, *owners = _WORD.findall(re.sub(r"(?:^|(?<!\\)\s)#.*", "", line)) or [""]
        if pattern and not _NOT_GITHUBS.search(pattern) and all(map(_OWNER.fullmatch, owners)):
            rules.append(_rule(pattern, tuple(owners)))
    return rules


@lru_cache(maxsize=16)
def _stored_rules(packed: bytes) -> list[OwnerRule]:
    return parse_rules(zlib.decompress(packed))


def _rule(pattern: str, owners: tuple[str, ...]) -> OwnerRule:
    parts = _WILDCARD.split(pattern.strip("/"))
    body = "".join(_meaning(part) if place % 2 else re.escape(part) for place, part in enumerate(parts))
    above = "" if "/" in pattern.rstrip("/") else "(?:.*/)?"
    # A pattern covers all that is in a folder of that name, except that `docs/*` stops at its files.
    below = "/.*" if pattern.endswith("/") else "" if pattern.endswith("/*") else "(?:/.*)?"
    return OwnerRule(above + body + below, max(parts[::2], key=len), owners)


def _meaning(wildcard: str) -> str:
    return re.escape(wildcard[1]) if wildcard[0] == "\\" else _MEANINGS.get(wildcard, "[^/]*")
