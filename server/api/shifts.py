"""The routes that show the rotations, and swap or override their shifts. They need no ClickHouse."""

import time
from collections.abc import Callable
from typing import NamedTuple
from uuid import uuid4

from litestar.params import JSONBody
from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.answers.rotations import RotationList, ShiftChangeAnswer, change_answer, rotation_answer
from firstfault.core.errors import InputError, Refused
from firstfault.core.identity import DEFAULT_HOST, Repo, short_hash
from firstfault.core.incidents import INCIDENTS
from firstfault.core.processing import Host
from firstfault.core.rotations import next_handover, on_duty, read_time, shift_start
from firstfault.core.settings.oncall import RotationSettings, check_oncall
from firstfault.core.settings.root import Settings
from firstfault.core.shift_changes import (
    SHIFT_CHANGES,
    CoveredShift,
    ShiftChange,
    change_key,
    changes_of,
    with_changes,
)
from firstfault.core.times import DAY
from firstfault.server.api.parameters import Text
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.api.waiting import QUEUED, block_for
from firstfault.server.auth.access import Access, Caller, CallerRequest
from firstfault.server.errors import HttpError
from firstfault.streams.incidents.escalation import Directory, RouteSubject
from firstfault.streams.incidents.lifecycle import KEEP

MAX_DAYS_AHEAD = 366
MAX_CHANGES = 1_000  # of one rotation. Beyond that, those that are over make room
MAX_REASON = 500


class ShiftRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rotation: str = ""  # the first, unless it is named
    reason: str = ""
    request: str = ""  # a repeat with the same one changes nothing


class OverrideRequest(ShiftRequest, frozen=True, kw_only=True):
    person: str = ""
    start: str = ""  # now, unless it is given
    end: str = ""  # of the shift that it starts in, unless it is given


class SwapRequest(ShiftRequest, frozen=True, kw_only=True):
    first: str = ""  # each is any time in its shift
    second: str = ""


