"""`firstfault baselines`: the versions of each case's expected losses, on a server."""

import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path, PurePosixPath

from firstfault.cli.client import Client, parse_with_client
from firstfault.cli.config import add_config
from firstfault.cli.inputs.series_source import LossReader, case_name, shown
from firstfault.cli.output.json import print_json
from firstfault.cli.output.tables import print_table
from firstfault.cli.parser import Parser, add_format, add_loss_reading
from firstfault.core.answers.precision import BaselineChangeList, BaselineList
from firstfault.core.baselines import PackedLosses, pack_import
from firstfault.core.errors import InputError
from firstfault.core.text.decoding import printable
from firstfault.streams.diagnose.losses.diff import numbered

_DEFAULT_BRANCH = "default: the repository's default branch"
_COLUMNS = ("version", "steps", "metric", "precision", "at", "by", "pr", "environment", "reason")


def main(parser: Parser) -> int | None:
    commands = {"import": _import, "list": _list, "history": _history, "export": _export}
    return parser.run(commands | {"rollback": _roll_back, "promote": _promote})


def _import(parser: Parser) -> None:
    """Make a file, a log or a URL the baseline."""
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="names the case, unless --case does")
    parser.add_argument("--environment", metavar="TEXT", help="such as the image that gave these losses")
    parser.add_argument("--reason", metavar="TEXT", help="kept in the history")
    _add_place(parser, needs_case=False)
    add_loss_reading(parser)
    add_config(parser)
    args, client = parse_with_client(parser)
    if args.case and len(args.sources) > 1:
        raise InputError("--case names one source; without it, each case is named after its file")
    cases = [args.case or _case_name(source) for source in args.sources]
    if repeated := [case for case, count in Counter(cases).items() if count > 1]:
        raise InputError(f"two sources would both be the case {repeated[0]!r}")
    # Every source is read before any is sent, so that a bad one changes nothing.
    series = [_read(source, case, args) for source, case in zip(args.sources, cases, strict=True)]
    for case, losses in zip(cases, series, strict=True):
        about = {"metric": losses.metric, "environment": args.environment, "reason": args.reason}
        _change(client, "import", losses.export(noted=True), **_place(args) | about | {"case": case})


def _read(source: str, case: str, args: Namespace) -> PackedLosses:
    """Read it as the pipeline will read the case's runs, or none of them could match it."""
    reader = LossReader(args, case)
    series = reader.read(source)
    try:
        return pack_import(numbered(series, None, reader.rules))
    except InputError as error:
        raise InputError(f"cannot import {shown(source)}: {error}") from error


def _case_name(source: str) -> str:
    if source == "-" or not (name := case_name(PurePosixPath(shown(source)).name)):
        raise InputError(f"{shown(source)} does not name a case; give --case")
    return name


def _list(parser: Parser) -> None:
    """Show a branch's current baselines."""
    parser.add_argument("--branch", help=_DEFAULT_BRANCH)
    add_format(parser)
    args, client = parse_with_client(parser)
    _print(client.ask("baselines", BaselineList, branch=args.branch), args.format, "case", "hardware")


def _history(parser: Parser) -> None:
    """Show every version of one baseline, newest first."""
    add_format(parser)
    _add_place(parser)
    args, client = parse_with_client(parser)
    _print(client.ask("baselines/history", BaselineList, None, **_place(args)), args.format)


def _export(parser: Parser) -> None:
    """Write a baseline as a `step loss` file."""
    parser.add_argument("--version", metavar="N", type=int, help="default: the current one")
    parser.add_argument("--output", metavar="FILE", type=Path, help="default: standard output")
    _add_place(parser)
    args, client = parse_with_client(parser)
    response = client.send("baselines/export", None, **_place(args), version=args.version)
    if "Firstfault-Baseline-Version" not in response.headers:
        raise client.stranger()
    if args.output is None:
        sys.stdout.buffer.write(response.content)
    else:
        args.output.write_bytes(response.content)


def _roll_back(parser: Parser) -> None:
    """Make an earlier version's losses the next version."""
    parser.add_argument("--to", metavar="N", type=int, help="default: the version before the current one")
    parser.add_argument("--reason", metavar="TEXT", help="kept in the history")
    _add_place(parser)
    args, client = parse_with_client(parser)
    _change(client, "rollback", b"", **_place(args), version=args.to, reason=args.reason)


def _promote(parser: Parser) -> None:
    """Make a pull request's confirmed losses the baselines, unapproved."""
    parser.add_argument("--pr", metavar="N", required=True)
    parser.add_argument("--case", metavar="NAME")
    parser.add_argument("--hardware", metavar="NAME")
    parser.add_argument("--reason", metavar="TEXT", help="kept in the history")
    args, client = parse_with_client(parser)
    _change(client, "promote", b"", pr=args.pr, case=args.case, hardware=args.hardware, reason=args.reason)


def _add_place(parser: Parser, needs_case: bool = True) -> None:
    parser.add_argument("--case", metavar="NAME", required=needs_case)
    parser.add_argument("--hardware", metavar="NAME", required=True)
    parser.add_argument("--branch", help=_DEFAULT_BRANCH)


def _place(args: Namespace) -> dict[str, object]:
    return {"branch": args.branch, "case": args.case, "hardware": args.hardware}


def _change(client: Client, action: str, body: bytes, **query: object) -> None:
    for one in client.ask(f"baselines/{action}", BaselineChangeList, body, **query).changes:
        outcome = f"is now v{one.version}" if one.changed else f"is unchanged at v{one.version}"
        print(printable(f"{one.case} on {one.hardware} ({one.branch}) {outcome}"))


def _print(listing: BaselineList, form: str, *first: str) -> None:
    if form == "json":
        print_json(listing)
        return
    if not listing.baselines:
        print("This branch has no baselines.", file=sys.stderr)
        return
    columns = (*first, *_COLUMNS)
    rows = [[str(getattr(row, name) or "-") for name in columns] for row in listing.baselines]
    if gone := [f"v{row.version}" for row in listing.baselines if not row.kept]:
        print(f"The values of {', '.join(gone)} are no longer kept.", file=sys.stderr)
    print_table([[name.upper() for name in columns], *rows])
