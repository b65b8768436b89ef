"""The processor that holds one signature's occurrences, and tells an epidemic from a flake."""

from collections.abc import Sequence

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
        own = message.symptom
        alike = updated(state.symptoms if state else (), own)
        hits = [symptom.hit for symptom in alike]
        held = [_compared(s, alike, hits) if abs(s.at - own.at) <= DAY else s for s in alike]
        changed = [new for old, new in zip(alike, held, strict=True) if new != old or new.key == own.key]
        emit = [
            Compared(repo=message.repo, origin=message.origin, symptom=symptom)
            for symptom in ([own] if own.withdrawn else []) + changed
        ]
        return Outcome(SignatureHistory(last_that_fit(held, MAX_OCCURRENCES)), emit, context.now + MEMORY)


def _compared(own: Symptom, alike: Sequence[Symptom], hits: Sequence[Hit]) -> Symptom:
    day = [other for other in alike if other.live and abs(other.at - own.at) <= DAY]
    believed = [other for other in day if other.trusted and (other.cured or not other.touched)]
    unbroken = [other for other in believed if _no_pass_between(own, other)]
    known = {other.work for other in believed if other.known_author}

    def counts(victims: Sequence[Hit]) -> bool:
        """Anybody can open pull requests that print an error, so one of the authors must be known."""
        return bool(victims) and any(hit.work in known for hit in (own.hit, *victims))

    victims = [other.hit for other in believed]
    return replace(
        own,
        spread=not own.generic and len({other.pr for other in day} - {None}) >= PULL_REQUESTS,
        seconded=bool(own.branch) and any(s.known_author and s.work != own.work for s in unbroken),
        confirmed=counts(outage_victims(own, own.hit, victims)) or _is_confirmed(own, unbroken),
        flaky=own.blame == "flaky" or (not own.transient and any(other.flaked for other in alike)),
        widespread=not is_local(own, own.hit, hits),
        runner_shown_bad=counts(runner_victims(own, own.hit, victims)),
    )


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
