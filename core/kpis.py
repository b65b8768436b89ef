"""Figures that a job measures, the series that they form, and what can happen to a series."""

import math
import re
from statistics import fmean
from typing import Literal, TypedDict

from msgspec import Struct

from firstfault.core.errors import InputError
from firstfault.core.global_tables import GlobalTable
from firstfault.core.identity import Repo, short_hash
from firstfault.core.text.regexes import lazy_regex

FACTOR_SUFFIX = "_factor.txt"
FACTOR_BASELINES = "latest_kpis"
MAX_NAME = 100

Direction = Literal["lower", "higher"]
# A `kpis` line or factor file; a trainer's own output; the clock.
Source = Literal["declared", "training", "duration"]
# "environment": several runners moved while the commit stayed. "unknown": no second runner can tell.
Cause = Literal["code", "runner", "environment", "unknown"]
# "withdrawn": the results behind it turned out not to count.
Status = Literal["open", "recovered", "accepted", "withdrawn"]

_NUMBER = lazy_regex(r"(?i)[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.ASCII)


class KpiRule(Struct, frozen=True, kw_only=True):
    """How one KPI is judged, once every setting that concerns it has been applied."""

    better: Direction | None  # None: neither its name nor the settings say
    threshold: float
    min_change: float  # the smallest change of level that is reported
    warmup: int | None  # None: the default, which never takes all the records
    active: bool  # it can fail a pull request or a check
    muted: bool = False  # the settings switch it off, so its changes should alert nobody

    def fails(self, value: float, level: float) -> bool:
        """Being exactly at the threshold fails, and so does a value that is not a finite number."""
        return not (math.isfinite(value) and worse_by(value, level, self.better) < self.threshold)


class Kpi(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One job's value."""

    name: str
    step: str | None = None
    source: Source
    unit: str = ""
    value: float  # NaN if a record was, or if the warm-up left none
    records: int = 1
    rule: KpiRule
    series_id: str = ""  # of the series that it adds to or, for a pull request, is held against
    level: float | None = None  # for a pull request: the base branch's, on this runner
    stream: str = ""
    line: int = 1  # of its last record


class KpiSeries(Struct, frozen=True, kw_only=True, omit_defaults=True):
    branch: str
    workflow: str = ""
    job: str
    hardware: str = ""
    step: str | None = None
    name: str
    source: Source
    unit: str = ""

    @property
    def id(self) -> str:
        """Unique within its repository, and short enough to type."""
        parts = self.branch, self.workflow, self.job, self.hardware, self.step or "", self.name
        return short_hash(*parts, length=12)


class KpiPoint(Struct, frozen=True, kw_only=True, omit_defaults=True):
    job_key: str
    run: str
    attempt: int = 1
    sha: str = ""
    runner: str = ""
    url: str = ""
    at: float  # when its job started
    value: float


class KpiChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A lasting move of a series, or of one runner's share of it."""

    id: str
    kind: Literal["regression", "improvement", "shift"]  # shift: the KPI has no direction
    status: Status = "open"
    cause: Cause
    runner: str = ""  # the one at fault, or with an unknown cause the one that has shown it
    before: float
    after: float
    noise: float  # between runs, relative
    gradual: bool = False  # the series had been creeping, so the commit range says little
    last_good: KpiPoint
    first_bad: KpiPoint
    evidence: tuple[KpiPoint, ...]  # the first results from `first_bad` on, of every runner
    ended_by: KpiPoint | None = None  # the first result of its recovery
    accepted_by: str = ""


class KpiSilence(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    status: Status = "open"
    period: float  # seconds between results, as a rule
    last: KpiPoint
    ended_by: KpiPoint | None = None
    accepted_by: str = ""


class KpiLevel(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a series stands."""

    series: KpiSeries
    better: Direction | None
    level: float | None  # None until there are enough runs
    noise: float | None
    runners: dict[str, float] = {}  # the levels of those that stand apart
    latest: KpiPoint
    changes: tuple[KpiChange, ...] = ()  # the open ones, without their evidence
    silence: KpiSilence | None = None


KPI_LEVELS = GlobalTable("kpi-levels", KpiLevel)


def level_key(repo: Repo, series_id: str = "") -> str:
    return f"{repo.key}/{series_id}"


def worse_by(value: float, level: float, better: Direction | None) -> float:
    """Return the share of the level by which the value is worse. With no direction, a rise is positive."""
    excess = level - value if better == "higher" else value - level
    if level:
        return excess / abs(level)
    return excess * math.inf if excess else 0.0  # any move from zero is beyond every threshold


class KpiJson(TypedDict):
    name: str
    step: str | None
    source: Source
    value: float | None
    unit: str
    better: Direction | None
    threshold: float
    active: bool
    level: float | None


def kpi_json(kpi: Kpi) -> KpiJson:
    return {
        "name": kpi.name,
        "step": kpi.step,
        "source": kpi.source,
        "value": finite_or_none(kpi.value),
        "unit": kpi.unit,
        "better": kpi.rule.better,
        "threshold": kpi.rule.threshold,
        "active": kpi.rule.active,
        "level": kpi.level,
    }


def finite_or_none(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def parse_factors(text: str, source: str) -> list[float]:
    """Read a factor file: a record on each line, as a JSON array whose numbers are averaged."""
    records = []
    for number, line in enumerate(text.splitlines(), 1):
        record = line.partition("#")[0].strip().strip('"')
        if not record:
            continue
        fields = [field.strip("[] \t") for field in record.split(",")]
        # Without brackets, "1,5" may be one number or two.
        is_array = record.startswith("[") and record.count("[") == record.count("]")
        if not all(map(_NUMBER.fullmatch, fields)) or not (is_array or fields == [record]):
            raise InputError(f"{source}, line {number}: {record[:60]!r} is not a record like [767.29]")
        values = [float(field) for field in fields]
        records.append(fmean(values) if math.isfinite(sum(values)) else math.nan)
    return records
