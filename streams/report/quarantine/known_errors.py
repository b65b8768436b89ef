"""The processor that publishes the errors which one test has failed with, and which of them have flaked."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.blame import is_blamed
from firstfault.core.events.system import Tick
from firstfault.core.events.test_results import MAX_TEST_ID
from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure
from firstfault.core.global_tables import TableUpdate
from firstfault.core.messages import Message, RepoMessage
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.quarantine import KNOWN_ERRORS, KnownError, KnownErrors
from firstfault.core.text.decoding import shorten
from firstfault.streams.history.failures import MAX_TESTS, key_of_test
from firstfault.streams.history.job_results import MEMORY
from firstfault.streams.history.quarantine import row_key
from firstfault.streams.report.blame.messages import Occurred

KEPT = 12  # of each kind, so that pull requests cannot push out what the default branch has shown
MAX_TEXTS = 50


class FailingTest(Struct, omit_defaults=True):
    test: str
    texts: dict[str, str] = {}  # by error, since blame's history keeps only the hash
    errors: list[KnownError] = []
    version: int = 0


class Flaked(RepoMessage, frozen=True, kw_only=True):
    """The default branch has shown one more flake of a test."""

    test: str
    proofs: tuple[KnownError, ...]


class KnownErrorLists(Processor[FailingTest, Verdict | Occurred]):
    name = "quarantine-errors"
    emits = (TableUpdate, Flaked)

    def keys(self, message: Verdict | Occurred) -> list[str]:
        if isinstance(message, Verdict):
            return list(_tests(message))
        return [] if message.failure.category else [row_key(message.repo, message.failure.key)]

    def handle(
        self, state: FailingTest | None, message: Verdict | Occurred, context: Context
    ) -> Outcome[FailingTest]:
        deadline = context.now + MEMORY
        if isinstance(message, Verdict):
            failure = _tests(message)[context.key]
            state = state or FailingTest(failure.subject[:MAX_TEST_ID])
            state.texts.pop(failure.error, None)
            state.texts[failure.error] = shorten(failure.text, 200)
            state.texts = dict(list(state.texts.items())[-MAX_TEXTS:])
            return Outcome(state, deadline=deadline)
        if state is None:
            return Outcome(None)
        before = state.errors
        state.errors = _updated(state, message, context.now)
        emit: list[Message] = []
        if state.errors != before:
            emit.append(_row(state, context))
        proofs = tuple(error for error in state.errors if error.proven)
        if {error.job_id for error in proofs} - {error.job_id for error in before if error.proven}:
            emit.append(Flaked(repo=message.repo, origin=message.origin, test=state.test, proofs=proofs))
        return Outcome(state, emit, deadline)

    def on_deadline(self, state: FailingTest, tick: Tick, context: Context) -> Outcome[FailingTest]:
        state.errors = []
        return Outcome(None, [_row(state, context)] if state.version else [])


def _tests(verdict: Verdict) -> dict[str, Failure]:
    if is_blamed(verdict):
        return {}
    tests = [f for f in verdict.failures.members if f.kind in ("test", "retried") and f.count == 1]
    return {
        row_key(verdict.repo, key_of_test(f.subject)): f for f in tests if f.error and len(tests) <= MAX_TESTS
    }


def _updated(state: FailingTest, news: Occurred, now: float) -> list[KnownError]:
    errors = [error for error in state.errors if error.job_id != news.job.id]
    # Each flake counts, but a matrix that fails alike in a thousand jobs has nothing more to tell.
    if (new := _known_error(state, news)) and (new.flaked or _gist(new) not in map(_gist, errors)):
        errors.append(new)
    room, kept = Counter[tuple[bool, bool]](), []
    for error in sorted(errors, key=lambda error: (error.at, error.job_id), reverse=True):
        room[error.flaked, error.on_base] += 1
        if room[error.flaked, error.on_base] <= KEPT and now - error.at <= MEMORY:
            kept.append(error)
    return kept[::-1]


def _known_error(state: FailingTest, news: Occurred) -> KnownError | None:
    """What a change may have done to a test itself says nothing about that test."""
    job, failure, evidence = news.job, news.failure, news.job_evidence
    if evidence is None or failure.error not in state.texts or failure.touched or job.files_unknown:
        return None
    return KnownError(
        error=failure.error,
        values=failure.values,
        text=state.texts[failure.error],
        flaked=evidence.flaked and evidence.trusted,
        on_base=job.on_base and evidence.trusted,
        pr=job.pr,
        job_id=job.id,
        history_key=job.history_key,
        url=job.url,
        at=job.started_at,
    )


def _gist(error: KnownError) -> KnownError:
    return replace(error, job_id="", history_key="", url="", at=0.0)


def _row(state: FailingTest, context: Context) -> TableUpdate:
    state.version = context.version(state.version)
    row = KnownErrors(state.test, tuple(state.errors)) if state.errors else None
    return KNOWN_ERRORS.update(context.key, row, version=state.version, at=context.now)
