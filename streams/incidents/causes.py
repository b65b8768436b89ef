"""The processor that decides which incident a symptom belongs to. Symptoms that share a tie share a cause."""

import re
from collections.abc import Iterator
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.identity import short_hash
from firstfault.core.incidents import CLOSED
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY, HOUR
from firstfault.streams.incidents.symptoms import Filed, Reported, Symptom

T = TypeVar("T")

REOPEN_WITHIN = 7 * DAY  # after that, the same trouble is a new incident
REMEMBER = 400 * DAY
RANGE_STEP, LONGEST_RANGE = 3 * HOUR, 7 * DAY  # commit ranges are compared by their times
MAX_OPEN = 300  # beyond that, whatever is new shares one incident
MAX_CLOSED = 600
MAX_TIES = 3_000
MAX_MEMBERS = 4_000

# How long a tie holds: until a week after its incident has closed, until it closes, or for its first hour.
# The last two hold until it closes, one way: a symptom joins by such a tie, or lets others join by it.
Lifetime = Literal["lasting", "open", "hour", "joins", "lets join"]

_SPEED = re.compile(r"(?i)speed|throughput|duration|latency|time\b|ips\b|per_?s|/s\b|tflops|mfu")


class Cause(Struct, array_like=True):
    opened_at: float
    closed_at: float | None = None
    version: int = 0
    runner: str = ""  # a hash of the first that was at fault


class RepoCauses(Struct):
    causes: dict[str, Cause] = {}  # by incident
    # Each gives an incident. The least recently used come first.
    ties: dict[str, str] = {}
    members: dict[str, str] = {}


class Causes(Processor[RepoCauses, Reported | IncidentChanged]):
    name = "incident-cause"
    emits = (Filed,)

    def keys(self, message: Reported | IncidentChanged) -> list[str]:
        return [message.repo.key]

    def handle(
        self, state: RepoCauses | None, message: Reported | IncidentChanged, context: Context
    ) -> Outcome[RepoCauses]:
        state, now = state or RepoCauses(), context.now
        if isinstance(message, Reported):
            return Outcome(state, list(_file(state, message, now)), now + REMEMBER)
        incident = message.incident
        cause = state.causes.setdefault(incident.id, Cause(incident.opened_at))
        if message.version > cause.version:
            cause.version = message.version
            cause.closed_at = (cause.closed_at or message.at) if incident.status in CLOSED else None
            if incident.status == "withdrawn":
                cause.closed_at = message.at - REOPEN_WITHIN
        _forget_closed(state, now)
        return Outcome(state, deadline=now + REMEMBER)


def _file(state: RepoCauses, report: Reported, now: float) -> Iterator[Filed]:
    symptom, repo, origin = report.symptom, report.repo, report.origin
    home = state.members.pop(symptom.key, None)
    wanted = _is_an_incident(symptom) and (home or (symptom.live and origin == "live"))
    chosen = _choose(state, report, home, now) if wanted else None
    if chosen:
        state.members[symptom.key] = chosen
        _keep_last(state.members, MAX_MEMBERS)
        yield Filed(repo=repo, origin=origin, incident=chosen, symptom=symptom)
    if home and home != chosen:
        yield Filed(repo=repo, origin=origin, incident=home, symptom=replace(symptom, withdrawn=True))


def _choose(state: RepoCauses, report: Reported, home: str | None, now: float) -> str | None:
    """A symptom stays where it is, unless it turns out to be a runner's and another incident fits better."""
    symptom = report.symptom
    runner = short_hash(symptom.runner, length=6) if symptom.bad_runner else ""
    if runner and home in state.causes and state.causes[home].runner not in ("", runner):
        home = None
    ties = [(short_hash(*tie, length=10), lifetime) for lifetime, *tie in _ties(symptom)]
    held = [(tie, lifetime) for tie, lifetime in ties if _holds(state, tie, lifetime, now)]
    leads = [(state.ties[tie], lifetime) for tie, lifetime in held if lifetime != "lets join"]
    if leads and (not home or (symptom.bad_runner and ties[0] in held)):
        home = leads[0][0]
    if home is None and not symptom.cleared:
        home = _open(state, short_hash(report.repo.key, symptom.key, length=8), now)
    if home in state.causes:
        state.causes[home].runner = state.causes[home].runner or runner
    # A guest brings no friends: they need not share the cause that let it in.
    if home and (home, "joins") not in leads:
        for tie, lifetime in ties:
            if lifetime != "joins" and ((tie, lifetime) not in held or state.ties[tie] == home):
                state.ties.pop(tie, None)
                state.ties[tie] = home
        _keep_last(state.ties, MAX_TIES)
    return home