class Withdrawal(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str


def shift_routes(host: Host, access: Access, settings: Settings) -> Routes:
    shifts = Shifts(host, settings, time.time)

    @api_route("GET", "/api/v1/oncall", access.guard)
    def show_rotations(request: CallerRequest, rotation: Text = "", at: Text = "") -> RotationList:
        return shifts.listed(request.user, rotation, at)

    @api_route("POST", "/api/v1/oncall/override", access.guard)
    def override_shift(request: CallerRequest, data: JSONBody[OverrideRequest]) -> ShiftChangeAnswer:
        return shifts.change(request.user, data)

    @api_route("POST", "/api/v1/oncall/swap", access.guard)
    def swap_shifts(request: CallerRequest, data: JSONBody[SwapRequest]) -> ShiftChangeAnswer:
        return shifts.change(request.user, data)

    @api_route("POST", "/api/v1/oncall/withdraw", access.guard)
    def withdraw_shift_change(request: CallerRequest, data: JSONBody[Withdrawal]) -> ShiftChangeAnswer:
        return shifts.withdraw(request.user, data.id)

    return [show_rotations, override_shift, swap_shifts, withdraw_shift_change]


class Shifts(NamedTuple):
    """For the API and the pages alike. A change blocks until it can be read."""

    host: Host
    settings: Settings
    clock: Callable[[], float]

    def listed(self, caller: Caller, name: str = "", at: str = "") -> RotationList:
        if not caller.has("read"):
            raise HttpError(403, "the rotations need the permission 'read'")
        answers = []
        for one in [Directory(self.settings).rotation(name)] if name else self.settings.rotations:
            when = read_time(one, at) if at else self.clock()
            answers.append(rotation_answer(one, changes_of(one, self.host.tables), when))
        return RotationList(answers)

    def may_change(self, caller: Caller, rotation: RotationSettings) -> bool:
        """Whoever administers one repository must not redirect another's pages."""
        directory = Directory(self.settings)
        patterns = {p for route in directory.routes if route.rotation == rotation.name for p in route.repos}
        parts = (pattern.rpartition(":") for pattern in patterns - {"*"})
        served = [Repo(name, host or DEFAULT_HOST) for host, _, name in parts] + [
            one.repo
            for _, one in INCIDENTS.scan(self.host.tables)
            if (found := directory.find(one.repo, RouteSubject.of(one.problem))) and found[1] is rotation
        ]
        return caller.admin and all(caller.may(repo, "admin") for repo in served)

    def change(self, caller: Caller, asked: OverrideRequest | SwapRequest) -> ShiftChangeAnswer:
        rotation, now = Directory(self.settings).rotation(asked.rotation), self._now()
        self._require(caller, rotation)
        name = short_hash(asked.request or uuid4(), caller.name, asked, length=8)
        earlier = changes_of(rotation, self.host.tables)
        if repeated := next((one for one in earlier if one.id == name), None):
            return change_answer(rotation, repeated)
        if len(asked.reason) > MAX_REASON:
            raise InputError(f"a reason has at most {MAX_REASON} characters")
        standing = with_changes(rotation, earlier)
        change = ShiftChange(
            id=name,
            kind="swap" if isinstance(asked, SwapRequest) else "override",
            covers=_swap(standing, asked, now)
            if isinstance(asked, SwapRequest)
            else _cover(standing, asked, now),
            at=max(now, earlier[-1].at + 0.001) if earlier else now,  # another server's clock may lead
            by=caller.name,
            reason=" ".join(asked.reason.split()),
        )
        self._check_people(rotation, change)
        self._make_room(rotation, earlier, now)
        return self._store(rotation, change, version=1)

    def withdraw(self, caller: Caller, name: str) -> ShiftChangeAnswer:
        """What has passed of it stays in the duty log."""
        for rotation in self.settings.rotations:
            if change := SHIFT_CHANGES.get(self.host.tables, change_key(rotation, name)):
                self._require(caller, rotation)
                if change.withdrawn_at:
                    return change_answer(rotation, change)
                if change.end <= (now := self._now()):
                    raise Refused(f"the {change.kind} {name} is over, and the past cannot be changed")
                return self._store(rotation, replace(change, withdrawn_at=now, withdrawn_by=caller.name), 2)
        raise HttpError(404, f"there is no swap or override {name[:40]!r}")

    def _now(self) -> float:
        return int(self.clock() * 1000) / 1000  # a date would round anything finer, perhaps upwards

    def _require(self, caller: Caller, rotation: RotationSettings) -> None:
        if not self.may_change(caller, rotation):
            needed = "the permission 'admin' for every repository that it is paged for"
            raise HttpError(403, f"changing the rotation {rotation.name!r} needs {needed}")

    def _check_people(self, rotation: RotationSettings, change: ShiftChange) -> None:
        settings = self.settings
        for cover in change.covers:
            Directory(settings).check_person(cover.person)
        rotations = [with_changes(one, [change]) if one is rotation else one for one in settings.rotations]
        try:
            check_oncall(rotations, settings.people, settings.channels, settings.routes)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _make_room(self, rotation: RotationSettings, earlier: list[ShiftChange], now: float) -> None:
        over = [one for one in earlier if one.end <= now]
        if (excess := len(earlier) + 1 - MAX_CHANGES) > len(over):
            raise Refused(f"a rotation has at most {MAX_CHANGES:,} swaps and overrides; withdraw one first")
        gone = [one for place, one in enumerate(over) if place < excess or one.end < now - KEEP]
        if removals := [
            SHIFT_CHANGES.update(change_key(rotation, c.id), None, version=3, at=now) for c in gone
        ]:
            self.host.publish(removals)

    def _store(self, rotation: RotationSettings, change: ShiftChange, version: int) -> ShiftChangeAnswer:
        key = change_key(rotation, change.id)
        self.host.publish([SHIFT_CHANGES.update(key, change, version=version, at=self.clock())])

        def stored() -> ShiftChange | None:
            found = SHIFT_CHANGES.get(self.host.tables, key)
            return found if found and (found.withdrawn_at or not change.withdrawn_at) else None

        return change_answer(rotation, block_for(stored, QUEUED.format("shifts")))


def _cover(rotation: RotationSettings, asked: OverrideRequest, now: float) -> tuple[CoveredShift, ...]:
    start = max(_time(rotation, asked.start, now), now) if asked.start else now
    end = _time(rotation, asked.end, now) if asked.end else next_handover(rotation, start)
    if end <= start:
        raise InputError("an override must end after it starts, and in the future")
    return (CoveredShift(asked.person, start, end),)


def _swap(rotation: RotationSettings, asked: SwapRequest, now: float) -> tuple[CoveredShift, ...]:
    first, second = (_shift(rotation, text, now) for text in (asked.first, asked.second))
    if first.person == second.person:
        raise Refused(f"{first.person} has both of these shifts, so a swap would change nothing")
    return replace(first, person=second.person), replace(second, person=first.person)


def _shift(rotation: RotationSettings, text: str, now: float) -> CoveredShift:
    """What is still to come of the one around that time."""
    at = _time(rotation, text, now)
    if not (person := on_duty(rotation, at)):
        raise Refused(f"nobody is on duty at {text}")
    if (end := next_handover(rotation, at)) <= now:
        raise Refused(f"the shift around {text} is over, and the past cannot be changed")
    return CoveredShift(person, shift_start(rotation, max(at, now), now), end)


def _time(rotation: RotationSettings, text: str, now: float) -> float:
    if (at := read_time(rotation, text)) > now + MAX_DAYS_AHEAD * DAY:
        raise InputError(f"shifts can be changed up to {MAX_DAYS_AHEAD} days ahead, and {text} is later")
    return at
