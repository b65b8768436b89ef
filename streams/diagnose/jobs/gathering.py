"""The processor that gathers a live stream's routine lines, so that they are read a few chunks at a time.

Reading a chunk costs about the same whatever its size. Only when lines are read is decided here, never
what is found in them.
"""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.jobs import ALARMING_WORDS, Heartbeat, LogChunk, StreamEnded
from firstfault.core.events.system import Tick
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.stops import STOP_LINE
from firstfault.streams.diagnose.framing.cleaning import clean
from firstfault.streams.diagnose.jobs.messages import TextEvent, ToRead, gathering_seconds, stream_key
from firstfault.streams.diagnose.losses import case as cases
from firstfault.streams.diagnose.losses.setup import Setup
from firstfault.streams.diagnose.rules.ruleset import RuleSet
from firstfault.streams.diagnose.scanning import LineScanner, count_lines
from firstfault.streams.diagnose.tests.reader import TEST_LINES

ENOUGH_BYTES = 16 * 1024
ALARM_SECONDS = 5.0  # in which the rest of an error may follow
IDLE_SECONDS = 600.0

# A team's loss may have any name, so any such word counts, but for Megatron's "number of nan iterations: 0".
_NON_FINITE = r"(?:^|[^\w ]|[^f] )(?:(?i:nan|infinity)|[iI]nf)\b|nan iterations: +[1-9]"
_ALARMING = LineScanner([f"(?i){ALARMING_WORDS}", _NON_FINITE, STOP_LINE, *TEST_LINES])


class Gathered(Struct, omit_defaults=True):
    next_line: int = 0  # after the furthest so far. An earlier chunk may fill a gap, and never waits
    waiting: LogChunk | None = None
    since: float = 0.0
    alarmed_until: float = 0.0  # set by a chunk that was alarming, or was handed on without a scan


@dataclass(frozen=True)
class Gathering(Processor[Gathered, TextEvent]):
    rules: Callable[[], RuleSet]
    settings: DiagnosisSettings
    precision: PrecisionSettings
    name = "gathering"
    emits = (ToRead,)

    def keys(self, message: TextEvent) -> list[str]:
        is_routine = isinstance(message, Heartbeat) and message.quiet_for < self.settings.hang_after
        return [] if is_routine else [stream_key(message)]

    def handle(self, state: Gathered | None, message: TextEvent, context: Context) -> Outcome[Gathered]:
        if state is None and (message.origin != "live" or message.stream.kind == "finished"):
            return Outcome(None, [ToRead(events=(message,))])
        state = state or Gathered()
        if isinstance(message, StreamEnded):
            state.next_line = max(state.next_line, message.lines + 1)
        elif isinstance(message, LogChunk):
            follows = message.line == state.next_line
            state.next_line = max(state.next_line, message.line + count_lines(message.data))
            may_wait = follows and len(message.data) < ENOUGH_BYTES and not message.stream.steps
            if may_wait and not self._is_alarming(message.data):
                return self._gather(state, message, context)
            state.alarmed_until = context.now + ALARM_SECONDS
        return _hand_on(state, context.now, message)

    def on_deadline(self, state: Gathered, tick: Tick, context: Context) -> Outcome[Gathered]:
        return _hand_on(state, context.now) if state.waiting else Outcome(None)

    def _gather(self, state: Gathered, chunk: LogChunk, context: Context) -> Outcome[Gathered]:
        now, before = context.now, state.waiting
        if before:
            state.waiting = replace(
                chunk, offset=before.offset, line=before.line, data=before.data + chunk.data
            )
        else:
            state.waiting, state.since = chunk, now
        longest = gathering_seconds(self.settings)
        # A chunk that comes near the deadline stands in for it, or a tick would read many streams at once.
        is_due = now >= state.since + 0.85 * longest or len(state.waiting.data) >= ENOUGH_BYTES
        if is_due or now < state.alarmed_until or (not before and self._is_checked(chunk, context)):
            return _hand_on(state, now)
        return Outcome(state, deadline=state.since + longest)

    def _is_alarming(self, text: bytes) -> bool:
        shown = clean(text).replace(b"\r", b"\n")
        return bool(_ALARMING.scan(shown) or self.rules().errors(shown))

    def _is_checked(self, chunk: LogChunk, context: Context) -> bool:
        """Any of its steps may be the one that differs from the baseline."""
        setup = Setup(
            job=chunk.job, stream=chunk.stream, settings=self.precision, tables=context.tables, at=chunk.at
        )
        case = cases.begin(setup, 0, chunk.stream.step, set())
        return case.declared or case.pin is not None


def _hand_on(state: Gathered, now: float, *events: TextEvent) -> Outcome[Gathered]:
    ready = (state.waiting, *events) if state.waiting else events
    state.waiting = None
    return Outcome(state, [ToRead(events=ready)], now + IDLE_SECONDS)
