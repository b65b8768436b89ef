"""Joins what a job's logs and its JUnit reports say about its tests, so that each counts once.

A report's id for a test wins, as every run gives the same one. A log's finding wins, as it links to a step.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from firstfault.core.failures import each_id
from firstfault.core.findings import Finding
from firstfault.core.identity import FAILED, Step
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.signatures import without_prefix
from firstfault.streams.diagnose.jobs.reading import Reading
from firstfault.streams.diagnose.tests.counts import hash_of

MAX_TESTS = 1_000
_WORD = lazy_regex(r"\w+")


def job_tests(readings: Sequence[Reading]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the tests that failed, and those that passed when they were tried again."""
    failed, retried = _named([reading for reading in readings if reading.is_report])
    log_failed, log_retried = _named([reading for reading in readings if not reading.is_report])
    same = _pairs([*log_failed, *log_retried], [*failed, *retried])
    only_in_log = [test for test in log_failed if test not in same]
    # Some runners print one thing and report another: RSpec a file and line, and a description.
    if len(only_in_log) != len(set(failed) - set(same.values())):
        failed += only_in_log
    retried += [test for test in log_retried if test not in same]
    failing = set(failed)
    return tuple(failed[:MAX_TESTS]), tuple(test for test in retried if test not in failing)[:MAX_TESTS]


def count_unlisted(listed: Sequence[str], readings: Sequence[Reading]) -> int:
    """Count the failed tests that are not listed. Reports and logs tell of the same ones by other ids."""
    if len(listed) < MAX_TESTS and not any(reading.all_failed for reading in readings):
        return 0
    reports, logs = ([r for r in readings if r.is_report == is_report] for is_report in (True, False))
    return max(0, _count(reports) - len(listed), _count(logs) - len(listed))


def _count(readings: Sequence[Reading]) -> int:
    sets = {r.all_failed.digest: (r, r.all_failed) for r in readings if r.all_failed}
    whole = {r.all_failed.digest: r.all_failed for r in readings if r.all_failed and r.all_failed.hashes}
    hashes = {
        hash_of(test) for reading in readings if not reading.all_failed for test in reading.failed_tests
    }
    hashes.update(*(each_id(tests.hashes) for tests in whole.values()))
    # Without their hashes, different sets are taken to have no test in common, but for the ranks of a step.
    counted: dict[str | None, int] = {}
    more = 0
    for reading, tests in sorted(sets.values(), key=lambda pair: pair[1].digest not in whole):
        group = reading.stream.id if reading.is_report else reading.stream.step
        more += 0 if tests.digest in whole else max(0, tests.count - counted.get(group, 0))
        counted[group] = max(tests.count, counted.get(group, 0))
    return len(hashes) + more


def knock_on_tests(
    failed: Sequence[str], readings: Sequence[Reading], findings: Sequence[Finding]
) -> tuple[str, ...]:
    steps = {f.step for f in findings if f.role == "knock_on"}
    steps -= {f.step for f in findings if f.role == "root_cause"}
    if not steps or any(reading.all_failed for reading in readings):
        return ()
    inside: list[str] = []
    outside: set[str] = set()
    for reading in readings:
        step_of = {position: step for step, own in reading.tests_by_step.items() for position in own}
        for position, test in enumerate(reading.failed_tests):
            step = step_of.get(position, reading.stream.step)
            if step in steps:
                inside.append(test)
            elif step is not None:
                outside.add(test)
    knocked_on = set(_pairs([test for test in dict.fromkeys(inside) if test not in outside], failed).values())
    return tuple(test for test in failed if test in knocked_on)


def without_repeats(
    found: Sequence[Finding], readings: Sequence[Reading], steps: Sequence[Step]
) -> list[Finding]:
    """Drop each report's finding that a log's already tells, and give the others the step that ran them."""
    tests = {(r.stream.id, signature): test for r in readings for signature, test in r.test_of.items()}
    kept = [finding for finding in found if (finding.stream, finding.signature) not in tests]
    unpaired = list(kept)
    step, names = _testing_step(readings, steps), {known.name for known in steps}
    # The CI's own log may call a step something else than the agent did.
    finished = {reading.stream.id for reading in readings if reading.stream.kind == "finished"}
    for finding in found:
        if (test := tests.get((finding.stream, finding.signature))) is None:
            continue
        near = [other for other in unpaired if finding.step in (None, other.step) or other.stream in finished]
        if twin := next(_telling_of(test, finding, near), None):
            unpaired.remove(twin)
            # Whatever the ranker made of those lines, the report shows that they are a failure.
            kept[kept.index(twin)] = replace(twin, certain=True, score=max(twin.score, finding.score))
        else:
            # A failure that a report states goes before lines that only look like one.
            guessed = (other.score + 0.001 for other in near if not (other.certain or other.rule))
            own_step = finding.step if finding.step in names else step or finding.step
            kept.append(replace(finding, step=own_step, score=max([finding.score, *guessed])))
    return kept


def _named(readings: Sequence[Reading]) -> tuple[list[str], list[str]]:
    failed = dict.fromkeys(test for reading in readings for test in reading.failed_tests)
    retried = dict.fromkeys(test for reading in readings for test in reading.retried_tests)
    return list(failed)[:MAX_TESTS], list(retried)[:MAX_TESTS]


def _words(test: str) -> frozenset[str]:
    return frozenset(_WORD.findall(test)) - {"py"}


def _pairs(printed: Sequence[str], reported: Sequence[str]) -> dict[str, str]:
    """Match ids one to one. `adds(a.Sum)` is `a.Sum.adds`, and either may lack the other's folders."""
    known = set(reported)
    pairs = {test: test for test in printed if test in known}
    free = {test: _words(test) for test in reported if test not in pairs}
    for test in printed if free else ():
        if test not in pairs and (words := _words(test)):
            alike = [other for other, own in free.items() if own and (words <= own or own <= words)]
            if alike:
                pairs[test] = min(alike, key=lambda other: len(words ^ free[other]))
                del free[pairs[test]]
    return pairs


def _telling_of(test: str, reported: Finding, near: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the log's findings that are about this test, the surest first."""
    path, bracket, parameters = test.partition("[")
    name = re.split(r"::| › |\.(?=\w)", path)[-1] + bracket + parameters
    pattern = re.compile(rf"(?<!\w){re.escape(name)}(?![\w\[])") if name else None
    if pattern:
        yield from (finding for finding in near if pattern.search(f"{finding.cause.en}\n{finding.text}"))
    yield from (finding for finding in near if finding.text.rstrip().endswith(without_prefix(reported.text)))
    if pattern:
        yield from (finding for finding in near if pattern.search("\n".join(finding.excerpt)))


def _testing_step(readings: Sequence[Reading], steps: Sequence[Step]) -> str | None:
    """An imported report does not say which step wrote it."""
    named = {step for reading in readings for step in reading.tests_by_step}
    candidates = named or {step.name for step in steps if step.result in FAILED}
    return candidates.pop() if len(candidates) == 1 else None
