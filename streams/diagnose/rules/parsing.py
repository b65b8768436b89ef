"""Reading a file of rules."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

from firstfault.core.errors import InputError
from firstfault.core.settings.toml_text import parse_toml, reworded
from firstfault.streams.diagnose.rules.patterns import capture_names, check_pattern
from firstfault.streams.diagnose.rules.rule import PLACEHOLDER, Example, Rule

T = TypeVar("T")


def parse_rules(text: str, source: str) -> list[Rule]:
    """Read a team's rules. Whatever is wrong is refused with the rule's name."""
    return _parse(text, source, "rule", Rule, _check_rule)


def parse_examples(text: str, source: str) -> list[Example]:
    """Read the examples that belong to no one rule."""
    return _parse(text, source, "example", Example, _check_example)


def _parse(text: str, source: str, noun: str, kind: type[T], check: Callable[[T], None]) -> list[T]:
    document = parse_toml(text, source)
    if unknown := [key for key in document if key not in ("rules", "examples")]:
        raise InputError(f"{source}: unknown key `{unknown[0]}`; start each rule with [[rules]]")
    tables = document.get(f"{noun}s", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{source}: start each {noun} with [[{noun}s]], in double brackets")
    parsed = []
    for number, table in enumerate(tables, 1):
        try:
            parsed.append(msgspec.convert(table, kind))
            check(parsed[-1])
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"{source}: {noun} {table.get('name', number)!r}: {reworded(error)}") from error
    return parsed


def _check_example(example: Example) -> None:
    if example.category is None and example.transient is None and example.not_rule is None:
        raise ValueError("it checks nothing; give it `category`, `transient` or `not_rule`")
    if any("\n" in line.rstrip("\n") for line in (*example.before, example.line, *example.after)):
        raise ValueError("`line` is one line; list the others in `before` and `after`")


def _check_rule(rule: Rule) -> None:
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
    _check_patterns(rule)


def _check_patterns(rule: Rule) -> None:
    for pattern in rule.patterns:
        try:
            check_pattern(pattern)
        except ValueError as error:
            raise ValueError(f"the pattern `{pattern[:80]}` {error}") from error
    sentences = [words.en + words.zh for words in (rule.cause, rule.advice) if words]
    used = {*PLACEHOLDER.findall(" ".join(sentences))} - {"message"} | {*(rule.signature or ())}
    if unknown := used.difference(*map(capture_names, rule.patterns)):
        name = min(unknown)
        raise ValueError(f"it uses `{name}`, but no pattern has a group (?P<{name}>...)")
