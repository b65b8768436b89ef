"""What both the choice of a line and the extent of its block need to know of each line that has text."""

from collections.abc import Sequence

import numpy as np

from firstfault.streams.diagnose.ranking.cues import CUES, bits
from firstfault.streams.diagnose.ranking.line_table import Flags, Floats, Ints, LineTable
from firstfault.streams.diagnose.ranking.tracebacks import Chain

# A line's neighbours are described by these families of cues.
FAMILIES = {
    "a failed test": ("failed_test", "cross"),
    "a numbered entry": ("numbered",),
    "a compiler's or linter's error": ("compile", "link", "lint"),
    "an exception": ("exception", "crash"),
    "an assertion": ("assertion", "comparison"),
    "a heading of failures": ("heading",),
    "an error label": ("fatal", "error_label", "error_level", "annotation"),
    "a complaint": ("missing", "unable", "refused", "wrong"),
    "talk of failure": ("failed", "trouble"),
    "a stack trace": ("trace", "frame"),
    "quoted code": ("source", "diff", "patch"),
    "a place in a file": ("located", "path"),
    "a success": ("passed", "none_failed"),
    "a warning": ("warning",),
    "an excuse": ("excused",),
    "a relayed failure": ("relay", "referral", "usage"),
    "a tally": ("tally",),
    "the exit status": ("exit", "stalled", "epilogue"),
    "routine output": ("progress", "timing", "note"),
    "a command": ("command",),
    "a ruler": ("ruler",),
}
_FAMILY_BITS = np.array([bits(*names) for names in FAMILIES.values()])

ALARM = bits(*(cue.name for cue in CUES if cue.level))
LOUD = bits(*(cue.name for cue in CUES if cue.level >= 3)) & ~bits("exit", "trace")
PLAYED_DOWN = bits("warning", "excused")
SUMMARY = bits("exit", "relay", "tally", "referral", "epilogue")
_HOLLOW = bits("relay", "referral", "tally", "warning", "passed", "none_failed", "excused", "frame", "exit")
# In the name of a test that passed, or in a command, alarming words mean nothing.
_QUOTING = bits("passed", "command")
_UNMISTAKABLE = bits("failed_test", "compile", "cross", "crash", "tally", "exit")
_ALARMING_WORDS = ALARM | bits("wrong", "trouble", "negation", "request")
# A line with something of its own to say is no less an error for also being timed or giving advice.
_ROUTINE = bits("progress", "timing", "note")
_COMPLAINT = bits("missing", "unable", "refused")
_OPENER_MASK = 2**48 - 1  # the first six bytes
_ZEROS = bytes.maketrans(b"123456789", b"000000000")


class Traits:
    """Arrays over the rows that are not blank. A position among these is called a place."""

    def __init__(self, table: LineTable, chains: Sequence[Chain]) -> None:
        marks = table.cues.copy()
        marks[(marks & _QUOTING != 0) & (marks & _UNMISTAKABLE == 0)] &= ~_ALARMING_WORDS
        marks[marks & LOUD != 0] &= ~_ROUTINE
        marks[marks & _COMPLAINT != 0] &= ~bits("referral", "progress")
        cause, in_chain = np.zeros((2, len(table)), np.bool_)
        for row, rule in table.rules.items():
            if rule.strength == "cause":
                cause[row], marks[row] = True, table.marks[row] & ~(_ROUTINE | bits("relay", "referral"))
            elif rule.strength == "harmless":
                marks[row] &= ~_ALARMING_WORDS
        for chain in chains:
            in_chain[chain.first : chain.last + 1] = True
            if table.strength(chain.head) in ("", "cause"):
                # Whatever an exception is called and whatever it says, it is an error.
                cause[chain.head] = True
                marks[chain.head] = table.marks[chain.head] & ~_HOLLOW | bits("exception")
        self.rows = rows = table.lengths.nonzero()[0]
        self.marks = marks = marks[rows]
        self.families: Flags = (marks[:, None] & _FAMILY_BITS).astype(np.bool_)  # places by families
        self.cause: Flags = cause[rows]  # a rule knows the line as a cause
        # It reports an error of its own.
        self.strong: Flags = (self.cause | (marks & LOUD != 0)) & (marks & _HOLLOW == 0)
        self.in_chain: Flags = in_chain[rows]
        self.indents, self.lengths = table.indents[rows], table.lengths[rows]
        starts = np.array(table.words, "S8").tobytes().translate(_ZEROS)
        self.openers: Ints = (
            np.frombuffer(starts, "<i8")[rows] & _OPENER_MASK
        )  # equal where lines start alike

    def has(self, *names: str) -> Flags:
        return (self.marks & bits(*names)).astype(np.bool_)


def running_total(flags: Flags) -> Floats:
    """Return sums down the first axis, such that `total[b] - total[a]` counts the flags in `[a:b]`."""
    total = np.zeros((len(flags) + 1, *flags.shape[1:]), np.float32)
    flags.cumsum(axis=0, dtype=np.float32, out=total[1:])
    return total
