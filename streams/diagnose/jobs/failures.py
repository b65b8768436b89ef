"""Joins the failures that a job's streams have shown into its whole set."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure, FailureSet, pack, unpack
from firstfault.core.findings import Finding
from firstfault.core.identity import short_hash
from firstfault.streams.diagnose.failures import formats
from firstfault.streams.diagnose.failures.collection import MAX_LISTED, repeat_key
from firstfault.streams.diagnose.failures.messages import MAX_VALUES
from firstfault.streams.diagnose.failures.values import is_like
from firstfault.streams.diagnose.findings.signatures import stable_test_id, without_prefix
from firstfault.streams.diagnose.jobs.reading import Reading
from firstfault.streams.diagnose.rules.categories import DIAGNOSTICS, MACHINE_FAULTS, RESULT_CHECKS

MAX_BYTES = 200 * 1024
# A failure of its own even where a test or a compiler reports it, since blame has other rules for it.
_NEVER_QUOTED = MACHINE_FAULTS | RESULT_CHECKS | {"loss_nan"}


class _Shown(NamedTuple):
    """All that a set's members depend on."""

    packed: tuple[bytes, ...]  # by stream
    reports: frozenset[str]  # the streams that are JUnit reports
    idle_steps: frozenset[str | None]
    failed_tests: tuple[str, ...]
    retried_tests: tuple[str, ...]
    knock_on_tests: tuple[str, ...]
    passed: bool


def failure_set(verdict: Verdict, readings: Sequence[Reading], whole: bool) -> FailureSet:
    """`whole` is whether the verdict has all the streams, lines and findings that there were."""
    roots = [finding for finding in verdict.findings if finding.role == "root_cause"]
    shown = _Shown(
        packed=tuple(reading.failures for reading in readings if reading.failures),
        reports=frozenset(reading.stream.id for reading in readings if reading.is_report),
        # All that a passing job prints is kept, as it shows what is harmless.
        idle_steps=frozenset(_steps_not_to_blame(verdict, roots) if roots else ()),
        failed_tests=verdict.failed_tests,
        retried_tests=verdict.retried_tests,
        knock_on_tests=verdict.knock_on_tests,
        passed=verdict.result == "success",
    )
    members, packed = _members(shown)
    if len(members) > 2 * MAX_LISTED or len(packed) > MAX_BYTES:
        return FailureSet()
    named = sum(failure.count for failure in members if failure.kind == "test" or failure.count > 1)
    whole &= named >= verdict.failed_test_count - len(verdict.knock_on_tests)
    whole &= all(failure.error for failure in members if failure.kind == "test")
    whole &= all(_is_read(finding, members) for finding in roots)
    whole &= all(reading.failures_whole for reading in readings)
    reported = [failure for failure in members if failure.kind in ("test", "diagnostic") and failure.error]
    quoted = {f.id: member.id for f in roots if (member := _quoted_by(f, reported))}
    return FailureSet(packed, whole, quoted)


@lru_cache(maxsize=4)  # a step's start and its exit each bring a verdict, but no failure
def _members(shown: _Shown) -> tuple[Sequence[Failure], bytes]:
    """Return them as they are, and packed."""
    read = [failure for packed in shown.packed for failure in unpack(packed)]
    own = [failure for failure in read if failure.step not in shown.idle_steps]
    others = {repeat_key(failure): failure for failure in own if failure.kind not in ("test", "retried")}
    members = (*_tests(shown, read, own), *_numbered(list(others.values())))
    return members, pack(members)


def _steps_not_to_blame(verdict: Verdict, roots: Sequence[Finding]) -> set[str | None]:
    passed = {step.name for step in verdict.steps if step.result in ("success", "skip")}
    knock_ons = {finding.step for finding in verdict.findings if finding.role == "knock_on"}
    return (passed | knock_ons) - {finding.step for finding in roots}


