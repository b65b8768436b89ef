"""Deciding what a block of lines is about. The most specific thing that it says wins."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from firstfault.core.findings import SourcePlace
from firstfault.core.identity import short_hash
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.classification import Classification, RuleMatch
from firstfault.streams.diagnose.findings.dataloaders import classify_worker
from firstfault.streams.diagnose.findings.exit_codes import decode_exit
from firstfault.streams.diagnose.findings.facts import said, with_facts
from firstfault.streams.diagnose.findings.places import (
    Block,
    enclosing_test,
    frames,
    is_library,
    own_code,
    without_source,
)
from firstfault.streams.diagnose.findings.signatures import (
    message_of,
    normalise,
    says_little,
    stable_test_id,
    without_prefix,
)
from firstfault.streams.diagnose.findings.tolerances import is_loss_check
from firstfault.streams.diagnose.findings.wording import category_advice, category_cause
from firstfault.streams.diagnose.rules.categories import MACHINE_FAULTS
from firstfault.streams.diagnose.rules.rule import MAX_LINE
from firstfault.streams.diagnose.rules.ruleset import RuleSet

_STRENGTHS = {"cause": 2, "symptom": 1, "wrapper": 0}
# Rules that say where an error was, or that there was one, rather than what kind it is.
_VAGUE = {"test.failed": 0, "compile.failed": 0, "victim.aborted": 0, "exception.raised": 1}
# Raised inside a test, these are that test's failure.
_TEST_OWNS = frozenset({"exception", "dependency", "permission", "network", "checkpoint_missing"})
# But for these, which say that the installation is broken.
_NOT_INSTALLED = frozenset({"package.module_missing", "package.binary_mismatch", "gpu.wrong_build"})
# The same message means another failure in another test or place.
_LOCAL = frozenset({"exception", "test_failure", "compile_error", "lint", "crash", "timeout", "loss_diff"})
_OPENS_A_MESSAGE = lazy_regex(r": *$|: Failure$|Exception encountered when calling ")
_CHAINED = lazy_regex(r"\w(?:Error|Exception)\b|Caused by")


def classify(block: Block, line: int, rules: RuleSet, failed_tests: Sequence[str] = ()) -> Classification:
    """Read a block whose most telling line, by the ranker's account, is `line`."""
    # What Python ignores on its way out is another error.
    block = list(takewhile(lambda row: row[0] <= line or "Exception ignored " not in row[1], block))
    meaning = _classify(block, line, rules, failed_tests)
    meaning = replace(meaning, own_code=meaning.own_code or own_code(block, meaning.line))
    return meaning if meaning.rule in rules.team_names else with_facts(meaning, block, line)


def _classify(block: Block, line: int, rules: RuleSet, failed_tests: Sequence[str]) -> Classification:
    matches = _same_test(_matches(without_source(block), rules), line)
    match = _most_specific(matches, line, rules)
    if match is None:
        return _unmatched(block, line)
    if match.rule.name in rules.team_names:
        return _read(match, match.rule.category, match.captures(), [])
    if match.rule.category not in MACHINE_FAULTS and (worker := classify_worker(matches, block)):
        return worker
    if match.rule.strength == "cause":
        return _read_in_context(match, matches, block, line, failed_tests)
    code = match.captures().get("code", "")
    meaning = (
        replace(decode_exit(int(code)), rule=match.rule.name, strength=match.rule.strength, line=match.line)
        if 0 < len(code) < 12
        else _read_in_context(match, matches, block, line, failed_tests)
    )
    # A wrapper elsewhere in the block says less than the ranker's own line.
    return _unmatched(block, line) if meaning.category == "unknown" and match.line != line else meaning


def _matches(block: Block, rules: RuleSet) -> list[RuleMatch]:
    lines: dict[int, tuple[int, str]] = {}
    data = bytearray()
    for number, text in block:
        lines[len(data)] = number, text[:MAX_LINE]
        data += text[:MAX_LINE].replace("\n", " ").encode(errors="replace") + b"\n"
    return [RuleMatch(rule, *lines[start]) for rule, start, _ in rules.errors(bytes(data))]


def _same_test(matches: list[RuleMatch], line: int) -> list[RuleMatch]:
    """A block may report several tests. Keep the names, and only the errors of the test that has `line`."""
    names = [match.line for match in matches if match.rule.name == "test.failed"]
    first = max((name for name in names if name < line), default=0)
    last = min((name for name in names if name > line), default=matches[-1].line + 1 if matches else 0)
    return [match for match in matches if first < match.line < last or match.line in names]


def _most_specific(matches: Sequence[RuleMatch], line: int, rules: RuleSet) -> RuleMatch | None:
    own = next((match for match in matches if match.line == line), None)
    raised = own is not None and own.rule.category == "exception"
    # A test whose assertion failed has handled whatever else it logged.
    asserted = any(match.rule.name == "assert.expectation" for match in matches)

    def depth(match: RuleMatch) -> int:
        rule = match.rule
        if rule.name in _VAGUE:
            return _VAGUE[rule.name]
        if match is not own and asserted and rule.name != "assert.expectation":
            return 0
        if rule.category in MACHINE_FAULTS or rule.name == "machine.collective_shared_memory":
            return 3
        # To explain an exception, another line must be a more specific link of the same chain.
        explains = rule.category != "exception" and (not raised or _CHAINED.search(match.text))
        return 2 if match is own or explains else 1

    def specificity(match: RuleMatch) -> tuple[int, bool, int, int]:
        team = match.rule.name in rules.team_names
        return _STRENGTHS[match.rule.strength], team, depth(match), -abs(match.line - line)

    return max(matches, key=specificity, default=None)


