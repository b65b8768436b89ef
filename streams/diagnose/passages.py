"""What log framing hands to the readers of a stream.

Every reader has a state Struct, a `feed` that takes passages in order, and a query that may be called
at any moment and changes nothing. How the lines were cut into passages never changes a query's answer.
"""

from typing import NamedTuple

from msgspec import Struct

from firstfault.core.identity import Result


class Passage(NamedTuple):
    """Consecutive lines of one section's output.

    `text` is valid UTF-8 with one `\\n` ending each of the log's lines. Timestamps, escapes, byte order
    marks, the CI's section markers and the `\\r` of `\\r\\n` are gone. A `\\r` that remains separates
    what a progress bar overwrote. Lines of an echoed script are empty. The CI's own messages, such as
    `##[error]...` and `The command ... exited with 1.`, stay.
    """

    section: int  # an index into the framing's sections
    step: str | None  # that section's step as then known: a later error can correct a guess
    line: int  # the number of the first line
    text: bytes


class Section(Struct, kw_only=True, omit_defaults=True):
    """The part of a stream that one step or command printed. A raw stream is one section."""

    step: str | None = None  # the CI's name for it where known, else its title in the log
    first_line: int
    last_line: int
    result: Result = "unknown"  # as far as the log or the CI's list of steps shows it
    exit_code: int | None = None
    script: bytes = b""  # the start of what the CI last ran in it, a line for each line
