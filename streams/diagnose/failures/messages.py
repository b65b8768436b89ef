"""Splits an error's message into its wording, which must be equal in another run, and its values."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from firstfault.core.identity import short_hash
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.prefixes import DATE, TIME

MAX_VALUES = 24

_VOLATILE_FORMS = (
    r"/tmp/[\w-]*\d[\w-]*(?![\w./-])|://[\w.-]+:\d+|\bid='?\d{9,}",
    r"(?<![\w.~@+=-])(?:[A-Za-z]:)?[/\\](?:[\w.~@+=-]+[/\\]+)+",  # an absolute path's folders
    r"\btmp[\w-]{6,}|\bcc\w{6}(?=\.[os]\b)",
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    r"\b0x[0-9a-fA-F.]+|(?<!\w)(?<!\d\.)(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,}\b",
    rf"{DATE}|{TIME}|\b\d+m[\d.]+s\b|\bafter [\d.]+ ?(?:m?s\b|sec)",
    r"(?:\b\d+(?:\.\d+){3}|\blocalhost)(?:(?::|', )\d+)?",
    r"(?i:(?<![a-z])(?:port|pid|process|thread|seed|rank|worker|gw|line)[ =:_-]{0,3}\d+)",
    r"at index \([\d, ]*\)",
)
# Saying where they can start spares most of the search.
_VOLATILE = lazy_regex(rf"(?=[/\\:\[\d]|(?<![A-Za-z])[A-Za-z])(?:{'|'.join(_VOLATILE_FORMS)})")
_NUMBER = lazy_regex(r"(?<![\w.])(-?\d{1,30}(?:\.\d*)?(?:e[-+]?\d{1,2})?)")


class ErrorMessage(Struct, array_like=True):
    """An error of any length, read a line at a time."""

    wording: str = ""  # a hash
    values: list[float] = []

    def add(self, line: str) -> None:
        words, numbers = _split(line)
        self.values += map(float, numbers)
        # The values that find no room have to be equal, like the words.
        self.wording = short_hash(self.wording, words, *self.values[MAX_VALUES:], length=10)
        del self.values[MAX_VALUES:]


def split_message(lines: Iterable[str]) -> ErrorMessage:
    message = ErrorMessage()
    for line in lines:
        message.add(line)
    return message


@lru_cache(maxsize=512)  # failures repeat each other
def steady(line: str) -> str:
    """Remove what differs from run to run even if nothing else does."""
    return " ".join(_VOLATILE.sub("~", line).split())


def gist(line: str) -> str:
    """A hash of a line of output. Of its numbers, such as times and counts, only a zero matters."""
    words, numbers = _split(line)
    return short_hash(words, *(place for place, number in enumerate(numbers) if number == "0"), length=10)


def values_of(line: str) -> tuple[float, ...]:
    return tuple(map(float, _split(line)[1][:MAX_VALUES]))


@lru_cache(maxsize=512)
def _split(line: str) -> tuple[str, tuple[str, ...]]:
    parts = _NUMBER.split(steady(line))
    return "#".join(parts[::2]), tuple(parts[1::2])
