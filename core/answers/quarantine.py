"""Quarantine entries, with their errors and history."""

from msgspec import Struct

from firstfault.core.quarantine import Source, Status


class KnownErrorAnswer(Struct):
    text: str
    flaked: bool
    on_default_branch: bool
    pr: int | None
    url: str | None
    at: str


class ChangeAnswer(Struct):
    at: str
    status: Status
    by: str
    reason: str
    owner: str
    expires_at: str


class QuarantineAnswer(Struct):
    test: str | None
    signature: str | None
    status: Status
    source: Source
    owner: str
    expires_at: str
    url: str | None
    errors: list[KnownErrorAnswer]
    other_errors: list[KnownErrorAnswer]  # the test has failed with them, and they are not covered
    history: list[ChangeAnswer]


class QuarantineList(Struct):
    entries: list[QuarantineAnswer]
