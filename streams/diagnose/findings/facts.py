"""The facts that decide what to do about an error, for the sentences of its finding."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from firstfault.core.findings import SourcePlace, Words, as_code
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.classification import Classification
from firstfault.streams.diagnose.findings.places import Block
from firstfault.streams.diagnose.findings.signatures import message_of
from firstfault.streams.diagnose.findings.wording import category_advice, joined
from firstfault.streams.diagnose.rules.rule import Wording

_REACH = 10  # lines below an error that may still be its message
_RAISED = lazy_regex(r"(?:^|[ .])(?P<type>(?:[A-Z]\w*)?(?:Error|Exception)): +(?P<message>\S.*)")
_DETAIL = lazy_regex(
    r"(?:(?:Greatest|Max) absolute difference|Absolute difference|Mismatched elements: |what\(\): "
    r"|(?:Missing|Unexpected) key\(s\)|size mismatch for |Unsupported global: |Expected \S+ but got "
    r"|The user requested |(?<!\S)\S++ \S++ depends on |Because "
    r"|\b(?:Expected|Received|Actual|left|right): +\S"
    r"|^.* \[type=\w+, input_value=|^in \S+, line \d+, column ).*"
)
_TRACE = lazy_regex(r"most recent call (?:first|last)|(?i:stack|back) ?trace|(?:frame )?#\d+:? +(?:0x|\w+::)")

_ADDS = Wording("It adds: {first}[ and {second}]", "补充信息：{first}[，{second}]")
_IN_TEST = Wording("It happened in the test {test}.", "发生在测试 {test} 中。")
_OWN_CODE = Wording("The nearest line of your own code is {file}.", "离它最近的本项目代码是 {file}。")
_READ_THE_TRACE = Words(
    "Follow the stack trace to the native code, and check recent changes to its inputs and versions.",
    "请沿调用栈找到出错的底层代码，并检查其输入和版本的近期改动。",
)


def said(line: str) -> dict[str, str]:
    """Return a line's `message`, and the `type` of the exception that it names."""
    text = message_of(line)
    raised = _RAISED.search(text[:500])
    return raised.groupdict() if raised else {"message": text.removeprefix("Error: ")}


def with_facts(meaning: Classification, block: Block, quoted: int) -> Classification:
    """Add what the block shows and the rule's sentences have left out."""
    is_told = quoted > meaning.line and as_code(message_of(dict(block)[quoted])) in meaning.cause.en
    below = _details(block, quoted if is_told else meaning.line)
    details = [fact for fact in below if as_code(fact) not in meaning.cause.en]
    adds = _ADDS.fill(dict(zip(("first", "second"), details, strict=False))) if details else None
    in_test = _IN_TEST.fill({"test": meaning.test})
    unnamed = meaning.test and as_code(meaning.test)[:100] not in meaning.cause.en
    advice = meaning.advice
    if advice == category_advice("crash", {}) and any(_TRACE.search(text[:500]) for _, text in block):
        advice = _READ_THE_TRACE
    return replace(
        meaning,
        cause=joined(meaning.cause, adds, in_test if unnamed else None),
        advice=advice if meaning.transient else with_place(advice, meaning.own_code, meaning.cause),
    )


def with_place(advice: Words, own_code: Sequence[SourcePlace], cause: Words) -> Words:
    if not own_code or str(own_code[0])[:100] in cause.en + advice.en:
        return advice
    return joined(advice, _OWN_CODE.fill({"file": str(own_code[0])}))


def _details(block: Block, line: int) -> list[str]:
    """Many errors give their numbers on the lines below, and some their whole message."""
    texts = (message_of(text[:500]) for number, text in block if line <= number <= line + _REACH)
    error = next(texts, "")
    below = list(takewhile(lambda text: not _RAISED.match(text) and not text.startswith(("__", "_ ")), texts))
    if found := [detail[0] for text in below if (detail := _DETAIL.search(text))]:
        return found
    return [text for text in below[:1] if error.endswith(":") and " " in text and not _TRACE.search(text)]
