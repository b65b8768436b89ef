"""KPIs' series, and their changes of level."""

from msgspec import Struct


class KpiChangeAnswer(Struct):
    id: str
    kind: str
    cause: str
    runner: str | None
    before: float | None
    after: float | None
    gradual: bool
    last_good: str
    first_bad: str


class SeriesAnswer(Struct):
    id: str
    branch: str
    workflow: str
    job: str
    hardware: str
    step: str | None
    name: str
    unit: str
    better: str | None
    level: float | None
    noise: float | None
    latest: float | None
    silent: bool
    changes: list[KpiChangeAnswer]


class SeriesList(Struct):
    series: list[SeriesAnswer]


class AcceptedChanges(Struct):
    accepted: tuple[str, ...]
