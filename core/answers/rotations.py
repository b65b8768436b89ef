"""A rotation as the API, the pages and `oncall who` show it. Times are on its own clock."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from firstfault.core.rotations import escalation_order, next_handover, on_duty
from firstfault.core.settings.oncall import RotationSettings
from firstfault.core.shift_changes import ShiftChange, with_changes

SHIFTS = 15


class ShiftAnswer(Struct):
    person: str | None
    start: datetime
    end: datetime
    instead_of: str | None  # whose it is by the settings, if that is somebody else


class ShiftChangeAnswer(Struct):
    id: str
    kind: str
    at: datetime
    by: str
    reason: str | None
    shifts: list[ShiftAnswer]
    withdrawn_by: str | None


class RotationAnswer(Struct):
    name: str
    timezone: str
    escalation: tuple[str, ...]
    shifts: list[ShiftAnswer]  # the first is what is left of the present one
    changes: list[ShiftChangeAnswer]  # those whose shifts are not over


class RotationList(Struct):
    rotations: list[RotationAnswer]


def rotation_answer(rotation: RotationSettings, changes: Sequence[ShiftChange], at: float) -> RotationAnswer:
    changed = with_changes(rotation, changes)
    return RotationAnswer(
        name=rotation.name,
        timezone=rotation.timezone,
        escalation=escalation_order(changed, at),
        shifts=list(_shifts(rotation, changed, at)),
        changes=[change_answer(rotation, one) for one in changes if any(c.end > at for c in one.covers)],
    )


def change_answer(rotation: RotationSettings, change: ShiftChange) -> ShiftChangeAnswer:
    return ShiftChangeAnswer(
        id=change.id,
        kind=change.kind,
        at=_local(rotation, change.at),
        by=change.by,
        reason=change.reason or None,
        shifts=[_shift(rotation, cover.person, cover.start, cover.end) for cover in change.covers],
        withdrawn_by=change.withdrawn_by or None,
    )


def _shifts(rotation: RotationSettings, changed: RotationSettings, at: float) -> Iterator[ShiftAnswer]:
    for _ in range(SHIFTS):
        end = next_handover(changed, at)
        yield _shift(rotation, on_duty(changed, at), at, end)
        at = end


def _shift(rotation: RotationSettings, person: str | None, start: float, end: float) -> ShiftAnswer:
    usual = on_duty(rotation, start)
    return ShiftAnswer(
        person, _local(rotation, start), _local(rotation, end), None if usual == person else usual
    )


def _local(rotation: RotationSettings, at: float) -> datetime:
    return datetime.fromtimestamp(int(at), rotation.zone)
