"""A pull request's gate, and baselines."""

from typing import Literal

from msgspec import Struct


class GroupAnswer(Struct):
    name: str
    members: tuple[str, ...]
    approved_by: str | None


class CaseAnswer(Struct):
    case: str
    hardware: str
    metric: str | None
    standing: str
    resolution: float | None
    confirmed: bool
    dead_end: str | None
    accepted_by: str | None
    promoted_version: int | None
    refusal: str | None


class OverrideAnswer(Struct):
    by: str
    reason: str


GateState = Literal["open", "closed", "pending"]


class GateAnswer(Struct):
    state: GateState
    description: str
    head: str | None
    merged: bool
    cases: list[CaseAnswer]
    groups: list[GroupAnswer]
    override: OverrideAnswer | None


class BaselineChange(Struct):
    branch: str
    case: str
    hardware: str
    version: int
    changed: bool


class BaselineChangeList(Struct):
    changes: list[BaselineChange]


class BaselineAnswer(Struct):
    branch: str
    case: str
    hardware: str
    version: int
    steps: int
    metric: str | None
    precision: str
    kept: bool
    at: str
    by: str
    pr: int | None
    sha: str | None
    environment: str | None
    reason: str


class BaselineList(Struct):
    baselines: list[BaselineAnswer]