def _read_in_context(
    match: RuleMatch, matches: Sequence[RuleMatch], block: Block, line: int, failed_tests: Sequence[str]
) -> Classification:
    rule, category, values = match.rule, match.rule.category, match.captures()
    stack = frames(block, match.line if rule.strength == "cause" else line)
    places = own_code(block, match.line if rule.strength == "cause" else line) or own_code(block, line)
    frame = enclosing_test([*stack, *places])
    test = values.get("test") or _nearest_test(matches, match.line) or (frame.function if frame else None)
    # Pytest marks errors with an E also while it imports a test file, when no test is running yet.
    importing = any("ERROR collecting" in text or text.endswith(": in <module>") for _, text in block)
    marked = match.text.startswith("E   ") and not importing
    # A test's own servers speak plain HTTP.
    is_remote = category == "network" and "https" in match.text.lower()
    owned = category in _TEST_OWNS and rule.name not in _NOT_INSTALLED and not is_remote
    if is_loss_check(block, match.line, test or ("test" if marked else None)):
        category = "loss_diff"
    elif (test or marked) and (owned or rule.name == "crash.panic"):
        category = "test_failure"
    identity = []
    if category in _LOCAL and not rule.name.startswith("victim."):
        identity += [stable_test_id(test)] if test else []
        identity += [normalise(place.file) + place.function for place in stack[:1]]
    if rule.strength != "cause" and rule.signature is None and match.line != line and category in _LOCAL:
        # A summary gives only the kind of failure. The ranker's line says which.
        telling = dict(block)[line]
        values.setdefault("message", message_of(telling))
        identity.append(normalise(telling))
    elif rule.name == "test.failed" and match.line != line and "message" not in values:
        values |= said(dict(block)[line])
    elif match.line < line and _OPENS_A_MESSAGE.search(match.text) and all(m.line != line for m in matches):
        values["message"] = message_of(dict(block)[line])
    if is_library(values.get("file", "")):
        del values["file"]
    if places and values.get("file", places[0].file).endswith(places[0].file.rpartition("/")[2]):
        values["file"] = str(places[0])
    values["test"] = _full_id(test, places, failed_tests) if test else ""
    return replace(_read(match, category, values, identity), own_code=places, test=values["test"])


def _full_id(test: str, places: Sequence[SourcePlace], failed_tests: Sequence[str]) -> str:
    """Pytest's headings and Python's frames name a test without its file."""
    name, bracket, case = test.partition("[")
    ending = f"::{name.replace('.', '::')}{bracket}{case}"
    ids = [known for known in failed_tests if known.endswith(ending)]
    in_stack = [known for known in ids if any(p.file.endswith(known.partition("::")[0]) for p in places)]
    return next((found[0] for found in (ids, in_stack) if len(found) == 1), test)


def _nearest_test(matches: Sequence[RuleMatch], line: int) -> str | None:
    """A test's name comes before its error, and only in summaries after it."""
    named = [match for match in matches if match.rule.name in ("test.failed", "test.timeout")]
    named.sort(key=lambda match: (match.line > line, abs(match.line - line)))
    return next((test for match in named if (test := match.captures().get("test"))), None)


def _read(match: RuleMatch, category: str, values: dict[str, str], identity: Sequence[str]) -> Classification:
    """`identity` is what the block adds to the line's own signature."""
    rule, captured = match.rule, match.captures()
    if rule.signature is None:
        # A summary's counts say nothing once the failure itself is known.
        parts = [] if identity and rule.strength != "cause" else [normalise(match.text)]
    else:
        parts = [_stable(name, captured[name]) for name in rule.signature if name in captured]
    bare = rule.name == "assert.expectation" or (
        rule.name == "exception.raised" and "message" not in captured
    )
    if "message" not in values and "test" not in captured:
        values = values | said(match.text)
    # A workflow command escapes the line breaks of its message.
    values = {name: value.partition("%0A")[0] for name, value in values.items()}
    own_words = category == rule.category or rule.transient
    return Classification(
        category=category,
        signature=short_hash(rule.name, *parts, *identity),
        generic=(rule.generic or bare) and not identity,
        transient=rule.transient,
        cause=rule.cause.fill(values) if rule.cause and own_words else category_cause(category, values),
        advice=rule.advice.fill(values) if rule.advice and own_words else category_advice(category, values),
        rule=rule.name,
        strength=rule.strength,
        line=match.line,
    )


def _stable(name: str, capture: str) -> str:
    if name == "test":
        return stable_test_id(capture)
    # A rule that captures a bare number, such as an Xid, means it to tell failures apart.
    return capture if capture.isdigit() else normalise(capture)


def _unmatched(block: Block, line: int) -> Classification:
    texts = dict(block)
    text = texts[line]
    stack = frames(block, line)
    # Rust gives many errors no code. Only the arrow to the source, on the next line, marks them.
    arrow = texts.get(line + 1, "").lstrip().startswith("--> ")
    is_rust = arrow and stack and stack[0].file.endswith(".rs")
    category = "compile_error" if is_rust and without_prefix(text).startswith("error") else "unknown"
    values = {"file": str(next(iter(own_code(block, line)), "")), "message": message_of(text)}
    normalised = normalise(text)
    return Classification(
        category=category,
        signature=short_hash("unknown", normalised, *(normalise(place.file) for place in stack[:1])),
        generic=says_little(normalised) and not stack,
        cause=category_cause(category, values),
        advice=category_advice(category, values),
        line=line,
    )
