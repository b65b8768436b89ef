"""Where in the source a block of lines points."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import dropwhile, takewhile

from firstfault.core.findings import SourcePlace
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.signatures import message_of
from firstfault.streams.diagnose.prefixes import LAUNCHER
from firstfault.streams.diagnose.ranking.unwrapping import without_quoted_code

Block = Sequence[tuple[int, str]]

MAX_PLACES = 4
_MAX_NAME = 200
_MAX_LINE = 500

# Each has the file, the line and the function as its groups.
_PYTHON_FRAME = lazy_regex(r'File "([^"]+)", line (\d{1,9})(?:,? in (\S+))?')
_RICH_FRAME = lazy_regex(r"│ (\S+\.py):(\d{1,9}) in (\S+)")
_PYTEST_FRAME = lazy_regex(r"^(\S+\.py):(\d{1,9}):(?: in (\S+)| \w+$| ?$)")
_FRAME_BELOW = lazy_regex(
    r"(?:--> |panicked at (?:'.*', )?|^\s+at (?:[^(]*\()?(?:file://)?|^\s+# |❯ "
    r"|#\d+ 0x\w+ in .* )([^\s():]+\.\w+):(\d{1,9})()"
)
_DIAGNOSTIC = lazy_regex(
    r"(?:\[\w+\]:? |(?i:error|warning|e): |CMake Error at )?"
    r"((?:[A-Z]:)?[\w./\\@+~-]+\.(?!com|org|net|io)[A-Za-z]\w*)(?::\[?|\()(\d{1,9})[:,) ]()"
)
_ANNOTATION = lazy_regex(r"::error (?:[^:]*,)?file=([^,:]+),(?:[^:]*,)?line=(\d{1,9})()")

_START_OF_STACK = lazy_regex(r"Traceback \(most recent call last\)|^_+ [^ _].* _+$|~ Stack of ")
_INDENTED = lazy_regex(rf"(?:{LAUNCHER})?    (?! *\| \S)")  # but not an exception in a group's margin
_LIBRARY = lazy_regex(
    r"(?:site|dist)-packages/|/[Ll]ib/python\d|/Python[\d.]*/.*Lib/|^<|node_modules/|^(?:node:)?internal/"
    r"|^/rustc/|^src/lib(?:std|core)/|libsanitizer/|/sysdeps/|/csu/|/\.cargo/|/pkg/mod/|/gems/|^/usr/(?:local/)?(?:include|lib|cuda|go)|/hostedtoolcache/"
    r"|/(?:bin|Scripts)/[\w-]+(?:\.exe/.*)?$|\.pyx$|/torchinductor_|aten/src/ATen/|^/usr/share/"
)
# A frame of the JVM names its file without a folder, so only its package tells a library's.
_JVM_LIBRARY = lazy_regex(
    r"\s+at (?:javax?|jdk|sun|scala|kotlin|junit|com\.(?:sun|google)|org\.(?:junit|opentest4j|testng|assertj"
    r"|hamcrest|mockito|scalatest|gradle|codehaus|apache\.maven|springframework))\."
)
# Where hosted runners put the repository.
_CHECKOUT = lazy_regex(
    r"^(?:(?:.*/(?:_|__)?w(?:ork)?|[A-Z]:/a)/([^/]+)/\1|/\w+/travis/build/[^/]+/[^/]+|/github/workspace|\.)/"
)


def frames(block: Block, line: int) -> list[SourcePlace]:
    """Return the stack of the error on `line`, innermost first. Python prints it above, others below."""
    return list(_frames(tuple(block), line))


@lru_cache(maxsize=8)  # one error's category, signature, advice and guess all ask
def _frames(block: Block, line: int) -> list[SourcePlace]:
    above = [text[:_MAX_LINE] for number, text in reversed(block) if number < line]
    below = [text[:_MAX_LINE] for number, text in block if number >= line]
    if dumped := _crashed_thread([*reversed(above), *below]):
        return dumped
    above = list(takewhile(lambda text: not _START_OF_STACK.search(text), [*below[:1], *above]))
    outer = _places(above, _PYTHON_FRAME, _RICH_FRAME, _PYTEST_FRAME)
    # Pytest's last frame follows its error.
    after_error = next(dropwhile(lambda text: text[:2] in ("E ", "E", ""), below[1:]), "")
    if outer:
        return [place for place in _places([after_error], _PYTEST_FRAME) if not place.function] + outer
    return _places(below, _FRAME_BELOW, _PYTEST_FRAME)


def own_code(block: Block, line: int) -> tuple[SourcePlace, ...]:
    """Return the places outside libraries that the error on `line` names, innermost first."""
    named = _diagnostics(text for number, text in block if number == line)
    if named and not _own(named):  # a compiler goes on to say which line used the library's template
        named = _diagnostics(text for _, text in block)
    stack = frames([row for row in block if not _JVM_LIBRARY.match(row[1])], line)
    # An error that a library raised and another relayed has the author's frames in another traceback.
    relayed = (text[:_MAX_LINE] for _, text in reversed(block))
    own = _own([*named, *stack]) or _own(_places(relayed, _PYTHON_FRAME))
    return tuple(dict.fromkeys(own))[:MAX_PLACES]


def enclosing_test(stack: Sequence[SourcePlace]) -> SourcePlace | None:
    """Return the test that a stack runs through. A training script's `test()` is none."""
    for place in stack:
        file = place.file.rpartition("/")[2]
        if place.function.startswith("test") and re.match(r"test_|tests?\.py|.*_tests?\.py", file):
            return place
    return None


