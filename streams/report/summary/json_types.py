"""The shape of the public JSON, from which the API's description is made."""

from typing import NotRequired, TypedDict

from firstfault.core.findings import Blame, Role
from firstfault.core.identity import Result
from firstfault.core.kpis import KpiJson
from firstfault.core.losses import LossCheckJson, LossVerdict
from firstfault.streams.report.summary.headlines import Standing


class EvidenceJson(TypedDict):
    kind: str
    text: str
    url: str | None


class PlaceJson(TypedDict):
    file: str
    line: int
    function: str


class FindingJson(TypedDict):
    id: str
    category: str
    role: Role
    caused_by: str | None
    blame: Blame
    evidence: list[EvidenceJson]
    transient: bool
    step: str | None
    rank: int | None
    source: str
    line: int
    text: str
    lines: list[int]
    excerpt: list[str]
    signature: str
    generic: bool
    rule: str | None
    cause: str
    advice: str
    own_code: list[PlaceJson]
    reproduce: str | None
    why: NotRequired[list[str]]


class VersionChangeJson(TypedDict):
    name: str
    before: str
    after: str


class VersionChangesJson(TypedDict):
    changes: list[VersionChangeJson]
    count: int
    url: str | None


class JobJson(TypedDict):
    name: str
    source: str
    attempt: int
    settled: bool
    partial: bool
    truncated: bool
    unread: NotRequired[list[str]]
    result: Result
    quarantined: bool
    findings: list[FindingJson]
    failed_tests: list[str]
    failed_test_count: int
    loss_checks: list[LossCheckJson]
    kpis: list[KpiJson]
    version_changes: VersionChangesJson | None
    analysis: str


class ChangedLinesJson(TypedDict):
    finding: str
    file: str
    line: int
    certain: bool
    diff: list[str]


class FaultJson(TypedDict):
    finding: str
    struck: int
    took_down: int


class SummaryJson(TypedDict):
    standing: Standing
    headlines: list[str]
    causes: int
    faults: list[FaultJson]
    results: dict[Result, int]
    losses: dict[LossVerdict, int]
    changed_lines: list[ChangedLinesJson]


class RunJson(TypedDict):
    summary: SummaryJson
    jobs: list[JobJson]
