"""`firstfault quarantine`: the tests whose known errors fail no job."""

import sys
from argparse import Namespace
from collections.abc import Iterator

import msgspec

from firstfault.cli.client import parse_with_client
from firstfault.cli.output.json import print_json
from firstfault.cli.output.tables import print_table
from firstfault.cli.parser import Parser, add_format
from firstfault.core.answers.quarantine import KnownErrorAnswer, QuarantineAnswer, QuarantineList
from firstfault.core.text.decoding import printable


def main(parser: Parser) -> int | None:
    return parser.run({"add": _add, "list": _list, "remove": _remove})


def _add(parser: Parser) -> None:
    """Quarantine a test with its known errors, or give its entry another owner and expiry."""
    parser.add_argument("--owner", metavar="NAME", required=True, help="who will fix it")
    parser.add_argument("--expires-in", metavar="DURATION", required=True, help="such as 12h, 7d or 2w")
    parser.add_argument(
        "--all-errors", action="store_true", help="cover every error that it has failed with, flake or not"
    )
    _change(parser, "add", "owner", "expires_in", "all_errors")


def _remove(parser: Parser) -> None:
    """Let a test fail jobs again."""
    _change(parser, "remove")


def _list(parser: Parser) -> None:
    """List the entries, or show one test's with its errors and history."""
    parser.add_argument("test", nargs="?", metavar="TEST", help="the test's id")
    parser.add_argument("--all", action="store_true", help="also those that ended in the last 90 days")
    add_format(parser)
    args, client = parse_with_client(parser)
    answer = client.ask(
        "quarantine", QuarantineList, test=args.test, status="all" if args.all or args.test else ""
    )
    if args.format == "json":
        print_json(answer)
    elif not answer.entries:
        print("It has no entry." if args.test else "Nothing is in quarantine.", file=sys.stderr)
    elif args.test:
        _show(answer.entries[0], args, history=True)
    else:
        print_table([("status", "until", "owner", "source", "errors", "test"), *map(_row, answer.entries)])


def _change(parser: Parser, verb: str, *fields: str) -> None:
    parser.add_argument("test", metavar="TEST", help="the test's id, as `flaky` or the comment shows it")
    parser.add_argument("--reason", metavar="TEXT", default="", help="for the entry's history")
    add_format(parser)
    args, client = parse_with_client(parser)
    body = {name: getattr(args, name) for name in ("test", "reason", *fields)}
    _show(client.ask(f"quarantine/{verb}", QuarantineAnswer, msgspec.json.encode(body)), args)


def _show(entry: QuarantineAnswer, args: Namespace, history: bool = False) -> None:
    if args.format == "json":
        print_json(entry)
    else:
        print(*map(printable, _lines(entry, history)), sep="\n")


def _lines(entry: QuarantineAnswer, history: bool) -> Iterator[str]:
    if entry.status != "active":
        yield f"{entry.test} has left the quarantine: {entry.status}."
    else:
        declared = " by the settings" if entry.source == "settings" else ""
        yield f"{entry.test} is quarantined{declared} until {entry.expires_at}. Its owner is {entry.owner}."
        if entry.errors:
            yield "It is covered with these errors, and values like theirs:"
        else:
            yield "No error is covered until it has flaked on the default branch."
        yield from map(_error, entry.errors)
        if entry.other_errors:
            yield "It has also failed with these, which only `add --all-errors` would cover:"
        yield from map(_error, entry.other_errors)
    for change in entry.history if history else ():
        what = f"{change.owner} until {change.expires_at}" if change.status == "active" else change.status
        yield f"{change.at}  {change.by}: {what}  {change.reason}".rstrip()


def _error(error: KnownErrorAnswer) -> str:
    # With no pull request it may be a side branch's, or that of a job which has not ended.
    elsewhere = f" in pull request {error.pr}" if error.pr else ""
    where = " on the default branch" if error.on_default_branch else elsewhere
    how = f"flaked{where}" if error.flaked else f"failed{where}, with no proof of a flake"
    return f"  {error.text}  ({how})"


def _row(entry: QuarantineAnswer) -> tuple[str, ...]:
    name = entry.test or f"signature {entry.signature}"
    return entry.status, entry.expires_at, entry.owner, entry.source, str(len(entry.errors)), name