def is_library(file: str) -> bool:
    return bool(_LIBRARY.search(file))


def in_checkout(path: str) -> str:
    return _CHECKOUT.sub("", path.replace("\\", "/"))


def without_source(block: Block) -> Block:
    """Drop the code that Python, pytest and diffs quote, since an error message in it is not an error."""
    from_pytest = any(text.startswith(("E   ", ">   ")) for _, text in block)
    below_a_frame = {number + 1 for number, text in block if _PYTHON_FRAME.search(text[:_MAX_LINE])}
    lines = "\n".join(text[:_MAX_LINE].replace("\n", " ") for _, text in block)
    rests = without_quoted_code(lines.encode(errors="replace")).split(b"\n")
    return [
        (number, text)
        for (number, text), rest in zip(block, rests, strict=False)
        if rest and not ((from_pytest or number in below_a_frame) and _INDENTED.match(text))
    ]


def _crashed_thread(texts: Sequence[str]) -> list[SourcePlace]:
    """Python's fault handler dumps each thread's stack, innermost frame first."""
    starts = [index for index, text in enumerate(texts) if "(most recent call first)" in text]
    start = next((index for index in starts if "Current thread" in texts[index]), max(starts, default=None))
    if start is None:
        return []
    return _places(takewhile(lambda text: "(most recent" not in text, texts[start + 1 :]), _PYTHON_FRAME)


def _places(texts: Iterable[str], *patterns: re.Pattern[str]) -> list[SourcePlace]:
    places = []
    for text in texts:
        for pattern in patterns:
            if frame := pattern.search(text):
                places.append(_place(frame))
                break
    return places


def _diagnostics(texts: Iterable[str]) -> list[SourcePlace]:
    starts = (text[:_MAX_LINE] for text in texts)
    found = (_ANNOTATION.search(text) or _DIAGNOSTIC.match(message_of(text)) for text in starts)
    return [_place(place) for place in found if place]


def _place(frame: re.Match[str]) -> SourcePlace:
    return SourcePlace(in_checkout(frame[1])[-_MAX_NAME:], int(frame[2]), (frame[3] or "")[:_MAX_NAME])


def _own(places: Iterable[SourcePlace]) -> list[SourcePlace]:
    return [place for place in places if not is_library(place.file)]
