"""What one test case is called, and what its failure says."""

import re
from collections.abc import Sequence

from firstfault.core.events.test_results import JUnitFailure
from firstfault.core.findings import MAX_TEXT
from firstfault.core.text.redaction import redact_lines
from firstfault.core.text.regexes import lazy_regex
from firstfault.producers.files.junit.parser import MAX_MESSAGE, ElementText, JUnitCase, Suite
from firstfault.producers.files.junit.xml_text import without_colours

MAX_EXCERPT_BYTES = 1_200
_LINES_BEFORE = 4

_PYTEST_ERROR = lazy_regex(r"E {1,3}\S")
_EXCEPTION = lazy_regex(r"[\w.]+(?:Error|Exception|Exit|Interrupt)\b")
_SAYS_NOTHING = lazy_regex(r"(?i)(?:test )?(?:fail(?:ed|ure)?|error)\.?|collection failure|")


def from_pytest(suite: Suite) -> bool:
    return "pytest" in suite.names or "pytest tests" in suite.names


def id_of(case: JUnitCase) -> str:
    """Come as near to what the test's runner prints as the report allows."""
    name, owner = (" ".join(text.splitlines()).strip() for text in (case.name, case.classname))
    if not owner and case.message == "collection failure":  # pytest's name for a file it cannot import
        return name.replace(".", "/") + ".py"
    if not name or not owner:
        return name
    if from_pytest(case.suite):
        return _node_id(owner, name, case.file.replace("\\", "/"))
    if name == owner or (owner in name and re.search(rf"(?<!\w){re.escape(owner)}(?!\w)", name)):
        return name
    return f"{owner} › {name}" if " " in owner else f"{owner}.{name}"


def _node_id(owner: str, name: str, file: str) -> str:
    """pytest turns tests/test_a.py::Sums into tests.test_a.Sums. An inherited test has its base's `file`."""
    parts = owner.split(".")
    module = file.removesuffix(".py").split("/")
    if parts[: len(module)] != module:
        module = parts[:]
        while len(module) > 1 and module[-1][:1].isupper():
            module.pop()
    return "::".join(["/".join(module) + ".py", *parts[len(module) :], name])


def failure_of(case: JUnitCase, source: str, secrets: Sequence[str]) -> JUnitFailure:
    """Secrets go before anything is shortened, since half a secret is not recognised."""
    message = [line for line in _lines(case.message, secrets) if line.strip()]
    body = next((text for text in (case.details, case.output) if text and "".join(text.parts).strip()), None)
    body = body or case.details or ElementText(case.first_line)
    details = _lines("".join(body.parts), secrets)
    at = _telling(details, case.name)
    text, line = details[at], min(body.line + at, case.last_line)
    # Old versions of pytest put the whole traceback in the message, on one line.
    says_more = (
        message and not _SAYS_NOTHING.fullmatch(message[0].strip()) and not _PYTEST_ERROR.match(text.strip())
    )
    # A message such as "shop/Till" means nothing without the exception's name before it.
    is_part = len(message) == 1 and len(message[0].split()) == 1 and message[0].strip() in text
    if (says_more and not is_part) or (message and not text.strip()):
        text, line = message[_telling(message)], (case.details or body).line
        if not details[at].strip():
            details, at = message, _telling(message)
    return JUnitFailure(
        test=redact_lines([id_of(case)], secrets)[0],
        source=source,
        line=line,
        lines=(case.first_line, case.last_line),
        text=text.strip()[:MAX_TEXT] or "The test failed, and the report does not say why.",
        excerpt=_excerpt(details, at),
    )


def _lines(text: str, secrets: Sequence[str]) -> list[str]:
    if len(text) >= MAX_MESSAGE:  # it was cut, perhaps inside a secret
        text = text[: text.rfind("\n", 0, MAX_MESSAGE) + 1] or text[:MAX_MESSAGE]
    return redact_lines(without_colours(text).replace("\r", "").split("\n"), secrets)


def _telling(lines: Sequence[str], name: str = "") -> int:
    """Python puts the error below its stack; others put it first, or under a heading."""
    filled = [(number, line.strip()) for number, line in enumerate(lines) if line.strip()]
    marked = [number for number, line in filled if _PYTEST_ERROR.match(line)]
    if marked:
        return next(number for number in reversed(marked) if number - 1 not in marked)
    if any(line.startswith("Traceback (most recent call last)") for _, line in filled):
        return next((number for number, line in reversed(filled) if _EXCEPTION.match(line)), filled[-1][0])
    if len(filled) > 1 and (filled[0][1].startswith("● ") or filled[0][1].endswith(f"::{name}")):
        return filled[1][0]
    return filled[0][0] if filled else 0


def _excerpt(lines: Sequence[str], at: int) -> tuple[str, ...]:
    before = [line[:150] for line in lines[max(at - _LINES_BEFORE, 0) : at]]
    kept, room = [], MAX_EXCERPT_BYTES
    for line in (*before, *lines[at:]):
        line = line[:MAX_TEXT].rstrip()
        if (room := room - len(line.encode()) - 1) < 0:
            break
        kept.append(line)
    return tuple("\n".join(kept).strip("\n").split("\n")) if any(kept) else ()
