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
# None starts at a space or between two letters, and saying so spares most of the search.
_VOLATILE = lazy_regex(rf"(?! |(?<=[A-Za-z])[A-Za-z])(?:{'|'.join(_VOLATILE_FORMS)})")
_NUMBER = lazy_regex(r"(?<![\w.])(-?\d{1,30}(?:\.\d*)?(?:e[-+]?\d{1,2})?)")


class Message(Struct, array_like=True):
    """An error of any length, read a line at a time."""

    wording: str = ""  # a hash
    values: list[float] = []

    def add(self, line: str) -> None:
        parts = _parts(line)
        self.values += map(float, parts[1::2])
        # The values that find no room have to be equal, like the words.
        self.wording = short_hash(self.wording, "#".join(parts[::2]), *self.values[MAX_VALUES:], length=10)
        del self.values[MAX_VALUES:]


def message_of(lines: Iterable[str]) -> Message:
    message = Message()
    for line in lines:
        message.add(line)
    return message


@lru_cache(maxsize=512)  # failures repeat each other
def steady(line: str) -> str:
    """Remove what differs from run to run even if nothing else does."""
    return " ".join(_VOLATILE.sub("~", line).split())


@lru_cache(maxsize=512)
def gist(line: str) -> str:
    """A hash of a line of output. Of its numbers, such as times and counts, only a zero matters."""
    parts = _parts(line)
    parts[1::2] = ("0" if number == "0" else "#" for number in parts[1::2])
    return short_hash("".join(parts), length=10)


def values_of(line: str) -> tuple[float, ...]:
    return tuple(map(float, _parts(line)[1::2][:MAX_VALUES]))


def _parts(line: str) -> list[str]:
    """Words and numbers by turns."""
    return _NUMBER.split(steady(line))
