"""The processor that gets hold of somebody: each channel in turn, then the next person, until one answers."""

from dataclasses import dataclass
from enum import Enum

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from firstfault.core.errors import InputError
from firstfault.core.events.effects import Wanted
from firstfault.core.events.pages import Action, Page, PageAttempted, PageLink
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import Repo
from firstfault.core.incidents import LATE_PAGE, Problem, incident_key, paged_incident
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.rotations import escalation_order, next_handover, on_duty
from firstfault.core.settings.oncall import PagerDuty, RotationSettings, RouteSettings, route_for
from firstfault.core.settings.root import Settings
from firstfault.core.shift_changes import as_changed
from firstfault.core.times import DAY
from firstfault.streams.incidents.downtime import CATCH_UP, after_catching_up

REMEMBER = 14 * DAY  # after it is over, which is longer than its incident can come back by itself
MAX_SENT = 200
RECHECK = 300.0  # whatever waits for a handover looks this often, since a swap sends no message


class RouteSubject(Struct, frozen=True, array_like=True):
    """What routes choose by."""

    workflow: str
    branch: str
    category: str

    @classmethod
    def of(cls, problem: Problem) -> "RouteSubject":
        return cls(problem.workflow, problem.branch, problem.category)


class Content(Struct, frozen=True, omit_defaults=True):
    title: str
    text: str = ""
    evidence: tuple[str, ...] = ()
    links: tuple[PageLink, ...] = ()


class Escalate(Message, frozen=True, kw_only=True):
    """What should be going on for an incident, a storm or a notice."""

    repo: Repo
    id: str
    action: Action
    number: int = 1  # a higher one starts again from the first person
    subject: RouteSubject
    content: Content
    owner: str = ""  # is tried before the rotation


class Directory:
    """Who can be paged, by the settings."""

    def __init__(self, settings: Settings) -> None:
        self.rotations, self.routes = settings.rotations, settings.routes
        self.people = {person.name for person in settings.people}
        self.people.update(name for rotation in settings.rotations for name in rotation.people)
        # On these channels a notice is only filed, and shown to nobody.
        self.unread = {channel.name for channel in settings.channels if isinstance(channel, PagerDuty)}

    def find(self, repo: Repo, subject: RouteSubject) -> tuple[RouteSettings, RotationSettings] | None:
        route = route_for(self.routes, repo, subject.workflow, subject.branch, subject.category)
        return next(((route, one) for one in self.rotations if route and one.name == route.rotation), None)

    def rotation(self, name: str) -> RotationSettings:
        """Without a name, it is the first."""
        if found := next((one for one in self.rotations if name in ("", one.name)), None):
            return found
        choices = ", ".join(one.name for one in self.rotations)
        raise InputError(
            f"there is no rotation {name!r}; choose from {choices}"
            if choices
            else "there are no [[rotations]]"
        )

    def check_person(self, name: str) -> None:
        if self.people and name not in self.people:
            raise InputError(f"{name[:100]!r} cannot be paged; choose from {', '.join(sorted(self.people))}")

    def reroutes(self, repo: Repo, old: RouteSubject, new: RouteSubject) -> bool:
        """An incident has spread from pull requests to a branch with another route."""
        has_spread = bool(new.branch and not old.branch)
        return has_spread and self.find(repo, new) not in (None, self.find(repo, old))


class Phase(Enum):
    PAGING = "ringing"  # as it is stored
    EXHAUSTED = "exhausted"
    OVER = "over"


class Escalation(Struct, omit_defaults=True):
    request: Escalate = field(name="call")
    phase: Phase = Phase.OVER
    untried: list[tuple[str, str]] = []  # person and channel
    sent: list[Page] = []  # the last to each destination, without its content
    step: int = -1
    deadline: float | None = None
    version: int = 0
    first_step: int = 0  # of the latest request
    stepped_at: float = 0.0  # when it last moved on, to tell whether the duty has changed hands since


