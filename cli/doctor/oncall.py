"""Rotations, routes and channels. A channel is connected to, but nothing is sent."""

import socket
import ssl
from collections.abc import Iterator, Mapping
from urllib.request import getproxies, proxy_bypass

import httpx

from firstfault.cli.doctor.results import TIMEOUT, CheckResult, fix, note, ok, warn
from firstfault.core.errors import InputError
from firstfault.core.rotations import on_duty
from firstfault.core.settings.oncall import (
    Alertmanager,
    Bot,
    Channel,
    Email,
    PagerDuty,
    RouteSettings,
    Webhook,
)
from firstfault.core.settings.root import Settings
from firstfault.sinks.pagers.email import port_of
from firstfault.sinks.pagers.senders import Pager, why_off
from firstfault.transport.ingest import is_loopback


def check_routes(settings: Settings, now: float) -> Iterator[CheckResult]:
    for rotation in settings.rotations:
        if person := on_duty(rotation, now):
            yield ok(f"{person} is on duty for {rotation.name}, unless shifts were swapped")
        else:
            yield warn(f"the rotation {rotation.name} has not started", "Check its start and timezone.")
    if not settings.routes:
        said = "there are no [[routes]], so incidents page nobody"
        yield warn(said, "Add a route from a rotation to a channel.") if settings.channels else note(said)
        return
    if not settings.paging.enabled:
        yield note("paging.enabled is off, so nobody is paged")
    first = next((number for number, route in enumerate(settings.routes, 1) if _takes_all(route)), None)
    if first is None:
        yield note("an incident that matches no route pages nobody")
    elif first < len(settings.routes):
        yield warn(f"route {first} takes every incident, so the later ones get none", "Move it to the end.")


def _takes_all(route: RouteSettings) -> bool:
    filters = (route.repos, route.workflows, route.branches, route.categories)
    return all(not patterns or "*" in patterns for patterns in filters)


def check_channel(settings: Settings, channel: Channel, environ: Mapping[str, str]) -> Iterator[CheckResult]:
    problem = warn if why_off(settings) else fix
    yield from _check_people(settings, channel)
    try:
        Pager(channel, settings.people, environ)
    except InputError as error:
        yield problem(str(error))
        return
    if isinstance(channel, Email):
        places = [(channel.host, port_of(channel), channel.security == "tls")]
    else:
        urls = [httpx.URL(url) for url in _urls(channel, environ)]
        if any(map(_is_proxied, urls)):
            yield note("it is reached through a proxy, so only `firstfault oncall test` can try it")
            return
        places = [(u.host, u.port or (443 if u.scheme == "https" else 80), u.scheme == "https") for u in urls]
    failures = [reason for place in places if (reason := _why_unreachable(*place))]
    for reason in failures:
        # One member of an Alertmanager cluster is enough.
        yield (problem if len(failures) == len(places) else warn)(
            reason, "Check its address, and any firewall."
        )
    if places and not failures:
        yield ok("it accepts connections; `firstfault oncall test` sends a page")


def _check_people(settings: Settings, channel: Channel) -> Iterator[CheckResult]:
    rotations = {route.rotation for route in settings.routes if channel.name in route.channels}
    if not rotations:
        yield warn("no route uses it", "Name it in a route's channels, or remove it.")
    if isinstance(channel, PagerDuty):
        yield from _check_pagerduty(settings, channel)
    if not isinstance(channel, Bot | Email):
        return
    paged = {
        name for rotation in settings.rotations if rotation.name in rotations for name in rotation.people
    }
    if lacking := paged - {person.name for person in settings.people if channel.name in person.ids}:
        yield warn(f"it cannot mention {', '.join(sorted(lacking))}", "Give them ids for it in [[people]].")


def _check_pagerduty(settings: Settings, channel: PagerDuty) -> Iterator[CheckResult]:
    pagers = {one.name for one in settings.channels if isinstance(one, PagerDuty)}
    routes = [route for route in settings.routes if channel.name in route.channels]
    if any(pagers.issuperset(route.channels) for route in routes):
        yield note(
            "a route has no other kind of channel, so its digests are only the service's change events"
        )
    if any(route.severity in ("warning", "info") for route in routes):
        yield note("a warning or info page rings too, unless the service's urgency follows the severity")


def _urls(channel: Channel, environ: Mapping[str, str]) -> tuple[str, ...]:
    match channel:
        case PagerDuty():
            return (channel.url,)
        case Alertmanager():
            return channel.urls
        case Bot() | Webhook():
            return (environ[channel.url_env].strip(),)
    return ()


def _is_proxied(url: httpx.URL) -> bool:
    return bool({url.scheme, "all"} & getproxies().keys()) and not (
        is_loopback(url.host) or proxy_bypass(url.host)
    )


def _why_unreachable(host: str, port: int, tls: bool) -> str:
    try:
        with socket.create_connection((host, port), TIMEOUT) as connection:
            if tls:
                ssl.create_default_context().wrap_socket(connection, server_hostname=host).close()
    except (OSError, UnicodeError) as error:
        return f"cannot connect to {host}, port {port}: {error}"
    return ""
