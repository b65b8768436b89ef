"""Turns the reports of one command or import into the events of one stream."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from firstfault.core.bounds import batched
from firstfault.core.events.test_results import MAX_TEST_ID, JUnitFailure, JUnitResults, JUnitSummary
from firstfault.core.identity import Job, Result, Stream
from firstfault.core.messages import Origin
from firstfault.core.text.redaction import redact_lines
from firstfault.producers.files.junit.report import JUnitReport

T = TypeVar("T")
JUnitEvent = JUnitResults | JUnitSummary

MAX_FAILURES = 200
_PART_BYTES = 150 * 1024
_MAX_ITEMS = 5_000
_FAILED_BYTES, _RETRIED_BYTES, _FAILURES_BYTES = 30_000, 6_000, 110_000


def report_events(
    reports: Iterable[JUnitReport], job: Job, stream: Stream, at: float, origin: Origin = "live"
) -> Iterator[JUnitEvent]:
    whole = JUnitReport()
    for report in reports:
        whole.add(report.results.values())
        whole.failures += report.failures
        whole.unnamed += report.unnamed
    results = list(whole.results.values())
    for part, some in enumerate(_parts(results, _PART_BYTES)):
        yield JUnitResults(at=at, origin=origin, job=job, stream=stream, part=part, results=some)
    failed = [result.test for result in results if result.outcome == "failed"]
    retried = [result.test for result in results if result.outcome == "flaky"]
    tests = len(results) + whole.unnamed
    result: Result = "failure" if failed or whole.failures else "success" if tests else "unknown"
    failures = _one_for_each_test(whole.failures)
    named = next(_parts(failed, _FAILED_BYTES), ())
    described = next(_parts(failures[:MAX_FAILURES], _FAILURES_BYTES), ())
    yield JUnitSummary(
        at=at,
        origin=origin,
        job=job,
        stream=stream,
        result=result,
        tests=tests,
        failed=named,
        unlisted=len(failed) - len(named),
        retried=next(_parts(retried, _RETRIED_BYTES), ()),
        failures=described,
        truncated=len(named) < len(failed) or len(described) < len(failures),
    )


def redacted(event: JUnitEvent) -> JUnitEvent:
    """Remove secrets again, for a sender that did not."""
    if isinstance(event, JUnitResults):
        pairs = zip(event.results, redact_lines([result.test for result in event.results]), strict=True)
        return replace(event, results=tuple(replace(result, test=test) for result, test in pairs))
    failures = []
    for failure in event.failures[:MAX_FAILURES]:
        test, text, *excerpt = redact_lines([failure.test, failure.text, *failure.excerpt])
        failures.append(replace(failure, test=test, text=text, excerpt=tuple(excerpt)))
    failed, retried = (tuple(redact_lines(tests)) for tests in (event.failed, event.retried))
    return replace(event, failed=failed, retried=retried, failures=tuple(failures))


def _one_for_each_test(failures: Sequence[JUnitFailure]) -> list[JUnitFailure]:
    first: dict[object, JUnitFailure] = {}
    for failure in failures:
        test = failure.test[:MAX_TEST_ID]
        first.setdefault(test or failure, replace(failure, test=test))
    return list(first.values())


def _parts(items: Iterable[T], most_bytes: int) -> Iterator[tuple[T, ...]]:
    return map(tuple, batched(items, most_bytes, _MAX_ITEMS))
