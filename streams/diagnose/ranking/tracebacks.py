"""Reads Python tracebacks: chained, grouped, interleaved between threads or ranks, and cut off."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.ranking.cues import bits
from firstfault.streams.diagnose.ranking.line_table import LineTable

_MAX_FOREIGN = 8  # lines of other output in a row, after which a traceback counts as cut off
_MAX_MESSAGE = 12
_MAX_SUMMARY = 80
_MAX_LINK = 30  # rows between two tracebacks of one chain

_FRAME = lazy_regex(rb'File "[^"]*", line \d+(?:, in |$)')
_RAISED = lazy_regex(rb"(?:[A-Za-z_][\w<>]*\.)*[A-Za-z_]\w*(?::(?: |$)|$)")
_WELL_NAMED = lazy_regex(rb"[\w.<>]*(?:Error|Exception|Interrupt|Exit|Group|Expired|NotMet)(?::|$)")
_LOG_LEVEL = lazy_regex(rb"(?:[A-Z]+|[Ww]arning|[Nn]ote|[Ee]rror|[Hh]int):")
_ENTRY = lazy_regex(rb" in (?:<module>|_run_module_as_main|_bootstrap)(?: |$)")
_BOX_TOP, _BOX_SIDES = "╭".encode(), ("│".encode(), "╰".encode())  # as Rich draws a traceback
_GROUP_MARGIN = lazy_regex(rb" *[|+](?: |$)")
_FORWARDS = lazy_regex(
    rb"caught \w+ with message|Caught \w+ in |RemoteTraceback|terminated with the following"
)

# How a traceback relates to the one before it.
Link = Literal["", "caused", "while_handling", "inside", "beside"]


@dataclass
class _Traceback:
    first: int
    last: int
    indent: int
    frame: int | None = None  # the innermost so far
    raised: int | None = None
    link: Link = ""


@dataclass
class _Speaker:
    unfinished: list[_Traceback] = field(default_factory=list)
    read: list[_Traceback] = field(default_factory=list)
    link: Link = ""
    foreign: int = 0


class Chain(NamedTuple):
    """Tracebacks that tell of one failure, as rows of the table."""

    first: int
    last: int
    head: int  # the underlying exception, or the innermost frame where the traceback was cut off
    speaker: bytes
    origin: int  # the exception that was raised first
    uncaught: bool  # it starts at a process's first frame. One that a handler logged starts at the handler's


def chains(table: LineTable) -> list[Chain]:
    found: list[Chain] = []
    done = 0
    for start in table.rows_with("trace", "frame"):
        if start >= done and _opens(table.bodies[start]):
            speakers, done = _read_from(table, start)
            for name, speaker in speakers.items():
                found += [_chain(table, linked, name) for linked in _linked(speaker.read)]
    return found


def _opens(body: bytes) -> bool:
    return _is_header(body) or (b'File "' in body and _FRAME.match(body.lstrip(b" |")) is not None)


def _is_header(body: bytes) -> bool:
    if _BOX_TOP in body:
        return b" Traceback (most recent call last) " in body
    return body.rstrip().endswith(b"Traceback (most recent call last):") and b"C++ " not in body


def _read_from(table: LineTable, start: int) -> tuple[dict[bytes, _Speaker], int]:
    """Read until the tracebacks have long been over. Return them by speaker, and the next row."""
    speakers: dict[bytes, _Speaker] = {}
    stop, active = table.span(start)[1], start
    for row in range(start, stop):
        if row - active > _MAX_LINK:
            return speakers, row
        name = table.speaker(row)
        speaker = speakers.get(name) or speakers.setdefault(name, _Speaker())
        if _take(speaker, row, table.bodies[row]):
            active = row
    return speakers, stop


def _take(speaker: _Speaker, row: int, body: bytes) -> bool:
    """Follow one speaker's line, and say whether it belongs to a traceback."""
    if body.startswith(b"E  "):  # pytest quotes a child process's traceback in its own error
        body = body[1:]
    margin = _GROUP_MARGIN.match(body)
    body = body[margin.end() :] if margin else body
    text = body.strip()
    indent = len(body) - len(body.lstrip())
    if not text:
        return False
    if _is_header(text):
        _begin(speaker, row, indent, in_group=margin is not None)
    elif _FRAME.match(text):
        if not speaker.unfinished:
            _begin(speaker, row, max(indent - 2, 0), in_group=False)
        traceback = speaker.unfinished[-1]
        if traceback.frame is None:  # a header inside a message stands left of its frames' margin
            traceback.indent = max(traceback.indent, indent - 2)
        traceback.frame = traceback.last = row
    elif not speaker.unfinished:
        return _take_aftermath(speaker, row, text, indent, in_group=margin is not None)
    elif indent > speaker.unfinished[-1].indent or text.startswith(_BOX_SIDES):
        speaker.unfinished[-1].last = row
    elif _is_raised(text, follows_frame=speaker.foreign == 0):
        finished = speaker.unfinished.pop()
        finished.raised = finished.last = row
        speaker.link = "inside" if _FORWARDS.search(text) else ""
    else:
        speaker.foreign += 1
        if speaker.foreign > _MAX_FOREIGN:
            speaker.unfinished.clear()
        return False
    speaker.foreign = 0
    return True


