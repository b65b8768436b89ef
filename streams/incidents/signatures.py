"""The processor that holds one signature's occurrences, and tells an epidemic from a flake."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.history.job_results import MEMORY
from firstfault.streams.history.machines import Hit, is_local, outage_victims, runner_victims
from firstfault.streams.incidents.symptoms import (
    MANY_FAILURES,
    Compared,
    Placed,
    Symptom,
    last_that_fit,
    updated,
)

PULL_REQUESTS = 3  # in a day
MAX_OCCURRENCES = 80


class SignatureHistory(Struct):
    symptoms: list[Symptom] = []


class SignatureHistories(Processor[SignatureHistory, Placed]):
    name = "incident-signature"
    emits = (Compared,)

    def keys(self, message: Placed) -> list[str]:
        return [f"{message.repo.key}/{message.symptom.signature}"]

    def handle(
        self, state: SignatureHistory | None, message: Placed, context: Context
    ) -> Outcome[SignatureHistory]:
        own, before = message.symptom, state.symptoms if state else []
        alike = updated(before, own)
        # Most news of a symptom, such as that it has cleared, says nothing about the others.
        is_news = own.withdrawn or not any(
            s.key == own.key and _evidence(s) == _evidence(own) for s in before
        )
        reach, occurrences = DAY if is_news else 0, _Occurrences(alike)
        held = [occurrences.compared(s) if abs(s.at - own.at) <= reach else s for s in alike]
        changed = [new for old, new in zip(alike, held, strict=True) if new != old or new.key == own.key]
        emit = [
            Compared(repo=message.repo, origin=message.origin, symptom=symptom)
            for symptom in ([own] if own.withdrawn else []) + changed
        ]
        return Outcome(SignatureHistory(last_that_fit(held, MAX_OCCURRENCES)), emit, context.now + MEMORY)


def _evidence(s: Symptom) -> tuple[object, ...]:
    """All that the comparison of another symptom reads of it."""
    return s.hit, s.pr, s.live, s.trusted, s.known_author, s.touched, s.cured, s.flaked, s.next_pass


class _Day(NamedTuple):
    """The occurrences within a day of some time."""

    pull_requests: int
    believed: list[Symptom]
    hits: list[Hit]  # of those
    known: set[int | str]  # the work of known authors among them


class _Occurrences:
    def __init__(self, alike: Sequence[Symptom]) -> None:
        self._alike, self._times = alike, [symptom.at for symptom in alike]
        self._hits = [symptom.hit for symptom in alike]
        self._has_flaked = any(symptom.flaked for symptom in alike)
        self._days: dict[range, _Day] = {}  # when an error is everywhere, all have the same

    def compared(self, own: Symptom) -> Symptom:
        day, hit = self._day(own.at), own.hit
        unbroken = [other for other in day.believed if _no_pass_between(own, other)]

        def counts(victims: Sequence[Hit]) -> bool:
            """Anybody can open pull requests that print an error, so one of the authors must be known."""
            return bool(victims) and any(one.work in day.known for one in (hit, *victims))

        return replace(
            own,
            spread=not own.generic and day.pull_requests >= PULL_REQUESTS,
            seconded=bool(own.branch) and any(s.known_author and s.work != own.work for s in unbroken),
            confirmed=counts(outage_victims(own, hit, day.hits)) or _is_confirmed(own, unbroken),
            flaky=own.blame == "flaky" or (not own.transient and self._has_flaked),
            widespread=not is_local(own, hit, self._hits),
            runner_shown_bad=counts(runner_victims(own, hit, day.hits)),
        )

    def _day(self, at: float) -> _Day:
        places = range(bisect_left(self._times, at - DAY), bisect_right(self._times, at + DAY))
        if places not in self._days:
            live = [self._alike[place] for place in places if self._alike[place].live]
            believed = [s for s in live if s.trusted and (s.cured or not s.touched)]
            self._days[places] = _Day(
                pull_requests=len({s.pr for s in live} - {None}),
                believed=believed,
                hits=[s.hit for s in believed],
                known={s.work for s in believed if s.known_author},
            )
        return self._days[places]


def _is_confirmed(own: Symptom, unbroken: Sequence[Symptom]) -> bool:
    if own.branch:
        return sum(other.known_author for other in unbroken) >= MANY_FAILURES
    return (
        len({s.work for s in unbroken}) >= PULL_REQUESTS
        and len({s.author or s.work for s in unbroken}) > 1
        and any(s.known_author for s in unbroken)
    )


def _no_pass_between(one: Symptom, other: Symptom) -> bool:
    first, second = (one, other) if one.at <= other.at else (other, one)
    return first.next_pass is None or first.next_pass > second.at
