from datetime import UTC, datetime
from itertools import pairwise

import pytest

from firstfault.core.rotations import escalation_order, next_handover, on_duty
from firstfault.core.settings.root import parse_settings


def rotation(start="2026-09-01T10:00:00", shift="1d", zone="Asia/Shanghai", more=""):
    toml = f'[[rotations]]\nname = "ci"\ntimezone = "{zone}"\nstart = {start}\nshift = "{shift}"\n'
    return parse_settings(f'{toml}members = ["a", "b", "c"]\n{more}', "firstfault.toml").rotations[0]


def override(person, start, end):
    return f'[[rotations.overrides]]\nperson = "{person}"\nstart = 2026-{start}:00\nend = 2026-{end}:00\n'


def at(text):
    return datetime.fromisoformat(f"2026-{text}").timestamp()


def handovers(rotation, since, count):
    now, shifts = at(since), []
    for _ in range(count):
        now = next_handover(rotation, now)
        shifts.append(f"{datetime.fromtimestamp(now, rotation.zone):%m-%d %H:%M%z} {on_duty(rotation, now)}")
    return [shift.replace("+0800", "") for shift in shifts]


@pytest.mark.parametrize("start", ["2026-09-01T10:00:00", "2026-09-01T02:00:00Z", '"2026-09-01T10:00:00"'])
def test_members_take_turns_from_the_start(start):
    times = ["09-01T01:59:59Z", "09-01T02:00Z", "09-02T01:59:59Z", "09-02T02:00Z", "09-04T02:00Z"]
    assert [on_duty(rotation(start), at(time)) for time in times] == [None, "a", "a", "b", "a"]


def test_escalation_follows_the_coming_shifts_and_works_before_the_start():
    assert escalation_order(rotation(), at("09-02T12:00+08:00")) == ("b", "c", "a")
    assert escalation_order(rotation(), at("01-02T12:00Z")) == ("a", "b", "c")
    assert next_handover(rotation(), at("01-02T12:00Z")) == at("09-01T02:00Z")


def test_handovers_keep_their_local_time_across_daylight_saving():
    weekly = rotation("2026-03-02T09:00:00", "1w", "America/New_York")
    assert handovers(weekly, "03-01T00:00Z", 2) == ["03-02 09:00-0500 a", "03-09 09:00-0400 b"]


def test_a_skipped_time_hands_over_at_the_jump_and_a_repeated_one_once():
    nightly = rotation("2026-03-28T02:30:00", "1d", "Europe/Berlin")
    assert handovers(nightly, "03-28T12:00Z", 2) == ["03-29 03:00+0200 b", "03-30 02:30+0200 c"]
    assert handovers(nightly, "10-24T12:00Z", 2) == ["10-25 02:30+0200 b", "10-26 02:30+0100 c"]
    assert on_duty(nightly, at("10-25T02:10+01:00")) == "b"


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("shift", ["45m", "8h", "36h"])
def test_duty_changes_at_the_announced_handovers_and_only_then(zone, shift):
    turns = rotation("2026-01-01T00:15:00", shift, zone)
    for day in ("03-28", "04-04", "09-05", "10-03", "10-24"):
        times = range(int(at(f"{day}T12:00Z")), int(at(f"{day}T12:00Z")) + 86_400, 900)
        for now, later in pairwise(times):
            changed = on_duty(turns, now) != on_duty(turns, later)
            assert changed == (now < next_handover(turns, now) <= later), datetime.fromtimestamp(now, UTC)


WEEKDAYS = 'working_days = ["mon", "tue", "wed", "thu", "fri"]\n'


def test_days_off_use_up_nobodys_turn():
    more = f"{WEEKDAYS}holidays = [2026-09-08]\nextra_working_days = [2026-09-06]"
    expected = ["09-04 10:00 a", "09-06 10:00 b", "09-07 10:00 c", "09-09 10:00 a"]
    assert handovers(rotation(more=more), "09-03T12:00Z", 4) == expected
    expected = ["09-04 22:00 b", "09-07 10:00 c", "09-07 22:00 a"]
    assert handovers(rotation(shift="12h", more=WEEKDAYS), "09-04T04:00Z", 3) == expected


def test_a_weekly_handover_on_a_holiday_waits_for_the_next_working_day():
    weekly = rotation(shift="1w", more="holidays = [2026-09-08, 2026-09-09]")
    assert handovers(weekly, "09-02T00:00Z", 2) == ["09-10 10:00 b", "09-15 10:00 c"]


def test_an_override_covers_its_hours_and_the_last_one_wins():
    covered = rotation(
        more=override("x", "09-01T18:00", "09-02T18:00") + override("c", "09-02T12:00", "09-02T13:00")
    )
    expected = ["09-01 18:00 x", "09-02 12:00 c", "09-02 13:00 x", "09-02 18:00 b", "09-03 10:00 c"]
    assert handovers(covered, "09-01T03:00Z", 5) == expected
    assert escalation_order(covered, at("09-01T20:00+08:00")) == ("x", "b", "c", "a")
    assert escalation_order(covered, at("09-02T12:30+08:00")) == ("c", "a", "b")
