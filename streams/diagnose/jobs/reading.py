"""Drives all the readers of one stream, and sums up what they have found so far."""

from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.failures import pack
from firstfault.core.findings import MAX_TEXT, Finding
from firstfault.core.identity import Result, Step
from firstfault.core.losses import LossCheck
from firstfault.core.messages import Event
from firstfault.core.versions import Versions
from firstfault.streams.diagnose.failures import reader as failures_reader
from firstfault.streams.diagnose.failures.state import Failures
from firstfault.streams.diagnose.findings import surroundings
from firstfault.streams.diagnose.findings.stops import marked, stop_findings
from firstfault.streams.diagnose.findings.stream import stream_findings
from firstfault.streams.diagnose.findings.surroundings import Surroundings
from firstfault.streams.diagnose.findings.traces import Traces, traces
from firstfault.streams.diagnose.framing import framer
from firstfault.streams.diagnose.jobs.ordering import ChunkOrder, Lines
from firstfault.streams.diagnose.kpis import reader as kpi_reader
from firstfault.streams.diagnose.losses import reader as loss_reader
from firstfault.streams.diagnose.losses.setup import Setup
from firstfault.streams.diagnose.passages import Passage
from firstfault.streams.diagnose.ranking import reader as suspects_reader
from firstfault.streams.diagnose.ranking.model import builtin_model
from firstfault.streams.diagnose.ranking.profiles import passing_shapes
from firstfault.streams.diagnose.rules.ruleset import RuleSet
from firstfault.streams.diagnose.scanning import count_lines
from firstfault.streams.diagnose.tests import reader as tests_reader
from firstfault.streams.diagnose.tests.counts import HashedTests


class Readers(Struct):
    framing: framer.Framing
    suspects: suspects_reader.Suspects = field(default_factory=suspects_reader.Suspects)
    surroundings: Surroundings = field(default_factory=Surroundings)
    tests: tests_reader.FailedTests = field(default_factory=tests_reader.FailedTests)
    failures: Failures | None = None  # None where no set is wanted, or 0.1.0 began to read the stream
    losses: loss_reader.Losses = field(default_factory=loss_reader.Losses)
    kpis: kpi_reader.Kpis = field(default_factory=kpi_reader.Kpis)
    last_line: tuple[int, str] = (1, "")  # the last one with any text


class Reading(Struct, kw_only=True, omit_defaults=True):
    """All that one stream has shown. It replaces the stream's earlier readings."""

    stream: StreamSummary
    ended: bool = False
    partial: bool = False
    truncated: bool = False  # findings or failed tests were left out
    result: Result = "unknown"  # of the job, as far as this log shows it
    steps: list[Step] = []  # only a finished log has its own
    last_line: tuple[int, str] = (1, "")
    findings: list[Finding] = []
    traces: Traces
    failed_tests: list[str] = []
    all_failed: HashedTests | None = None  # where `failed_tests` has only some
    tests_by_step: dict[str, list[int]] = {}  # positions in `failed_tests`
    retried_tests: list[str] = []
    failures: bytes = b""  # packed
    failures_whole: bool = False
    is_report: bool = False  # it stands for JUnit reports, not a log
    tests_reported: int = 0
    test_of: dict[str, str] = {}  # a report's tests, by the signatures of their findings
    loss_checks: list[LossCheck] = []
    kpis: list[kpi_reader.KpiRecords] = []
    versions: Versions = {}
    analysis: str = ""


def has_finished_log(readings: list[Reading]) -> bool:
    return any(reading.stream.kind == "finished" for reading in readings)


class Read(NamedTuple):
    is_news: bool  # such as a new kind of error, a failed test or another loss verdict
    has_error: bool  # the lines hold a known error, even if it has been seen before
    near_error: bool  # or they follow one
    series: list[Event]


