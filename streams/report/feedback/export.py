"""Disputed findings as examples for `firstfault rules test`."""

from collections.abc import Iterable

import msgspec

from firstfault.core.answers.feedback import Dispute
from firstfault.streams.diagnose.rules.rule import Example
from firstfault.streams.diagnose.rules.ruleset import RuleSet
from firstfault.streams.report.blame.findings import RERUN_CURES
from firstfault.streams.report.commands.parser import first_word


def example_of(dispute: Dispute, rules: RuleSet) -> Example:
    """Demand what the correction named. Where it named nothing new, demand another rule."""
    # Corrections are read where only the built-in categories are known, so a team's own starts the note.
    own = {rule.category.lower(): rule.category for rule in rules.rules if rule.name in rules.team_names}
    category = dispute.right_category or own.get(first_word(dispute.note)[0], "")
    category = "" if category == dispute.category else category
    # Of blame, a rule says only whether a rerun may help.
    transient = dispute.right_blame in RERUN_CURES if dispute.right_blame else None
    lines = dispute.excerpt if dispute.text in dispute.excerpt else [dispute.text]
    position = len(lines) - 1 - lines[::-1].index(dispute.text)
    return Example(
        name=f"#{dispute.pr} {dispute.finding}" if dispute.pr else dispute.finding,
        note=" ".join(filter(None, (dispute.note, dispute.url))),
        category=category or None,
        transient=transient,
        not_rule=dispute.rule if not category and transient is None else None,
        before=tuple(lines[:position]),
        line=dispute.text,
        after=tuple(lines[position + 1 :]),
    )


def examples_toml(examples: Iterable[Example]) -> str:
    lines = []
    for example in examples:
        pairs = (f"{key} = {_value(value)}" for key, value in msgspec.to_builtins(example).items())
        lines += ["[[examples]]", *pairs, ""]
    return "".join(f"{line}\n" for line in lines)


def _value(value: bool | str | Iterable[str]) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return '"' + "".join(map(_escaped, value)) + '"'
    return "[\n" + "".join(f"  {_value(item)},\n" for item in value) + "]"


def _escaped(character: str) -> str:
    """TOML would allow more, but the file is also shown in terminals and reviews."""
    if character in '"\\':
        return "\\" + character
    if character.isprintable():
        return character
    return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"
