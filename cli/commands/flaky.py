"""`firstfault flaky`: a repository's flakiest tests, steps or signatures."""

import sys
import time
from argparse import Namespace
from collections.abc import Sequence

from firstfault.cli.client import parse_with_client
from firstfault.cli.output.json import print_json
from firstfault.cli.output.tables import table_of_figures
from firstfault.cli.parser import Parser, add_format, number
from firstfault.core.answers.failures import Flake, FlakeList
from firstfault.core.times import start_of

TABLE_ROWS = 20


def main(parser: Parser) -> None:
    parser.add_argument("--kind", choices=("test", "step", "signature"), default="test", help="default: test")
    parser.add_argument("--since", default="30d", metavar="WHEN", help="an age or a date (default: 30d)")
    parser.add_argument("--recovered", action="store_true", help="also list those that have stopped flaking")
    parser.add_argument("--limit", type=number(int, 1), metavar="N", help=f"default: {TABLE_ROWS} in a table")
    add_format(parser)
    args, client = parse_with_client(parser)
    since = int(start_of(args.since, time.time(), "--since"))
    flakes = client.ask("flaky", FlakeList, kind=args.kind, since=since).flaky
    flakes = [flake for flake in flakes if args.recovered or not flake.recovered]
    if args.format == "json":
        print_json(FlakeList(flakes[: args.limit]))
    else:
        sys.stdout.buffer.write(f"{_table(flakes, args)}\n".encode())


def _table(flakes: Sequence[Flake], args: Namespace) -> str:
    if not flakes:
        return f"No flaky {args.kind}s (--since {args.since})."
    shown = flakes[: args.limit or TABLE_ROWS]
    rows = [("RATE", "95% BOUNDS", "FLAKES/RUNS", "TIME LOST", "LAST", args.kind.upper()), *map(_row, shown)]
    more = [f"... and {len(flakes) - len(shown)} more; raise --limit"] if len(shown) < len(flakes) else []
    return "\n".join(table_of_figures(rows) + more)


def _row(flake: Flake) -> tuple[str, ...]:
    name = {
        "test": flake.name,
        "step": f"{', '.join(flake.jobs)} / {flake.name}",
        "signature": f"{flake.name} {flake.example.strip()[:100]}",
    }[flake.kind]
    name += f"  [{' '.join(flake.owners)}]" if flake.owners else ""
    name += f"  [tied to the runner {flake.runner}]" if flake.runner else ""
    name += "  [recovered]" if flake.recovered else ""
    return (
        f"{flake.rate:.2%}",
        f"{flake.rate_low:.2%}-{flake.rate_high:.2%}",
        f"{flake.flakes}/{flake.runs}",
        _time(flake.seconds_lost),
        str(flake.last_at.date()),
        name,
    )


def _time(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
