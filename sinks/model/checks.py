"""Whether a model's answer may be shown. This checks what it cites; nothing can check its reasoning."""

import re
from collections.abc import Iterator

from firstfault.core.events.explanations import AskModel

MAX_ANSWER = 1_000  # characters

_CODE = re.compile(r"`([^`]*)`")
_ADDRESS = re.compile(r"(?i)://|\bwww\.|\]\(|@\w|#\d")
_FILE = re.compile(r"(?<![\w./+-])(?!e\.g\b|i\.e\b)[\w./+-]*(?:\w\.[A-Za-z]\w*|[A-Z][a-z]+file\b)", re.ASCII)
_LINES = r"(\d{1,9}(?:\s?(?:[-–~,，、和]|and|to)\s?\d{1,9})*)"
_PLACE = re.compile(rf"([\w./+-]*[A-Za-z][\w+-]*):L?{_LINES}", re.ASCII)
_BARE_LINE = re.compile(rf"(?i)\blines? {_LINES}|第\s?{_LINES}\s?行")
_CHINESE = re.compile("[\u4e00-\u9fff]")


def why_dropped(answer: str, question: AskModel, shown: str) -> str:
    """Return why the answer is dropped, or nothing. `shown` is all that the model was told."""
    if not answer:
        return "it is empty"
    if len(answer) > MAX_ANSWER:
        return f"it is longer than {MAX_ANSWER} characters"
    words = _CODE.sub(" ", answer)
    if _ADDRESS.search(words) or "`" in words:
        return "it has a link, a mention or markup"
    if bool(_CHINESE.search(words)) != (question.language == "zh"):
        return "it is in another language"
    if unknown := next(_invented(answer, question, shown), ""):
        return f"it cites {unknown!r}, which the model was not shown"
    if not any(_lines_of(file, question) & _numbers(lines) for file, lines in _PLACE.findall(answer)):
        return "it cites no line of the diff"
    return ""


def _invented(answer: str, question: AskModel, shown: str) -> Iterator[str]:
    cited: set[int] = set()
    for file, lines in _PLACE.findall(answer):
        known = _lines_of(file, question) | _logged_lines(file, question.failures)
        cited |= known
        if not (_numbers(lines) <= known or _is_in(f"{file}:{lines}", shown)):  # such as cuda:0
            yield f"{file}:{lines}"
    yield from (found[0] for found in _BARE_LINE.finditer(answer) if not _numbers(found[0]) <= cited)
    rest = _PLACE.sub(r"\1", answer)
    yield from (file for file in _FILE.findall(rest) if not _is_in(file, shown))
    squeezed = "".join(shown.split())
    for code in _CODE.findall(rest):
        if "".join(code.split()).removesuffix("()") not in squeezed:
            yield code


def _is_in(name: str, shown: str) -> bool:
    """As a whole word, or as the end of a path."""
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?!\w)", shown, re.ASCII))


def _numbers(text: str) -> set[int]:
    return set(map(int, re.findall(r"\d+", text)))


def _lines_of(file: str, question: AskModel) -> set[int]:
    hunks = (hunk for hunk in question.hunks if f"/{hunk.path}".endswith(f"/{file}"))
    return {row.number for hunk in hunks for row in hunk.rows() if row.number}


def _logged_lines(file: str, failures: str) -> set[int]:
    return set(map(int, re.findall(rf'(?<![\w-]){re.escape(file)}(?::|\(|", line )(\d{{1,9}})', failures)))
