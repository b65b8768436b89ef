"""Changes go into the tables that real escalations read, on an injected clock."""

import pytest

from firstfault.core.errors import InputError, Refused
from firstfault.server.api import shifts as module
from firstfault.server.api.duty_log import DutyLogQuery, DutyLogs, markdown
from firstfault.server.api.shifts import OverrideRequest, Shifts, SwapRequest
from firstfault.server.auth.access import Caller
from firstfault.server.errors import HttpError
from tests.support.incidents import DAY, HOUR, MINUTE, ONCALL, REPO, ROTATION, Duty

ADMIN = Caller("admin-a", ("example/*",), ("admin",))
TODAY, TOMORROW = "2026-09-01T20:00", "2026-09-03T08:59"


def on_call(oncall=ONCALL):
    duty = Duty(oncall=oncall)
    return duty, Shifts(duty, duty.settings, lambda: duty.now)


def coming(shifts, count=4):
    listed = shifts.listed(ADMIN).rotations[0].shifts[:count]
    return [f"{shift.person[-1]} {shift.start:%d %H:%M}" for shift in listed]


def test_a_swap_trades_what_is_left_of_two_shifts_once_and_pages_follow_it():
    duty, shifts = on_call()
    asked = SwapRequest(first=TODAY, second=TOMORROW, request="form")
    assert shifts.change(ADMIN, asked) == shifts.change(ADMIN, asked)
    assert coming(shifts) == ["b 01 12:00", "a 02 09:00", "c 03 09:00", "a 04 09:00"]
    duty.broken()
    duty.pass_time(2 * HOUR)
    assert [person[-1] for person, channel in duty.paged() if channel == "chat"] == ["b", "c", "a"]
    shifts.change(ADMIN, SwapRequest(first=TODAY, second=TOMORROW))
    assert coming(shifts, 2) == ["a 01 14:02", "b 02 09:00"]


@pytest.mark.parametrize("unanswered_for", [MINUTE, 3 * HOUR])
def test_an_escalation_under_way_or_at_its_end_turns_to_whoever_steps_in(unanswered_for):
    duty, shifts = on_call()
    duty.broken()
    duty.pass_time(unanswered_for)
    before = len(duty.paged())
    duty.now += 1
    shifts.change(ADMIN, OverrideRequest(person="oncall-c"))
    duty.pass_time(14 * MINUTE)
    assert duty.paged()[before:] == [("oncall-c", "chat")]
    assert [(page.person, page.title[:15]) for page in duty.pages("notice")] == [
        ("oncall-c", "You are on duty")
    ]


def test_a_withdrawn_override_ends_then_and_the_log_keeps_what_had_passed():
    duty, shifts = on_call()
    made = shifts.change(
        ADMIN, OverrideRequest(person="oncall-c", start="2026-08-01", end="2026-09-05T09:00")
    )
    duty.wait(2 * HOUR)
    assert shifts.withdraw(ADMIN, made.id).withdrawn_by == "admin-a"
    assert coming(shifts, 2) == ["a 01 14:00", "b 02 09:00"]
    (log,) = DutyLogs(duty.settings, duty.tables, lambda: duty.now).of(DutyLogQuery(), REPO, [])
    assert "oncall-a from 09:00, oncall-c from 12:00, oncall-a from 14:00" in markdown(log, DutyLogQuery(), 1)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (OverrideRequest(person="nobody"), "choose from oncall-a"),
        (OverrideRequest(person="oncall-b", rotation="gpu"), "choose from ci"),
        (OverrideRequest(person="oncall-b", start="soon"), "write a time like"),
        (OverrideRequest(person="oncall-b", end="2026-09-01T11:00"), "must end after it starts"),
        (OverrideRequest(person="oncall-b", end="2028-01-01"), "366 days ahead"),
        (OverrideRequest(person="oncall-b", reason="x" * 501), "at most 500"),
        (SwapRequest(first=TODAY, second="2026-09-04T10:00"), "oncall-a has both"),
        (SwapRequest(first=TODAY, second="2026-08-01"), "nobody is on duty"),
        (SwapRequest(first=TODAY), "write a time like"),
    ],
)
def test_a_bad_change_says_why_and_stores_nothing(asked, reason):
    duty, shifts = on_call()
    with pytest.raises((InputError, Refused), match=reason):
        shifts.change(ADMIN, asked)
    assert duty.events == []


def test_the_past_stays_and_what_is_over_makes_room(monkeypatch):
    monkeypatch.setattr(module, "MAX_CHANGES", 1)
    duty, shifts = on_call()
    made = shifts.change(ADMIN, OverrideRequest(person="oncall-b"))
    with pytest.raises(Refused, match="withdraw one first"):
        shifts.change(ADMIN, OverrideRequest(person="oncall-c"))
    duty.wait(DAY)
    with pytest.raises(Refused, match="is over"):
        shifts.change(ADMIN, SwapRequest(first=TODAY, second="2026-09-03T10:00"))
    with pytest.raises(Refused, match="is over"):
        shifts.withdraw(ADMIN, made.id)
    shifts.change(ADMIN, OverrideRequest(person="oncall-c"))
    with pytest.raises(HttpError, match="no swap or override"):
        shifts.withdraw(ADMIN, made.id)


def test_a_change_needs_admin_for_every_repository_that_the_rotation_is_paged_for():
    named = '[[routes]]\nrepos = ["other/*"]\nrotation = "gpu"\nchannels = ["chat"]\n'
    duty, shifts = on_call(ROTATION.replace('"ci"', '"gpu"') + named + ONCALL)
    duty.broken()
    made = shifts.change(ADMIN, OverrideRequest(rotation="ci", person="oncall-b"))
    reader, outsider = Caller("r", ("*",), ("read",)), Caller("o", ("other/*",), ("admin",))
    for caller, rotation in ((reader, "ci"), (outsider, "ci"), (ADMIN, "gpu")):
        with pytest.raises(HttpError, match="needs the permission 'admin'"):
            shifts.change(caller, OverrideRequest(rotation=rotation, person="oncall-c"))
    with pytest.raises(HttpError, match="needs the permission 'admin'"):
        shifts.withdraw(outsider, made.id)
    assert shifts.change(outsider, OverrideRequest(rotation="gpu", person="oncall-c")).by == "o"
