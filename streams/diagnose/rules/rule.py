"""Rules and examples, as a TOML file states them."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from firstfault.core.findings import Words, as_code
from firstfault.core.text.decoding import shorten
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.rules.patterns import captures

# What went wrong; what that led to; that something did; nothing, although it looks alarming.
Strength = Literal["cause", "symptom", "wrapper", "harmless"]

MAX_LINE = 4_000  # characters of a line that captures are taken from
_MAX_VALUE = 240  # characters of one capture inside a sentence
PLACEHOLDER = lazy_regex(r"\{(\w+)\}")
_OPTIONAL = lazy_regex(r"\[([^\[\]]*\{\w+\}[^\[\]]*)\]")


class Wording(Struct, frozen=True, forbid_unknown_fields=True):
    """A sentence with `{capture}` placeholders. A part in square brackets goes if its capture is missing."""

    en: str
    zh: str = ""

    def fill(self, values: Mapping[str, str]) -> Words:
        return Words(_fill(self.en, values), _fill(self.zh or self.en, values))


class Rule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    pattern: str | tuple[str, ...]
    category: str = "unknown"
    strength: Strength = "cause"
    transient: bool = False
    generic: bool = False
    signature: tuple[str, ...] | None = None  # the captures that identify the failure; None: the whole line
    cause: Wording | None = None  # None: the category's
    advice: Wording | None = None
    examples: tuple[str, ...]
    counter_examples: tuple[str, ...] = ()

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.pattern,) if isinstance(self.pattern, str) else self.pattern

    def captures(self, line: str) -> dict[str, str]:
        """Return the named groups of the first pattern that matches."""
        found = (captures(pattern, line[:MAX_LINE]) for pattern in self.patterns)
        return next((groups for groups in found if groups is not None), {})


class Example(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A block of a log, and how the rules as a whole must read it. None: that is not checked."""

    name: str
    note: str = ""
    category: str | None = None
    transient: bool | None = None
    not_rule: str | None = None  # empty: some rule must know it
    before: tuple[str, ...] = ()
    line: str
    after: tuple[str, ...] = ()


def _fill(template: str, values: Mapping[str, str]) -> str:
    def optional(part: re.Match[str]) -> str:
        return part[1] if all(values.get(name) for name in PLACEHOLDER.findall(part[1])) else ""

    def quoted(placeholder: re.Match[str]) -> str:
        value = values.get(placeholder[1]) or "?"
        return as_code(shorten(value, _MAX_VALUE))

    return PLACEHOLDER.sub(quoted, _OPTIONAL.sub(optional, template))
