"""The processor that decides whether a failed command may exit with 0. Any doubt keeps its status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from msgspec import Struct

from firstfault.core.branches import watched_branch
from firstfault.core.events.covers import CommandDiagnosed
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure
from firstfault.core.findings import Finding
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import Run
from firstfault.core.losses import PASSING
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.quarantine import COVERS, Cover, Entry, cover_key
from firstfault.core.settings.root import Settings
from firstfault.core.text.decoding import shorten
from firstfault.core.times import utc_time
from firstfault.streams.history.failures import faults_of, key_of_test
from firstfault.streams.history.quarantine import Quarantine, covers_error
from firstfault.streams.report.blame.messages import CommandCompared
from firstfault.streams.report.blame.paths import named_in, tested_by

KEEP_SECONDS = 600.0
MAX_NAMED = 5


class StoredCover(Struct):
    version: int


@dataclass(frozen=True)
class Covers(Processor[StoredCover, CommandCompared]):
    settings: Settings
    name = "quarantine-cover"
    emits = (TableUpdate,)

    def keys(self, message: CommandCompared) -> list[str]:
        return [cover_key(message.command.verdict.job.run, message.command.stream)]

    def handle(
        self, state: StoredCover | None, message: CommandCompared, context: Context
    ) -> Outcome[StoredCover]:
        version = context.version(state.version if state else 0)
        update = COVERS.update(context.key, self._cover(message, context), version=version, at=context.now)
        return Outcome(StoredCover(version), [update], context.now + KEEP_SECONDS)

    def on_deadline(self, state: StoredCover, tick: Tick, context: Context) -> Outcome[StoredCover]:
        version = context.version(state.version)
        return Outcome(None, [COVERS.update(context.key, None, version=version, at=context.now)])

    def _cover(self, message: CommandCompared, context: Context) -> Cover:
        command, verdict = message.command, message.command.verdict
        quarantine = Quarantine(verdict.repo, self.settings.blame.known_flakes, context.tables)
        tests = [failure for failure in verdict.failures.members if failure.kind == "test"]
        if doubt := next(_doubts(command, tests, message.harmless), ""):
            return _refusal(command, doubt)
        paths = self._changed_paths(verdict.job.run, message.change, context)
        if paths is None:
            return _refusal(command, "the files that this commit changes are not known")
        entries = []
        for test in tests:
            entry = quarantine.active(key_of_test(test.subject), context.now)
            if entry is None:
                return _refusal(command, f"{test.subject} is not quarantined")
            if not covers_error(entry, test.error, test.values):
                return _refusal(command, f"{test.subject} is quarantined, but not with this: {test.text}")
            if path := _touching(test, paths):
                return _refusal(command, f"this change edits {path}, which bears on {test.subject}")
            entries.append(entry)
        return Cover(command.stream, True, _listed(entries))

    def _changed_paths(
        self, run: Run, change: PullRequestChanged | None, context: Context
    ) -> Sequence[str] | None:
        """A watched branch's own run changes nothing. A push to any other may be a pull request's work."""
        if watched_branch(run, self.settings.incidents.branches, self.settings.precision, context.tables):
            return ()
        # A queue tests the pull request's head, since a push takes it out of the queue.
        is_head = change and (run.queued or (run.sha and change.head.startswith(run.sha.lower())))
        return change.paths if change and is_head else None


def _doubts(command: CommandDiagnosed, tests: Sequence[Failure], harmless: frozenset[bytes]) -> Iterator[str]:
    """Why the failed tests may not be all that the status stands for."""
    verdict = command.verdict
    if command.exit_code is None or verdict.partial or not verdict.settled:
        yield "not all of the output has arrived"
    if command.exit_code != 1 or verdict.result != "failure":
        yield "the command did not end with the status 1"
    if not tests:
        yield "no failed test was found in the output"
    for failure in verdict.failures.members:
        if failure.kind == "stop":
            yield f"the test runner stopped early: {failure.text}"
    if verdict.truncated or not verdict.failures.whole:
        yield "not every failure could be read with its error"
    yield from (
        f"the output has more than failed tests: {text}" for text in _others(verdict, tests, harmless)
    )


def _others(verdict: Verdict, tests: Sequence[Failure], harmless: frozenset[bytes]) -> Iterator[str]:
    for check in verdict.loss_checks:
        if check.verdict not in (*PASSING, "no_baseline") or check.first_non_finite is not None:
            yield f"the losses of {check.case} are {check.verdict}"
    lines = [failure for failure in verdict.failures.members if failure.kind not in ("test", "retried")]
    yield from (failure.text for failure in lines if failure.id not in harmless)
    usual = {(failure.stream, failure.line) for failure in lines}
    for finding in faults_of(verdict):
        if (finding.stream, finding.line) not in usual and not _is_of_a_test(finding, verdict, tests):
            yield finding.text


def _is_of_a_test(finding: Finding, verdict: Verdict, tests: Sequence[Failure]) -> bool:
    """Blame keeps a fault of the network apart, even where it is just the error that a test flakes with."""
    if finding.id in verdict.failures.quoted:
        return True
    return finding.transient and any(
        test.text in finding.text
        or (test.stream == finding.stream and test.lines[0] <= finding.line <= test.lines[1])
        for test in tests
    )


def _touching(test: Failure, paths: Sequence[str]) -> str:
    """Return a changed file that holds the test, sets it up, is in its traceback or gave it its name."""
    folder = PurePosixPath(test.subject.partition("::")[0]).parent.parts
    fixtures = (
        path
        for path in map(PurePosixPath, paths)
        # A test's id starts at pytest's root, which may lie below the repository's.
        if path.name == "conftest.py" and (not folder or not path.parent.name or path.parent.name in folder)
    )
    return tested_by((test.subject,), paths) or named_in(test.files, paths) or str(next(fixtures, ""))


def _refusal(command: CommandDiagnosed, reason: str) -> Cover:
    return Cover(command.stream, False, shorten(reason, 600))


def _listed(entries: Sequence[Entry]) -> str:
    named = [f"{e.test} (owner {e.owner}, until {utc_time(e.expires_at)[:10]})" for e in entries[:MAX_NAMED]]
    more = f" and {len(entries) - MAX_NAMED} more" if len(entries) > MAX_NAMED else ""
    return f"every failure is quarantined: {', '.join(named)}{more}"
