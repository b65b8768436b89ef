"""Where a finding falls in a pull request's diff.

A line number alone does not tell: a pull request's job runs on a merge with the base branch, whose edits
move the lines. So the code that the log quotes decides, and anything less is a guess.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from firstfault.core.diffs import MAX_WIDTH, Hunk, Row
from firstfault.core.findings import Finding, SourcePlace
from firstfault.streams.diagnose.findings.places import frames
from firstfault.streams.report.change.files import repository_file
from firstfault.streams.report.change.quotes import quoted_code

MAX_SHIFT = 200

_COMMONPLACE = re.compile(r".{0,11}$|import|from.*import|#include")  # so found in many places
_DEFINITION = re.compile(r"\s*(?:async )?def (\w+)")


class ChangedPlace(NamedTuple):
    hunk: Hunk
    line: int  # in the head commit
    logged_line: int
    certain: bool

    def rows(self, around: int) -> list[Row]:
        rows = self.hunk.rows()
        at = [row.number for row in rows].index(self.line)
        return rows[max(0, at - around) : at + around + 1]


def changed_place(finding: Finding, hunks: Sequence[Hunk]) -> ChangedPlace | None:
    """Return the innermost frame or diagnostic that is in a hunk, and a guess only if none is certain."""
    lines = (*finding.excerpt, finding.text)
    # The author's own package passes for a library once it is installed.
    stack = dict.fromkeys([*finding.own_code, *frames(list(enumerate(lines)), lines.index(finding.text))])
    places = (_place(frame, lines, hunks) for frame in stack)
    return max(filter(None, places), key=lambda place: place.certain, default=None)


def _place(frame: SourcePlace, excerpt: Sequence[str], hunks: Sequence[Hunk]) -> ChangedPlace | None:
    name = frame.file.rpartition("/")[2]
    file = repository_file(frame.file, {hunk.path for hunk in hunks if hunk.path.endswith(name)})
    if file is None:
        return None
    lines = {
        row.number: (hunk, _plain(row.code))
        for hunk in hunks
        if hunk.path == file.path
        for row in hunk.rows()
        if row.number
    }
    quoted, logged = _plain(quoted_code(frame, excerpt)), frame.line
    is_telling = not _COMMONPLACE.match(quoted)
    if logged in lines and (file.certain or is_telling):
        hunk, code = lines[logged]
        if quoted in ("", code):
            is_unmoved = hunk.new_file and frame.file == file.path
            return ChangedPlace(hunk, logged, logged, certain=bool(quoted) or is_unmoved)
    alike = [number for number, (_, code) in lines.items() if code == quoted]
    if not (file.certain and is_telling and len(alike) == 1):
        return None
    moved = ChangedPlace(lines[alike[0]][0], alike[0], logged, certain=False)
    could_move = abs(moved.line - logged) <= MAX_SHIFT and not moved.hunk.new_file
    return moved if could_move and _could_be_in(moved, frame.function) else None


def _plain(code: str) -> str:
    """Without what a log or a hunk may have changed: its white space, and the end of a long line."""
    return "".join(code.split())[: MAX_WIDTH // 2]


def _could_be_in(place: ChangedPlace, function: str) -> bool:
    """Not if its hunk shows that it is in another Python function."""
    above = [row.code for row in place.hunk.rows() if row.number and row.number < place.line]
    found = map(_DEFINITION.match, reversed([place.hunk.heading, *above]))
    return not function or next((definition[1] for definition in found if definition), function) == function