def read(readers: Readers, lines: Lines, rules: RuleSet, setup: Setup) -> Read:
    changed = near_error = False
    shapes, watch_until = len(readers.suspects.shapes), readers.suspects.watch_until
    events: list[Event] = []
    passages = framer.feed(readers.framing, lines.first, lines.data)
    for passage in passages:
        near_error |= suspects_reader.feed(readers.suspects, passage, rules)
        changed |= surroundings.feed(readers.surroundings, passage)
        changed |= tests_reader.feed(readers.tests, passage)
        if readers.failures:
            failures_reader.feed(readers.failures, passage)
        fed = loss_reader.feed(readers.losses, passage, setup)
        changed |= fed.changed
        events += fed.events
        kpi_reader.feed(readers.kpis, passage)
    readers.last_line = next(filter(None, map(_last_line, reversed(passages))), readers.last_line)
    all_seen = shapes == len(readers.suspects.shapes) < suspects_reader.MAX_SHAPES
    has_error = readers.suspects.watch_until > watch_until
    return Read(changed or (near_error and not all_seen), has_error, near_error, events)


def sum_up(
    readers: Readers, order: ChunkOrder, command: Step | None, ended: bool, rules: RuleSet, setup: Setup
) -> Reading:
    """`command` says how the stream's command is doing, where the log itself cannot."""
    stream = setup.stream
    sections = framer.sections(readers.framing)
    result = framer.job_result(readers.framing)
    if command:
        sections = [replace(s, result=command.result, exit_code=command.exit_code) for s in sections]
    # A passing log's reading must not depend on which other passing logs came before it.
    discounted = frozenset[int]() if result == "success" else passing_shapes(setup.tables, setup.job)
    is_running = command is not None and command.result == "running"
    worth_ranking = not is_running or suspects_reader.has_known_error(readers.suspects)
    # Launchers append to a rank's file, so what precedes the latest start may be another run's.
    started = readers.surroundings.started_line if stream.kind == "rank" else 0
    suspects = (
        suspects_reader.ranked(readers.suspects, sections, rules, discounted, started)
        if worth_ranking
        else []
    )
    failed_tests = tests_reader.failed_tests(readers.tests, sections)
    all_failed = tests_reader.all_failed(readers.tests, sections)
    losses = loss_reader.judge(readers.losses, sections, setup, ended)
    tests = tests_reader.tests_by_section(readers.tests, failed_tests)
    steps = [Step(s.step, s.result, exit_code=s.exit_code) for s in sections if s.step is not None]
    stops = stop_findings(readers.surroundings, sections, stream.id)
    findings = [
        *stops,
        *stream_findings(suspects, readers.surroundings, sections, stream, rules, tests),
        *losses.findings,
    ]
    failures = readers.failures if findings or not is_running else None
    count = all_failed.count if all_failed else len(failed_tests)
    return Reading(
        stream=StreamSummary(
            id=stream.id,
            kind=stream.kind,
            source=stream.source,
            step=stream.step,
            rank=stream.rank,
            lines=order.next_line - 1,
            trusted=setup.trusted,
        ),
        partial=order.partial,
        ended=ended,
        truncated=readers.tests.tally.truncated,
        result=result,
        steps=steps if stream.kind == "finished" else [],
        last_line=readers.last_line,
        findings=findings,
        traces=traces(readers.surroundings, sections),
        failed_tests=failed_tests,
        all_failed=all_failed,
        tests_by_step=tests_reader.tests_by_step(readers.tests, sections, failed_tests),
        retried_tests=tests_reader.retried_tests(readers.tests, sections),
        failures=pack(failures_reader.failures(failures, sections, stream)) if failures else b"",
        failures_whole=bool(readers.failures and failures_reader.is_whole(readers.failures, sections, count)),
        loss_checks=[marked(check, stops) for check in losses.checks],
        kpis=kpi_reader.tallies(readers.kpis, sections) if ended else [],
        versions=dict(readers.surroundings.printed.found)
        if stream.kind != "rank" and (findings or ended)
        else {},
        analysis=f"rules {rules.version}, ranker {builtin_model().version}",
    )


def _last_line(passage: Passage) -> tuple[int, str] | None:
    text = passage.text.rstrip()
    if not text:
        return None
    start = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    last = text[start : start + 4 * MAX_TEXT].decode(errors="ignore")[:MAX_TEXT]
    return passage.line + count_lines(text), last
