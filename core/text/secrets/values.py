"""What a value looks like: a credential, or one of the words, names, paths and numbers that fill a log."""

import re

from firstfault.core.text.regexes import lazy_regex
from firstfault.core.text.secrets.names import Secrecy

_JUDGED_BYTES = 256
_LEAST_NOISE = 7
_PIECE = lazy_regex(rb"[A-Za-z0-9+]{9,}")
_SYLLABLES = rb"(?:[^\W\d_A-Zaeiouy]{0,3}[aeiouy]{1,3}[^\W\d_A-Zaeiouy]{0,3})+"
# What is left of a name without its words is a few digits and initials. Of random text, most is left.
_WORD = lazy_regex(rb"(?=[A-Za-z][a-z]{2})[A-Z]?%b|[AEIOU][a-z]{2,}" % _SYLLABLES)
_HEX = lazy_regex(rb"(?i)(?<![0-9a-z])(?=[\d-]*[a-f])(?:[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-)")

PATH = lazy_regex(rb"(~|\.{1,2}|(/[a-z_.-]+){1,2})/[\w./@+-]*$|[\w./-]+/[\w.-]+\.[a-z]{1,12}$|[A-Za-z]:\\")
_CODE = lazy_regex(rb"(?!.*\d[a-z]+\d)[a-z_]\w*(\.[a-z_]\w*)+(:\d+)?$|\w+://")  # a place in it, or an address
# What caches are keyed by, such as linux-pip-HASH, and a public key's fingerprint.
_INDEX = lazy_regex(
    rb"(?![0-9a-fA-F]{8})[^=]{0,128}?[-\[/|_][0-9a-fA-F]{12,}\b|[0-9A-F]{16}([0-9A-F]{24})?\b"
)
_FAINT = lazy_regex(rb"(?![a-z]{4,}[-/])[\w+/=-]{32}")
_MIXED = lazy_regex(rb"(?!\d+[^\w-])(?=.*[A-Za-z])(?=.*\d)[^\s()\[\]{}<>]{8,}$|[A-Za-z]{32}")
# Switches, counts, fractions, variables, placeholders, special tokens, and what is masked already.
NO_VALUE = lazy_regex(
    rb"(?i:true|false|yes|no|on|off|none|null|nil|undefined|unset|empty|required|missing|read|write|\d{1,3})$"
    rb"|[=:]|\*+(\s|$)|[xX-]{4,}$|[A-Z]+(_[A-Z]+)+$|\$[{(A-Z_]|\$[a-z_]+$|%\w+%|<[^<>]*>$|\{\{|\[[\w:/]+\]"
    rb"|\(\w+\)|[\[{(]\W*$|-?\d+\.\d+(e[+-]?\d+)?$"
)
# What throwaway services in CI have for a password, and switches.
_COMMON = lazy_regex(
    rb"(?i)postgres(ql)?|password|changeme|localhost|database|rabbitmq|clickhouse|minioadmin|test(ing|ed)?"
    rb"|(dis|en)abled|optional|anonymous|placeholder|production|development|[\d.]{1,9}|[a-z]{1,7}|.{1,5}"
)


def looks_random(value: bytes) -> bool:
    value = value[:_JUDGED_BYTES]
    return bool(_HEX.search(value)) or any(map(_is_noise, _PIECE.findall(value)))


def looks_like_credential(value: bytes, secrecy: Secrecy) -> bool:
    """The surer the name, the less it takes."""
    if PATH.match(value) or NO_VALUE.match(value):
        return False
    if secrecy >= Secrecy.SURE:
        return bool(_MIXED.match(value) or looks_random(value)) and not _CODE.match(value)
    is_enough = secrecy == Secrecy.MAYBE or bool(_FAINT.match(value))
    return is_enough and looks_random(value) and not (_CODE.match(value) or _INDEX.match(value))


def is_worth_masking(value: bytes, secrecy: Secrecy) -> bool:
    """Say whether a variable's value is to be masked wherever it appears, which could wreck the log."""
    if secrecy < Secrecy.SURE:
        return bool(secrecy) and looks_like_credential(value, secrecy)
    return bool(value) and not (PATH.match(value) or NO_VALUE.fullmatch(value) or _COMMON.fullmatch(value))


def _is_noise(piece: bytes) -> bool:
    """Count the numbers, and the letters that are in no word."""
    noise = re.findall(rb"\d+|[A-Za-z]", _WORD.sub(b" ", piece.lower() if piece.isupper() else piece))
    is_long_mix = len(piece) >= 18 and sum(map(bytes.isdigit, noise)) >= 3
    return is_long_mix or len(noise) >= max(_LEAST_NOISE, len(piece) / 4)
