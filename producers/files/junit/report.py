"""One result for each test of a report, however often the report lists it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.test_results import MAX_TEST_ID, JUnitFailure, JUnitResult, TestOutcome
from firstfault.core.text.redaction import redact_lines
from firstfault.producers.files.junit.cases import failure_of, from_pytest, id_of
from firstfault.producers.files.junit.parser import JUnitCase, Suite, parse

_MAX_DESCRIBED = 200  # failures; some may turn out to have passed later
_LONGEST_ID = 20_000  # before its secrets are removed
_WORST_FIRST: tuple[TestOutcome, ...] = ("failed", "flaky", "passed", "skipped")
# These list a retried test once, so a repeated name is another test.
_NEVER_REPEAT = ("jest tests", "vitest tests", "Mocha Tests")


class JUnitReport(Struct):
    results: dict[str, JUnitResult] = {}
    failures: list[JUnitFailure] = []
    unnamed: int = 0  # tests that are counted but not named

    def add(self, results: Iterable[JUnitResult]) -> None:
        """Another suite or file may be another configuration, so a pass there does not undo a failure."""
        for result in results:
            known = self.results.get(result.test, result)
            self.results[result.test] = min(known, result, key=lambda one: _WORST_FIRST.index(one.outcome))


class _Listing(NamedTuple):
    outcome: TestOutcome
    seconds: float
    earlier_tries: list[float]
    failure: JUnitFailure | None


def read_report(blocks: Iterable[bytes], source: str, secrets: Sequence[str] = ()) -> JUnitReport:
    report, failures = JUnitReport(), 0
    suites: dict[Suite, dict[str, list[_Listing]]] = {}
    results: list[JUnitResult] = []
    for item in parse(blocks, source):
        if isinstance(item, JUnitCase):
            failures += item.failed
            to_describe = item.failed and failures <= _MAX_DESCRIBED
            failure = failure_of(item, source, secrets) if to_describe else None
            listing = _Listing(_outcome(item), item.seconds, item.earlier_tries, failure)
            if test := id_of(item)[:_LONGEST_ID]:
                suites.setdefault(item.suite, {}).setdefault(test, []).append(listing)
            else:
                report.unnamed += 1
                if failure:
                    report.failures.append(failure)
        elif not item.cases and not item.has_suites:
            report.unnamed += item.stated_tests
            if item.stated_failures:
                report.failures.append(_only_counted(item, source))
        else:
            for test, listings in suites.pop(item, {}).items():
                results.append(_result(test, listings, item))
                if results[-1].outcome == "failed":
                    report.failures += [one.failure for one in listings if one.failure][:1]
    ids = redact_lines([result.test for result in results], secrets)
    report.add(replace(one, test=test[:MAX_TEST_ID]) for test, one in zip(ids, results, strict=True))
    report.failures.sort(key=lambda failure: failure.line)
    return report


def _outcome(case: JUnitCase) -> TestOutcome:
    if case.failed or case.skipped:
        return "failed" if case.failed else "skipped"
    return "flaky" if case.earlier_tries else "passed"


def _result(test: str, listings: Sequence[_Listing], suite: Suite) -> JUnitResult:
    *earlier, last = listings
    outcome = min((listing.outcome for listing in listings), key=_WORST_FIRST.index)
    tries = [seconds for listing in listings for seconds in listing.earlier_tries]
    if from_pytest(suite) and 0 < suite.stated_tests < suite.cases:
        # pytest-rerunfailures leaves each failed try as a case with no result, and does not count it.
        repeats = [listing for listing in earlier if listing.outcome == "passed"]
        outcome = "flaky" if repeats and outcome == last.outcome == "passed" else outcome
    elif all(one.outcome == "failed" for one in earlier) and not set(suite.names) & set(_NEVER_REPEAT):
        # pytest lists a failure in the teardown as a second case.
        repeats = [] if from_pytest(suite) and last.outcome == "failed" else earlier
        outcome = "flaky" if repeats and last.outcome == "passed" else outcome
    else:
        repeats = []
    tries += [listing.seconds for listing in repeats]
    return JUnitResult(test, outcome, len(tries) + 1, last.seconds, min(sum(tries, 0.0), 1e9))


def _only_counted(suite: Suite, source: str) -> JUnitFailure:
    text = f"The report counts {suite.stated_failures} failed test(s), but names none."
    return JUnitFailure(test="", source=source, line=suite.line, lines=(suite.line, suite.line), text=text)
