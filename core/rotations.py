"""Who is on duty. Instants are seconds since the epoch.

Shifts are counted on the local clock, so handovers keep their time across daylight saving. One happens
when the clock first shows its time or later: at the jump if that time is skipped, and once if it is repeated.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import count

from firstfault.core.errors import InputError
from firstfault.core.settings.oncall import WEEKDAYS, RotationSettings, ShiftOverride

_DAY = timedelta(days=1)


def on_duty(rotation: RotationSettings, at: float) -> str | None:
    """Nobody is before the rotation starts, unless an override says so."""
    if override := _override(rotation, at):
        return override.person
    turn, _ = _turn(rotation, at)
    return rotation.members[turn % len(rotation.members)] if turn >= 0 else None


def escalation_order(rotation: RotationSettings, at: float) -> tuple[str, ...]:
    """The person on duty, then the others as their shifts follow. Someone who is covered for comes last.

    Before the rotation starts this is its members in order, so that a page always has somewhere to go.
    """
    first = max(_turn(rotation, at)[0], 0) % len(rotation.members)
    order = [*rotation.members[first:], *rotation.members[:first]]
    if override := _override(rotation, at):
        order = [override.person, *(member for member in order if member != order[0]), order[0]]
    return tuple(dict.fromkeys(order))


def next_handover(rotation: RotationSettings, at: float) -> float:
    """When, after `at`, the current shift or override gives way to another, perhaps of the same person."""
    rivals = rotation.overrides
    if override := _override(rotation, at):
        end, rivals = instant(rotation, override.end), rivals[rivals.index(override) + 1 :]
    else:
        end = _turn(rotation, at)[1]
    starts = (instant(rotation, rival.start) for rival in rivals)
    return min([end, *(start for start in starts if start > at)])


def shift_start(rotation: RotationSettings, at: float, earliest: float) -> float:
    """When the shift or override that holds at `at` begins, or `earliest` if that is later."""
    seconds = range(int(earliest), int(at) + 1)
    place = bisect_left(seconds, next_handover(rotation, at), key=lambda one: next_handover(rotation, one))
    return max(min(seconds.start + place, at), earliest)


def next_digest(rotation: RotationSettings, clock: time, at: float) -> float:
    """The next time after `at` that the rotation's clock shows that on a working day."""
    today = datetime.fromtimestamp(at, rotation.zone).date()
    days = (today + timedelta(days=number) for number in count())
    local = (datetime.combine(day, clock) for day in days if is_working_day(rotation, day))
    return next(when for one in local if (when := instant(rotation, one)) > at)


def is_working_day(rotation: RotationSettings, day: date) -> bool:
    if day in rotation.extra_working_days:
        return True
    return WEEKDAYS[day.weekday()] in rotation.working_days and day not in rotation.holidays


def instant(rotation: RotationSettings, moment: datetime) -> float:
    """A time without a zone is when the rotation's clock first shows it, or a later one."""
    if moment.tzinfo:
        return moment.timestamp()
    first, second = (moment.replace(tzinfo=rotation.zone, fold=fold).timestamp() for fold in (0, 1))
    if first <= second:
        return first
    gap = range(int(second), int(first) + 1)
    return gap[bisect_left(gap, moment, key=lambda at: _clock(rotation, at))]


def read_time(rotation: RotationSettings, text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(
            f"write a time like 2026-09-01T10:00 or 2026-09-01T02:00Z, not {text[:40]!r}"
        ) from None
    if not 1970 <= moment.year <= 9000:
        raise InputError(f"a time must be between the years 1970 and 9000, not {text[:40]!r}")
    return instant(rotation, moment)


def _clock(rotation: RotationSettings, at: float) -> datetime:
    return datetime.fromtimestamp(at, rotation.zone).replace(tzinfo=None)


def _override(rotation: RotationSettings, at: float) -> ShiftOverride | None:
    for override in reversed(rotation.overrides):
        if instant(rotation, override.start) <= at < instant(rotation, override.end):
            return override
    return None


def _turn(rotation: RotationSettings, at: float) -> tuple[int, float]:
    """Return the number of the shift, which is -1 before the first, and when it ends."""
    now = _clock(rotation, at)
    return next(
        (turn - 1, begins)
        for turn, handover in _handovers(rotation, now)
        if handover > now and (begins := instant(rotation, handover)) > at
    )


def _handovers(rotation: RotationSettings, now: datetime) -> Iterator[tuple[int, datetime]]:
    """Yield each shift's number and local start, for ever, from `now` or earlier."""
    start, shift = rotation.local(rotation.start).replace(tzinfo=None), timedelta(seconds=rotation.shift)
    if not rotation.has_days_off:
        yield from ((turn, start + turn * shift) for turn in count(max((now - start) // shift, 0)))
    turn, last = 0, start
    yield turn, last
    for number in count(1):
        handover = start + number * shift
        # On a day off nobody hands over. A long shift waits for the next working day, not its next turn.
        while shift > _DAY and not is_working_day(rotation, handover.date()):
            handover += _DAY
        if handover > last and is_working_day(rotation, handover.date()):
            turn, last = turn + 1, handover
            yield turn, last
