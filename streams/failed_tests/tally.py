"""The failed tests of a stream, and what a test runner's reader needs to add to them."""

from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct

MAX_BYTES = 18_000
MAX_ID_LENGTH = 400
MAX_RETRIED_BYTES = 4_000


class Failure(Struct, array_like=True):
    source: str  # the runner that reported it, and the run or list where that matters
    sections: list[int]
    within: str = ""  # the ctest test whose output it was part of


class Retried(Struct, array_like=True):
    section: int
    passed: bool  # False while it is only known to have been run again


class Tally(Struct, omit_defaults=True):
    failures: dict[str, Failure] = {}  # by id, in the order they were first seen
    retried: dict[str, Retried] = {}
    size: int = 0
    section: int = 0
    within: str = ""
    changes: int = 0
    truncated: bool = False  # a failure found no room

    def fail(self, test: str, source: str) -> None:
        test = _id(test)
        self.retried.pop(test, None)
        known = self.failures.get(test)
        if known is None:
            failure = Failure(source, [self.section], self.within)
            if test and self.size + _size(test, failure) <= MAX_BYTES:
                self.failures[test] = failure
                self.size += _size(test, failure)
                self.changes += 1
            elif test:
                self.truncated = True
            return
        self.size -= _size(test, known)
        known.source = source
        if known.sections[-1] != self.section:
            known.sections = [*known.sections[:3], self.section]
            self.changes += 1
        self.size += _size(test, known)

    def fail_another(self, test: str, source: str) -> None:
        """Record a test that is not the one of the same name that `source` has already reported."""
        name, count = _id(test)[: MAX_ID_LENGTH - 10], 1
        test = name
        while test in self.failures and self.failures[test].source == source:
            count += 1
            test = f"{name} ({count})"
        self.fail(test, source)

    def source_of(self, test: str) -> str | None:
        failure = self.failures.get(_id(test))
        return failure.source if failure else None

    def withdraw(self, test: str) -> None:
        """Forget a failure, as when the test has a better id now."""
        test = _id(test)
        if failure := self.failures.pop(test, None):
            self.size -= _size(test, failure)
            self.changes += 1

    def withdraw_all(self, which: Callable[[str, Failure], object]) -> None:
        for test in self.matching(which):
            self.withdraw(test)

    def matching(self, which: Callable[[str, Failure], object]) -> list[str]:
        return [test for test, failure in self.failures.items() if which(test, failure)]

    def retry(self, test: str, *, passed: bool) -> None:
        """Record that a test which had failed was run again."""
        test = _id(test)
        self.withdraw(test)
        used = sum(len(known.encode()) + 6 for known in (*self.retried, test))
        if test in self.retried or (test and used <= MAX_RETRIED_BYTES):
            self.retried[test] = Retried(self.section, passed)
            self.changes += passed

    def retry_all(self, which: Callable[[str, Failure], object]) -> None:
        for test in self.matching(which):
            self.retry(test, passed=False)


class Runner(Struct, tag=True, omit_defaults=True):
    """What one test runner's lines mean. Its state lasts for a section."""

    # Where to look. A line may have a prefix, such as Docker's, which `read` does not see.
    triggers: ClassVar[tuple[str, ...]]
    # Common lines, such as those of tests that passed: they are looked for only once a trigger has matched.
    later_triggers: ClassVar[tuple[str, ...]] = ()

    def read(self, line: str, tally: Tally) -> bool:
        """Return True to be given the next line, whatever it holds, through `follow`."""
        raise NotImplementedError

    def follow(self, line: str, tally: Tally) -> bool:
        return False


def _id(test: str) -> str:
    return test.strip()[:MAX_ID_LENGTH].rstrip()


def _size(test: str, failure: Failure) -> int:
    return len((test + failure.source + failure.within).encode()) + 12
