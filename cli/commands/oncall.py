"""`firstfault oncall`: who is on duty, changes of shifts, whether pages reach them, and the duty log."""

import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from functools import cache
from typing import TypeVar
from uuid import uuid4

from firstfault.cli.client import Client, parse_with_client
from firstfault.cli.config import add_config, load_settings
from firstfault.cli.job_flags import given
from firstfault.cli.parser import Parser, add_repository
from firstfault.core.answers.rotations import RotationAnswer, RotationList, ShiftChangeAnswer, rotation_answer
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.pages import Page
from firstfault.core.identity import Repo
from firstfault.core.rotations import read_time
from firstfault.core.settings.oncall import Channel, RotationSettings
from firstfault.core.settings.root import Settings
from firstfault.core.text.decoding import printable
from firstfault.sinks.pagers.senders import Pager, why_off

Named = TypeVar("Named", RotationSettings, Channel)


def main(parser: Parser) -> int | None:
    return parser.run(
        {"who": _who, "override": _override, "swap": _swap, "withdraw": _withdraw, "test": _test, "log": _log}
    )


def _who(parser: Parser) -> None:
    """Print the person on duty, alone on the first line."""
    parser.add_argument("--at", metavar="ISO_TIME", help="default: now; without a zone, the rotation's time")
    parser.add_argument("--rotation", metavar="NAME", help="default: the first")
    add_config(parser)
    add_repository(parser)
    args = parser.parse()
    rotation = _standing(args, args.rotation, args.at)
    shift, following = rotation.shifts[:2]
    if not shift.person:
        starts = f"the rotation {rotation.name!r} starts at {shift.end.isoformat()}"
        raise InputError(f"nobody is on duty at that time: {starts}")
    print(shift.person)
    print(f"rotation: {rotation.name}")
    print(f"next: {following.person or 'nobody'} at {following.start.isoformat()}")
    print(f"escalation: {', '.join(rotation.escalation)}")
    for change in rotation.changes:
        print(_describe(change))


def _override(parser: Parser) -> None:
    """Put somebody on duty for a while. It moves nobody's turn."""
    parser.add_argument("person", metavar="NAME")
    parser.add_argument(
        "--start", metavar="ISO_TIME", help="default: now; without a zone, the rotation's time"
    )
    parser.add_argument("--end", metavar="ISO_TIME", help="default: the end of that shift")
    _change(parser, "override", "person", "start", "end")


def _swap(parser: Parser) -> None:
    """Let two people trade what is left of their shifts."""
    for name in ("first", "second"):
        parser.add_argument(name, metavar="ISO_TIME", help=f"any time in the {name} shift")
    _change(parser, "swap", "first", "second")


def _withdraw(parser: Parser) -> None:
    """End a swap or an override. `oncall who` lists them."""
    parser.add_argument("id", metavar="ID")
    _send(parser, "withdraw", "id")


def _change(parser: Parser, verb: str, *fields: str) -> None:
    parser.add_argument("--rotation", metavar="NAME", help="default: the first")
    parser.add_argument("--reason", metavar="TEXT")
    _send(parser, verb, "rotation", "reason", *fields)


def _send(parser: Parser, verb: str, *fields: str) -> None:
    args, client = parse_with_client(parser, needs_repo=False)
    body = json.dumps({name: getattr(args, name) or "" for name in fields}).encode()
    print(_describe(client.ask(f"oncall/{verb}", ShiftChangeAnswer, body)))


def _describe(change: ShiftChangeAnswer) -> str:
    shifts = (f"{one.person} from {one.start.isoformat()} to {one.end.isoformat()}" for one in change.shifts)
    notes = (f"by {change.by}", change.reason, change.withdrawn_by and f"withdrawn by {change.withdrawn_by}")
    return printable(f"{change.kind} {change.id}: {', '.join(shifts)} ({'; '.join(filter(None, notes))})")


def _standing(args: Namespace, name: str | None, at: str | None = None) -> RotationAnswer:
    """Only the server knows of swaps. A variable may name it for another purpose, with another token."""
    why = "give --server to include them"
    if given(args, os.environ, "server"):
        try:
            answer = Client(args, needs_repo=False).ask("oncall", RotationList, rotation=name, at=at)
            if answer.rotations:
                return answer.rotations[0]
            raise InputError("the server has no [[rotations]]")
        except (InputError, Refused, Unavailable) as error:
            if args.server or not load_settings(args.config).rotations:
                raise
            why = str(error)
    chosen = _choose(load_settings(args.config).rotations, name, "rotations")[0]
    when = time.time() if at is None else read_time(chosen, at)
    print(f"This goes by the settings, without swaps and overrides made since: {why}.", file=sys.stderr)
    return rotation_answer(chosen, (), when)


def _test(parser: Parser) -> int:
    """Send a real page through each channel, and say what happened. Exit with 1 if any fails."""
    parser.add_argument("--channel", metavar="NAME", help="default: every channel")
    parser.add_argument("--person", metavar="NAME", help="default: whoever is on duty")
    add_config(parser)
    add_repository(parser)
    args = parser.parse()
    settings, person = load_settings(args.config), args.person
    known = {p.name for p in settings.people} | {name for r in settings.rotations for name in r.people}
    if person and known and person not in known:
        raise InputError(f"there is no person {person!r}; choose from {', '.join(sorted(known))}")
    chosen = _choose(settings.channels, args.channel, "channels")
    on_duty = cache(lambda rotation: person or _standing(args, rotation).escalation[0])
    pages = [_test_page(settings, each.name, on_duty) for each in chosen]
    if off := why_off(settings):
        print(f"{off}, so only this test is sent.", file=sys.stderr)
    delivered = [_try(settings, each, page) for each, page in zip(chosen, pages, strict=True)]
    return 0 if all(delivered) else 1


def _log(parser: Parser) -> None:
    """Print the duty log as Markdown, newest day first."""
    parser.add_argument("--since", metavar="DAY", help="default: 30 days, up to --until")
    parser.add_argument("--until", metavar="DAY", help="default: today")
    parser.add_argument("--lang", metavar="en|zh", help="default: the server's first")
    parser.add_argument("--rotation", metavar="NAME", help="default: each, one after the other")
    args, client = parse_with_client(parser)
    query = {"since": args.since, "until": args.until, "lang": args.lang, "rotation": args.rotation}
    response = client.send("oncall/log", **query)
    if not response.headers.get("content-type", "").startswith("text/markdown"):
        raise client.stranger()
    print(response.text, end="")


def _test_page(settings: Settings, channel: str, on_duty: Callable[[str | None], str]) -> Page:
    """It is for the person, and has the severity, of the first route that uses the channel."""
    route = next((route for route in settings.routes if channel in route.channels), None)
    return Page(
        repo=Repo("firstfault/test"),
        incident=f"test-{uuid4().hex[:8]}",
        channel=channel,
        person=on_duty(route.rotation if route else None),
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
