"""[[rotations]], [[people]], [[channels]], [[routes]] and [paging]: who is told of an incident, and how."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from msgspec import Meta

from firstfault.core.events.pages import Severity
from firstfault.core.identity import DEFAULT_HOST, Repo
from firstfault.core.settings.names import check_unique, fits
from firstfault.core.settings.section import Duration, SettingsTable
from firstfault.core.settings.urls import check_service_url
from firstfault.core.variants import union_of, variants

Name = Annotated[str, Meta(min_length=1, max_length=100)]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)

_ADDRESS = r"[\w.+'=-]+@[\w.-]+"
_CHAT_ID = r"[\w.+-][\w.+@-]*"


class ShiftOverride(SettingsTable, frozen=True, kw_only=True):
    person: Name
    start: datetime
    end: datetime


class RotationSettings(SettingsTable, frozen=True, kw_only=True):
    name: Name
    timezone: str
    start: datetime  # of the first member's first shift
    shift: Duration  # on the local clock
    members: Annotated[tuple[Name, ...], Meta(min_length=1)]
    working_days: Annotated[tuple[Weekday, ...], Meta(min_length=1)] = WEEKDAYS
    holidays: frozenset[date] = frozenset()
    extra_working_days: frozenset[date] = frozenset()  # weekend days that make up for a holiday
    overrides: tuple[ShiftOverride, ...] = ()  # where they overlap, the last wins

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'{self.timezone!r} is not a time zone; write it like "Asia/Shanghai"') from None
        if not 60 <= self.shift <= 366 * 86_400:
            raise ValueError('shift must be from "1m" to "366d"')
        if self.has_days_off and self.shift < 3600:
            raise ValueError('with working_days or holidays, shift must be "1h" or more')
        if wrong := [person for person in self.people if not person.isprintable() or not person.strip()]:
            raise ValueError(f"{wrong[0]!r} is not a person's name")
        for moment in (self.start, *(edge for o in self.overrides for edge in (o.start, o.end))):
            if not 1970 <= moment.year <= 9000:
                raise ValueError(f"{moment.isoformat()} is not between the years 1970 and 9000")
        for override in self.overrides:
            if self.local(override.end).timestamp() <= self.local(override.start).timestamp():
                raise ValueError(f"the override for {override.person!r} must end after it starts")

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def people(self) -> tuple[str, ...]:
        return (*self.members, *(override.person for override in self.overrides))

    @property
    def has_days_off(self) -> bool:
        return bool(self.holidays) or len(set(self.working_days)) < len(WEEKDAYS)

    def local(self, moment: datetime) -> datetime:
        """A time without a zone is the rotation's own."""
        return moment.astimezone(self.zone) if moment.tzinfo else moment.replace(tzinfo=self.zone)


class Person(SettingsTable, frozen=True, kw_only=True):
    name: Name
    ids: dict[str, Name] = {}  # by the channel's name


class Channel(SettingsTable, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    """Its type is its class's name in lower case, and the module of that name in sinks/pagers sends to it."""

    name: Name
    timeout: Duration = Duration(10)

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError('timeout must be more than "0s"')
        for setting in self.__struct_fields__:
            # An error about a missing variable quotes its name, which must not be the secret itself.
            if setting.endswith("_env") and not re.fullmatch(r"([A-Za-z_]\w*)?", getattr(self, setting)):
                raise ValueError(f"{setting} must be the name of an environment variable, not its value")


class PagerDuty(Channel, frozen=True, kw_only=True):
    key_env: Name
    url: str = "https://events.pagerduty.com/v2/enqueue"
    webhook_secret_env: str = ""  # with it, an acknowledgement there reaches us

    def __post_init__(self) -> None:
        super().__post_init__()
        check_service_url(self.url, "url", "https://events.eu.pagerduty.com/v2/enqueue")


class Alertmanager(Channel, frozen=True, kw_only=True):
    urls: Annotated[tuple[str, ...], Meta(min_length=1)]  # every member of its cluster
    token_env: str = ""
    resend_interval: Duration = Duration(60)  # well under its resolve_timeout

    def __post_init__(self) -> None:
        super().__post_init__()
        for url in self.urls:
            check_service_url(url, "each of urls", "http://alertmanager.example:9093")
        if self.resend_interval < 1:
            raise ValueError('resend_interval must be "1s" or more')


class Bot(Channel, frozen=True, kw_only=True):
    """A chat's bot, whose address is a secret."""

    url_env: Name


class SigningBot(Bot, frozen=True, kw_only=True):
    secret_env: str = ""


class Slack(Bot, frozen=True): ...


class WeCom(Bot, frozen=True): ...


class Feishu(SigningBot, frozen=True): ...


class DingTalk(SigningBot, frozen=True): ...


class Webhook(Channel, frozen=True, kw_only=True):
    url_env: Name
    secret_env: Name


class Email(Channel, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1)]
    sender: str
    security: Literal["starttls", "tls", "none"] = "starttls"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None  # the usual one for `security`
    user: str = ""
    password_env: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(_ADDRESS, self.sender, re.ASCII):
            raise ValueError(f'sender must be an address like "ci@example.org", not {self.sender!r}')
        if bool(self.user) != bool(self.password_env):
            raise ValueError("user and password_env go together")
        if self.user and self.security == "none":
            raise ValueError('a password is never sent in the clear; set security to "starttls" or "tls"')


