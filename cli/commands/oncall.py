"""`firstfault oncall`: who is on duty, and whether pages reach them."""

import os
import time
from datetime import datetime
from typing import Annotated, TypeVar
from uuid import uuid4

import typer

from firstfault.cli.commands.oncall_log import log
from firstfault.cli.config import ConfigOption, load_settings
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.pages import Page
from firstfault.core.identity import Repo
from firstfault.core.rotations import escalation_order, instant, next_handover, on_duty
from firstfault.core.settings.oncall import Channel, RotationSettings
from firstfault.core.settings.root import Settings
from firstfault.sinks.pagers.senders import Pager, why_off

Named = TypeVar("Named", RotationSettings, Channel)

app = typer.Typer(
    add_completion=False, no_args_is_help=True, help="Who is on duty, and whether pages reach them."
)


@app.command()
def who(
    config: ConfigOption = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="ISO_TIME", help="Default: now. Without a zone it is the rotation's local time."
        ),
    ] = None,
    rotation: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the first.")] = None,
) -> None:
    """Print the person on duty, alone on the first line."""
    chosen = _choose(load_settings(config).rotations, rotation, "rotations")[0]
    when = time.time() if at is None else instant(chosen, _parse_time(at))
    until = next_handover(chosen, when)
    shown = datetime.fromtimestamp(until, chosen.zone).isoformat()
    if not (person := on_duty(chosen, when)):
        raise InputError(f"nobody is on duty at that time: the rotation {chosen.name!r} starts at {shown}")
    print(person)
    print(f"rotation: {chosen.name}")
    print(f"next: {on_duty(chosen, until) or 'nobody'} at {shown}")
    print(f"escalation: {', '.join(escalation_order(chosen, when))}")


@app.command()
def test(
    config: ConfigOption = None,
    channel: Annotated[str | None, typer.Option(metavar="NAME", help="Default: every channel.")] = None,
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Default: whoever is on duty.")] = None,
) -> None:
    """Send a real page through each channel, and say what happened. Exit with 1 if any fails."""
    settings = load_settings(config)
    known = {p.name for p in settings.people} | {name for r in settings.rotations for name in r.people}
    if person and known and person not in known:
        raise InputError(f"there is no person {person!r}; choose from {', '.join(sorted(known))}")
    chosen = _choose(settings.channels, channel, "channels")
    pages = [_test_page(settings, each.name, person) for each in chosen]
    if off := why_off(settings):
        typer.echo(f"{off}, so only this test is sent.", err=True)
    delivered = [_try(settings, each, page) for each, page in zip(chosen, pages, strict=True)]
    raise typer.Exit(0 if all(delivered) else 1)


def _test_page(settings: Settings, channel: str, person: str | None) -> Page:
    """It is for the person, and has the severity, of the first route that uses the channel."""
    route = next((route for route in settings.routes if channel in route.channels), None)
    if not person:
        rotation = _choose(settings.rotations, route.rotation if route else None, "rotations")[0]
        person = escalation_order(rotation, time.time())[0]
    return Page(
        repo=Repo("firstfault/test"),
        incident=f"test-{uuid4().hex[:8]}",
        channel=channel,
        person=person,
        action="trigger",
        severity=route.severity if route else "info",
        title="Test page",
        text="Someone ran `firstfault oncall test`. Nothing is wrong.",
    )


def _try(settings: Settings, channel: Channel, page: Page) -> bool:
    try:
        note = Pager(channel, settings.people, os.environ).send(page)
    except (InputError, Refused, Unavailable) as error:
        print(f"{channel.name}: failed for {page.person}: {error}", flush=True)
        return False
    has_id = any(p.name == page.person and channel.name in p.ids for p in settings.people)
    notes = "; ".join(filter(None, (note, "" if has_id else "no id in [[people]], so named only")))
    print(f"{channel.name}: delivered for {page.person}" + (f" ({notes})" if notes else ""), flush=True)
    return True


def _choose(entries: tuple[Named, ...], name: str | None, table: str) -> list[Named]:
    if not entries:
        raise InputError(f"the settings have no [[{table}]]; is --config right?")
    if chosen := [entry for entry in entries if name in (None, entry.name)]:
        return chosen
    raise InputError(f"{name!r} is not in [[{table}]]; choose from {', '.join(e.name for e in entries)}")


def _parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(f"--at must be like 2026-09-01T10:00 or 2026-09-01T02:00Z, not {text!r}") from None
    if not 1970 <= moment.year <= 9000:
        raise InputError(f"--at must be between the years 1970 and 9000, not {text!r}")
    return moment


app.command()(log)
