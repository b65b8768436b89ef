"""The processor that turns moved KPIs, silent series and refused baselines into symptoms."""

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.baselines import BaselineChanged, PromotionRefused
from firstfault.core.events.kpis import KpiChanged, KpiSilent
from firstfault.core.findings import Words, as_code
from firstfault.core.identity import short_hash
from firstfault.core.kpis import KpiChange
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.incidents.symptoms import QueuedCommit, Reported, Symptom

REMEMBER = 120 * DAY

_REFUSALS = {
    "baseline_moved": Words("the baseline had changed meanwhile", "基线已被其他改动更新"),
    "unapproved": Words("the change was not approved", "改动未经审批"),
    "unconfirmed": Words("the CI's own log did not confirm the values", "CI 日志未能确认这些数值"),
    "values_unavailable": Words("the values were not kept", "数值未被保存"),
}


class KpiSymptom(Struct):
    version: int
    refused: Symptom | None = None


News = KpiChanged | KpiSilent | PromotionRefused | BaselineChanged


class KpiSymptoms(Processor[KpiSymptom, News]):
    name = "incident-measure"
    emits = (Reported,)

    def keys(self, message: News) -> list[str]:
        if isinstance(message, PromotionRefused | BaselineChanged):
            return [message.key]
        news = message.change if isinstance(message, KpiChanged) else message.silence
        return [f"{message.repo.key}/{message.series.id}/{news.id}"]

    def handle(self, state: KpiSymptom | None, message: News, context: Context) -> Outcome[KpiSymptom]:
        version = message.version if isinstance(message, KpiChanged | KpiSilent) else int(message.at * 1000)
        deadline = context.now + REMEMBER
        if state and state.version >= version:
            return Outcome(state, deadline=deadline)
        refused = None
        if isinstance(message, PromotionRefused):
            symptom = refused = _refusal(message)
        elif not isinstance(message, BaselineChanged):
            symptom = _series(message, context.key)
        elif state and state.refused:
            symptom = replace(state.refused, cleared=True)
        else:
            return Outcome(KpiSymptom(version), deadline=deadline)
        report = Reported(repo=message.repo, origin=message.origin, symptom=symptom)
        return Outcome(KpiSymptom(version, refused), [report], deadline)


def _series(event: KpiChanged | KpiSilent, key: str) -> Symptom:
    series = event.series
    news = event.change if isinstance(event, KpiChanged) else event.silence
    point = news.first_bad if isinstance(news, KpiChange) else news.last
    job = as_code(series.job[:100])
    symptom = Symptom(
        key=short_hash(key, length=12),
        source="silence",
        history_key=short_hash(key),  # a series can have two changes open, and each recovers by itself
        category="silence",
        signature=short_hash("silence", series.workflow, series.job),
        at=event.at,
        live=event.origin == "live",
        withdrawn=news.status == "withdrawn" or event.rule.muted,
        cleared=news.status in ("recovered", "accepted"),
        job=series.job[:100],
        workflow=series.workflow[:100],
        branch=series.branch[:100],
        scheduled=True,
        sha=point.sha[:64],
        url=point.url,
        says=Words(f"Results from {job} have stopped coming.", f"{job} 不再产生结果。"),
        last_good=QueuedCommit(point.sha[:64], point.at),
    )
    if not isinstance(news, KpiChange):
        return symptom
    name = as_code(series.name)
    levels = f"{_level(news.before)} → {_level(news.after)} {series.unit[:20]}".strip()
    return replace(
        symptom,
        source="kpi",
        category="kpi_regression",
        signature=series.id,
        measure=f"{series.name} {series.unit[:20]}",
        at=point.at,
        withdrawn=symptom.withdrawn or news.kind == "improvement",
        scheduled=series.source != "duration",
        says=Words(f"{name} of {job} has moved: {levels}.", f"{job} 的 {name} 发生变化：{levels}。"),
        evidence=tuple(
            f"{p.sha[:10]} {p.runner[:100]} {p.value:.6g}" for p in (news.last_good, *news.evidence[:4])
        ),
        last_good=QueuedCommit(news.last_good.sha[:64], news.last_good.at),
        first_bad=QueuedCommit(point.sha[:64], point.at),
        runner=news.runner[:100],
        bad_runner=news.cause == "runner",
    )


def _level(value: float) -> str:
    """As the pages show it."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _refusal(event: PromotionRefused) -> Symptom:
    case, why = as_code(event.case[:100]), _REFUSALS[event.refusal]
    return Symptom(
        key=short_hash(event.key, event.request, length=12),
        source="promotion",
        history_key=short_hash(event.key),
        category="promotion_refused",
        signature=short_hash("promotion", event.key),
        at=event.at,
        live=event.origin == "live",
        job=f"{event.case} ({event.hardware})"[:100],
        branch=event.branch[:100],
        scheduled=True,
        sha=event.sha[:64],
        pr=event.pr,
        says=Words(
            f"The baseline of {case} did not follow a merge: {why.en}.",
            f"{case} 的基线未随合入更新：{why.zh}。",
        ),
    )
