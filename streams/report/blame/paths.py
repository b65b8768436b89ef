"""Whether the files that a pull request changes have to do with a failure."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

MAX_MENTIONS = 40

_FILE = re.compile(r"(?<![\w.@+/-])[\w.@+/-]{1,200}\.[A-Za-z]\w{0,9}\b|\b(?:Makefile|Dockerfile)\b")
INSTALLED = re.compile(r"^.*(?:-packages|node_modules)/")
_TEST_AFFIX = re.compile(r"^[Tt]ests?_?|(?:_test|Tests?|_spec|\.spec|\.test)$")
_AFTER_HOLDER = re.compile(r"::|#|\[| [›>] ")
_EXTENSION = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|cc|cpp|cu|java|kt|cs|php)$")
_DOCUMENT = re.compile(r"(?i)\.(?:md|rst|adoc|png|jpe?g|gif|svg)$|(?:^|/)(?:LICENSE|NOTICE|CODEOWNERS)$")
_CONFIG = re.compile(r"(?i)\.(?:ya?ml|json|toml|ini|cfg)$")
# Configuration of the CI or the build, which can break anything.
_SETUP = re.compile(
    r"(?i)^\.|^ci/|lock\.(?:json|yaml)$|(?:^|/)(?:(?:docker-)?compose[^/]*|environment[^/]*|pyproject\.toml"
    r"|tox\.ini|pytest\.ini|setup\.cfg|package\.json|tsconfig[^/]*|cargo\.toml)$"
)


def files_in(lines: Iterable[str]) -> tuple[str, ...]:
    """Return the ends of the paths that the lines name, the first lines' first."""
    return _files_in(tuple(lines))


# A job's verdict comes again whole for each stream that fails, with the same findings as before.
@lru_cache(maxsize=512)
def _files_in(lines: tuple[str, ...]) -> tuple[str, ...]:
    found = dict.fromkeys(match for line in lines for match in _FILE.findall(line.replace("\\", "/")))
    ends = ("/".join(_parts(INSTALLED.sub("", path))[-4:]) for path in found)
    return tuple(dict.fromkeys(ends))[:MAX_MENTIONS]


def named_in(mentions: Sequence[str], paths: Iterable[str]) -> str:
    """Return a changed path that a failure names. A log may show more of a path's folders, or fewer."""
    by_name: dict[str, list[list[str]]] = {}
    for parts in map(_parts, mentions):
        by_name.setdefault(parts[-1], []).append(parts)
    for path in paths:
        for parts in by_name.get(path.rpartition("/")[2], ()):
            if all(a == b for a, b in zip(reversed(parts), reversed(_parts(path)), strict=False)):
                return path
    return ""


def subjects_of(test: str) -> frozenset[str]:
    """Return what a test's file or class is named after."""
    return _subjects_in(_AFTER_HOLDER.split(test, 1)[0])


@lru_cache(maxsize=1024)  # thousands of tests share a few files
def _subjects_in(path: str) -> frozenset[str]:
    holder = path.replace("\\", "/").rpartition("/")[2]
    words = [_stem(holder)] if _EXTENSION.search(holder) else re.findall(r"\w+", holder)
    return frozenset(_subject(word) for word in words if len(words) == 1 or _TEST_AFFIX.search(word)) - {""}


def tested_by(tests: tuple[str, ...], paths: Iterable[str]) -> str:
    """Return a changed path that holds one of the tests, or that one is named after.

    `tests` is a tuple, since one test's name would pass for an `Iterable[str]`.
    """
    subjects = {subject for test in tests for subject in subjects_of(test)}
    code = (path for path in paths if not _DOCUMENT.search(path))
    return next((path for path in code if _subject(_stem(path)) in subjects), "")


def could_not_matter(paths: Sequence[str]) -> bool:
    """Only documents, and configuration that is not the build's or the CI's own."""
    return all((_DOCUMENT.search(path) or _CONFIG.search(path)) and not _SETUP.search(path) for path in paths)


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".", "..")] or [path]


def _stem(path: str) -> str:
    return PurePosixPath(path).stem


def _subject(name: str) -> str:
    return _TEST_AFFIX.sub("", name).replace("_", "").lower()
