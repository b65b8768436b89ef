"""Knows the lines that give a verdict and no reason, and where the reason then stands."""

from itertools import takewhile

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.ranking.cues import bits
from firstfault.streams.diagnose.ranking.line_table import LineTable
from firstfault.streams.diagnose.ranking.traits import SUMMARY

_BRIEF_WORDS = 4
_NEAR = 3
_REACH = 10
_FAR = 250  # where stacks come between

_COMPLAINT = bits("error_label", "fatal", "assertion", "missing", "unable", "compile", "link")
_STACK = bits("frame", "trace", "source")
_OWN_BLOCK = bits("failed_test", "exception", "compile", "warning", "passed", "excused")
_ABORTED = lazy_regex(rb"Aborted *(?:$|\(|  )|SIGABRT|Abort trap|(?:code:?|code =) -6\b")
_GO_MESSAGE = lazy_regex(rb"\w+_test\.go:\d+: \S")
_WARNING = lazy_regex(rb"\.(?:rst|md|py)\b.*: WARNING: |WARNING +- .*\.(?:md|py)\b")
_TABLE_TITLE = lazy_regex(rb"\|(?: +[A-Z][^|]+\|)+")
_TABLE_ENTRY = lazy_regex(rb"\|(?:.*\|)? [^A-Z |]")
_BANNER = lazy_regex(rb"[-=*#~]{3}.*[-=*#~]{3} *$")
_NARRATION = lazy_regex(
    rb"\++ [a-z_\[.'/]|\$ |g?make(?:\[\d+\])?: \w+ directory |.*Traceback \(most recent call last\):? *$"
)
_BRANCHES = ("├─▶".encode(), "│".encode(), "╰─▶".encode())
_OWN_WORD = lazy_regex(  # any but a number and these
    r"\b(?!(?:\d+|an?|the|some|one|or|more|ha(?:s|ve)|w(?:as|ere|ith)|there|occurred|errors?|err"
    r"|fail(?:ed|ures?|ing)?|fatal|exception|abort(?:ed|ing)|exiting|done|finished"
    r"|(?:test|build|job|step|task|check|run|result)s?"
    r"|status|command|script|npm|info|std(?:err|out)|required|verification|validation)\b)\w"
)


def is_hollow(table: LineTable, row: int) -> bool:
    """Say whether a line tells nothing of what went wrong, like a banner, an echo or a bare "failed"."""
    words, marks = table.words[row], table.marks[row]
    if _NARRATION.match(words):
        return table.strength(row) != "wrapper"
    if table.strength(row) == "cause" or marks & bits("exit"):
        return False
    if _BANNER.match(words) and not marks & (_COMPLAINT | bits("failed_test", "crash", "exception")):
        return True
    return not _OWN_WORD.search(words.decode(errors="ignore").lower())


def reason_for(table: LineTable, row: int) -> int | None:
    rule = table.rules.get(row)
    if rule and rule.name == "package.not_found":
        return _outage_before(table, row)
    if rule and rule.name == "lint.docs":
        return _first_warning(table, row)
    if rule and rule.category == "network" and b"curl" in table.words[row]:
        return _end_of_wait(table, row) or _reason_by_layout(table, row)
    return _reason_by_layout(table, row)


def _reason_by_layout(table: LineTable, row: int) -> int | None:
    marks = table.marks[row]
    if marks & bits("crash", "relay", "failed") and _ABORTED.search(table.words[row]):
        return _reason_to_abort(table, row)
    if table.words[row].startswith(b"--- FAIL") and row > table.run(row)[0]:  # with -v, messages come first
        return row - 1 if _GO_MESSAGE.match(table.words[row - 1]) else None
    if table.words[row].startswith(b"CMake Error") and marks & bits("colon"):
        return row + 1 if row + 1 < table.run(row)[1] and table.words[row + 1] else None
    if marks & bits("failed") and not marks & bits("colon") and is_hollow(table, row):
        return _complaint_above(table, row)
    if marks & bits("cross") and (last := _last_branch(table, row)):
        return last
    if marks & bits("relay") and marks & bits("error_label"):
        below = range(row + 1, min(row + 1 + _NEAR, table.run(row)[1]))
        return next((r for r in below if table.marks[r] & bits("compile", "relay") == bits("compile")), None)
    if marks & bits("failed", "trouble") and _TABLE_TITLE.fullmatch(table.words[row]):
        return _first_entry(table, row)
    if table.words[row].startswith(b"Execution failed for task") and row + 1 < table.run(row)[1]:
        return (
            row + 1 if table.words[row + 1].startswith(b"> ") and not table.marks[row + 1] & SUMMARY else None
        )
    if not marks & bits("error_label", "annotation", "unable"):
        return None
    return row + 1 if _is_explained_below(table, row) else _last_reason(table, row)


