"""`firstfault kpis`: checking a run against factor files, and looking after a server's series."""

import sys
from collections.abc import Iterator
from pathlib import Path

from firstfault.cli import pattern_cache
from firstfault.cli.client import parse_with_client
from firstfault.cli.config import add_config, load_settings
from firstfault.cli.inputs.kpi_files import read_sides
from firstfault.cli.output.json import print_json
from firstfault.cli.output.tables import print_table
from firstfault.cli.parser import Parser, add_format
from firstfault.core.answers.kpis import AcceptedChanges, SeriesAnswer, SeriesList
from firstfault.core.errors import InputError
from firstfault.core.kpis import finite_or_none
from firstfault.core.text.decoding import printable
from firstfault.streams.report.kpis.check import KpiCheck, check_kpis


def main(parser: Parser) -> int | None:
    return parser.run({"check": _check, "list": _list, "accept": _accept})


def _check(parser: Parser) -> int:
    """Compare a run's KPIs with factor files. Exits with 1 if an active one fails."""
    parser.add_argument("paths", nargs="+", metavar="PATH", help="logs, factor files, their folder, or -")
    parser.add_argument("--baseline", metavar="DIR", type=Path, help="default: latest_kpis in or beside PATH")
    parser.add_argument("--job", metavar="NAME", default="", help="picks settings")
    add_format(parser)
    add_config(parser)
    args = parser.parse()
    pattern_cache.install()
    settings = load_settings(args.config).kpis
    checks = list(check_kpis(*read_sides(args.paths, args.baseline), settings, args.job))
    failed = sum(one.failed for one in checks)
    undirected = [c.name for c in checks if c.baseline is not None and not (c.rule.better or c.rule.muted)]
    if args.format == "json":
        document = {"passed": not (failed or undirected), "kpis": [_check_json(one) for one in checks]}
        print_json(document)
    else:
        heading = ("KPI", "value", "baseline", "better", "worse by", "threshold", "result")
        print_table([heading, *map(_check_row, checks)])
        active = sum(one.rule.active and one.baseline is not None for one in checks)
        print(f"\n{failed} of {active} active KPIs failed.")
    if undirected and not failed:
        raise InputError(
            f"cannot tell which way is better for {printable(', '.join(undirected))}; "
            'give it a [[kpis.rules]] entry with better = "lower" or "higher", or active = false'
        )
    return 1 if failed else 0


def _list(parser: Parser) -> None:
    """Show each series of the base branches, with its level and open changes."""
    add_format(parser)
    args, client = parse_with_client(parser)
    answer = client.ask("kpis", SeriesList)
    if args.format == "json":
        print_json(answer)
    elif answer.series:
        heading = ("id", "branch", "job", "KPI", "better", "level", "latest", "state")
        print_table([heading, *map(_series_row, answer.series)])
    else:
        print("There are no KPI series yet. They come from passing jobs on base branches.", file=sys.stderr)


def _accept(parser: Parser) -> None:
    """Say that a series' new level, slow runner or silence is meant. This closes its open changes."""
    parser.add_argument("series", metavar="ID", help="the series, as `list` shows it")
    args, client = parse_with_client(parser)
    answer = client.ask("kpis/accept", AcceptedChanges, b"", series=args.series)
    print(f"Accepted {', '.join(answer.accepted)}.")


def _check_json(one: KpiCheck) -> dict[str, object]:
    return {
        "name": one.name,
        "step": one.step,
        "result": one.result,
        "value": finite_or_none(one.value),
        "baseline": finite_or_none(one.baseline),
        "worse_by": finite_or_none(one.worse),
        "better": one.rule.better,
        "threshold": one.rule.threshold,
        "active": one.rule.active,
    }


def _check_row(one: KpiCheck) -> tuple[str, ...]:
    result = one.result.replace("_", " ")
    if one.failed:
        result = f"FAIL {result}"
    elif not (one.rule.active or one.result in ("no_baseline", "no_direction")):
        result = f"{result} (inactive)"
    return (
        _named(one.name, one.step),
        _number(one.value),
        _number(one.baseline),
        one.rule.better or "?",
        _number(finite_or_none(one.worse), "+.2%"),
        f"{one.rule.threshold * 100:.3g}%",
        result,
    )


def _series_row(row: SeriesAnswer) -> tuple[str, ...]:
    return (
        row.id,
        row.branch,
        " / ".join(filter(None, (row.workflow, row.job, row.hardware))),
        _named(row.name, row.step),
        row.better or "?",
        _number(row.level),
        _number(row.latest),
        "; ".join(_states(row)) or ("learning" if row.level is None else "steady"),
    )


def _states(row: SeriesAnswer) -> Iterator[str]:
    if row.silent:
        yield "silent"
    for change in row.changes:
        move = f"{change.kind} from {_number(change.before)} to {_number(change.after)}"
        commits = f"{change.last_good[:10]}..{change.first_bad[:10]}"
        yield {
            "runner": f"{move} on the runner {change.runner} only",
            "environment": f"{move} with no new commit",
            "unknown": f"{move} in {commits}, or else the runner: no second one can tell",
        }.get(change.cause, f"{move} in {commits}")


def _named(name: str, step: str | None) -> str:
    return f"{name} ({step})" if step else name


def _number(value: float | None, style: str = ".6g") -> str:
    return "-" if value is None else format(value, style)
