"""Removes secrets from log text.

Invariants:
- The count of lines never changes.
- A line's result depends only on it and the lines before it, so chunk boundaries do not matter.
- Redacting the result again changes nothing.
- Time is linear in the size of the text, whatever it holds.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from firstfault.core.secrets import assignments, keys, names
from firstfault.core.secrets.known import MIN_SECRET_BYTES, KnownSecrets
from firstfault.core.secrets.scanning import Scanner, Span, line_around
from firstfault.core.secrets.shapes import SHAPES

MASK = b"***"
MAX_LEARNED = 1_000  # values of ::add-mask:: that one stream remembers

_MASK_COMMAND = re.compile(
    rb"(?:(?:\xef\xbb\xbf)?(?:\d{4}-\S{1,40} )?(?:\s|\x1b\[[\d;?]*+[A-Za-z])*+::add-mask::|.*?##\[add-mask\])"
    rb"([^\r]*)"
)
_MASK_TRIGGER = b"add-mask"
_PATTERNS = (*(shape.trigger for shape in SHAPES), *assignments.TRIGGERS, keys.TRIGGER, _MASK_TRIGGER)
_KEY, _COMMAND = len(_PATTERNS) - 2, len(_PATTERNS) - 1
# A mask can make a secret of the text beside it, by ending a word.
_MAX_PASSES = 4

Matches = list[tuple[int, int]]


def secret_values(environ: Mapping[str, str]) -> list[str]:
    """Return the values of secret-looking variables, except those that ordinary text would match."""
    values = (
        value.strip()
        for name, value in environ.items()
        # A GitHub action gets its `token` as INPUT_TOKEN, which in a log would be a model's.
        if names.is_secret_name(name) or names.is_secret_name(name.removeprefix("INPUT_"))
    )
    return sorted({value for value in values if names.is_worth_masking(value)})


class Redactor:
    """One stream's redaction. It remembers masks, and whether a private key is still open."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.learned: set[str] = set()
        self._known = KnownSecrets()
        self._keys = keys.PrivateKeys()
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        """Mask this value and its encodings from now on."""
        self._known.add(secret.encode(errors="surrogateescape"))

    def redact(self, lines: bytes) -> bytes:
        """Take whole lines."""
        matches = _scanner().matches(lines)
        # A mask holds from its own line on, wherever the chunk began.
        parts = []
        done = 0
        for start, end in _lines_of(lines, matches, _COMMAND):
            if command := _MASK_COMMAND.match(lines, start, end):
                parts.append(self._redact_part(lines[done:start]))
                self._learn(command[1])
                hidden = MASK if command[1].strip() else command[1]
                line = lines[start : command.start(1)] + hidden + lines[command.end(1) : end + 1]
                parts.append(self._redact_part(line))
                done = end + 1
        parts.append(self._redact_part(lines[done:], None if done else matches))
        return b"".join(parts)

    def _learn(self, escaped: bytes) -> None:
        value = escaped.replace(b"%0D", b"\r").replace(b"%0A", b"\n").replace(b"%25", b"%").strip()
        text = value.decode(errors="replace")
        is_new = len(value) >= MIN_SECRET_BYTES and text not in self.learned
        if is_new and len(self.learned) < MAX_LEARNED:
            self.learned.add(text)
            self._known.add(value)
            self._known.add(escaped)

    def _redact_part(self, data: bytes, matches: Matches | None = None) -> bytes:
        if matches is None:
            matches = _scanner().matches(data)
        spans = sorted([*self._key_spans(data, matches), *self._spans(data, matches)])
        parts = []
        done = 0
        # Only the lines that change are looked at again.
        for (start, end), inside in _by_line(data, spans):
            parts += [data[done:start], self._settled(_mask(data[start : end + 1], inside))]
            done = end + 1
        return b"".join([*parts, data[done:]])

    def _settled(self, line: bytes) -> bytes:
        for _ in range(_MAX_PASSES):
            before, line = line, _mask(line, sorted(self._spans(line, _scanner().matches(line))))
            if line == before:
                break
        return line

    def _spans(self, data: bytes, matches: Matches) -> list[Span]:
        return [*self._known.spans(data), *_recognised(data, matches)]

    def _key_spans(self, data: bytes, matches: Matches) -> Iterator[Span]:
        position = 0
        for opener in (0, *(start for start, _ in _lines_of(data, matches, _KEY))):
            if opener < position:
                continue
            position = opener
            while position < len(data):
                start, end = line_around(data, position)
                yield from (
                    (start + first, start + last) for first, last in self._keys.spans(data[start:end])
                )
                position = end + 1
                if not self._keys.inside:
                    break


@cache
def _scanner() -> Scanner:
    return Scanner(_PATTERNS)


def _lines_of(data: bytes, matches: Matches, pattern: int) -> Iterator[Span]:
    end = -1
    for position, index in matches:
        if index == pattern and position > end:
            start, end = line_around(data, position - 1)
            yield start, end


def _recognised(data: bytes, matches: Matches) -> Iterator[Span]:
    for index in {index for _, index in matches if index < len(SHAPES)}:
        for start, end in _lines_of(data, matches, index):
            yield from SHAPES[index].spans(data, start, end)
    masked_to = 0
    for position, index in matches:
        is_name = len(SHAPES) <= index < _KEY and position > masked_to
        if is_name and (span := assignments.assigned_value(data, position)):
            masked_to = span[1]
            yield span


def _by_line(data: bytes, spans: list[Span]) -> list[tuple[Span, list[Span]]]:
    """Give each line that has spans, and those spans counted from its start."""
    lines: list[tuple[Span, list[Span]]] = []
    start = end = -1
    for first, last in spans:
        if first > end:
            start, end = line_around(data, first)
            lines.append(((start, end), []))
        lines[-1][1].append((first - start, last - start))
    return lines


def _mask(line: bytes, spans: list[Span]) -> bytes:
    """Spans are sorted. Those that touch or overlap share one mask."""
    parts = []
    done = -1
    for start, end in spans:
        if start > done:
            parts += [line[max(done, 0) : start], MASK]
        done = max(done, end)
    return b"".join([*parts, line[max(done, 0) :]])
