"""`firstfault analyze`: the diagnose stage on files, with no server."""

import gc
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from firstfault.cli import pattern_cache
from firstfault.cli.config import add_config, load_settings
from firstfault.cli.parser import Parser
from firstfault.core.baselines import pin_for_analysis
from firstfault.core.events.jobs import JobEvent, JobReported
from firstfault.core.events.verdicts import JobPassed, Verdict
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import Job, Repo, Run
from firstfault.core.messages import Event
from firstfault.core.processing import Stage
from firstfault.core.settings.root import Settings
from firstfault.core.text.decoding import checked_encoding
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import find_jobs
from firstfault.server.rule_files import load_rules
from firstfault.streams.diagnose.ranking.profiles import given_profile
from firstfault.streams.report.summary.json import run_json
from firstfault.streams.report.summary.run import RunSummary, summary_of
from firstfault.streams.topology import diagnose_stage
from firstfault.transport.memory import InlineHost

LOCAL_RUN = Run(Repo("local/local"), "local")

Found = tuple[Job, Iterator[JobEvent]]  # the log is read only as the events are


def main(parser: Parser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a log, -, a .gz, .zst or .zip, a folder or a run's URL")
    add("--format", choices=("text", "json", "markdown"), default="text", help="markdown is the comment")
    add("--lang", choices=("en", "zh"), help="default: the settings' languages, else English")
    add("--passing", metavar="LOG", action="append", help="a passing run, whose lines are discounted")
    add("--baseline", metavar="FILE", help="compare the losses in the logs with this file or URL")
    add("--job", metavar="NAME", help="read all the logs as one job")
    add("--encoding", metavar="NAME", type=checked_encoding, help="of the logs (default: detected)")
    add("--explain", action="store_true", help="show why each line was chosen")
    add_config(parser)
    args = parser.parse()
    # Reading makes many small objects and hardly any cycles, so looking for those is mostly wasted time.
    gc.freeze()
    gc.set_threshold(100_000)
    pattern_cache.install()
    settings = load_settings(args.config)
    rules = load_rules(settings.diagnosis)
    stage = diagnose_stage(settings, lambda: rules)
    jobs = _find(args.paths, settings, args.encoding, args.job)
    tables = _baseline_tables(args.baseline, settings) if args.baseline else []
    if args.passing:
        shapes = _passing_shapes(stage, _find(args.passing, settings, args.encoding))
        tables += [given_profile(found, shapes) for found, _ in jobs]
    events = (event for _, own in jobs for event in own)
    verdicts = list({v.job_key: v for v in _run(stage, tables, events) if isinstance(v, Verdict)}.values())
    if args.lang:
        settings = replace(settings, report=replace(settings.report, languages=(args.lang,)))
    _print(
        summary_of(verdicts, settings.diagnosis.depends_on, guess=True), args.format, settings, args.explain
    )


def _find(
    paths: Sequence[str], settings: Settings, encoding: str | None, name: str | None = None
) -> list[Found]:
    urls = [path for path in paths if path.lower().startswith(("http://", "https://"))]
    files, now = [path for path in paths if path not in urls], time.time()
    imported = find_jobs(files, LOCAL_RUN, name) if files else []
    found: list[Found] = [
        (one.job, job_events(one, origin="import", at=now, encoding=encoding)) for one in imported
    ]
    for url in urls:
        from firstfault.cli.inputs.run_urls import remote_jobs  # the HTTP client is slow to import

        found += remote_jobs(url, settings.github, os.environ)
    return found


def _run(stage: Stage, tables: Iterable[TableUpdate], events: Iterable[Event]) -> Iterator[Event]:
    host = InlineHost([stage])
    for update in tables:
        host.tables.apply(update)
    for event in events:
        yield from host.process(event)


def _baseline_tables(source: str, settings: Settings) -> list[TableUpdate]:
    from firstfault.cli.inputs.series_source import load_series, shown

    series = load_series(
        source, metric=settings.precision.comparison("", "").metric, patterns=settings.precision.patterns
    )
    for note in series.notes:
        print(f"firstfault: {shown(source)}: {note}", file=sys.stderr)
    return pin_for_analysis(series)


def _passing_shapes(stage: Stage, jobs: Iterable[Found]) -> set[int]:
    events = (
        replace(replace(event, result="success") if isinstance(event, JobReported) else event, trusted=True)
        for _, own in jobs
        for event in own
    )
    return {
        shape for event in _run(stage, [], events) if isinstance(event, JobPassed) for shape in event.shapes
    }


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