if TYPE_CHECKING:
    AnyChannel = Channel
else:
    AnyChannel = union_of(variants(Channel))


class RouteSettings(SettingsTable, frozen=True, kw_only=True):
    rotation: Name
    channels: Annotated[tuple[Name, ...], Meta(min_length=1)]  # in the order in which they are tried
    severity: Severity = "error"
    ack_timeout: Duration = Duration(900)  # for each channel and person
    # Patterns, with * for any text. An empty list matches everything.
    repos: tuple[str, ...] = ()  # "owner/name" or "host:owner/name"
    workflows: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.ack_timeout <= 0:
            raise ValueError('ack_timeout must be more than "0s"')
        if wrong := [pattern for pattern in self.repos if "/" not in pattern and "*" not in pattern]:
            raise ValueError(f'write repos like "owner/name", "owner/*" or "host:owner/*", not {wrong[0]!r}')


class PagingSettings(SettingsTable, frozen=True, kw_only=True):
    enabled: bool = True


def route_for(
    routes: Iterable[RouteSettings], repo: Repo, workflow: str, branch: str, category: str
) -> RouteSettings | None:
    """Return the first route that matches."""
    for route in routes:
        repos = [p.lower() if ":" in p or p == "*" else f"{DEFAULT_HOST}:{p.lower()}" for p in route.repos]
        if (
            _matches(f"{repo.host}:{repo.name}".lower(), repos)
            and _matches(workflow, route.workflows)
            and _matches(branch, route.branches)
            and _matches(category, route.categories)
        ):
            return route
    return None


def _matches(text: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fits(text, pattern) for pattern in patterns)


def check_oncall(
    rotations: Sequence[RotationSettings],
    people: Sequence[Person],
    channels: Sequence[Channel],
    routes: Sequence[RouteSettings],
) -> None:
    """Raise ValueError if a name is repeated or refers to nothing, or a person could not be reached."""
    for what, entries in (("rotations", rotations), ("people", people), ("channels", channels)):
        check_unique((entry.name for entry in entries), f"{what} are named")
    members = {rotation.name: rotation.people for rotation in rotations}
    ids = {person.name: person.ids for person in people}
    by_name = {channel.name: channel for channel in channels}
    if people:  # without any, members are only names
        for name in members:
            _check_known(members[name], ids, f"the rotation {name!r}", "people")
    for person in people:
        _check_known(person.ids, by_name, f"the person {person.name!r}", "channels")
        for name, handle in person.ids.items():
            _check_id(by_name[name], person.name, handle)
    for number, route in enumerate(routes, 1):
        _check_known([route.rotation], members, f"route {number}", "rotations")
        _check_known(route.channels, by_name, f"route {number}", "channels")
        for name in (name for name in route.channels if isinstance(by_name[name], Email)):
            if lacking := [person for person in members[route.rotation] if name not in ids.get(person, {})]:
                raise ValueError(
                    f"route {number} e-mails {lacking[0]!r}, who has no address for {name!r} in [[people]]"
                )


def _check_known(names: Iterable[str], known: Collection[str], owner: str, table: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{owner} names {unknown[0]!r}, which is not in [[{table}]]")


def _check_id(channel: Channel, person: str, handle: str) -> None:
    if isinstance(channel, Email) and not re.fullmatch(_ADDRESS, handle, re.ASCII):
        raise ValueError(f"{handle!r} is not an e-mail address, as {person!r} needs for {channel.name!r}")
    if isinstance(channel, Bot) and not re.fullmatch(_CHAT_ID, handle):
        raise ValueError(
            f"write the id of {person!r} on {channel.name!r} with no @ or markup, not {handle!r}"
        )
