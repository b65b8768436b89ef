"""Reading a file of rules."""

import re
import tomllib
from typing import Any

import msgspec

from firstfault.core.errors import InputError
from firstfault.streams.rules.patterns import capture_names, check_pattern
from firstfault.streams.rules.rule import PLACEHOLDER, Rule


def parse_rules(text: str, source: str) -> list[Rule]:
    """Read a team's rules. Whatever is wrong is refused with the rule's name."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}") from error
    tables = document.pop("rules", [])
    if document:
        raise InputError(f"{source}: unknown key `{next(iter(document))}`; start each rule with [[rules]]")
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{source}: start each rule with [[rules]], in double brackets")
    return [_parse_rule(table, number, source) for number, table in enumerate(tables, 1)]


def _parse_rule(table: dict[str, Any], number: int, source: str) -> Rule:
    try:
        rule = msgspec.convert(table, Rule)
        _check_fields(rule)
        _check_patterns(rule)
    except (msgspec.ValidationError, ValueError) as error:
        reason = str(error).replace("Object contains unknown field", "unknown key")
        reason = reason.replace("Object missing required field", "missing key").replace("`$.", "`")
        raise InputError(f"{source}: rule {table.get('name', number)!r}: {reason}") from error
    return rule


def _check_fields(rule: Rule) -> None:
    if not re.fullmatch(r"[\w.-]{1,80}", rule.name):
        raise ValueError("a name has up to 80 letters, digits, dots, dashes and underscores")
    if rule.name.startswith(("loss.", "loss-")):
        raise ValueError("names that start with `loss.` or `loss-` belong to the loss checks")
    if not re.fullmatch(r"[\w-]{1,40}", rule.category):
        raise ValueError("a category has up to 40 letters, digits, dashes and underscores")
    if not rule.patterns:
        raise ValueError("it needs a pattern")
    if not rule.examples:
        raise ValueError("it needs at least one example")
    if any("\n" in line.rstrip("\n") for line in rule.examples + rule.counter_examples):
        raise ValueError("a rule matches one line, so an example must be one line")


def _check_patterns(rule: Rule) -> None:
    for pattern in rule.patterns:
        try:
            check_pattern(pattern)
        except ValueError as error:
            raise ValueError(f"the pattern `{pattern[:80]}` {error}") from error
    sentences = [words.en + words.zh for words in (rule.cause, rule.advice) if words]
    used = {*PLACEHOLDER.findall(" ".join(sentences)), *(rule.signature or ())}
    if unknown := used.difference(*map(capture_names, rule.patterns)):
        name = min(unknown)
        raise ValueError(f"it uses `{name}`, but no pattern has a group (?P<{name}>...)")
