"""The processor that makes readings of a job's JUnit reports, as `Streams` does of its logs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from firstfault.core.events.test_results import JUnitFailure, JUnitSummary
from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.failures import Failure, pack, unpack
from firstfault.core.findings import Finding
from firstfault.core.identity import join_key, short_hash
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.streams.diagnose.failures.formats import END_OF_MESSAGE
from firstfault.streams.diagnose.failures.messages import split_message
from firstfault.streams.diagnose.findings.places import own_code
from firstfault.streams.diagnose.findings.reproduce import reproducing
from firstfault.streams.diagnose.findings.signatures import normalise, stable_test_id, without_prefix
from firstfault.streams.diagnose.findings.traces import Traces
from firstfault.streams.diagnose.findings.wording import category_advice, category_cause
from firstfault.streams.diagnose.jobs.messages import StreamRead
from firstfault.streams.diagnose.jobs.reading import Reading
from firstfault.streams.diagnose.rules.categories import MACHINE_FAULTS
from firstfault.streams.diagnose.rules.ruleset import RuleSet
from firstfault.streams.diagnose.tests.counts import HashedTests

JUNIT_RULE = "junit.failed"
MAX_FINDINGS = 20
# Above a log's guesses, and below the errors that its ranker is sure of.
_SCORE = 0.5


@dataclass(frozen=True)
class JUnitReports(Processor[None, JUnitSummary]):
    rules: Callable[[], RuleSet]
    name = "junit"
    emits = (StreamRead,)

    def keys(self, message: JUnitSummary) -> list[str]:
        return [f"{message.job.run.attempt_key}/{join_key(message.stream.id)}"]

    def handle(self, state: None, message: JUnitSummary, context: Context) -> Outcome[None]:
        job, at, origin = message.job, message.at, message.origin
        readings = _readings(message, self.rules())
        return Outcome(None, [StreamRead(job=job, at=at, origin=origin, reading=one) for one in readings])


def _readings(summary: JUnitSummary, rules: RuleSet) -> list[Reading]:
    """A finding cites a stream and a line, so each further file with a failure gets a stream of its own.

    The one that the job waits for comes last.
    """
    stream = summary.stream
    # Like a rank's file, a report adds to the job's log and does not replace it.
    about = StreamSummary(
        id=stream.id, kind="rank", source=stream.source, step=stream.step, trusted=summary.trusted
    )
    blank = Reading(
        stream=about,
        ended=True,
        is_report=True,
        result=summary.result,
        traces=Traces(),
        failures_whole=True,  # a test that it does not describe has no error, which the job's set notices
        analysis=f"rules {rules.version}",
    )
    count = len(summary.failed) + summary.unlisted
    main = replace(
        blank,
        findings=[],
        test_of={},
        failed_tests=list(summary.failed),
        all_failed=HashedTests(count, short_hash(count, *summary.failed)) if summary.unlisted else None,
        retried_tests=list(summary.retried),
        tests_reported=summary.tests,
        truncated=summary.truncated or len(summary.failures) > MAX_FINDINGS,
        failures=pack(_failure(failure, about) for failure in summary.failures[MAX_FINDINGS:]),
    )
    files = {stream.source: main}
    for failure in summary.failures[:MAX_FINDINGS]:
        if failure.source not in files:
            own = replace(about, id=f"{stream.id}-{len(files)}", source=failure.source)
            files[failure.source] = replace(blank, stream=own, findings=[], test_of={})
        reading = files[failure.source]
        finding = _finding(failure, reading.stream, rules)
        reading.findings.append(finding)
        reading.test_of[finding.signature] = failure.test
        reading.failures = pack([*unpack(reading.failures), _failure(failure, reading.stream)])
    return list(reversed(files.values()))


def _failure(failure: JUnitFailure, stream: StreamSummary) -> Failure:
    """pytest marks the failing line of code and the error. Others put the whole message above the stack."""
    marked = [line for line in failure.excerpt if line.startswith(("E ", "> "))]
    own = dropwhile(lambda line: failure.text not in line, failure.excerpt)
    message = split_message(
        [failure.text, *(marked or takewhile(lambda line: not END_OF_MESSAGE.match(line), own))]
    )
    return Failure(
        kind="test" if failure.test else "error",
        subject=failure.test,
        error=message.wording,
        values=tuple(message.values),
        text=failure.text,
        line=failure.line,
        lines=failure.lines,
        stream=stream.id,
        step=stream.step,
    )


def _finding(failure: JUnitFailure, stream: StreamSummary, rules: RuleSet) -> Finding:
    rule = rules.match(failure.text)
    block = list(enumerate(failure.excerpt))
    places = own_code(block, next((n for n, text in block if failure.text in text), len(block)))
    values = {
        "test": failure.test,
        "message": without_prefix(failure.text),
        "file": str(places[0]) if places else "",
    }
    finding = Finding(
        category="test_failure",
        signature=short_hash(JUNIT_RULE, stable_test_id(failure.test), normalise(failure.text)),
        generic=not failure.test,
        transient=bool(rule and rule.transient),
        stream=stream.id,
        step=stream.step,
        line=failure.line,
        text=failure.text,
        lines=failure.lines,
        excerpt=failure.excerpt or (failure.text,),
        cause=category_cause("test_failure", values),
        advice=category_advice("test_failure", values),
        own_code=places,
        rule=JUNIT_RULE,
        score=_SCORE,
        certain=True,
        why=("the JUnit report says that this test failed",),
    )
    finding = replace(finding, reproduce=reproducing(finding, failure.test, b""))
    if rule and rule.strength == "cause" and rule.category in MACHINE_FAULTS:
        advice = rule.advice.fill(rule.captures(failure.text)) if rule.advice else None
        return replace(finding, category=rule.category, advice=advice or category_advice(rule.category, {}))
    return finding
