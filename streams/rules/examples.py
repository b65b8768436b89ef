"""Checking rules against the examples they carry."""

from collections.abc import Iterator

from firstfault.streams.rules.patterns import captures
from firstfault.streams.rules.ruleset import Rule, RuleSet


def example_faults(rule: Rule, rules: RuleSet) -> Iterator[str]:
    """Say what is wrong with a rule's examples, where it competes with the rest of `rules`."""
    for example in rule.examples:
        winner = rules.match(example)
        if winner is rule:
            continue
        if winner and any(captures(pattern, example) is not None for pattern in rule.patterns):
            yield f"loses to {winner.name} on its example: {example}"
        else:
            yield f"does not match its example: {example}"
    for example in rule.counter_examples:
        if rules.match(example) is rule:
            yield f"wins on its counter-example: {example}"
    for pattern in rule.patterns if len(rule.patterns) > 1 else ():
        if all(captures(pattern, example) is None for example in rule.examples):
            yield f"has no example for the pattern: {pattern}"
