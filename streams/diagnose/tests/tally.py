"""The failed tests of a stream, and what a test runner's reader needs to add to them."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import ClassVar

from msgspec import Struct, field

from firstfault.core.bounds import size_of
from firstfault.core.failures import ID_BYTES, each_id
from firstfault.streams.diagnose.tests.counts import hash_of

MAX_BYTES = 18_000
MAX_ID_LENGTH = 400
MAX_RETRIED_BYTES = 4_000
MAX_UNLISTED = 64_000
MAX_KINDS_BYTES = 16_000


class FailedTest(Struct, array_like=True):
    source: str  # the runner that reported it, and the run or list where that matters
    sections: list[int]
    within: str = ""  # the ctest test whose output it was part of


class Retried(Struct, array_like=True):
    section: int
    passed: bool  # False while it is only known to have been run again


class Unlisted(Struct, omit_defaults=True):
    """The failures whose ids found no room. Each is known by its hash, so it still counts once."""

    kinds: list[FailedTest] = []
    # By a hash's first byte. In its place, each entry has its position in `kinds`.
    buckets: dict[int, bytes] = {}
    count: int = 0

    def get(self, test: str) -> FailedTest | None:
        bucket, at = self._find(hash_of(test))
        return None if at is None else self.kinds[bucket[at]]

    def put(self, test: str, failure: FailedTest) -> None:
        if failure not in self.kinds and len(self.kinds) < 256 and size_of(self.kinds) < MAX_KINDS_BYTES:
            self.kinds.append(failure)
        kind = self.kinds.index(failure) if failure in self.kinds else len(self.kinds) - 1
        self.remove(test)
        hashed = hash_of(test)
        self.buckets[hashed[0]] = self.buckets.get(hashed[0], b"") + bytes([kind]) + hashed[1:]
        self.count += 1

    def remove(self, test: str) -> None:
        bucket, at = self._find(hashed := hash_of(test))
        if at is not None:
            self.buckets[hashed[0]] = bucket[:at] + bucket[at + ID_BYTES :]
            self.count -= 1

    def remove_all(self, which: Callable[[FailedTest], object]) -> None:
        if gone := {kind for kind, failure in enumerate(self.kinds) if which(failure)}:
            kept = [kind for kind in range(len(self.kinds)) if kind not in gone]
            moved = {kind: bytes([place]) for place, kind in enumerate(kept)}
            self.kinds = [self.kinds[kind] for kind in kept]
            for first, bucket in self.buckets.items():
                self.buckets[first] = b"".join(moved[e[0]] + e[1:] for e in each_id(bucket) if e[0] in moved)
            self.count = sum(map(len, self.buckets.values())) // ID_BYTES

    def hashes(self, which: Callable[[FailedTest], object]) -> Iterator[bytes]:
        kinds = {kind for kind, failure in enumerate(self.kinds) if which(failure)}
        for first, bucket in self.buckets.items():
            prefix = bytes([first])
            yield from (prefix + entry[1:] for entry in each_id(bucket) if entry[0] in kinds)

    def _find(self, hashed: bytes) -> tuple[bytes, int | None]:
        bucket = self.buckets.get(hashed[0], b"")
        at = bucket.find(hashed[1:])
        return bucket, at - 1 if at > 0 and at % ID_BYTES == 1 else None


class FailureTally(Struct, omit_defaults=True):
    failures: dict[str, FailedTest] = {}  # by id, in the order they were first seen
    retried: dict[str, Retried] = {}
    size: int = 0
    section: int = 0
    within: str = ""
    changes: int = 0
    truncated: bool = False  # a failure could not even be counted
    unlisted: Unlisted = field(default_factory=Unlisted)

    def fail(self, test: str, source: str) -> None:
        test = _id(test)
        self.retried.pop(test, None)
        if known := self.failures.get(test):
            self.failures[test] = again = self._again(known, source)
            self.size += _size(test, again) - _size(test, known)
            self.changes += known.sections[-1] != self.section
        elif self.unlisted.count and (known := self.unlisted.get(test)):
            self.unlisted.put(test, self._again(known, source))
        elif test:
            self._add(test, FailedTest(source, [self.section], self.within))

    def fail_another(self, test: str, source: str) -> None:
        """Record a test that is not the one of the same name that `source` has already reported."""
        name = _id(test)[: MAX_ID_LENGTH - 10]

        def numbered(count: int) -> str:
            return f"{name} ({count + 1})" if count else name

        def is_free(count: int) -> bool:
            return self.source_of(numbered(count)) != source

        most = len(self.failures) + self.unlisted.count
        self.fail(name if is_free(0) else numbered(bisect_left(range(most), True, key=is_free)), source)

    def source_of(self, test: str) -> str | None:
        failure = self.failures.get(_id(test)) or self.unlisted.get(_id(test))
        return failure.source if failure else None

    def withdraw(self, test: str) -> None:
        """Forget a failure, as when the test has a better id now."""
        test = _id(test)
        if failure := self.failures.pop(test, None):
            self.size -= _size(test, failure)
            self.changes += 1
        self.unlisted.remove(test)

    def withdraw_all(self, which: Callable[[FailedTest], object]) -> None:
        self.unlisted.remove_all(which)
        for test in self.matching(lambda _, failure: which(failure)):
            self.withdraw(test)

    def matching(self, which: Callable[[str, FailedTest], object]) -> list[str]:
        return [test for test, failure in self.failures.items() if which(test, failure)]

    def retry(self, test: str, *, passed: bool) -> None:
        """Record that a test which had failed was run again."""
        test = _id(test)
        self.withdraw(test)
        used = sum(len(known.encode()) + 6 for known in (*self.retried, test))
        if test in self.retried or (test and used <= MAX_RETRIED_BYTES):
            self.retried[test] = Retried(self.section, passed)
            self.changes += passed

    def retry_all(self, which: Callable[[FailedTest], object]) -> None:
        self.unlisted.remove_all(which)
        for test in self.matching(lambda _, failure: which(failure)):
            self.retry(test, passed=False)

    def _again(self, known: FailedTest, source: str) -> FailedTest:
        seen = known.sections
        return FailedTest(
            source, seen if seen[-1] == self.section else [*seen[:3], self.section], known.within
        )

    def _add(self, test: str, failure: FailedTest) -> None:
        if self.size + _size(test, failure) <= MAX_BYTES:
            self.failures[test] = failure
            self.size += _size(test, failure)
            self.changes += 1
        elif self.unlisted.count < MAX_UNLISTED:
            self.unlisted.put(test, failure)
        else:
            self.truncated = True


class RunnerReader(Struct, tag_field="type", omit_defaults=True):
    """What one test runner's lines mean. Its state lasts for a section."""

    # Where to look. A line may have a prefix, such as Docker's, which `read` does not see.
    triggers: ClassVar[tuple[str, ...]]
    # Common lines, such as those of tests that passed: they are looked for only once a trigger has matched.
    later_triggers: ClassVar[tuple[str, ...]] = ()
    # A line that names one failed test, in the group that matches, and the source to record it under.
    failure: ClassVar[tuple[re.Pattern[str], str]]

    def read(self, line: str, tally: FailureTally) -> bool | None:
        """Return True to be given the next line, whatever it holds, through `follow`."""
        self.follow(line, tally)
        return False

    def follow(self, line: str, tally: FailureTally) -> bool:
        """By default, a list of failures goes on for as long as each line names one."""
        pattern, source = self.failure
        if named := pattern.match(line):
            tally.fail(named[named.lastindex or 0], source)
        return named is not None


def _id(test: str) -> str:
    return test.strip()[:MAX_ID_LENGTH].rstrip()


def _size(test: str, failure: FailedTest) -> int:
    return len((test + failure.source + failure.within).encode()) + 12