def _begin(speaker: _Speaker, row: int, indent: int, *, in_group: bool) -> None:
    link = speaker.link or ("inside" if in_group and speaker.read else "beside" if speaker.unfinished else "")
    traceback = _Traceback(row, row, indent, link=link)
    speaker.unfinished.append(traceback)
    speaker.read.append(traceback)
    speaker.link = ""


def _is_raised(text: bytes, *, follows_frame: bool) -> bool:
    if _WELL_NAMED.match(text):
        return True
    return follows_frame and _RAISED.match(text) is not None and not _LOG_LEVEL.match(text)


def _take_aftermath(speaker: _Speaker, row: int, text: bytes, indent: int, *, in_group: bool) -> bool:
    if not speaker.read:
        return False
    latest = max(speaker.read[-3:], key=lambda traceback: traceback.last)
    if text.startswith(b"The above exception was the direct cause"):
        speaker.link = "caused"
    elif text.startswith(b"During handling of the above exception"):
        speaker.link = "while_handling"
    elif in_group and _WELL_NAMED.match(text):  # a member of a group that was never raised itself
        speaker.read.append(_Traceback(row, row, indent, raised=row, link="inside"))
    elif (
        indent > latest.indent
        and latest.raised
        and row - latest.last <= 2
        and row - latest.raised <= _MAX_MESSAGE
    ):
        latest.last = row
    else:
        return False
    return True


def _linked(tracebacks: list[_Traceback]) -> list[list[_Traceback]]:
    groups: list[list[_Traceback]] = []
    for traceback in tracebacks:
        if groups and traceback.link:
            groups[-1].append(traceback)
        else:
            groups.append([traceback])
    return groups


def _chain(table: LineTable, linked: list[_Traceback], speaker: bytes) -> Chain:
    first, last = linked[0].first, max(traceback.last for traceback in linked)
    if first > table.span(first)[0] and table.bodies[first - 1].startswith(b"Exception in thread"):
        first -= 1
    uncaught = any(_ENTRY.search(table.words[min(one.first + 1, one.last)]) for one in linked)
    head: int | None = None
    for traceback in linked:
        if traceback.raised is not None and (head is None or _displaces(table, traceback, head)):
            head = traceback.raised
    if head is None:
        head = linked[-1].frame or linked[-1].first
        return Chain(first, last, head, speaker, head, uncaught)
    origin = next(traceback.raised for traceback in linked if traceback.raised is not None)
    head = _message(table, head) or head
    return Chain(first, max(last, head), head, speaker, origin, uncaught)


def _message(table: LineTable, raised: int) -> int | None:
    """Find the rest of a message that ends in a colon. It may follow another traceback, or quoted code."""
    said = table.words[raised].rstrip()
    is_keras = b"Exception encountered when calling " in said
    if not (said.endswith(b":") or is_keras) or table.strength(raised) == "wrapper":
        return None
    below = range(raised + 1, min(raised + _MAX_SUMMARY, table.span(raised)[1]))
    rows = [row for row in below if table.words[row] and table.speaker(row) == table.speaker(raised)]
    summing_up, in_cell = False, said.endswith(b" raised:")
    for previous, row in pairwise([raised, *rows]):
        words = table.words[row].rstrip()
        if _is_header(words):
            break
        if (summing_up and b" " in words) or (in_cell and _WELL_NAMED.match(words)):
            return row
        if words.startswith(b"[[{{node "):  # TensorFlow's
            return previous
        summing_up |= words == b"Error Message Summary:" or (words == b"^" and b"CompilationError" in said)
        in_cell |= words.endswith(b"Traceback (most recent call last)")
    is_next = rows and (b" " not in said or is_keras) and table.numbers[rows[0]] - table.numbers[raised] <= 2
    return rows[0] if is_next and not table.marks[rows[0]] & bits("exit", "ruler", "trace") else None


def _displaces(table: LineTable, later: _Traceback, head: int) -> bool:
    """Say whether a later exception of a chain tells more than the best one before it."""
    assert later.raised is not None
    old, new = _informativeness(table, head), _informativeness(table, later.raised)
    if old != new:
        return new > old
    # An exception that was being handled is often expected, like a KeyError before "unknown name".
    return (later.link == "while_handling" and new > 1) or (later.link == "beside" and later.raised < head)


def _informativeness(table: LineTable, row: int) -> int:
    body = table.bodies[row]
    if (
        table.strength(row) in ("symptom", "wrapper")
        or b"ExceptionGroup: " in body
        or b"RemoteTraceback" in body
    ):
        return 0
    if _FORWARDS.search(body):
        return 1
    rule = table.rules.get(row)
    if rule and rule.strength == "cause" and rule.category not in ("exception", "crash"):
        return 3
    if table.marks[row] & bits("secondhand", "relay"):
        return 1
    return 3 if rule and rule.category == "crash" else 2
