"""`firstfault loss`: comparing losses with a baseline, with no server."""

import json
import math
import sys
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer
from msgspec import structs

from firstfault.cli import pattern_cache
from firstfault.cli.config import ConfigOption, load_settings
from firstfault.cli.inputs.series_source import load_series, reading_notes, shown
from firstfault.cli.options import Format
from firstfault.cli.output.loss_table import loss_table
from firstfault.core.errors import InputError
from firstfault.core.losses import loss_check_json
from firstfault.streams.precision.diff import aligned, diff

app = typer.Typer(add_completion=False, no_args_is_help=True)

_SOURCE = "A log, `step loss` text, CSV or JSON: a file, - or a URL."


@app.callback()
def loss() -> None:
    """Compare training losses with a baseline."""


@app.command("diff")
def diff_command(
    observed: Annotated[str, typer.Argument(metavar="OBSERVED", help=_SOURCE)],
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help=_SOURCE)],
    output: Annotated[Format, typer.Option("--format", help="A table, or one JSON object.")] = Format.TEXT,
    step: Annotated[
        list[int] | None, typer.Option(min=0, metavar="N", help="Compare only this step. May be repeated.")
    ] = None,
    atol: Annotated[float | None, typer.Option(metavar="X", help="Absolute tolerance. Default: 0.")] = None,
    rtol: Annotated[float | None, typer.Option(metavar="X", help="Relative tolerance. Default: 0.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a .png, .svg, .jpg or .pdf.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The loss to read, if there are several.")
    ] = None,
    training: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Which training of a log. Default: the last.")
    ] = None,
    log_every: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Steps between records, in a log without step numbers."),
    ] = None,
    case: Annotated[str, typer.Option(metavar="NAME", help="Picks settings. Default: OBSERVED's stem.")] = "",
    hardware: Annotated[str, typer.Option(metavar="NAME", help="Picks settings.")] = "",
    config: ConfigOption = None,
) -> None:
    """Compare two series of losses step by step. Exits with 1 if the check fails."""
    if observed == baseline == "-":
        raise InputError("only one of OBSERVED and BASELINE can be standard input")
    for flag, value in (("--atol", atol), ("--rtol", rtol)):
        if value is not None and not 0 <= value < math.inf:
            raise InputError(f"{flag} must be a finite number, 0 or more")
    pattern_cache.install()
    settings = load_settings(config).precision
    case = case or PurePosixPath(shown(observed).removesuffix(".gz").removesuffix(".zst")).stem
    flags = {
        "atol": atol,
        "rtol": rtol,
        "steps": step and tuple(step),
        "metric": metric,
        "log_every": log_every,
    }
    given = {name: value for name, value in flags.items() if value not in (None, [])}
    rules = structs.replace(settings.comparison(case, hardware), **given)

    ours = load_series(observed, metric=rules.metric, training=training, patterns=settings.patterns)
    theirs = load_series(baseline, metric=rules.metric, training=training, patterns=settings.patterns)
    for note in dict.fromkeys(reading_notes(observed, ours, rules) + reading_notes(baseline, theirs, rules)):
        print(f"firstfault: {note}", file=sys.stderr)
    ours, theirs = aligned(ours, theirs, rules)
    check = diff(ours, theirs, rules, case=case, hardware=hardware)
    if plot:
        from firstfault.cli.output.loss_plot import write_plot

        write_plot(plot, check, ours, theirs, rules)
    if output is Format.JSON:
        print(json.dumps(loss_check_json(check), indent=2, allow_nan=False))
    else:
        print(loss_table(check, ours, theirs, rules))
    raise typer.Exit(0 if check.passed else 1)
