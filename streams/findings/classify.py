"""Deciding what a block of lines is about. The most specific thing that it says wins."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from firstfault.core.findings import Words
from firstfault.core.identity import short_hash
from firstfault.streams.findings.exit_codes import decode_exit
from firstfault.streams.findings.places import Block, Place, frames, own_code, test_function
from firstfault.streams.findings.signatures import normalise, says_little, stable_test_id
from firstfault.streams.findings.wording import category_advice, category_cause
from firstfault.streams.rules.rule import MAX_LINE, Rule, Strength
from firstfault.streams.rules.ruleset import RuleSet

# These explain any error around them: a compiler, a test or a data loader that meets one is not at fault.
MACHINE_FAULTS = frozenset({"gpu_oom", "gpu_fault", "host_oom", "disk_full"})
# Raised inside a test, these are that test's failure.
_TEST_OWNS = frozenset({"exception", "dependency", "permission", "network", "checkpoint_missing", "unknown"})
_STRENGTHS = {"cause": 2, "symptom": 1, "wrapper": 0}


class Match(NamedTuple):
    rule: Rule
    line: int
    text: str

    @property
    def values(self) -> dict[str, str]:
        return self.rule.captures(self.text)


class Reading(Struct, frozen=True, kw_only=True):
    category: str
    signature: str
    generic: bool
    transient: bool = False
    cause: Words
    advice: Words
    rule: str = ""
    strength: Strength | None = None  # None where no rule knows the error
    line: int  # the line that decided


def classify(block: Block, line: int, text: str, rules: RuleSet) -> Reading:
    """Read the block whose most telling line, by the ranker's account, is `line`."""
    block = sorted({**dict(block), line: text}.items())
    matches = _matches(block, rules)
    match = _most_specific(matches, line, rules)
    if match is None:
        return _unknown(line, text, frames(block, line))
    if match.rule.name in rules.team_names:
        return _read(match, match.rule.category, match.values, [])
    if ending := _exit_status(match, line, text):
        return ending
    if match.rule.category not in MACHINE_FAULTS and (raised := _worker_exception(matches, rules)):
        return _read_worker(raised, block)
    return _read_in_context(match, matches, block, line, text)


def _matches(block: Block, rules: RuleSet) -> list[Match]:
    lines: dict[int, tuple[int, str]] = {}
    data = bytearray()
    for number, text in block:
        lines[len(data)] = number, text[:MAX_LINE]
        data += text[:MAX_LINE].replace("\n", " ").encode(errors="replace") + b"\n"
    return [
        Match(rule, *lines[start])
        for rule, start, _ in rules.scan(bytes(data))
        if rule.strength != "harmless"
    ]


def _most_specific(matches: Sequence[Match], line: int, rules: RuleSet) -> Match | None:
    asserted = any(match.rule.name.startswith("assert.") for match in matches if match.line == line)

    def specificity(match: Match) -> tuple[int, bool, bool, int, int]:
        rule = match.rule
        if rule.category in MACHINE_FAULTS and not asserted:
            depth = 3
        elif rule.name in ("exception.raised", "test.failed"):
            depth = 1 if rule.category == "exception" else 0
        else:
            # Another line's error only explains this one's if it is more than a plain exception.
            depth = 2 if match.line == line or rule.category != "exception" else 1
        team = rule.name in rules.team_names
        return (
            _STRENGTHS[rule.strength],
            team,
            rule.strength == "cause" and depth == 3,
            depth,
            -abs(match.line - line),
        )

    best = max(matches, key=specificity, default=None)
    own = next((match for match in matches if match.line == line), None)
    if best and own and own.rule.strength == "symptom" and best.rule.name == "test.failed":
        return own if own.rule.category != "test_failure" else best
    return best


def _exit_status(match: Match, line: int, text: str) -> Reading | None:
    """Decode the status that a wrapper line reports, unless it says less than the ranker's line does."""
    code = match.values.get("code") if match.rule.strength != "cause" else None
    ending = decode_exit(int(code)) if code and len(code) < 12 else None
    if (
        match.rule.strength == "wrapper"
        and match.line != line
        and (not ending or ending.category == "unknown")
    ):
        return _unknown(line, text, [])
    if ending is None:
        return None
    return Reading(
        category=ending.category,
        signature=short_hash(ending.category, ending.key),
        generic=True,
        transient=ending.transient,
        cause=ending.cause,
        advice=ending.advice or category_advice(ending.category, {}),
        rule=match.rule.name,
        strength=match.rule.strength,
        line=match.line,
    )


