"""[kpis]: which way each KPI should go, and how far it may go the other."""

import math
import re
from typing import Annotated

from msgspec import Meta, structs

from firstfault.core.kpis import Direction, KpiRule, Source
from firstfault.core.settings.names import fits
from firstfault.core.settings.section import SettingsTable
from firstfault.core.text.regexes import lazy_regex

MAX_WARMUP = 20

_THRESHOLDS: dict[Source, float] = {"declared": 0.05, "training": 0.05, "duration": 0.2}
_SHOWN_BY_NAME: dict[Direction, re.Pattern[str]] = {
    "higher": lazy_regex(
        r"\b(?:acc|accuracy|auc|bleu|rouge|recall|miou|reward|speed|speedup|throughput|bandwidth"
        r"|[fiqt]ps|mfu|tflops|per s|per sec|per second)\b"
    ),
    "lower": lazy_regex(
        r"\b(?:cost|loss|ppl|perplexity|err|errors?|[cw]er|duration|time|latency|elapsed|mem|memory|rss"
        r"|(?:s|ms|sec|seconds) per)\b"
    ),
}
# These can turn a name round: accuracy_drop, free_memory, loss_scale.
_UNCLEAR = lazy_regex(
    r"\b(?:drop|diff|delta|gap|free|available|saved|reduction|scale|neg|negative|std|var)\b"
)


class KpiPattern(SettingsTable, frozen=True, kw_only=True):
    """Overrides for the KPIs that match."""

    name: str
    job: str = "*"
    step: str = "*"
    better: Direction | None = None
    threshold: float | None = None
    min_change: float | None = None
    warmup: Annotated[int, Meta(ge=0, le=MAX_WARMUP)] | None = None
    active: bool | None = None

    def __post_init__(self) -> None:
        for name in ("threshold", "min_change"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be above 0; 0.05 means 5%")


class KpiSettings(SettingsTable, frozen=True, kw_only=True):
    branches: tuple[str, ...] = ("main", "master", "develop")
    rules: tuple[KpiPattern, ...] = ()

    def rule(self, name: str, source: Source, job: str, step: str | None) -> KpiRule:
        """Later entries beat earlier ones."""
        chosen = KpiPattern(name=name)
        for entry in self.rules:
            if fits(name, entry.name) and fits(job, entry.job) and fits(step or "", entry.step):
                given = {key: value for key, value in structs.asdict(entry).items() if value is not None}
                chosen = structs.replace(chosen, **given)
        better = chosen.better or direction_of(name)
        threshold = chosen.threshold or _THRESHOLDS[source]
        return KpiRule(
            better=better,
            threshold=threshold,
            min_change=chosen.min_change or threshold / 2,
            warmup=chosen.warmup,
            active=better is not None and (source == "declared" if chosen.active is None else chosen.active),
            muted=chosen.active is False,
        )


def direction_of(name: str) -> Direction | None:
    """Return which way is better, if the name shows it beyond doubt."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = " ".join(re.findall("[a-z]+", re.sub(r"/(?=(?:s|sec)\b)", " per ", spaced)))
    shown = [direction for direction, pattern in _SHOWN_BY_NAME.items() if pattern.search(words)]
    return shown[0] if len(shown) == 1 and not _UNCLEAR.search(words) else None
