"""A pull request's diff, as hunks that are redacted and small enough to keep."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from firstfault.core.bounds import fitting
from firstfault.core.text.decoding import encodable, shorten
from firstfault.core.text.redaction import redact_lines
from firstfault.core.text.regexes import lazy_regex

MAX_DIFF_BYTES = 192 * 1024
MAX_PATCH = 100_000  # characters; a longer one is generated, and not worth redacting
MAX_READ = 2_000_000  # characters of all patches
MAX_WIDTH = 200

HUNK_HEADER = lazy_regex(r"^@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@", re.MULTILINE)


class Row(NamedTuple):
    mark: str  # "+", "-" or " "
    number: int | None  # in the head commit, which a removed line is not in
    code: str

    def __str__(self) -> str:
        return f"{self.mark} {self.number or '':>4}  {self.code}".rstrip()


class Hunk(Struct, frozen=True, omit_defaults=True):
    path: str  # in the head commit
    start: int
    text: str  # each line begins with its mark
    heading: str = ""  # the definition above it, as git names it
    new_file: bool = False

    def rows(self) -> list[Row]:
        rows, number = [], self.start
        for line in self.text.split("\n"):
            rows.append(Row(line[0], None if line[0] == "-" else number, line[1:]))
            number += line[0] != "-"
        return rows

    def __str__(self) -> str:
        return "\n".join([f"File {self.path}", *map(str, self.rows())])


def hunks_of(patches: Iterable[tuple[str, str]]) -> tuple[Hunk, ...]:
    """Read pairs of a path and its unified diff. Where there is no room for all, the longest hunks go."""
    hunks: list[Hunk] = []
    room = MAX_READ
    for path, patch in sorted(patches, key=lambda pair: len(pair[1])):
        room -= len(patch)
        if room >= 0 and len(patch) <= MAX_PATCH:
            hunks += _hunks(encodable(path), patch)
    hunks.sort(key=lambda hunk: (hunk.path, hunk.start))
    return tuple(fitting(hunks, MAX_DIFF_BYTES, worth=lambda hunk: -len(hunk.text)))


def _hunks(path: str, patch: str) -> Iterator[Hunk]:
    parts = HUNK_HEADER.split(patch)[1:]
    for old, new, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        heading, *lines = body.replace("\r", "").rstrip("\n").split("\n")
        # Editors strip the space from an empty line. A backslash starts "No newline at end of file".
        lines = [line or " " for line in lines if not line.startswith("\\")]
        if lines and all(line[0] in "+- " for line in lines):
            # Without the marks, which would hide where a secret's line begins.
            redacted = redact_lines([heading.strip(), *(line[1:] for line in lines)])
            heading, *code = (shorten(line, MAX_WIDTH) for line in redacted)
            text = "\n".join(line[0] + safe for line, safe in zip(lines, code, strict=True))
            yield Hunk(path, int(new), text, heading, new_file=old == "0" and len(parts) == 3)
