"""Collects the ids of the tests that failed, as their runners print them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, field

from firstfault.core.identity import FAILED
from firstfault.core.text.regexes import lazy_regex
from firstfault.core.variants import union_of, variants
from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.prefixes import LAUNCHER
from firstfault.streams.diagnose.scanning import LineScanner
from firstfault.streams.diagnose.tests.counts import HashedTests, hash_of, hashed
from firstfault.streams.diagnose.tests.tally import FailedTest, FailureTally, RunnerReader

_RUNNERS = variants(RunnerReader, __package__)
if TYPE_CHECKING:
    AnyRunner = RunnerReader
else:
    AnyRunner = union_of(_RUNNERS)
_TRIGGERS = [(trigger, name) for name, runner in _RUNNERS.items() for trigger in runner.triggers]
TEST_LINES = [trigger for trigger, _ in _TRIGGERS]
_SCANNER = LineScanner(TEST_LINES)
_LATER_SCANNERS = {
    name: LineScanner(runner.later_triggers) for name, runner in _RUNNERS.items() if runner.later_triggers
}
_MAX_LINE_BYTES = 1200
# Runners' lines also come through GitHub's matchers, `ctest -V`, Compose and Turborepo.
_PREFIX = lazy_regex(
    rf"{LAUNCHER}|##\[error\]|\d+: |[\w.-]+ +\| |(?!ERROR|FAIL)[\w@/.-]+:[\w-]+(?::[\w-]+)?: "
)


class FailedTests(Struct, omit_defaults=True):
    tally: FailureTally = field(default_factory=FailureTally)
    runners: dict[str, AnyRunner] = {}  # those that have had a line in this section
    following: list[str] = []  # those that want the next line


def feed(state: FailedTests, passage: Passage) -> bool:
    """Read a passage, and say whether the failed tests changed."""
    tally = state.tally
    if passage.section != tally.section:
        tally.section, tally.within, state.runners, state.following = passage.section, "", {}, []
    changes = tally.changes
    text = passage.text.replace(b"\r", b"\n")
    position = 0
    for start, names in [*_triggered(state, text), (len(text), {})]:
        while state.following and position < start:
            position = _read_line(state, text, position, {})
        if names:
            position = _read_line(state, text, start, names)
    return tally.changes != changes


def failed_tests(state: FailedTests, sections: Sequence[Section]) -> list[str]:
    """Return the ids that found room, in the order of their first failure."""
    counts = _counting(state.tally, sections)
    return [test for test, failure in state.tally.failures.items() if counts(failure)]


def all_failed(state: FailedTests, sections: Sequence[Section]) -> HashedTests | None:
    """Return None if `failed_tests` names them all."""
    unlisted = list(state.tally.unlisted.hashes(_counting(state.tally, sections)))
    return hashed([*map(hash_of, failed_tests(state, sections)), *unlisted]) if unlisted else None


def _counting(tally: FailureTally, sections: Sequence[Section]) -> Callable[[FailedTest], bool]:
    """Failures in a step that passed were expected or tried again. They count only when a later step failed
    and no test accounts for that, as when one step runs the tests and the next checks their report.
    """
    passed = {index for index, section in enumerate(sections) if section.result == "success"}

    def decides(failure: FailedTest) -> bool:
        return not passed.issuperset(failure.sections)

    if any(map(decides, tally.failures.values())) or any(tally.unlisted.hashes(decides)):
        return decides
    last_failed = max(
        (index for index, section in enumerate(sections) if section.result in FAILED), default=0
    )
    return lambda failure: failure.sections[0] < last_failed


def tests_by_section(state: FailedTests, tests: Sequence[str]) -> dict[int, list[str]]:
    sections: dict[int, list[str]] = {}
    for test in tests:
        for section in state.tally.failures[test].sections:
            sections.setdefault(section, []).append(test)
    return sections


def tests_by_step(
    state: FailedTests, sections: Sequence[Section], tests: Sequence[str]
) -> dict[str, list[int]]:
    """Say which of the failed tests, by their positions, first failed in each step."""
    steps: dict[str, list[int]] = {}
    for position, test in enumerate(tests):
        indexes = [index for index in state.tally.failures[test].sections if index < len(sections)]
        deciding = [index for index in indexes if sections[index].result != "success"] or indexes
        if deciding and (step := sections[deciding[0]].step) is not None:
            steps.setdefault(step, []).append(position)
    return steps


def retried_tests(state: FailedTests, sections: Sequence[Section]) -> list[str]:
    """Return the tests that failed and then passed. Where no line says so, their step has to pass."""
    passed = {index for index, section in enumerate(sections) if section.result == "success"}
    return [test for test, retry in state.tally.retried.items() if retry.passed or retry.section in passed]


def _triggered(state: FailedTests, text: bytes) -> list[tuple[int, dict[str, bool]]]:
    """Return where lines start, and for each interested runner whether one of its first triggers matched."""
    lines: dict[int, dict[str, bool]] = {}
    present = set(state.runners)
    for trigger, start, _ in _SCANNER.scan(text):
        name = _TRIGGERS[trigger][1]
        lines.setdefault(start, {})[name] = True
        present.add(name)
    for name, scanner in _LATER_SCANNERS.items():
        if name in present:
            for _, start, _ in scanner.scan(text):
                lines.setdefault(start, {}).setdefault(name, False)
    return sorted(lines.items())


def _read_line(state: FailedTests, text: bytes, start: int, names: dict[str, bool]) -> int:
    """Show a line to the runners that want it, and return where the next one starts."""
    end = text.index(b"\n", start)
    line = text[start : min(end, start + _MAX_LINE_BYTES)].decode(errors="ignore").rstrip()
    if prefix := _PREFIX.match(line):
        line = line[prefix.end() :]
    state.following = [name for name in state.following if state.runners[name].follow(line, state.tally)]
    for name, telling in names.items():
        if telling and name not in state.runners:
            state.runners[name] = _RUNNERS[name]()
        runner = state.runners.get(name)
        if runner and runner.read(line, state.tally) and name not in state.following:
            state.following.append(name)
    return end + 1
