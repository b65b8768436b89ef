"""Private keys in PEM form, which span lines and therefore chunks."""

from firstfault.core.text.regexes import lazy_regex
from firstfault.core.text.scanning import Span

TRIGGER = b"PRIVATE KEY"

_MARKER = lazy_regex(rb"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
_RUN = lazy_regex(rb"(?<!\\)[A-Za-z0-9+/=]++")
_LINE_END = lazy_regex(rb"(?:\\[rn]|[\s\"',+\\]){0,16}$")
# A log may only mention a marker. After this many lines that hold no key, it is back to normal.
_PATIENCE = 6


class PrivateKeys:
    def __init__(self) -> None:
        self._patience = 0
        self._column = -1  # where the key's text starts, behind any timestamp

    @property
    def inside(self) -> bool:
        return self._patience > 0

    def spans(self, line: bytes) -> list[Span]:
        """Take each line that holds the trigger, and each line while `inside`, as it is shown."""
        spans: list[Span] = []
        start = 0
        for marker in _MARKER.finditer(line):
            if marker[1] == b"BEGIN":
                self._patience, self._column, start = _PATIENCE, -1, marker.end()
            elif self.inside:
                if body := self._body(line, start, marker.start()):
                    spans.append((start, marker.start()) if start else (body[0][0], marker.start()))
                self._patience = 0
        if self.inside:
            body = self._body(line, start, len(line))
            self._patience = _PATIENCE if body else self._patience - 1
            self._column = body[0][0] if body else self._column
            spans += body
        return spans

    def _body(self, line: bytes, start: int, end: int) -> list[Span]:
        def is_key(first: int, last: int) -> bool:
            long_enough = last - first >= 16 or (first == self._column and (last - first) % 4 == 0)
            return last - first >= 40 or (long_enough and bool(_LINE_END.match(line, last, end)))

        return [run.span() for run in _RUN.finditer(line, start, end) if is_key(*run.span())]
