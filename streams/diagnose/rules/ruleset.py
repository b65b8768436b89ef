"""Rules in order of precedence: on a line that several match, the first wins."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import msgspec

from firstfault.core.errors import InputError
from firstfault.core.identity import short_hash
from firstfault.core.text.cache import shipped_toml
from firstfault.streams.diagnose.rules.patterns import Re2Scanner, for_hyperscan
from firstfault.streams.diagnose.rules.rule import Rule
from firstfault.streams.diagnose.scanning import LineScanner

__all__ = ["BROKEN_GPU_RULE", "Rule", "RuleSet", "builtin_rules"]

BROKEN_GPU_RULE = "gpu.hardware"

# The files under builtin/, most specific first. An assertion may quote any error, so it comes early.
SUBJECTS = (
    "harmless",
    "numerics",
    "assertions",
    "accelerators",
    "machine",
    "training",
    "tests",
    "ci",
    "git",
    "network",
    "packages",
    "linters",
    "compilers",
    "crashes",
    "exceptions",
    "wrappers",
)


class RuleSet:
    """The built-in rules, or a team's rules ahead of a `base`."""

    def __init__(self, rules: Sequence[Rule], base: "RuleSet | None" = None) -> None:
        self.own = tuple(rules)
        self.rules: tuple[Rule, ...] = self.own + (base.rules if base else ())
        for name, count in Counter(rule.name for rule in self.rules).items():
            if count > 1:
                raise InputError(
                    f"two rules are named {name!r}; `firstfault rules list` shows the built-in ones"
                )
        self.base = base
        self._owners = [rule for rule in rules for _ in rule.patterns]
        patterns = [pattern for rule in rules for pattern in rule.patterns]
        # The built-in harmless rules have a scanner of their own, since they match far more lines.
        apart = [not base and rule.strength == "harmless" for rule in self._owners]
        self._usual = [index for index, is_apart in enumerate(apart) if not is_apart]
        self._harmless = [index for index, is_apart in enumerate(apart) if is_apart]
        self._scanner = Re2Scanner(patterns) if base else _vetted_scanner(patterns, self._usual)
        self._harmless_scanner = _vetted_scanner(patterns, self._harmless)
        self.team_names = frozenset(rule.name for rule in rules if base)

    @cached_property
    def version(self) -> str:
        return short_hash(msgspec.json.encode(self.rules).decode(), length=12)

    def scan(self, text: bytes, alarming: Mapping[int, int] | None = None) -> list[tuple[Rule, int, int]]:
        """Return the best rule, and the start and end offset, of each line that any rule matches.

        Given `alarming`, the ends of some lines by their starts, it is faster: any other line that only
        harmless rules match may be left out.
        """
        best: dict[int, int] = {}
        ends = dict(alarming or {})
        for pattern, start, end in self._scanner.scan(text):
            if start not in best:
                best[start], ends[start] = self._usual[pattern], end
        harmless = self._harmless_scanner
        for pattern, start, end in (
            harmless.scan(text) if alarming is None else harmless.scan_lines(text, ends)
        ):
            if start not in best or self._harmless[pattern] < best[start]:
                best[start], ends[start] = self._harmless[pattern], end
        hits = [(self._owners[best[start]], start, ends[start]) for start in sorted(best)]
        if self.base is None:
            return hits
        hits += [hit for hit in self.base.scan(text, alarming) if hit[1] not in best]
        return sorted(hits, key=lambda hit: hit[1])

    def errors(self, text: bytes) -> list[tuple[Rule, int, int]]:
        """Like `scan`, without the harmless lines. It is faster, since it does not look for those."""
        return [hit for hit in self.scan(text, alarming={}) if hit[0].strength != "harmless"]

    def match(self, line: str) -> Rule | None:
        hits = self.scan(line.encode(errors="replace") + b"\n")
        return hits[0][0] if hits else None


def _vetted_scanner(patterns: Sequence[str], chosen: Sequence[int]) -> LineScanner:
    return LineScanner([for_hyperscan(patterns[index]) for index in chosen])


def builtin_file(name: str) -> dict[str, Any]:
    return shipped_toml((files(__package__) / "builtin" / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def builtin_rules() -> RuleSet:
    # The tests vet these patterns as a team's are vetted, so that start-up need not.
    tables = [table for subject in SUBJECTS for table in builtin_file(subject)["rules"]]
    return RuleSet(msgspec.convert(tables, list[Rule]))