def _is_an_incident(symptom: Symptom) -> bool:
    reasons = symptom.branch, symptom.spread, symptom.bad_runner, symptom.category == "hang"
    return any(reasons) and not symptom.withdrawn


def _ties(s: Symptom) -> Iterator[tuple[Lifetime, *tuple[object, ...]]]:
    """The strongest comes first."""
    if s.bad_runner:
        yield "lasting", "runner", s.runner
        # What starts on one runner may be about to show on all.
        yield "hour", "signature", s.signature
        return
    if not s.generic:
        yield "lasting", "signature", s.signature
    yield from _job_ties(s) if s.source == "job" and not s.flaky else ()
    if s.source == "promotion":
        yield "open", "promotion", s.pr or s.sha
    elif s.source == "silence":
        yield "joins", "failing", s.workflow, s.job, s.branch
        yield "open", "silence", s.workflow, s.branch
    elif s.category == "kpi_regression" and _SPEED.search(s.measure or " ".join([s.says.en, *s.evidence])):
        # A series shows a slowdown when it next runs and its noise allows, so a day apart is close enough.
        days = _periods(s, DAY)
        yield from (("open", "speed", s.branch, day) for day in (*days, days.stop))
    elif s.category in ("kpi_regression", "loss_diff", "loss_nan") and s.first_bad:
        moved = "loss_diff" if s.category == "loss_nan" else s.category
        yield "open", moved, s.branch, s.first_bad.sha or s.first_bad.at
        # A nightly run first sees it at a later commit than a push does, but their commit ranges overlap.
        yield from (("open", moved, s.measure, s.branch, n) for n in _periods(s, RANGE_STEP))


def _periods(s: Symptom, length: float) -> range:
    """Number the periods from its last good commit to its first bad one."""
    end = s.first_bad.at if s.first_bad else s.at
    start = max(s.last_good.at, end - LONGEST_RANGE) if s.last_good else end
    return range(int(min(start, end) // length), int(end // length) + 1)


def _job_ties(s: Symptom) -> Iterator[tuple[Lifetime, *tuple[object, ...]]]:
    yield "open", "trial", s.job_id  # the word is hashed into stored ties
    yield "lets join", "failing", s.workflow, s.job, s.branch
    if s.generic or s.transient or s.category in ("timeout", "hang"):
        yield "joins", "runner", s.runner
    yield from (("open", "test", test) for test in s.tests)
    # A scheduled run takes in many commits at once, so its failures need not have one cause.
    if s.first_bad and s.first_bad.sha and not (s.scheduled or s.transient):
        yield "open", "commit", s.branch, s.first_bad.sha
    if s.generic or s.category == "loss_diff":
        yield "open", "job", s.category, s.history_key, s.branch or s.pr
        yield "open", "commit", s.signature, s.sha or s.job_id


def _holds(state: RepoCauses, tie: str, lifetime: Lifetime, now: float) -> bool:
    cause = state.causes.get(state.ties.get(tie, ""))
    if cause is None or (lifetime == "hour" and now > cause.opened_at + HOUR):
        return False
    return cause.closed_at is None or (lifetime == "lasting" and now < cause.closed_at + REOPEN_WITHIN)


def _open(state: RepoCauses, incident: str, now: float) -> str:
    if sum(cause.closed_at is None for cause in state.causes.values()) >= MAX_OPEN:
        incident = "overflow"
    state.causes.setdefault(incident, Cause(now)).closed_at = None
    return incident


def _forget_closed(state: RepoCauses, now: float) -> None:
    closed = sorted((c.closed_at, name) for name, c in state.causes.items() if c.closed_at is not None)
    # They outlive their ties, so that a repeat of an old event cannot make one look open again.
    gone = {name for at, name in closed if now > at + 2 * REOPEN_WITHIN}
    gone.update(name for _, name in closed[:-MAX_CLOSED])
    if gone:
        state.causes = {name: cause for name, cause in state.causes.items() if name not in gone}
        state.ties = {tie: name for tie, name in state.ties.items() if name not in gone}
        state.members = {key: name for key, name in state.members.items() if name not in gone}


def _keep_last(entries: dict[str, T], most: int) -> None:
    while len(entries) > most:
        del entries[next(iter(entries))]
