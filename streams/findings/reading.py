"""What a block of lines was found to mean."""

from typing import NamedTuple

from msgspec import Struct

from firstfault.core.findings import Words
from firstfault.streams.findings.exit_codes import decode_exit
from firstfault.streams.findings.wording import category_advice
from firstfault.streams.rules.rule import Rule, Strength


class Match(NamedTuple):
    rule: Rule
    line: int
    text: str

    def captures(self) -> dict[str, str]:
        return self.rule.captures(self.text)


class Reading(Struct, frozen=True, kw_only=True):
    category: str
    signature: str
    generic: bool
    transient: bool = False
    cause: Words
    advice: Words
    rule: str = ""
    strength: Strength | None = None  # None where no rule knows the error
    line: int  # the line that decided


def exit_reading(code: int, rule: str, strength: Strength, line: int) -> Reading:
    ending = decode_exit(code)
    return Reading(
        category=ending.category,
        signature=ending.signature,
        generic=True,
        transient=ending.transient,
        cause=ending.cause,
        advice=ending.advice or category_advice(ending.category, {}),
        rule=rule,
        strength=strength,
        line=line,
    )
