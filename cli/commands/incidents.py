"""`firstfault incidents`: reading a server's incidents, and acting on them."""

import json
from argparse import Namespace
from collections.abc import Iterator
from urllib.parse import quote

from msgspec.structs import asdict

from firstfault.cli.client import Client, parse_with_client
from firstfault.cli.output.json import print_json
from firstfault.cli.parser import Parser, add_format
from firstfault.core.answers.incidents import ConclusionAnswer, EntryAnswer, IncidentAnswer, IncidentList
from firstfault.core.errors import InputError
from firstfault.core.text.decoding import printable

_VERBS = {
    "list": "List the open incidents, newest first.",
    "show": "Show one, with its evidence, runbook and history.",
    "ack": "Take one on, which stops its escalation.",
    "take": "Take one over from whoever has it. A mitigation stays.",
    "note": "Add a note.",
    "mitigate": "Record a stopgap, such as a test that is switched off. It reopens when that expires.",
    "reassign": "Give one to somebody else, who is paged.",
    "resolve": "Close one, with a conclusion.",
    "reopen": "Open a closed one again, which pages.",
    "bisect": "Have the server find the commit that caused one, on the repository's runners.",
}
_NEEDS_TEXT = {
    "note": "the note",
    "mitigate": "what was done",
    "resolve": "what was wrong, and what cured it",
}


def main(parser: Parser) -> None:
    verb, parser = parser.choose(_VERBS)
    _add_flags(verb, parser)
    args, client = parse_with_client(parser)
    answer = _ask(client, verb, args)
    if args.format == "json":
        print_json(answer)
    else:
        print(*map(printable, _lines(verb, answer)), sep="\n")


def _lines(verb: str, answer: IncidentList | IncidentAnswer) -> list[str]:
    if isinstance(answer, IncidentList):
        return [_summary(incident) for incident in answer.incidents] or ["No incidents."]
    return list(_details(answer)) if verb == "show" else [_summary(answer)]


def _add_flags(verb: str, parser: Parser) -> None:
    if verb == "list":
        parser.add_argument("--all", action="store_true", help="resolved ones too")
    else:
        parser.add_argument("id", metavar="ID")
    if verb in _NEEDS_TEXT:
        parser.add_argument("text", metavar="TEXT", help=_NEEDS_TEXT[verb])
    elif verb not in ("list", "show"):
        parser.add_argument("text", metavar="TEXT", nargs="?", help="a note")
    if verb in ("mitigate", "reassign"):
        parser.add_argument("--owner", metavar="NAME", required=True)
    if verb == "mitigate":
        parser.add_argument("--expires-in", metavar="DURATION", required=True, help="such as 12h or 7d")
    if verb == "resolve":
        parser.add_argument("--fix", metavar="URL", help="the pull request or commit that fixed it")
    add_format(parser)


def _ask(client: Client, verb: str, args: Namespace) -> IncidentList | IncidentAnswer:
    if verb == "list":
        return client.ask("incidents", IncidentList, status="all" if args.all else None)
    if not args.id.isalnum():
        raise InputError(f"{args.id!r} is not an incident's id; see `firstfault incidents list`")
    path, body = f"incidents/{quote(args.id)}", None
    if verb != "show":
        order = {
            name: value for name in ("text", "owner", "expires_in", "fix") if (value := vars(args).get(name))
        }
        path, body = f"{path}/{verb}", json.dumps(order).encode()
    return client.ask(path, IncidentAnswer, body)


def _summary(incident: IncidentAnswer) -> str:
    status = incident.status + (f" ({incident.owner})" if incident.owner else "")
    return f"{incident.id}  {incident.opened_at}  {status}  {incident.title}"


def _details(incident: IncidentAnswer) -> Iterator[str]:
    yield _summary(incident)
    facts = {
        key: getattr(incident, key)
        for key in ("category", "mitigated_until", "runner", "last_good", "first_bad")
    }
    facts |= {
        "jobs": ", ".join(incident.jobs),
        "pull_requests": ", ".join(f"#{pr}" for pr in incident.prs),
        "suspects": ", ".join(f"#{one.pr} ({one.author})" for one in incident.suspects),
        "bisection": incident.bisection.says if incident.bisection else "",
        "also_changed": incident.version_changes or "",
        "runbook": " ".join(filter(None, (incident.runbook, incident.runbook_url))),
    }
    yield from (f"{key.replace('_', ' ')}: {value}" for key, value in facts.items() if value)
    sections = {
        "evidence": [*(f"│ {line}" for line in incident.evidence), *incident.urls],
        "earlier conclusions": [_line(one, "passed again") for one in incident.earlier],
        "history": [_line(entry) for entry in incident.history],
    }
    for name, lines in sections.items():
        if lines:
            yield f"{name}:"
            yield from (f"  {line}" for line in lines)


def _line(record: ConclusionAnswer | EntryAnswer, no_text: str = "") -> str:
    values = (asdict(record) | {"text": " ".join((record.text or no_text).split())}).values()
    return "  ".join(filter(None, values))
