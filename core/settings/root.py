"""The whole of firstfault.toml."""

import msgspec

from firstfault.core.errors import InputError
from firstfault.core.settings.bisect import BisectSettings, bisect_by_repo
from firstfault.core.settings.blame import BlameSettings
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.core.settings.gate import BaselineSettings, GateSettings, gates_by_repo
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.settings.incidents import IncidentSettings
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.core.settings.kpis import KpiSettings
from firstfault.core.settings.model import ModelSettings
from firstfault.core.settings.oncall import (
    AnyChannel,
    PagingSettings,
    Person,
    RotationSettings,
    RouteSettings,
    check_oncall,
)
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.settings.quarantine import QuarantineSettings
from firstfault.core.settings.report import ReportSettings
from firstfault.core.settings.section import Duration, SettingsTable
from firstfault.core.settings.server import ServerSettings
from firstfault.core.settings.toml_text import parse_toml, reworded


class Settings(SettingsTable, frozen=True, kw_only=True):
    server: ServerSettings = ServerSettings()
    kafka: KafkaSettings | None = None
    clickhouse: ClickHouseSettings = ClickHouseSettings()
    github: GitHubSettings | None = None
    report: ReportSettings = ReportSettings()
    model: ModelSettings | None = None
    diagnosis: DiagnosisSettings = DiagnosisSettings()
    precision: PrecisionSettings = PrecisionSettings()
    kpis: KpiSettings = KpiSettings()
    baselines: BaselineSettings = BaselineSettings()
    gates: tuple[GateSettings, ...] = ()
    blame: BlameSettings = BlameSettings()
    quarantine: QuarantineSettings = QuarantineSettings()
    rotations: tuple[RotationSettings, ...] = ()
    people: tuple[Person, ...] = ()
    channels: tuple[AnyChannel, ...] = ()
    routes: tuple[RouteSettings, ...] = ()
    paging: PagingSettings = PagingSettings()
    incidents: IncidentSettings = IncidentSettings()
    bisect: tuple[BisectSettings, ...] = ()

    def __post_init__(self) -> None:
        gates_by_repo(self.gates)  # refuses two for one repository
        if not self.github and any(gate.teams for gate in self.gates):
            raise ValueError("a team's members are read from GitHub; add [github], or list them")
        if bisect_by_repo(self.bisect) and self.github is None:
            raise ValueError("[[bisect]] needs [github], through which its probes are started")
        check_oncall(self.rotations, self.people, self.channels, self.routes)


def parse_settings(text: str, source: str) -> Settings:
    try:
        return msgspec.convert(parse_toml(text, source), Settings, dec_hook=_convert)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {reworded(error)}") from error


def _convert(kind: type, value: object) -> object:
    if kind is Duration:
        return Duration.parse(value)
    raise NotImplementedError(kind)
