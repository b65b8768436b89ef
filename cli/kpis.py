"""`firstfault kpis`: checking a run against factor files, and looking after a server's series."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import typer

from firstfault.cli import pattern_cache
from firstfault.cli.config import ConfigOption, load_settings
from firstfault.cli.kpi_files import read_sides
from firstfault.cli.where import token_from
from firstfault.core.errors import InputError, Unavailable
from firstfault.core.identity import DEFAULT_HOST
from firstfault.core.kpis import finite_or_none
from firstfault.streams.kpis.check import Check, check_kpis

app = typer.Typer(
    help="Check KPIs against their baselines, and list their series.",
    add_completion=False,
    no_args_is_help=True,
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="A table, or JSON.")]
ServerOption = Annotated[
    str,
    typer.Option(envvar="FIRSTFAULT_SERVER", metavar="URL", help="Its token is read from FIRSTFAULT_TOKEN."),
]
RepoOption = Annotated[str, typer.Option(envvar="FIRSTFAULT_REPO", metavar="O/R", help="The repository.")]
HostOption = Annotated[
    str, typer.Option("--host", envvar="FIRSTFAULT_HOST", metavar="HOST", help="The repository's host.")
]


@app.command()
def check(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Logs, factor files, a folder of factor files, or -."),
    ],
    baseline: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: latest_kpis in or beside the first PATH.")
    ] = None,
    job: Annotated[str, typer.Option(metavar="NAME", help="Picks settings.")] = "",
    output: FormatOption = Format.TEXT,
    config: ConfigOption = None,
) -> None:
    """Compare a run's KPIs with factor files. Exits with 1 if an active one fails."""
    pattern_cache.install()
    settings = load_settings(config).kpis
    checks = list(check_kpis(*read_sides(paths, baseline), settings, job))
    failed = sum(one.failed for one in checks)
    undirected = [c.name for c in checks if c.baseline is not None and not (c.rule.better or c.rule.muted)]
    if output is Format.JSON:
        document = {"passed": not (failed or undirected), "kpis": [_check_json(one) for one in checks]}
        print(json.dumps(document, indent=2))
    else:
        heading = ("KPI", "value", "baseline", "better", "worse by", "threshold", "result")
        _print_table([heading, *map(_check_row, checks)])
        print(
            f"\n{failed} of {sum(one.rule.active and one.baseline is not None for one in checks)} active KPIs failed."
        )
    if undirected and not failed:
        raise InputError(
            f"cannot tell which way is better for {_printable(', '.join(undirected))}; "
            'give it a [[kpis.rules]] entry with better = "lower" or "higher", or active = false'
        )
    raise typer.Exit(1 if failed else 0)


@app.command("list")
def list_series(
    server: ServerOption,
    repo: RepoOption,
    host: HostOption = DEFAULT_HOST,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show each series of the base branches, with its level and open changes."""
    answer = _ask("GET", server, "", repo, host)
    if output is Format.JSON:
        print(json.dumps(answer, indent=2))
    elif answer["series"]:
        heading = ("id", "branch", "job", "KPI", "better", "level", "latest", "state")
        _print_table([heading, *map(_series_row, answer["series"])])
    else:
        typer.echo(
            f"{repo} has no KPI series yet. They come from passing jobs on its base branches.", err=True
        )


@app.command()
def accept(
    series: Annotated[str, typer.Argument(metavar="ID", help="The series, as `list` shows it.")],
    server: ServerOption,
    repo: RepoOption,
    host: HostOption = DEFAULT_HOST,
) -> None:
    """Say that a series' new level, slow runner or silence is meant. This closes its open changes."""
    answer = _ask("POST", server, f"/{quote(series, safe='')}/accept", repo, host)
    print(f"Accepted {', '.join(answer['accepted'])}.")


def _ask(method: str, server: str, path: str, repo: str, host: str) -> Any:
    from firstfault.transport.http import HttpClient, failure

    url = f"{server.rstrip('/')}/api/v1/kpis{path}?{urlencode({'repo': repo, 'host': host})}"
    headers = {"Authorization": f"Bearer {token}"} if (token := token_from(os.environ)) else {}
    with closing(HttpClient("the server")) as client:
        response = client.request(method, url, headers=headers)
    try:
        answer = dict(response.json())
    except (ValueError, TypeError):
        answer = {}
    reason = _printable(str(answer.get("error", response.reason_phrase)))
    if response.status_code in (400, 404, 409) and "error" in answer:
        raise InputError(reason)
    if not response.is_success:
        raise failure(response, f"the server answered {response.status_code}: {reason}", 0.0)
    if answer.keys().isdisjoint(("series", "accepted")):
        raise Unavailable("the server answered, but not as a firstfault server does")
    return answer


def _check_json(one: Check) -> dict[str, object]:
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


def _check_row(one: Check) -> tuple[str, ...]:
    result = one.result.replace("_", " ")
    judged = one.rule.active or one.result in ("no_baseline", "no_direction")
    return (
        _named(one.name, one.step),
        _number(one.value),
        _number(one.baseline),
        one.rule.better or "?",
        _number(one.worse, "+.2%"),
        f"{one.rule.threshold * 100:.3g}%",
        f"FAIL {result}" if one.failed else result if judged else f"{result} (inactive)",
    )


def _series_row(row: dict[str, Any]) -> tuple[str, ...]:
    return (
        row["id"],
        row["branch"],
        " / ".join(filter(None, (row["workflow"], row["job"], row["hardware"]))),
        _named(row["name"], row["step"]),
        row["better"] or "?",
        _number(row["level"]),
        _number(row["latest"]),
        "; ".join(_states(row)) or ("learning" if row["level"] is None else "steady"),
    )


def _states(row: dict[str, Any]) -> Iterator[str]:
    if row["silent"]:
        yield "silent"
    for change in row["changes"]:
        move = f"{change['kind']} from {_number(change['before'])} to {_number(change['after'])}"
        commits = f"{change['last_good'][:10]}..{change['first_bad'][:10]}"
        yield {
            "runner": f"{move} on the runner {change['runner']} only",
            "environment": f"{move} with no new commit",
            "unknown": f"{move} in {commits}, or else the runner: no second one can tell",
        }.get(change["cause"], f"{move} in {commits}")


def _named(name: str, step: str | None) -> str:
    return f"{name} ({step})" if step else name


def _number(value: float | None, style: str = ".6g") -> str:
    return "-" if value is None else format(value, style)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    shown = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _printable(text: str) -> str:
    """Names come from logs, which must not drive the terminal."""
    return "".join(filter(str.isprintable, text))
