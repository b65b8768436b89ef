"""The processor that sees all of a repository's incidents, for storms, digests and handovers."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.events.effects import Wanted
from firstfault.core.events.incidents import StormAttempted
from firstfault.core.events.pages import Action, PageAttempted
from firstfault.core.events.system import Tick
from firstfault.core.identity import Repo, short_hash
from firstfault.core.incidents import CLOSED, UNATTENDED, Status
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.rotations import next_digest, next_handover
from firstfault.core.settings.incidents import IncidentSettings
from firstfault.core.settings.oncall import RotationSettings
from firstfault.core.shift_changes import as_changed
from firstfault.streams.incidents.downtime import after_catching_up
from firstfault.streams.incidents.escalation import RECHECK, Content, Directory, Escalate, RouteSubject
from firstfault.streams.incidents.lifecycle import Moved
from firstfault.streams.incidents.symptoms import last_that_fit
from firstfault.streams.incidents.wording import Brief, PageWriter

STORM_WINDOW = 600.0
MAX_BRIEFS, BRIEF_BYTES = 600, 170 * 1024
MAX_LATE_BYTES = 16 * 1024
MAX_HELD_BYTES = 50 * 1024


class Grouping(Struct, omit_defaults=True):
    repo: Repo
    checked_at: float  # for handovers and digests
    briefs: dict[str, Brief] = {}  # the open incidents, and closed ones that the digest has yet to mention
    # Pages that wait for others. None where there was no room for the text.
    held: dict[str, Escalate | None] = {}
    release_at: float = 0.0
    paged: list[tuple[float, str, str]] = []  # lately: when, which rotation, and the storm if it was one
    late: dict[str, Escalate | None] = {}  # pages that joined a storm after its list was last delivered
    steps: dict[str, int] = {}  # how far each storm has escalated


@dataclass(frozen=True)
class Groupings(Processor[Grouping, Moved | PageAttempted]):
    settings: IncidentSettings
    directory: Directory
    writer: PageWriter
    name = "incident-desk"
    emits = (Escalate, StormAttempted, Wanted)

    def keys(self, message: Moved | PageAttempted) -> list[str]:
        if isinstance(message, Moved):
            return [message.incident.repo.key]
        return [message.repo.key] if message.incident.startswith("storm-") else []

    def handle(
        self, state: Grouping | None, message: Moved | PageAttempted, context: Context
    ) -> Outcome[Grouping]:
        now, emit = context.now, list[Message]()
        if isinstance(message, Moved):
            state = state or Grouping(message.incident.repo, now)
        if state is None:
            return Outcome(None)
        emit += self._notices(state, context)
        if isinstance(message, Moved):
            emit += self._apply(state, message, now)
        else:
            emit.append(_storm_attempted(state, message, now))
        return self._settled(state, emit, context)

    def on_deadline(self, state: Grouping, tick: Tick, context: Context) -> Outcome[Grouping]:
        state.release_at = after_catching_up(state.release_at, tick)
        return self._settled(state, list(self._notices(state, context)), context)

    def _settled(self, state: Grouping, emit: list[Message], context: Context) -> Outcome[Grouping]:
        now = context.now
        if state.held and now >= state.release_at:
            emit += self._release(state, now)
        _tidy(state)
        times = [at for r in self.directory.rotations for at in (*self._due(r, now, context), now + RECHECK)]
        deadline = min([*times, *([state.release_at] if state.held else [])], default=None)
        return Outcome(state if state.briefs else None, emit, deadline)

    def _apply(self, state: Grouping, moved: Moved, now: float) -> Iterator[Escalate]:
        incident = moved.incident
        old, subject = state.briefs.get(incident.id), RouteSubject.of(incident.problem)
        if old and not self.directory.find(state.repo, subject):
            subject = old.subject  # it has spread to where no route leads, and must not get lost
        is_new = any(entry.action in ("open", "reopen", "expire") for entry in incident.history)
        is_news = incident.status != "withdrawn" and (is_new or bool(old and old.unmentioned))
        brief = state.briefs[incident.id] = Brief(
            id=incident.id,
            title=self.writer.title(incident),
            subject=subject,
            status=incident.status,
            opened_at=incident.opened_at,
            owner=incident.owner,
            escalations=moved.escalations,
            storm=old.storm if old else "",
            unmentioned=is_news and not incident.urgent and bool(self.directory.find(state.repo, subject)),
        )
        if not incident.urgent:
            return
        action = _action([incident.status])
        request = brief.request(state.repo, action, self.writer.page(incident))
        was_held = incident.id in state.held
        state.held.pop(incident.id, None)
        if action == "trigger" and (was_held or moved.escalations > (old.escalations if old else 0)):
            if not (state.held or was_held):
                state.release_at = now + self.settings.gather
            state.late.pop(incident.id, None)
            state.held[incident.id] = _if_room(request, state.held, MAX_HELD_BYTES)
        elif action != "trigger" or not brief.storm:
            yield request
            if brief.storm:
                yield self._storm(state, brief.storm, now)
        elif old and self.directory.reroutes(state.repo, old.subject, subject):
            yield request  # its storm went by the old route

    def _release(self, state: Grouping, now: float) -> Iterator[Escalate]:
        """A storm takes in what follows until it is answered, except for pages to a named owner."""
        state.paged = [entry for entry in state.paged if now - entry[0] < STORM_WINDOW]
        held, state.held = state.held, {}
        for rotation, briefs in self._by_rotation(state, [state.briefs[name] for name in held]):
            recent = [storm for _, name, storm in state.paged if name == rotation.name]
            storm = under_way = next(filter(None, recent), "")
            crowd = [brief for brief in briefs if not brief.owner]
            if not storm and crowd and len(recent) + len(crowd) >= self.settings.storm_size:
                storm = f"storm-{short_hash(crowd[0].id, now, length=8)}"
                state.paged.append((now, rotation.name, storm))
            for brief in briefs:
                if storm and not brief.owner:
                    brief.storm = storm
                    if under_way:
                        state.late[brief.id] = _if_room(held[brief.id], state.late, MAX_LATE_BYTES)
                    continue
                state.paged.append((now, rotation.name, ""))
                yield held[brief.id] or brief.request(state.repo, "trigger", Content(brief.title))
            if storm and crowd:
                yield self._storm(state, storm, now)
        state.paged = state.paged[-MAX_BRIEFS:]

    def _storm(self, state: Grouping, storm: str, now: float) -> Escalate:
        """Whoever takes on one of its incidents has seen the list that was sent."""
        action = _action([brief.status for brief in _members(state, storm)])
        if action != "trigger":
            state.paged = [entry for entry in state.paged if entry[2] != storm]
            _hold_latecomers(state, storm)
        briefs = _members(state, storm)
        content = self.writer.listing("storm", state.repo, briefs, now)
        return Escalate(
            repo=state.repo, id=storm, action=action, subject=self._gravest(state, briefs), content=content
        )

    def _due(self, rotation: RotationSettings, after: float, context: Context) -> tuple[float, float]:
        """The next handover and the next digest."""
        handover = next_handover(as_changed(rotation, context.tables), after)
        return handover, next_digest(rotation, self.settings.digest_at, after)

    def _notices(self, state: Grouping, context: Context) -> Iterator[Escalate]:
        now = context.now
        since, state.checked_at = state.checked_at, max(now, state.checked_at)
        due = {rotation.name: self._due(rotation, since, context) for rotation in self.directory.rotations}
        if all(min(times) > now for times in due.values()):
            return
        for rotation, briefs in self._by_rotation(state, list(state.briefs.values())):
            handover, digest = due[rotation.name]
            still_open = [brief for brief in briefs if brief.status not in CLOSED]
            news = [brief for brief in briefs if brief.unmentioned]
            for kind, at, listed in (("handover", handover, still_open), ("digest", digest, news)):
                if at <= now and listed:
                    yield Escalate(
                        repo=state.repo,
                        id=f"{kind}-{short_hash(rotation.name, at, length=8)}",
                        action="notice",
                        subject=self._gravest(state, listed, mildest=True),
                        content=self.writer.listing(kind, state.repo, listed, now),
                    )
            for brief in news if digest <= now else ():
                brief.unmentioned = False

    def _by_rotation(
        self, state: Grouping, briefs: list[Brief]
    ) -> Iterator[tuple[RotationSettings, list[Brief]]]:
        routed = [(brief, self.directory.find(state.repo, brief.subject)) for brief in briefs]
        for rotation in self.directory.rotations:
            if own := [brief for brief, found in routed if found and found[1] is rotation]:
                yield rotation, own

    def _gravest(self, state: Grouping, briefs: list[Brief], mildest: bool = False) -> RouteSubject:
        """A list goes by the route of one of its incidents."""

        def gravity(brief: Brief) -> int:
            found = self.directory.find(state.repo, brief.subject)
            return ("info", "warning", "error", "critical").index(found[0].severity) if found else -1

        return (min if mildest else max)(briefs, key=gravity).subject


def _if_room(request: Escalate | None, among: dict[str, Escalate | None], size: int) -> Escalate | None:
    requests = [*filter(None, among.values()), request]
    return request if len(last_that_fit(requests, MAX_BRIEFS, size)) == len(requests) else None


def _members(state: Grouping, storm: str) -> list[Brief]:
    return [brief for brief in state.briefs.values() if brief.storm == storm]


def _storm_attempted(state: Grouping, attempt: PageAttempted, now: float) -> StormAttempted:
    storm = attempt.incident
    members = [brief.id for brief in _members(state, storm)]
    # A step's first try has the list as it stands. A retry still has that of its first.
    if attempt.action == "trigger" and attempt.step > state.steps.get(storm, -1):
        state.steps[storm] = attempt.step
        if attempt.outcome == "delivered":
            state.late = {name: request for name, request in state.late.items() if name not in members}
    listed = tuple(name for name in members if name not in state.late)
    return StormAttempted(at=now, repo=state.repo, incidents=listed, attempt=attempt)


def _hold_latecomers(state: Grouping, storm: str) -> None:
    """The storm will page no more, so those that nobody has heard of need a page of their own."""
    for brief in _members(state, storm):
        if brief.id in state.late and brief.status in UNATTENDED:
            brief.storm, state.held[brief.id] = "", state.late[brief.id]
        state.late.pop(brief.id, None)


def _tidy(state: Grouping) -> None:
    briefs = [b for b in state.briefs.values() if b.status not in CLOSED or b.unmentioned]
    briefs.sort(key=lambda brief: (brief.status not in CLOSED, brief.escalations > 0))
    state.briefs = {brief.id: brief for brief in last_that_fit(briefs, MAX_BRIEFS, BRIEF_BYTES)}
    state.held = {name: request for name, request in state.held.items() if name in state.briefs}
    state.late = {name: request for name, request in state.late.items() if name in state.briefs}
    storms = {brief.storm for brief in state.briefs.values()}
    state.steps = {storm: step for storm, step in state.steps.items() if storm in storms}


def _action(statuses: list[Status]) -> Action:
    if all(status in CLOSED for status in statuses):
        return "resolve"
    return "trigger" if all(status in UNATTENDED | CLOSED for status in statuses) else "acknowledge"
