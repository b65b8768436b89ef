"""The processor that watches one series: its level, its changes and its silences."""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.events.kpis import KpiAccepted, KpiChanged, KpiSilent
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import Repo, short_hash
from firstfault.core.kpis import KPI_LEVELS, KpiChange, KpiLevel, KpiRule, KpiSeries, KpiSilence, level_key
from firstfault.core.messages import Message, Origin
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.diagnose.jobs.kpis import STEP_DURATION
from firstfault.streams.report.kpis.cadence import Cadence, cadence_of
from firstfault.streams.report.kpis.changes import examine
from firstfault.streams.report.kpis.history import KpiHistory
from firstfault.streams.report.kpis.samples import Sampled, Withdrawn

FORGET_SECONDS = 120 * DAY
CONFIRMED_FOR = 14 * DAY  # after which a team may have moved to a CI that only runners report
_CHECK_SECONDS = 6 * 3600.0

Input = Sampled | Withdrawn | KpiAccepted
News = KpiChange | KpiSilence


class KpiWatch(Struct, kw_only=True, omit_defaults=True):
    repo: Repo
    series: KpiSeries
    rule: KpiRule
    history: KpiHistory = field(default_factory=KpiHistory)
    version: int = 0
    heard_at: float = 0.0
    expecting: bool = False  # a live result has come, and its silence has not been reported
    listened: float = 0.0  # seconds since then for which the pipeline was up, as of `checked_at`
    checked_at: float = 0.0
    silence: KpiSilence | None = None
    confirmed_until: float = 0.0  # a runner can claim any branch, so until then only the CI's results count


class KpiWatches(Processor[KpiWatch, Input]):
    name = "kpi-series"
    emits = (KpiChanged, KpiSilent, TableUpdate)

    def keys(self, message: Input) -> list[str]:
        series_id = message.series.id if isinstance(message, Sampled) else message.series_id
        return [level_key(message.repo, series_id)]

    def handle(self, state: KpiWatch | None, message: Input, context: Context) -> Outcome[KpiWatch]:
        if isinstance(message, Sampled):
            state = state or KpiWatch(repo=message.repo, series=message.series, rule=message.rule)
        if state is None:
            return Outcome(None)
        match message:
            case Sampled():
                news = _add(state, message, context.now)
            case Withdrawn():
                news = _withdraw(state, message.job_key)
            case KpiAccepted():
                news = _accept(state, message)
        return self._told(state, news, message, context)

    def on_deadline(self, state: KpiWatch, tick: Tick, context: Context) -> Outcome[KpiWatch]:
        return self._told(state, _listen(state, tick.since, context.now), tick, context)

    def _told(
        self, state: KpiWatch, news: list[News], message: Input | Tick, context: Context
    ) -> Outcome[KpiWatch]:
        now = context.now
        state.version = context.version(state.version)
        if not state.history.entries or now >= state.heard_at + FORGET_SECONDS:
            return Outcome(None, [KPI_LEVELS.update(context.key, None, version=state.version, at=now)])
        emit: list[Message] = [*_events(state, news, message.at, message.origin)]
        if news or not isinstance(message, Tick):
            emit.append(KPI_LEVELS.update(context.key, _row(state), version=state.version, at=now))
        return Outcome(state, emit, _deadline(state))


def _add(state: KpiWatch, sample: Sampled, now: float) -> list[News]:
    history, point = state.history, sample.point
    if sample.confirmed:
        state.confirmed_until = now + CONFIRMED_FOR
    elif now < state.confirmed_until:
        return []
    state.series, state.rule, state.heard_at = sample.series, sample.rule, now
    if any(entry.point == point for entry in history.entries):
        return []
    is_new = all(entry.point.job_key != point.job_key for entry in history.entries)
    news: list[News] = []
    if sample.origin == "live" and is_new:
        history.note_numbering(point)
        state.expecting, state.listened, state.checked_at = True, 0.0, now
    if state.silence and is_new and point.at > state.silence.last.at:
        news.append(replace(state.silence, status="recovered", ended_by=point))
        state.silence = None
    history.insert(point)
    return [*news, *examine(history, state.series, state.rule, point.runner)]


def _withdraw(state: KpiWatch, job_key: str) -> list[News]:
    state.history.remove(job_key)
    return [*examine(state.history, state.series, state.rule, runner="")] if state.history.entries else []


def _accept(state: KpiWatch, order: KpiAccepted) -> list[News]:
    history = state.history
    chosen = [one for one in (*history.open, state.silence) if one and one.id in order.ids]
    history.open = [change for change in history.open if change.id not in order.ids]
    if history.latest and history.latest.id in order.ids:
        history.latest = None
    if state.silence and state.silence.id in order.ids:
        state.silence = None
    return [replace(one, status="accepted", accepted_by=order.by) for one in chosen]


def _listen(state: KpiWatch, listening_since: float, now: float) -> list[News]:
    """Only silence that we were there to hear counts. It adds up, so that restarts cannot hide it."""
    state.listened += max(now - max(state.checked_at, listening_since), 0.0)
    state.checked_at = now
    cadence = _expected(state)
    if cadence is None or state.listened < cadence.patience:
        return []
    last = max((entry.point for entry in state.history.entries), key=lambda point: point.at)
    silence_id = short_hash(state.series.id, last.job_key, "silence", length=12)
    state.expecting, state.silence = False, KpiSilence(id=silence_id, period=cadence.period, last=last)
    return [state.silence]


def _expected(state: KpiWatch) -> Cadence | None:
    # Steps come and go, and the job's own duration speaks for them.
    if not state.expecting or state.series.name == STEP_DURATION:
        return None
    return cadence_of([entry.point for entry in state.history.entries])


def _deadline(state: KpiWatch) -> float:
    if cadence := _expected(state):
        return state.checked_at + max(min(cadence.patience - state.listened, _CHECK_SECONDS), 1.0)
    return state.heard_at + FORGET_SECONDS


def _events(state: KpiWatch, news: list[News], at: float, origin: Origin) -> Iterator[Message]:
    repo, series, rule, version = state.repo, state.series, state.rule, state.version
    for one in news:
        if isinstance(one, KpiChange):
            yield KpiChanged(
                at=at, origin=origin, repo=repo, version=version, series=series, rule=rule, change=one
            )
        else:
            yield KpiSilent(
                at=at, origin=origin, repo=repo, version=version, series=series, rule=rule, silence=one
            )


def _row(state: KpiWatch) -> KpiLevel:
    history = state.history
    level = history.level()
    return KpiLevel(
        series=state.series,
        better=state.rule.better,
        level=level,
        noise=None if level is None else history.noise(),
        runners={name: own for name in history.offsets if (own := history.level(name)) is not None},
        latest=history.entries[-1].point,
        changes=tuple(replace(change, evidence=()) for change in history.open),
        silence=state.silence,
    )