def _worker_exception(matches: Sequence[Match], rules: RuleSet) -> Match | None:
    """Find the exception that a data loader's worker raised, below the line that relays it."""
    relay = next((match for match in matches if match.rule.name == "dataloader.worker_raised"), None)
    if relay is None:
        return None
    kind = re.compile(rf"\b{re.escape(relay.values.get('type', ''))}(?::|$)")
    # A KeyError prints its message's repr, so the worker's traceback is inside the one line.
    inside = relay.text.rstrip("'\"").removesuffix("\\n").rpartition("\\n")[2].replace("\\'", "'")
    if "\\n" in relay.text and kind.search(inside):
        return Match(rules.match(inside) or relay.rule, relay.line, inside)
    return next((match for match in matches if match.line > relay.line and kind.search(match.text)), relay)


def _read_worker(raised: Match, block: Block) -> Reading:
    error = re.search(r"(\w+(?:Error|Exception)\w*|\w+(?=:))(?:: (.*))?", raised.text)
    values = raised.values
    if raised.rule.name != "dataloader.worker_raised" and error:
        values = {"type": error[1], "message": error[2] or ""}
    relayed = dict(block)[raised.line].split("\\n")
    inside = "DataLoader" in relayed[0] and len(relayed) > 1
    stack = frames(list(enumerate(relayed)), len(relayed)) if inside else frames(block, raised.line)
    if place := own_code(stack):
        values["file"] = str(place)
    message = normalise(values.get("message", ""))
    return Reading(
        category="dataloader_crash",
        signature=short_hash("dataloader_crash", values.get("type"), message),
        generic=not message,
        transient=raised.rule.transient,
        cause=category_cause("dataloader_crash", values),
        advice=category_advice("dataloader_crash", values),
        rule="dataloader.worker_raised",
        strength="cause",
        line=raised.line,
    )


def _read_in_context(match: Match, matches: Sequence[Match], block: Block, line: int, text: str) -> Reading:
    rule, values = match.rule, match.values
    stack = frames(block, match.line)
    category, identity = rule.category, []
    if place := own_code(stack):
        values.setdefault("file", str(place))
    test = values.get("test") or _nearest_test(matches, match.line) or test_function(stack)
    in_test = (
        bool(test) or (match.text.startswith("E   ") and not any("ERROR collecting" in t for _, t in block))
    )
    if in_test and (category in _TEST_OWNS or rule.name == "crash.panic"):
        category = "test_failure"
    if test and category in ("test_failure", "timeout", "crash", "loss_diff"):
        values["test"] = test
        identity.append(stable_test_id(test))
    if stack and category in ("exception", "compile_error", "test_failure", "crash") and not rule.generic:
        identity.append(normalise(stack[0].file) + stack[0].function)
    if rule.strength != "cause" and match.line != line:
        identity.append(normalise(text))  # the summary's rule gives the kind, and this line the failure
    return _read(
        match,
        category,
        values,
        identity,
        specific=bool(test) or (match.line != line and rule.strength != "cause"),
    )


def _nearest_test(matches: Sequence[Match], line: int) -> str | None:
    """A test's name comes before its error or on the same line, and only in summaries after."""
    named = sorted(
        (match for match in matches if match.rule.name in ("test.failed", "test.timeout")),
        key=lambda match: (match.line > line, abs(match.line - line)),
    )
    return next((test for match in named if (test := match.values.get("test"))), None)


def _read(
    match: Match, category: str, values: dict[str, str], identity: Sequence[str], *, specific: bool = False
) -> Reading:
    rule = match.rule
    captured = match.values
    if rule.signature is None:
        parts = [normalise(match.text)]
    else:
        parts = [
            stable_test_id(captured[name]) if name == "test" else _stable(captured[name])
            for name in rule.signature
            if name in captured
        ]
    bare = rule.name == "exception.raised" and "message" not in captured and not identity
    nameless = rule.name == "assert.expectation" and not identity
    own_words = category == rule.category or rule.transient
    return Reading(
        category=category,
        signature=short_hash(rule.name, *parts, *identity),
        generic=(rule.generic and not (specific and identity)) or bare or nameless,
        transient=rule.transient,
        cause=rule.cause.fill(values) if rule.cause and own_words else category_cause(category, values),
        advice=rule.advice.fill(values) if rule.advice and own_words else category_advice(category, values),
        rule=rule.name,
        strength=rule.strength,
        line=match.line,
    )


def _stable(capture: str) -> str:
    # A rule that captures a bare number, such as an Xid, means it to tell failures apart.
    return capture if capture.isdigit() else normalise(capture)


def _unknown(line: int, text: str, stack: Sequence[Place]) -> Reading:
    normalised = normalise(text)
    return Reading(
        category="unknown",
        signature=short_hash("unknown", normalised, *(normalise(place.file) for place in stack[:1])),
        generic=says_little(normalised),
        cause=category_cause("unknown", {}),
        advice=category_advice("unknown", {}),
        line=line,
    )
