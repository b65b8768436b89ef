"""Keys that are equal for the same failure in another run, on another machine or rank."""

import re

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.prefixes import DATE, LAUNCHER, LOGGER, RELAY, TIME

_LONGEST = 400  # characters of a message that count

_PREFIX = lazy_regex(rf"(?:\s*(?:{LAUNCHER}|{DATE}|{TIME}|##\[error\]|E   |[\w.-]+: (?=\[rank)))*")
_ANY_PREFIX = lazy_regex(rf"(?:##\[error\]|E   +|{RELAY}|{LAUNCHER}|{LOGGER})*")
_ADDRESS_OR_TIMING = lazy_regex(r"0x[0-9a-fA-F]+| \(?[\d.]+ ?m?s\)?$")
_CHECKOUT = lazy_regex(r"^(?:[A-Za-z]:)?[/\\]\S*[/\\]")
_MASKS = (
    (lazy_regex(r"\b[a-z][a-z+]{1,9}://(?:[^\s/@]*@)?([\w.-]+)[^\s'\"]*"), r"\1"),
    (lazy_regex(r"(?<![\w.~@+=-])(?:[A-Za-z]:)?(?:[\w.~@+=-]*[/\\])+(?=[\w.*])"), ""),  # a path's folders
    (lazy_regex(r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"), "#"),
    (lazy_regex(r"\b0x[0-9a-fA-F]+|(?<![a-zA-Z0-9])(?=[a-f]*\d)[0-9a-f]{7,}(?![a-zA-Z0-9])"), "#"),
    (lazy_regex(r"\btmp[\w.-]{6,}|\bcc\w{6}(?=\.[os]\b)"), "tmp"),
    (lazy_regex(r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b"), "#"),
    (lazy_regex(r"(?i)(?<![a-z])(rank|gpu|gw|node|worker|pid|shard|step|epoch|iter|tmp)_?\d+"), r"\1"),
    # Digits that end a name (fp16, E0308, layer_2) belong to it.
    (
        lazy_regex(
            r"(?<![A-Za-z_\d])[-+]?\d+(?:[.,:]\d+)*(?:e[-+]?\d+)?(?: ?(?:[KMGT]i?B|bytes|[mµn]?s)\b)?"
        ),
        "#",
    ),
    (lazy_regex(r"#(?:[\s,#]*#)?"), "#"),
)


def without_prefix(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() if prefix else 0 :].strip()


def message_of(line: str) -> str:
    """Remove loggers' prefixes too. Signatures keep them, as the stored ones did."""
    return without_prefix(_ANY_PREFIX.sub("", line, count=1))


def normalise(text: str) -> str:
    """Remove whatever changes from run to run: folders, addresses, times, ranks and numbers."""
    text = without_prefix(text[: 4 * _LONGEST].rstrip("\r").rpartition("\r")[2])
    for mask, replacement in _MASKS:
        text = mask.sub(replacement, text)
    return " ".join(text.split())[:_LONGEST]


def stable_test_id(test: str) -> str:
    """Keep the numbers that tell a test's cases apart. Drop timings, addresses and the checkout's path."""
    return _CHECKOUT.sub("", _ADDRESS_OR_TIMING.sub("", test[:_LONGEST]))


def says_little(normalised: str) -> bool:
    return len(re.findall(r"[^\W\d_]{2,}", normalised)) < 4
