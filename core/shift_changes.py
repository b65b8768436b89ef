"""Swaps and overrides that people make while the server runs. Each is a row of a table in the event log.

None reaches into the past, so who was on duty never changes afterwards.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.global_tables import GlobalTable, GlobalTables
from firstfault.core.identity import join_key
from firstfault.core.settings.oncall import RotationSettings, ShiftOverride


class CoveredShift(Struct, frozen=True):
    person: str
    start: float
    end: float


class ShiftChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    kind: Literal["override", "swap"]
    covers: tuple[CoveredShift, ...]
    at: float
    by: str
    reason: str = ""
    withdrawn_at: float | None = None
    withdrawn_by: str = ""

    @property
    def end(self) -> float:
        return self.withdrawn_at or max(cover.end for cover in self.covers)


SHIFT_CHANGES = GlobalTable("shift-changes", ShiftChange)


def change_key(rotation: RotationSettings, change: str = "") -> str:
    return f"{join_key(rotation.name)}/{change}"


def changes_of(rotation: RotationSettings, tables: GlobalTables) -> list[ShiftChange]:
    """In the order in which they were made."""
    return sorted((one for _, one in SHIFT_CHANGES.scan(tables, change_key(rotation))), key=lambda c: c.at)


def as_changed(rotation: RotationSettings, tables: GlobalTables) -> RotationSettings:
    return with_changes(rotation, changes_of(rotation, tables))


def with_changes(rotation: RotationSettings, changes: Iterable[ShiftChange]) -> RotationSettings:
    """They come after the settings' own overrides, and so win over those."""
    added = tuple(override for change in changes for override in _overrides(change))
    return replace(rotation, overrides=rotation.overrides + added) if added else rotation


def _overrides(change: ShiftChange) -> Iterator[ShiftOverride]:
    for cover in change.covers:
        start, end = (datetime.fromtimestamp(at, UTC) for at in (cover.start, min(cover.end, change.end)))
        if start < end:
            yield ShiftOverride(person=cover.person, start=start, end=end)
