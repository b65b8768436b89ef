"""Takes off what launchers and loggers put before a line, and sets printed samples and code aside.

Patterns start with a literal, and with `\\n` for `^`, since only then can `re` skip ahead.
"""

import re

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.prefixes import LAUNCHER, LOGGER, NUMBERED, RELAY, TIME

_MAX_LEARNED = 8

_OUTER = lazy_regex(rf"\n(?:{LAUNCHER}|{RELAY}|{NUMBERED}|{TIME}(?:\[Step \d+/\d+\] ?)?)+".encode())
_LOGGER = lazy_regex(rf"\n(?:{LOGGER})(?:{LAUNCHER})?".encode())
_BEFORE_FRAME = lazy_regex(rb'\n([^\n"\'\\]{1,150}?)  File "[^"\n]+", line \d')
# An exception group's margin, pytest's mark and plain indentation have their own readers.
_MARGIN = lazy_regex(rb"[\s|+]*|E\s*")
_NUMBER = lazy_regex(rb"(?:\\ )*\d+")

_FIELD = (
    rb"content|prompts?|completions?|responses?|(?:generated|output|input)[ _]texts?|generations?"
    rb"|question|answer|solution|prediction|ground[ _]truth|assistant|instruction"
)
_IN_RECORD = rb"(?:%b)[\"']: \[?[\"'].*" % _FIELD
_TAG = rb"think|answer|tool_response|tool_call|observation|interpreter|output"
_SAMPLE = lazy_regex(
    rb"\"%b|'%b" % (_IN_RECORD, _IN_RECORD)
    + rb"|\n *\[(?:%b)\](?:.*\n(?!\[)){0,200}+(?=.*\n\[[a-z_]+\] ).*" % _FIELD  # as far as the next label
    + rb"|\n *(?:prompt|question|instruction|user):(?:.*\n){1,40}? *(?:%b|output):.*" % _FIELD
    + rb"|\n *(?!response:)\[?(?:%b|sample)(?: #?\d+)?[\]:].*" % _FIELD
    + rb"|<(%b)>(?s:.{0,5000}?)</\1>|<\|im_start\|>(?s:.{0,5000}?)<\|im_end\|>" % _TAG
    + rb"|```(?:python|output)\n(?s:.{0,5000}?)```",
    re.IGNORECASE,
)
# A diff's hunk, a changed line whose hunk starts out of sight, and a numbered line of a listing.
_QUOTED_CODE = lazy_regex(
    rb"\n(?:@@ -\d.*(?:\n\n?(?!--- FAIL|-----)[-+ \\].*)*|[-+](?:    |\t).*|[ >]*+\d+ +\|  +[^ |\n].*)"
)


def without_launchers(text: bytes) -> bytes:
    return _OUTER.sub(b"\n", b"\n" + text)[1:]


def without_loggers(text: bytes) -> bytes:
    """Whatever stands before a Python frame is a prefix too, so a logger's format need not be known."""
    text = _LOGGER.sub(b"\n", b"\n" + text)
    found = _BEFORE_FRAME.findall(text) if b'  File "' in text else []
    patterns = {_NUMBER.sub(rb" *+\\d++", re.escape(one)) for one in set(found) if not _MARGIN.fullmatch(one)}
    if patterns:
        longest_first = sorted(patterns, key=lambda pattern: (-len(pattern), pattern))[:_MAX_LEARNED]
        text = re.sub(rb"\n(?:%b)" % b"|".join(longest_first), b"\n", text)
    return text[1:]


def without_quoted_code(text: bytes) -> bytes:
    """An error that a diff or a listing quotes has not been raised. No line is lost."""
    return _QUOTED_CODE.sub(_line_breaks, b"\n" + text)[1:]


def without_samples(text: bytes) -> bytes:
    """Empty the prompts and a model's answers, which may quote any error. No line is lost."""
    return _SAMPLE.sub(_line_breaks, b"\n" + text)[1:]


def _line_breaks(found: re.Match[bytes]) -> bytes:
    return b"\n" * found[0].count(b"\n")
