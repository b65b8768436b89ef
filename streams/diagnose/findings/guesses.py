"""The likely category of an error that no rule knows more about, from its type, its block and its tool.

A guess is worded as one, and applied last. It is never transient, and blame and incidents go by what the
rules say.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.findings import Finding
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.exit_codes import signal_of
from firstfault.streams.diagnose.findings.facts import with_place
from firstfault.streams.diagnose.findings.places import Block, frames, without_source
from firstfault.streams.diagnose.findings.signatures import message_of
from firstfault.streams.diagnose.findings.wording import category_advice, joined
from firstfault.streams.diagnose.passages import Section
from firstfault.streams.diagnose.rules.patterns import captures
from firstfault.streams.diagnose.rules.rule import Wording
from firstfault.streams.diagnose.rules.ruleset import builtin_file

# The rules that only say that something was raised, or failed.
_RAISED = ("exception.raised", "exception.api_changed")
_UNTOLD = ("", "wrapper.build_failed", "wrapper.exit_status", "launcher.exit")
_NOT_COLLECTED = lazy_regex(r"\.py$|_FailedTest")
_INSTALL = lazy_regex(
    r"(?i)(?:\b(?<!mvn )(?<!make )(?<!clean )install\b|\buv (?:sync|lock)|\bnpm ci\b)[^;&|\n]*"
)
_EXCEPTION = lazy_regex(r"(?:\w+\.)*[A-Z][a-z]\w+(?:: |$)")
_PROGRAM = lazy_regex(rb"\b(?:python[\d.]*|torchrun|accelerate|deepspeed) ")
_NO_TOOL = lazy_regex(r"(?m)(?:^|\s)(?:(?:#|echo ).*|--\S+|\w+=|\S+\.(?:jsonl?|ya?ml|txt|csv)\b)")
_BEYOND_A_TEST = ("gpu_oom", "dependency", "crash")  # whatever else a test raises is its own failure
_CHECKS = ("lint", "test_failure")


class Signs(Struct, frozen=True, forbid_unknown_fields=True):
    """What points to one category. Each is a list of patterns, and they count in this order."""

    cause: Wording
    advice: Wording | None = None
    error: tuple[str, ...] = ()  # in the error's line
    in_library: tuple[str, ...] = ()  # in that line, if a library raised it
    block: tuple[str, ...] = ()  # in any line of its block
    tool: tuple[str, ...] = ()  # in the step's script, or else its name
    wording: tuple[str, ...] = ()  # in the error's line, where nothing else tells
    topic: tuple[str, ...] = ()  # single words in the line of a shell script or an action


@cache
def _signs() -> dict[str, Signs]:
    return msgspec.convert(builtin_file("guesses"), dict[str, Signs])


def guess(finding: Finding, block: Block, section: Section, failed_tests: Sequence[str]) -> str:
    """Return a category that fits better than the finding's own, or nothing."""
    if finding.rule not in (*_RAISED, *_UNTOLD):
        return ""
    line = message_of(finding.text)
    tested = "test_failure" if any(not _NOT_COLLECTED.search(test) for test in failed_tests) else ""
    tool = tool_category(section.script.decode(errors="ignore")) or tool_category(section.step or "")
    innermost = frames(block, finding.line)[:1]
    # Not every exception's name says that it is one.
    oddly_named = not finding.rule and innermost and _EXCEPTION.match(line)
    if finding.rule in _RAISED or (oddly_named and finding.category == "unknown"):
        in_library = innermost and innermost[0] not in finding.own_code
        found = _first("error", line) or (_first("in_library", line) if in_library else "")
        if finding.category not in ("exception", "unknown"):
            return found if found in _BEYOND_A_TEST else ""
        # A checker may report by raising, but a tool alone does not explain an exception.
        checked = tool if tool in _CHECKS and tool == _first("wording", line) else ""
        return found or tested or checked or ("exception" if oddly_named else "")
    stopped = section.result == "cancellation" or signal_of(section.exit_code or 0)
    if finding.category != "unknown" or stopped:
        return ""
    lines = "\n".join(message_of(text[:300]) for _, text in without_source(block))
    found = _first("error", line) or _first("block", lines) or tested or tool or _first("wording", line)
    # A program that prints a sentence and exits has only chosen another way to raise.
    own_words = finding.rule == "launcher.exit" or (not finding.rule and _PROGRAM.search(section.script))
    return found or ("exception" if own_words else _first("topic", line))


@lru_cache(maxsize=64)
def tool_category(script: str) -> str:
    """Say what kind of failure a script is there to find. Installing a tool is not running it."""
    commands = _NO_TOOL.sub("", script)
    return _first("tool", _INSTALL.sub("", commands)) or ("dependency" if _INSTALL.search(commands) else "")


def with_guesses(findings: Sequence[Finding]) -> list[Finding]:
    """Give the first finding of each step its guessed category."""
    leads = {finding.step: finding for finding in reversed(findings) if finding.role == "root_cause"}
    return [_guessed(f) if f is leads.get(f.step) else replace(f, guess="") for f in findings]


def _guessed(finding: Finding) -> Finding:
    if not finding.guess or finding.rule not in (*_RAISED, *_UNTOLD):
        return replace(finding, guess="")
    signs = _signs()[finding.guess]
    advice = signs.advice.fill({}) if signs.advice else category_advice(finding.guess, {})
    return replace(
        finding,
        category=finding.guess,
        cause=joined(signs.cause.fill({}), finding.cause),
        advice=with_place(advice, finding.own_code, finding.cause),
        why=(*finding.why, f"no rule gives the category, and {finding.guess} is a guess"),
    )


@lru_cache(maxsize=512)  # a running job's findings are made again for each summary
def _first(kind: str, text: str) -> str:
    for category, signs in _signs().items():
        if any(captures(pattern, text) is not None for pattern in getattr(signs, kind)):
            return category
    return ""
