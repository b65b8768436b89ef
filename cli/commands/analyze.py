"""`firstfault analyze`: the diagnose stage on files, with no server."""

import gc
import sys
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from firstfault.cli import pattern_cache
from firstfault.cli.config import add_config, load_settings
from firstfault.cli.inputs.logs import Found, find_logs, local_stage, processed, verdicts_of
from firstfault.cli.parser import Parser
from firstfault.core.baselines import pin_for_analysis
from firstfault.core.events.jobs import JobReported
from firstfault.core.events.verdicts import JobPassed, Verdict
from firstfault.core.global_tables import TableUpdate
from firstfault.core.processing import Stage
from firstfault.core.settings.root import Settings
from firstfault.core.text.decoding import checked_encoding
from firstfault.streams.diagnose.jobs.versions import given_pass
from firstfault.streams.diagnose.ranking.profiles import given_profile
from firstfault.streams.report.summary.json import run_json
from firstfault.streams.report.summary.run import RunSummary, summary_of


def main(parser: Parser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a log, -, a .gz, .zst or .zip, a folder or a run's URL")
    add("--format", choices=("text", "json", "markdown"), default="text", help="markdown is the comment")
    add("--lang", choices=("en", "zh"), help="default: the settings' languages, else English")
    add(
        "--passing",
        metavar="LOG",
        action="append",
        help="a passing run, to discount lines and compare versions",
    )
    add("--baseline", metavar="FILE", help="compare the losses in the logs with this file or URL")
    add("--job", metavar="NAME", help="read all the logs as one job")
    add("--encoding", metavar="NAME", type=checked_encoding, help="of the logs (default: detected)")
    add("--explain", action="store_true", help="show why each line was chosen")
    add_config(parser)
    args = parser.parse()
    # Reading makes many small objects and hardly any cycles, so looking for those is mostly wasted time.
    gc.set_threshold(100_000)
    pattern_cache.install()
    settings = load_settings(args.config)
    stage = local_stage(settings)
    jobs = find_logs(args.paths, settings, args.encoding, args.job)
    tables = _baseline_tables(args.baseline, settings) if args.baseline else []
    if args.passing:
        taught = _as_passed(stage, find_logs(args.passing, settings, args.encoding))
        shapes = {shape for event in taught if isinstance(event, JobPassed) for shape in event.shapes}
        passes = {event.job_key: event for event in taught if isinstance(event, Verdict) and event.versions}
        tables += [given_profile(found, shapes) for found, _ in jobs]
        tables += [given_pass(found, list(passes.values())) for found, _ in jobs]
    verdicts = verdicts_of(stage, jobs, tables)
    if args.lang:
        settings = replace(settings, report=replace(settings.report, languages=(args.lang,)))
    _print(
        summary_of(verdicts, settings.diagnosis.depends_on, guess=True), args.format, settings, args.explain
    )


def _baseline_tables(source: str, settings: Settings) -> list[TableUpdate]:
    from firstfault.cli.inputs.series_source import load_series, shown

    series = load_series(
        source, metric=settings.precision.comparison("", "").metric, patterns=settings.precision.patterns
    )
    for note in series.notes:
        print(f"firstfault: {shown(source)}: {note}", file=sys.stderr)
    return pin_for_analysis(series)


def _as_passed(stage: Stage, jobs: Iterable[Found]) -> list[JobPassed | Verdict]:
    events = (
        replace(replace(event, result="success") if isinstance(event, JobReported) else event, trusted=True)
        for _, own in jobs
        for event in own
    )
    return [event for event in processed(stage, events) if isinstance(event, JobPassed | Verdict)]


def _print(summary: RunSummary, output: str, settings: Settings, explain: bool) -> None:
    languages = settings.report.languages
    if output == "json":
        document = msgspec.json.encode(run_json(summary, languages[0], explain))
        sys.stdout.buffer.write(msgspec.json.format(document) + b"\n")
    elif output == "markdown":
        from firstfault.streams.report.comment.comment import comment_bodies

        sha = next((verdict.job.run.sha for verdict in summary.jobs), "")
        body = comment_bodies(summary.totals, sha, languages)[0]
        sys.stdout.buffer.write(f"{body}\n".encode())
    else:
        # Rich takes a while to import, and scripts that want JSON should not wait for it.
        from firstfault.cli.output.terminal import print_report

        print_report(summary, languages[0], explain)