def _tests(shown: _Shown, read: Sequence[Failure], own: Sequence[Failure]) -> Iterator[Failure]:
    """Give each failed or retried test its error. A test runner prints that under a shorter name."""
    printed = defaultdict[str, list[Failure]](list)
    for failure in read:
        if failure.kind in ("test", "retried"):
            printed[failure.subject].append(failure)
    claimed: set[str] = set()

    def errors_of(test: str) -> list[Failure]:
        claimed.update(names := [name for name in _names(test) if name in printed])
        found = [failure for name in names for failure in printed[name]]
        return [failure for failure in found if failure.stream not in shown.reports] or found

    # Where a runner does not say which error is whose, a test answers for them all.
    shared = cache(lambda: _joined("", [failure for failure in own if failure.kind in ("error", "test")]))
    is_one = len(shown.failed_tests) == 1  # otherwise the first error may be another test's
    counted = any(failure.count > 1 for failure in own)  # then its digest stands for the tests
    knock_ons = set(shown.knock_on_tests)
    for test in () if counted else shown.failed_tests:
        final = [failure for failure in errors_of(test) if failure.kind == "test"]
        if test in knock_ons:
            continue
        if final:
            yield _joined(test, final)
        else:
            name = stable_test_id(test)
            yield replace(shared(), subject=name, text=shared().text if is_one else name)
    for test in shown.retried_tests:
        yield replace(_joined(test, errors_of(test)[:1]), kind="retried")
    steps = {failure.step for failure in own}
    for name, failures in printed.items():
        final = [failure for failure in failures if failure.kind == "test" and failure.step in steps]
        if final and name not in claimed and not shown.passed:
            yield _joined(name, final)


def _names(test: str) -> list[str]:
    """Its id, and pytest's heading for it."""
    path, bracket, parameters = test.partition("[")
    heading = ".".join(path.replace("::()", "").split("::")[1:]) + bracket + parameters
    return list(dict.fromkeys([test, heading]))


def _joined(test: str, errors: Sequence[Failure]) -> Failure:
    """A test can fail more than once: on several ranks, in several steps, or in its teardown as well."""
    if not errors:
        return Failure(kind="test", subject=stable_test_id(test), error="", text="")
    if len(errors) == 1:  # as nearly always, and there may be thousands
        error = short_hash(errors[0].error, length=10)
        return replace(errors[0], kind="test", subject=stable_test_id(test), error=error)
    firsts = {failure.error: failure for failure in reversed(errors)}
    # Another line's numbers may be times. A test's own, if unlike its first, are another failure.
    others = (f for f in errors if f.kind == "test" and f.values != firsts[f.error].values)
    unlike = [f for f in others if not is_like(f.values, [firsts[f.error].values])]
    different = sorted({*firsts.values(), *unlike}, key=lambda failure: (failure.error, failure.values))
    values = [value for failure in different for value in failure.values]
    return replace(
        (unlike or errors)[0],
        kind="test",
        subject=stable_test_id(test),
        error=short_hash(*(failure.error for failure in different), *values[MAX_VALUES:], length=10),
        values=tuple(values[:MAX_VALUES]),
        files=tuple(dict.fromkeys(file for failure in errors for file in failure.files)),
    )


def _numbered(failures: Sequence[Failure]) -> Iterator[Failure]:
    """A file's second diagnostic with the same message is new if the base branch has only one."""
    seen = Counter[tuple[str, ...]]()
    for failure in failures:
        earlier = seen[key := (failure.kind, failure.subject, failure.error)]
        seen[key] += 1
        yield replace(failure, error=f"{failure.error}.{earlier}") if earlier else failure


def _is_read(finding: Finding, members: Sequence[Failure]) -> bool:
    """A checker whose format is unknown may have found any number of faults, even if we only guess it."""
    return finding.category not in DIAGNOSTICS or any(
        failure.kind in ("test", "diagnostic", "error") and failure.step in (finding.step, None)
        for failure in members
    )


def _quoted_by(finding: Finding, reported: Sequence[Failure]) -> Failure | None:
    is_transient = finding.transient and finding.sure_category != "test_failure"
    if finding.sure_category in _NEVER_QUOTED or is_transient or finding.is_stop:
        return None
    first, last = finding.lines
    near = [f for f in reported if f.stream == finding.stream and f.lines[0] <= last and first <= f.lines[1]]
    text = without_prefix(finding.text)
    named = (f for f in reported if text.endswith(f.text) or (f.kind == "test" and f.subject in text))
    sums_up = formats.FINISHED.match(text)
    in_step = (f for f in reported if f.step == finding.step and (f.count > 1 or sums_up))
    near.sort(key=lambda f: (not f.lines[0] <= finding.line <= f.lines[1], f.subject not in finding.cause.en))
    return next((failure for found in (near, named, in_step) for failure in found), None)