def _is_explained_below(table: LineTable, row: int) -> bool:
    """A line such as "Error sending the logs" says what was being done, and the next what went wrong."""
    words = table.words[row].rstrip()
    if (
        row + 1 == table.run(row)[1]
        or row in table.rules
        or table.marks[row] & bits("failed_test", "heading")
    ):
        return False
    below = table.marks[row + 1]
    is_brief = words.endswith(b":") or (len(words.split()) <= _BRIEF_WORDS and b": " not in words)
    complains = below & bits("missing", "refused", "wrong") and not below & (SUMMARY | _STACK)
    is_item = (
        words.endswith(b":")
        and table.indents[row + 1] > table.indents[row]
        and not below & (SUMMARY | _STACK)
    )
    return (is_brief and bool(complains)) or (is_item and len(table.words[row + 1].split()) > _BRIEF_WORDS)


def _complaint_above(table: LineTable, row: int) -> int | None:
    above = range(row - 1, max(row - _NEAR, table.run(row)[0]) - 1, -1)
    said = next((r for r in above if not is_hollow(table, r)), None)
    if said is None or table.indents[said] or table.marks[said] & (SUMMARY | _STACK | _OWN_BLOCK):
        return None
    return said if table.marks[said] & (_COMPLAINT | bits("wrong", "negation", "refused")) else None


def _first_entry(table: LineTable, title: int) -> int | None:
    """Lead from the title of a boxed table of failures to its first row below the labels."""
    below = takewhile(lambda row: table.words[row][:1] in (b"|", b"+"), range(title + 1, table.run(title)[1]))
    return next((row for row in below if _TABLE_ENTRY.match(table.words[row])), None)


def _outage_before(table: LineTable, row: int) -> int | None:
    """A package manager that cannot reach its index goes on to say that the package does not exist."""
    for above in range(row - 1, max(row - _REACH, table.run(row)[0]) - 1, -1):
        rule = table.rules.get(above)
        tries_again = table.marks[above] & bits("excused") and b"(total=0," not in table.words[above]
        if rule and rule.category == "network" and not tries_again:
            return above
    return None


def _end_of_wait(table: LineTable, row: int) -> int | None:
    """A script that polls a server is refused until that is up. What fails it is its own time limit."""
    stop = table.span(row)[1]
    closing = range(max(row + 1, stop - _REACH), stop)
    return next((r for r in closing if r in table.rules and table.rules[r].name == "ci.waited"), None)


def _first_warning(table: LineTable, row: int) -> int | None:
    """Where warnings fail a build of documents, the closing line only counts them."""
    above = range(max(row - _FAR, table.span(row)[0]), row)
    return next((r for r in above if _WARNING.search(table.texts[r])), None)


def _reason_to_abort(table: LineTable, row: int) -> int | None:
    """Native code says why before it aborts. Stacks, and more reports of the signal, may come between."""
    others = 0
    for above in range(row - 1, max(row - _FAR, table.span(row)[0]) - 1, -1):
        words, marks, rule = table.words[above], table.marks[above], table.rules.get(above)
        if words.startswith(b"what():") or (rule and rule.name == "crash.native_check"):
            return above
        if not words or marks & _STACK or _ABORTED.search(words):
            continue
        if (
            others < _NEAR
            and marks & (_COMPLAINT | bits("crash"))
            and not marks & (SUMMARY | bits("warning", "exception"))
        ):
            return above
        others += 1
    return None


def _last_branch(table: LineTable, row: int) -> int | None:
    """uv draws its reasons as a tree under the error, with the innermost last."""
    below = range(row + 1, min(row + _REACH, table.run(row)[1]))
    branches = list(takewhile(lambda inner: table.words[inner].startswith(_BRANCHES), below))
    return branches[-1] if branches and table.strength(branches[-1]) == "cause" else None


def _last_reason(table: LineTable, row: int) -> int | None:
    """Rust's tools list their reasons under the error, each after a `cause:` or below a `Caused by:`."""
    found, stop = None, table.run(row)[1]
    if table.strength(row) != "cause":
        while row + 1 < stop and table.words[row + 1].startswith(b"cause: "):
            found = row = row + 1
    while row + 3 < stop and not table.words[row + 1] and table.words[row + 2].rstrip() == b"Caused by:":
        row += 3
        found = row if table.words[row] and not table.marks[row] & SUMMARY else found
    return found
