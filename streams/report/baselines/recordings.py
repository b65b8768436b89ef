"""Keeps the losses in the CI's own logs of pull requests, until a merge asks for them.

Nothing that a runner sent is ever kept here, and values leave only if they hash to the digest asked for.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from firstfault.core.baselines import MAX_BASELINE_STEPS
from firstfault.core.events.baselines import PromotionRequested
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Run, short_hash
from firstfault.core.losses import LossCheck
from firstfault.core.messages import Message, Origin
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.times import DAY
from firstfault.streams.report.baselines.messages import Assemble, NotKept, Recording, WriteSegment
from firstfault.streams.report.baselines.segments import POINT, SEGMENT_BYTES, pack_points

KEEP_SECONDS = 180 * DAY
MAX_SEGMENTS = 3 * MAX_BASELINE_STEPS * POINT.size // SEGMENT_BYTES  # a step can come more than once


def recording_key(run: Run, stream: str, case: str, hardware: str) -> str:
    return f"{run.repo.key}/{short_hash(run.attempt_key, stream, case, hardware, length=32)}"


def is_from_ci(points: LossPoints) -> bool:
    """If so, the CI also vouches for `points.job`, which a verdict's job may have from a runner."""
    return points.trusted and points.stream_kind == "finished"


def logs_from_ci(verdict: Verdict) -> set[str]:
    return {stream.id for stream in verdict.streams if stream.trusted and stream.kind == "finished"}


def checks_from_ci(verdict: Verdict) -> list[LossCheck]:
    logs = logs_from_ci(verdict)
    return [check for check in verdict.loss_checks if check.stream in logs and check.final]


News = PromotionRequested | LossPoints | Verdict


@dataclass(frozen=True)
class Recordings(Processor[Recording, News]):
    gated: Container[str]
    precision: PrecisionSettings
    name = "recording"
    emits = (WriteSegment, Assemble, NotKept)

    def keys(self, message: News) -> Iterable[str]:
        if isinstance(message, PromotionRequested):
            return [message.recording]
        run = message.job.run
        if run.pr is None or run.repo.key not in self.gated:
            return []
        if isinstance(message, Verdict):
            return _checks(message)
        key = recording_key(run, message.stream, message.case, message.hardware)
        return [key] if is_from_ci(message) else []

    def handle(self, state: Recording | None, message: News, context: Context) -> Outcome[Recording]:
        state, key = state or Recording(), context.key
        emit: Iterable[Message]
        if isinstance(message, PromotionRequested):
            emit = [Assemble(recording=key, head=replace(state), digest=message.digest, purpose=message)]
        elif isinstance(message, LossPoints):
            emit = self._record(state, key, message)
        else:
            check = _checks(message)[key]
            if check.passed and not check.too_coarse:
                return Outcome(None, list(_clear(state, key)))
            emit = _close(state, key, check, message.origin)
        return Outcome(state, list(emit), context.now + KEEP_SECONDS)

    def on_deadline(self, state: Recording, tick: Tick, context: Context) -> Outcome[Recording]:
        return Outcome(None, [*_clear(state, context.key), *_not_kept(state, context.key, "live")])

    def _record(self, state: Recording, key: str, points: LossPoints) -> Iterator[WriteSegment]:
        if points.training > state.training:
            yield from _clear(state, key)
            state.training, state.closed, state.environment = points.training, False, points.job.runner
        if state.closed or points.training < state.training or state.segments >= MAX_SEGMENTS:
            return
        state.metric, state.pull_request = points.metric, (points.repo, points.job.run.pr or 0)
        chosen = frozenset(self.precision.comparison(points.case, points.hardware).steps)
        state.tail += pack_points(
            (step, value)
            for step, value, baseline in zip(points.steps, points.values, points.baseline_values, strict=True)
            if (step in chosen if chosen else baseline is not None or points.baseline_version is None)
        )
        while len(state.tail) >= SEGMENT_BYTES:
            yield WriteSegment(recording=key, number=state.segments, points=state.tail[:SEGMENT_BYTES])
            state.segments, state.tail = state.segments + 1, state.tail[SEGMENT_BYTES:]


def _checks(verdict: Verdict) -> dict[str, LossCheck]:
    run = verdict.job.run
    return {recording_key(run, c.stream, c.case, c.hardware): c for c in checks_from_ci(verdict)}


def _clear(state: Recording, key: str) -> Iterator[WriteSegment]:
    yield from (WriteSegment(recording=key, number=number, points=None) for number in range(state.segments))
    state.losses, state.segments, state.tail = None, 0, b""


def _close(state: Recording, key: str, check: LossCheck, origin: Origin) -> Iterator[Message]:
    """Try the promotion out, so that nobody approves what a merge would be refused."""
    if state.closed:
        return
    state.closed, state.rounding = True, check.rounding
    # A team's checker may have compared fewer steps than the training printed.
    compared = check.observed
    if check.source == "checker" and check.worst_step is not None and check.worst_observed is not None:
        compared = compared or ((check.worst_step, check.worst_observed),)
    if compared:
        yield from _clear(state, key)
        state.tail = pack_points(compared)
    if check.digest:
        for news in _not_kept(state, key, origin):
            yield Assemble(recording=key, head=replace(state), digest=check.digest, purpose=news)


def _not_kept(state: Recording, key: str, origin: Origin) -> Iterator[NotKept]:
    if state.pull_request:
        repo, pr = state.pull_request
        yield NotKept(origin=origin, repo=repo, pr=pr, recording=key)
