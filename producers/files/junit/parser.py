"""Reads the test cases of a JUnit report as it streams by. Nothing in it is fetched or expanded."""

import math
from collections.abc import Iterable, Iterator, Mapping
from xml.parsers import expat

from msgspec import Struct

from firstfault.core.errors import InputError
from firstfault.producers.files.junit.xml_text import xml_text

MAX_BYTES = 1024**3
MAX_TAG_BYTES = 16 * 1024**2
MAX_DEPTH = 100
MAX_CASES = 1_000_000  # with suites and earlier tries, since each of them takes memory
MAX_MESSAGE = 256 * 1024  # characters kept of a failure's text
_MAX_SECONDS = 1e7

_SUITES = ("testsuites", "testsuite")
_PROBLEMS = ("failure", "error")
_EARLIER_TRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun")
_COUNTED = frozenset({"testcase", *_EARLIER_TRIES, *_SUITES})
_OUTPUT = ("system-out", "system-err")
_NOT_RUN = ("disabled", "notrun", "skipped", "ignored")
_FAILED = ("fail", "failed", "failure", "error", "errored")


class Suite(Struct, eq=False):
    names: tuple[str, ...]  # its own and those of the suites around it
    line: int
    stated_tests: int
    stated_failures: int  # errors included
    cases: int = 0
    has_suites: bool = False


class ElementText(Struct):
    line: int
    parts: list[str] = []
    size: int = 0


class JUnitCase(Struct):
    """One <testcase>. A test that was tried again may have several."""

    suite: Suite
    name: str
    classname: str
    file: str
    seconds: float
    first_line: int
    last_line: int = 0
    failed: bool = False
    skipped: bool = False
    earlier_tries: list[float] = []  # the seconds of each
    message: str = ""
    details: ElementText | None = None  # of its first failure or error
    output: ElementText | None = None


def parse(blocks: Iterable[bytes], source: str) -> Iterator[JUnitCase | Suite]:
    """Yield each case, and each suite after its cases. Raise `InputError` for anything but a whole report."""
    reader = _Reader(source)
    for text in xml_text(blocks):
        yield from reader.feed(text)
    yield from reader.feed("", last=True)


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = self._characters, self._doctype
        self._depth = self._cases = self._fed = self._blank_lines = 0
        self._suites: list[Suite] = []
        self._case: JUnitCase | None = None
        self._case_depth = 0
        self._text: ElementText | None = None
        self._ready: list[JUnitCase | Suite] = []

    def feed(self, text: str, last: bool = False) -> list[JUnitCase | Suite]:
        if not self._fed:  # XML allows nothing before its declaration
            self._blank_lines += text.count("\n", 0, len(text) - len(text.lstrip()))
            text = text.lstrip()
        data = text.encode(errors="replace")
        self._fed += len(data)
        if last and not self._fed:
            raise self._refusal("is empty")
        if self._fed > MAX_BYTES:
            raise self._refusal(f"has over {MAX_BYTES:,} bytes")
        try:
            self._parser.Parse(data, last)
        except expat.ExpatError as error:
            where = f"line {error.lineno + self._blank_lines}"
            if last and self._depth:
                raise self._refusal(f"is cut short at {where}; its writer may have been stopped") from error
            raise self._refusal(f"is not valid XML: {expat.ErrorString(error.code)} at {where}") from error
        if self._fed - self._parser.CurrentByteIndex > MAX_TAG_BYTES:
            raise self._refusal(f"has a tag of over {MAX_TAG_BYTES:,} bytes at line {self._line}")
        ready, self._ready = self._ready, []
        return ready

    @property
    def _line(self) -> int:
        return self._parser.CurrentLineNumber + self._blank_lines

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self._source} {problem}")

    def _doctype(self, _name: str, _system: str | None, _public: str | None, has_subset: int) -> None:
        if has_subset:
            raise self._refusal("has a DOCTYPE with declarations, such as entities, which are never read")

    def _start(self, tag: str, attributes: Mapping[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._refusal(f"nests elements over {MAX_DEPTH} deep at line {self._line}")
        if self._depth == 1 and tag not in _SUITES:
            raise self._refusal(f"is not a JUnit report: its root is <{tag[:50]}>, not <testsuite(s)>")
        self._cases += tag in _COUNTED
        if self._cases > MAX_CASES:
            raise self._refusal(f"has over {MAX_CASES:,} test cases, tries and suites")
        if self._case:
            if self._depth == self._case_depth + 1:
                self._start_part(self._case, tag, attributes)
        elif tag == "testcase":
            self._start_case(attributes)
        elif tag in _PROBLEMS:  # the suite itself failed, as when its class cannot be loaded
            self._start_part(self._start_case({"name": self._suites[-1].names[-1]}), tag, attributes)
        elif tag in _SUITES:
            around = self._suites[-1].names if self._suites else ()
            if self._suites:
                self._suites[-1].has_suites = True
            tests, failures, errors = (int(_number(attributes, n)) for n in ("tests", "failures", "errors"))
            self._suites.append(
                Suite((*around, attributes.get("name", "")), self._line, tests, failures + errors)
            )

    def _start_case(self, attributes: Mapping[str, str]) -> JUnitCase:
        get, suite = attributes.get, self._suites[-1]
        suite.cases += 1
        status = get("status", "").lower()
        self._case_depth = self._depth
        self._case = JUnitCase(
            suite,
            get("name", ""),
            get("classname", ""),
            get("file", ""),
            _number(attributes, "time"),
            self._line,
            failed=status in _FAILED,
            skipped=status in _NOT_RUN,
        )
        return self._case

    def _start_part(self, case: JUnitCase, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _PROBLEMS and case.details is None:
            case.failed, case.message = True, attributes.get("message", "")
            case.details = self._text = ElementText(self._line)
        elif tag == "skipped":
            case.skipped = True
        elif tag in _EARLIER_TRIES:
            case.earlier_tries.append(_number(attributes, "time") or case.seconds)
        elif tag in _OUTPUT and case.failed:
            case.output = self._text = case.output or ElementText(self._line)

    def _characters(self, data: str) -> None:
        if (text := self._text) and text.size < MAX_MESSAGE:
            text.parts.append(data)
            text.size += len(data)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if self._case is None:
            if tag.rpartition(":")[2] in _SUITES:
                self._ready.append(self._suites.pop())
        elif self._depth == self._case_depth:
            self._text = None
        elif self._depth < self._case_depth:
            self._case.last_line = self._line
            self._ready.append(self._case)
            self._case = self._text = None


def _number(attributes: Mapping[str, str], name: str) -> float:
    """Surefire writes 1,234.5, and runners in some locales 0,5. A bad time is no reason to lose a result."""
    text = attributes.get(name, "")
    if "," in text:
        grouped = text.rfind(".") > text.rfind(",")
        text = text.replace(",", "") if grouped else text.replace(".", "").replace(",", ".")
    try:
        number = float(text or 0)
    except ValueError:
        return 0.0
    return min(max(number, 0.0), _MAX_SECONDS) if math.isfinite(number) else 0.0
