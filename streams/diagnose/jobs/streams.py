"""The processor that follows one stream of text from its first chunk to its tombstone."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bounds import fitting
from firstfault.core.events.jobs import CommandFinished, LogChunk, StreamEnded
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.system import Tick
from firstfault.core.identity import FAILED, Job, Step, Stream
from firstfault.core.messages import Message, Origin
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.streams.diagnose.failures.state import Failures
from firstfault.streams.diagnose.framing import framer
from firstfault.streams.diagnose.jobs import ordering
from firstfault.streams.diagnose.jobs.commands import command_result
from firstfault.streams.diagnose.jobs.messages import (
    REMEMBER_SECONDS,
    StreamRead,
    TextEvent,
    ToRead,
    gathering_seconds,
    stream_key,
)
from firstfault.streams.diagnose.jobs.reading import Read, Readers, read, sum_up
from firstfault.streams.diagnose.losses.setup import Setup
from firstfault.streams.diagnose.ranking.reader import has_known_error
from firstfault.streams.diagnose.rules.ruleset import RuleSet

GAP_SECONDS = 60.0
# How long lines with no news wait for a summary: while a loss check counts them, and otherwise.
PROGRESS_SECONDS, ROUTINE_SECONDS = 10.0, 300.0
# An error that the job has survived once may be its end the next time. After so long it is news again.
RECURRENCE_SECONDS = 60.0
# Summing up costs more than reading. A flood of errors gets this many summaries, then one a second.
SUMMARY_BURST = 8.0
# So much at once means that more is on its way, and a summary waits for a second's pause, or so long.
FLOOD_BYTES, FLOOD_SECONDS = 32 * 1024, 5.0
# Of the CI's list, which is about 400 steps. The outline and the loss checks repeat their names.
MAX_STEPS_BYTES = 32 * 1024


class OpenStream(Struct, kw_only=True, omit_defaults=True):
    job: Job
    stream: Stream
    readers: Readers
    order: ordering.ChunkOrder
    origin: Origin = "live"
    trusted: bool = False
    command: Step | None = None  # once its command has exited
    heard_at: float = 0.0
    gap_deadline: float | None = None
    summary_due: float | None = None
    summaries_paid_until: float = 0.0
    news_at: float = 0.0
    error_at: float = 0.0
    flood_at: float = 0.0
    is_routine: bool = False  # it has been summed up, and had no loss check

    @property
    def ended(self) -> bool:
        return self.order.complete and (self.stream.kind != "console" or self.command is not None)


class StreamState(Struct, omit_defaults=True):
    open: OpenStream | None = None  # None is the tombstone


@dataclass(frozen=True)
class Streams(Processor[StreamState, ToRead]):
    rules: Callable[[], RuleSet]
    settings: DiagnosisSettings
    precision: PrecisionSettings
    with_sets: bool
    name = "stream"
    emits = (StreamRead, LossPoints)

    def keys(self, message: ToRead) -> list[str]:
        return [stream_key(message.events[0])]

    def handle(self, state: StreamState | None, message: ToRead, context: Context) -> Outcome[StreamState]:
        state = state or StreamState(_open(message.events[0], self.with_sets))
        if state.open is None:
            return Outcome(state, deadline=context.now + REMEMBER_SECONDS)
        ready = [lines for event in message.events for lines in _take(state.open, event, context.now)]
        return self._proceed(state.open, ready, message.events[-1].at, context)

    def on_deadline(self, state: StreamState, tick: Tick, context: Context) -> Outcome[StreamState]:
        stream, now = state.open, context.now
        if stream is None or now >= stream.heard_at + REMEMBER_SECONDS:
            return Outcome(None)
        if stream.gap_deadline is not None:
            # The missing lines could not have arrived while we were down.
            stream.gap_deadline = max(stream.gap_deadline, tick.since + GAP_SECONDS)
        gap_is_over = stream.gap_deadline is not None and stream.gap_deadline <= now
        return self._proceed(stream, ordering.give_up_gaps(stream.order) if gap_is_over else [], now, context)

    def _proceed(
        self, stream: OpenStream, ready: list[ordering.Lines], at: float, context: Context
    ) -> Outcome[StreamState]:
        now, rules = context.now, self.rules()
        setup = Setup(
            job=stream.job,
            stream=stream.stream,
            settings=self.precision,
            tables=context.tables,
            at=at,
            origin=stream.origin,
            trusted=stream.trusted,
        )
        emit: list[Message] = []
        for lines in ready:
            found = read(stream.readers, lines, rules, setup)
            emit += found.series
            self._schedule_summary(stream, found, len(lines.data), now)
        if stream.ended or self._summary_time(stream) <= now:
            emit.append(summary := _summary(stream, rules, setup))
            stream.summary_due = None
            stream.is_routine = not summary.reading.loss_checks
            stream.summaries_paid_until = max(stream.summaries_paid_until, now) + 1
        if stream.ended:
            return Outcome(StreamState(), emit, now + REMEMBER_SECONDS)
        stream.gap_deadline = (stream.gap_deadline or now + GAP_SECONDS) if stream.order.has_gap else None
        deadlines = (
            stream.gap_deadline or inf,
            self._summary_time(stream),
            stream.heard_at + REMEMBER_SECONDS,
        )
        return Outcome(StreamState(stream), emit, min(deadlines))

    def _schedule_summary(self, stream: OpenStream, found: Read, size: int, now: float) -> None:
        if stream.stream.kind == "finished" or stream.origin == "import":
            return  # it was complete when we got it, and is summed up once, at its end
        if found.is_news or (found.has_error and now >= stream.error_at + RECURRENCE_SECONDS):
            stream.news_at = now
        if found.has_error:
            stream.error_at = now
        if size >= FLOOD_BYTES:
            stream.flood_at = now
        due = max(now + self._patience(stream, found, now), stream.summaries_paid_until - SUMMARY_BURST)
        stream.summary_due = min(due, stream.summary_due or due)

    def _patience(self, stream: OpenStream, found: Read, now: float) -> float:
        """For how long these lines may wait for a summary: half the age of the last news, within limits."""
        routine = min(ROUTINE_SECONDS, self.settings.finish_after / 2)
        longest = routine if stream.is_routine else PROGRESS_SECONDS
        backoff = (now - stream.news_at) / 2
        if found.is_news or found.near_error:
            return min(backoff, longest)
        if has_known_error(stream.readers.suspects):  # they may show that the job has survived it
            return min(max(backoff, PROGRESS_SECONDS), longest)
        return longest

    def _summary_time(self, stream: OpenStream) -> float:
        if stream.summary_due is None:
            return inf
        # Once lines stop coming nothing waits, as a lost runner cites the last one.
        due = min(stream.summary_due, stream.heard_at + 1.5 * gathering_seconds(self.settings))
        return max(due, min(stream.flood_at + 1, due + FLOOD_SECONDS))


def _open(event: TextEvent, with_set: bool) -> OpenStream:
    last_first = fitting(event.stream.steps[::-1], MAX_STEPS_BYTES, worth=lambda step: step.result in FAILED)
    stream = replace(event.stream, steps=tuple(last_first[::-1]))
    readers = Readers(framer.begin(stream), failures=Failures() if with_set else None)
    order = ordering.ChunkOrder()
    return OpenStream(job=event.job, stream=stream, readers=readers, order=order, trusted=event.trusted)


def _take(stream: OpenStream, event: TextEvent, now: float) -> list[ordering.Lines]:
    stream.heard_at, stream.origin = now, event.origin
    if isinstance(event, LogChunk):
        return ordering.accept(stream.order, event.line, event.data)
    if isinstance(event, StreamEnded):
        stream.order.total = event.lines
        return []
    if isinstance(event, CommandFinished):
        stream.command = Step("", command_result(event.exit_code, event.cancelled), exit_code=event.exit_code)
    # An exit is summed up at once. So is a hang, and only a heartbeat that tells of one gets here.
    stream.summary_due, stream.flood_at = now, 0.0
    return []


def _summary(stream: OpenStream, rules: RuleSet, setup: Setup) -> StreamRead:
    command = stream.command or (None if stream.ended else Step("", "running"))
    reading = sum_up(stream.readers, stream.order, command, stream.ended, rules, setup)
    shapes = tuple(stream.readers.suspects.shapes) if stream.ended else ()
    return StreamRead(job=stream.job, at=setup.at, origin=stream.origin, reading=reading, shapes=shapes)