@dataclass(frozen=True)
class Escalations(Processor[Escalation, Escalate | PageAttempted]):
    directory: Directory
    name = "incident-call"
    emits = (Wanted,)

    def keys(self, message: Escalate | PageAttempted) -> list[str]:
        if isinstance(message, Escalate):
            return [incident_key(message.repo, message.id)]
        key = incident_key(message.repo, paged_incident(message.incident))
        return [key] if message.origin == "live" else []

    def handle(
        self, state: Escalation | None, message: Escalate | PageAttempted, context: Context
    ) -> Outcome[Escalation]:
        now, pages = context.now, list[Page]()
        if isinstance(message, Escalate):
            last = state.request if state else None
            state = state or Escalation(message)
            state.request = message
            if message.action in ("acknowledge", "resolve"):
                pages = _stand_down(state, message.action, now)
            elif last is None or message.number > last.number or self._is_rerouted(last, message):
                state.first_step = state.step + 1
                pages = self._start(state, context, message.owner)
        elif state is None:
            return Outcome(None)
        else:
            pages = self._answered(state, message, context)
        return Outcome(state, _wanted(state, pages, context), state.deadline)

    def on_deadline(self, state: Escalation, tick: Tick, context: Context) -> Outcome[Escalation]:
        now, pages = context.now, list[Page]()
        if state.phase == Phase.OVER:
            return Outcome(None)
        if state.deadline and (due := after_catching_up(state.deadline, tick)) > now:
            state.deadline = due
        elif state.phase == Phase.PAGING:
            pages = self._next(state, context)
        elif (handover := self._handover(state, context.tables)) <= now:
            pages = self._start(state, context)
        else:
            state.deadline = min(handover, now + RECHECK)
        return Outcome(state, _wanted(state, pages, context), state.deadline)

    def _is_rerouted(self, old: Escalate, new: Escalate) -> bool:
        is_paging = old.action == "trigger" and new.number > 0
        return is_paging and self.directory.reroutes(new.repo, old.subject, new.subject)

    def _find(self, request: Escalate, tables: GlobalTables) -> tuple[RouteSettings, RotationSettings] | None:
        found = self.directory.find(request.repo, request.subject)
        return found and (found[0], as_changed(found[1], tables))

    def _handover(self, state: Escalation, tables: GlobalTables) -> float:
        found = self._find(state.request, tables)
        return next_handover(found[1], state.stepped_at) if found and state.stepped_at else 0.0

    def _start(self, state: Escalation, context: Context, owner: str = "") -> list[Page]:
        state.untried, state.stepped_at = [], context.now
        if found := self._find(state.request, context.tables):
            route, rotation = found
            first = [owner] if owner in self.directory.people else []
            people = list(dict.fromkeys([*first, *escalation_order(rotation, context.now)]))
            channels = list(route.channels)
            if state.request.action == "notice":
                del people[1:]  # nobody else must be told that they are on duty
                channels.sort(key=lambda channel: channel in self.directory.unread)
            state.untried = [(person, channel) for person in people for channel in channels]
        return self._next(state, context)

    def _next(self, state: Escalation, context: Context) -> list[Page]:
        request, now = state.request, context.now
        found = self._find(request, context.tables)
        if not found or (request.action == "notice" and not state.untried):
            state.phase, state.deadline = Phase.OVER, None if found is None and state.sent else now + REMEMBER
            return []
        route, rotation = found
        before, state.stepped_at = state.stepped_at or now, now
        if request.action == "trigger" and on_duty(rotation, before) != on_duty(rotation, now):
            return self._start(state, context)
        if not state.untried:
            state.phase, state.deadline = Phase.EXHAUSTED, min(next_handover(rotation, now), now + RECHECK)
            return []
        person, channel = state.untried.pop(0)
        state.phase, state.step, state.deadline = Phase.PAGING, state.step + 1, now + route.ack_timeout
        # An alert that is open or acknowledged swallows new triggers, so a new request takes another one.
        earlier = [page for page in state.sent if (page.person, page.channel) == (person, channel)]
        spare = f"{request.id}.{state.step}" if earlier else request.id
        of_this_request = (one for one in earlier if one.action == "trigger" and one.step >= state.first_step)
        page = Page(
            repo=request.repo,
            incident=next((one.incident for one in of_this_request), spare),
            channel=channel,
            person=person,
            action=request.action,
            severity="info" if request.action == "notice" else route.severity,
            title="",
            step=state.step,
        )
        others = [sent for sent in state.sent if sent.destination != page.destination]
        state.sent = [*others, page][-MAX_SENT:]
        return [page]

    def _answered(self, state: Escalation, attempt: PageAttempted, context: Context) -> list[Page]:
        """A page that failed is still retried, while the next is tried as well."""
        now = context.now
        is_late = attempt.outcome == "refused" and now - state.version / 1000 > LATE_PAGE
        if attempt.step != state.step:
            return []
        if is_late and state.phase != Phase.OVER and attempt.action == "trigger":
            # Our pages were held up, so the escalation may have run its course with nobody hearing of it.
            state.phase, state.deadline, state.stepped_at = Phase.EXHAUSTED, now + CATCH_UP, 0.0
            return []
        if state.phase != Phase.PAGING or attempt.action != state.request.action:
            return []
        if attempt.outcome in ("retry", "refused"):
            return self._next(state, context)
        if attempt.action == "notice":
            state.phase, state.deadline = Phase.OVER, now + REMEMBER
        return []


def _stand_down(state: Escalation, action: Action, now: float) -> list[Page]:
    """An acknowledged escalation is kept for as long as its alerts will need resolving."""
    pages = [replace(page, action=action) for page in state.sent if page.action != action]
    state.sent = [] if action == "resolve" else [replace(page, action=action) for page in state.sent]
    state.phase, state.untried = Phase.OVER, []
    state.deadline = now + REMEMBER if action == "resolve" else None
    return pages


def _wanted(state: Escalation, pages: list[Page], context: Context) -> list[Wanted]:
    """Versions follow the log's clock, so a replay repeats them and the outbox sends nothing."""
    state.version = context.version(state.version) if pages else state.version
    content = asdict(state.request.content)
    return [Wanted(at=context.now, effect=replace(page, **content), version=state.version) for page in pages]
