"""Removes secrets from log text, both as it is stored and as it will be shown.

Invariants:
- The count of lines never changes.
- A line's result depends only on it and the lines before it, so chunk boundaries do not matter.
- Redacting the result again changes nothing.
- Time is linear in the size of the text, whatever it holds.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from firstfault.core.text.escapes import STYLE
from firstfault.core.text.regexes import lazy_regex
from firstfault.core.text.scanning import Scanner, Span
from firstfault.core.text.secrets import keys, named
from firstfault.core.text.secrets.known import MIN_SECRET_BYTES, KnownSecrets
from firstfault.core.text.secrets.names import Secrecy, secrecy_of
from firstfault.core.text.secrets.shapes import SHAPES
from firstfault.core.text.secrets.shown import shown, spans_as_shown, spans_in_any_view, views
from firstfault.core.text.secrets.values import is_worth_masking

MASK = b"***"

_MASK_COMMAND = lazy_regex(
    rb"(?:(?:\xef\xbb\xbf)?(?:\d{4}-\S{1,40} )?(?:\s|%b)*+::add-mask::"
    rb"|.*?(?:##\[add-mask\]|\r::add-mask::))([^\r]*)" % STYLE.encode()
)
_SCANNER = Scanner([*(shape.trigger for shape in SHAPES), keys.TRIGGER, b"add-mask"])
# A short mask can match some digits of a loss by chance.
_EXACT_LOSS = lazy_regex(rb"firstfault-loss step=\d{1,20} [\w./-]{1,40}=-?(?:[\d.e+-]{1,32}|nan|inf)(?!\S)")
# A mask can make a secret of the text beside it, by ending a word.
_MAX_PASSES = 4


def secret_values(environ: Mapping[str, str]) -> list[str]:
    """Return the values of secret-looking variables, except those that ordinary text would match."""
    found = set()
    for name, value in environ.items():
        # A GitHub action gets its `token` as INPUT_TOKEN, which in a log would be a model's.
        secrecy = max(secrecy_of(name), secrecy_of(name.removeprefix("INPUT_")))
        if is_worth_masking(value.strip().encode(errors="replace"), secrecy):
            found.add(value.strip())
    return sorted(found)


class Redactor:
    """One stream's redaction. It remembers masks, an open private key, and a name that ended a line."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.learned: set[str] = set()
        self._known = KnownSecrets()
        self._keys = keys.PrivateKeys()
        self._awaited = Secrecy.NONE
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        """Mask this value and its encodings from now on."""
        value = secret.encode(errors="surrogateescape")
        for form in {value, shown(value)}:
            self._known.add(form)

    def redact(self, lines: bytes) -> bytes:
        """Take whole lines."""
        suspects = {number for text in views(lines) for number in self._suspect_lines(text)}
        if not (suspects or self._awaited or self._keys.inside):
            return lines
        rows, masks = lines.split(b"\n"), len(self.learned)
        number, count = 0, len(rows) - (not rows[-1])
        for suspect in sorted(suspects) or [0]:
            while number < count and (number <= suspect or self._goes_on(masks)):
                number = number if self._goes_on(masks) else suspect
                rows[number] = self._redact_line(rows[number])
                number += 1
        return b"\n".join(rows)

    def _goes_on(self, masks: int) -> bool:
        """Say whether the lines so far make a suspect of the next."""
        return bool(self._awaited) or self._keys.inside or len(self.learned) > masks

    def _suspect_lines(self, text: bytes) -> Iterator[int]:
        number = done = 0
        ends = _SCANNER.matches(text)[1] + [end for _, end in self._known.spans(text)]
        for end in sorted(ends + named.name_places(text)):
            number, done = number + text.count(b"\n", done, end - 1), end - 1
            yield number

    def _redact_line(self, line: bytes) -> bytes:
        if b"add-mask" in line and (command := _MASK_COMMAND.match(line)) and command[1].strip():
            self._learn(command[1])
            line = masked(line, [command.span(1)])
        may_be_key = self._keys.inside or keys.TRIGGER in shown(line)
        spans = spans_as_shown(line, self._keys.spans) if may_be_key else []
        for _ in range(_MAX_PASSES):
            before, line = line, masked(line, spans + spans_in_any_view(line, self._spans))
            spans = []
            if line == before:
                break
        self._awaited = named.awaited_secrecy(shown(line))
        return line

    def _learn(self, escaped: bytes) -> None:
        value = escaped.replace(b"%0D", b"\r").replace(b"%0A", b"\n").replace(b"%25", b"%").strip()
        text = value.decode(errors="surrogateescape")
        if len(value) >= MIN_SECRET_BYTES and text not in self.learned:
            self.learned.add(text)
            self.add(text)
            self._known.add(escaped)

    def _spans(self, line: bytes) -> list[Span]:
        spans = [*self._known.spans(line), *named.named_values(line)]
        for index in set(_SCANNER.matches(line)[0]):
            spans += SHAPES[index].spans(line) if index < len(SHAPES) else ()
        spans += named.awaited_value(line, self._awaited) if self._awaited else ()
        return spans


def redact_lines(lines: Sequence[str], secrets: Sequence[str] = ()) -> list[str]:
    data = "".join(line.replace("\n", " ") + "\n" for line in lines).encode(errors="replace")
    return Redactor(secrets).redact(data).decode(errors="replace").split("\n")[:-1]


def masked(line: bytes, spans: list[Span]) -> bytes:
    """Spans that touch or overlap share one mask."""
    if not spans:
        return line
    if loss := _EXACT_LOSS.search(line):
        sides = ((0, loss.start()), (loss.end(), len(line)))
        clipped = ((max(start, first), min(end, last)) for start, end in spans for first, last in sides)
        spans = [(start, end) for start, end in clipped if start < end]
    parts = []
    done = -1
    for start, end in sorted(spans):
        if start > done:
            parts += [line[max(done, 0) : start], MASK]
        done = max(done, end)
    return b"".join([*parts, line[max(done, 0) :]])
