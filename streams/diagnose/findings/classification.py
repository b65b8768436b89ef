"""What a block of lines was found to mean."""

from typing import NamedTuple

from msgspec import Struct

from firstfault.core.findings import SourcePlace, Words
from firstfault.streams.diagnose.rules.rule import Rule, Strength


class RuleMatch(NamedTuple):
    rule: Rule
    line: int
    text: str

    def captures(self) -> dict[str, str]:
        return self.rule.captures(self.text)


class Classification(Struct, frozen=True, kw_only=True):
    category: str
    signature: str
    generic: bool
    transient: bool = False
    cause: Words
    advice: Words
    own_code: tuple[SourcePlace, ...] = ()
    test: str = ""  # that was running, by its full id where the log gives one
    rule: str = ""
    strength: Strength | None = None  # None where no rule knows the error
    line: int = 0  # the line that decided
