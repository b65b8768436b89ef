"""`firstfault action`: the diagnose and report stages in memory, on a run that GitHub's runner names."""

import logging
import os
import posixpath
import re
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from firstfault.cli import pattern_cache
from firstfault.cli.inputs.repository_files import (
    USUAL_BASELINES,
    USUAL_SETTINGS,
    BaselineFiles,
    read_settings,
)
from firstfault.cli.output.workflow import AsCommands, print_annotations
from firstfault.cli.parser import Parser, number
from firstfault.core.branches import default_branch, is_branch_run
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.effects import Comment, Wanted
from firstfault.core.events.pull_requests import PullRequestDiff
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Job, Run
from firstfault.core.messages import Event
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.settings.root import Settings
from firstfault.producers.github import runs
from firstfault.producers.github.contents import Contents
from firstfault.producers.github.repositories import read_default_branch
from firstfault.producers.github.snapshot import JobBaselines, Snapshot
from firstfault.sinks.github.comments import send_comment
from firstfault.streams.diagnose.rules.ruleset import RuleSet, builtin_rules
from firstfault.streams.report.comment.annotations import annotations
from firstfault.streams.report.comment.comment import comment_bodies
from firstfault.streams.report.summary.run import latest_attempts, summary_of
from firstfault.streams.report.summary.summary import Summary
from firstfault.streams.topology import diagnose_stage, report_stage
from firstfault.transport.github.client import GitHubClient
from firstfault.transport.github.connect import connect
from firstfault.transport.memory import InlineHost, tables_from

T = TypeVar("T")

PAUSES = (2.0, 4.0, 8.0)
LONGEST_PAUSE = 60.0
MAX_REREADINGS = 3
INCOMPLETE = (
    "**This report is not complete:** firstfault could not finish reading {}. Its job's log says why."
)

log = logging.getLogger(__name__)


def main(parser: Parser) -> None:
    add, in_repository = parser.add_argument, posixpath.normpath
    add("--run", metavar="ID", type=number(int, 1), help="default: GITHUB_RUN_ID")
    add("--config", metavar="PATH", type=in_repository, default=USUAL_SETTINGS, help="on the base branch")
    add("--baselines", metavar="PATH", type=in_repository, default=USUAL_BASELINES, help="likewise")
    args = parser.parse()
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(AsCommands())
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
    try:
        _report(args)
    except (InputError, Refused, Unavailable, OSError) as error:
        log.warning("the report is not complete: %s", error)
    except Exception:
        log.exception("the report is not complete, because of a bug in firstfault")


class _Pipeline:
    def __init__(self, settings: Settings, rules: RuleSet) -> None:
        self.settings = settings
        self.comment: Comment | None = None
        self.diff: PullRequestDiff | None = None
        self._verdicts: dict[str, Verdict] = {}
        self._host = InlineHost([diagnose_stage(settings, lambda: rules), report_stage(settings)])

    def feed(self, events: Iterable[Event]) -> bool:
        """Return whether there were any."""
        event = None
        for event in events:
            for news in (event, *self._host.process(event)):
                if isinstance(news, Verdict):
                    self._verdicts[news.job_key] = news
                elif isinstance(news, PullRequestDiff):
                    self.diff = news
                elif isinstance(news, Wanted) and isinstance(news.effect, Comment) and news.effect.create:
                    self.comment = news.effect
        return event is not None

    def summary(self, is_about: Callable[[Run], bool]) -> Summary:
        by_run: dict[str, list[Verdict]] = {}
        for verdict in self._verdicts.values():
            if is_about(verdict.job.run):
                by_run.setdefault(verdict.job.run.id, []).append(verdict)
        latest = [verdict for verdicts in by_run.values() for verdict in latest_attempts(verdicts)]
        return summary_of(latest, self.settings.diagnosis.depends_on).totals


def _report(args: Namespace) -> None:
    pattern_cache.install()
    github = _github()
    client, repo = connect(github, os.environ), github.repo(_variable("GITHUB_REPOSITORY"))
    run_id = str(args.run or _variable("GITHUB_RUN_ID"))
    is_within = run_id == os.environ.get("GITHUB_RUN_ID")
    try:
        run = _retried(lambda _: runs.describe(client, repo, runs.read_run(client, repo, run_id))).run
        tables = _retried(lambda _: read_default_branch(client, repo, time.time()))
    except (Refused, Unavailable):
        _write_summary(INCOMPLETE.format("this run"))
        raise
    if is_within and (merge := re.fullmatch(r"refs/pull/(\d+)/merge", os.environ.get("GITHUB_REF", ""))):
        # The runner knows what the API leaves to a search, for a fork or a branch with two pull requests.
        run = replace(run, pr=int(merge[1]), base_branch=os.environ.get("GITHUB_BASE_REF") or run.base_branch)
    base = run.base_branch or default_branch(repo, Settings().precision, tables_from(tables))
    # Never the pull request's own files, or it could choose what it is judged by.
    contents = Contents(client, repo, run.branch if is_branch_run(run) else base)
    settings, rules, baselines = _retried(partial(_configuration, contents, args))
    runner = os.environ.get("RUNNER_NAME", "") if is_within else ""
    snapshot = Snapshot(client, run, base, runner, baselines)
    pipeline = _Pipeline(settings, rules)
    pipeline.feed(tables)
    _read(snapshot, pipeline)
    _tell(client, pipeline, snapshot, is_within=is_within)


def _read(snapshot: Snapshot, pipeline: _Pipeline) -> None:
    def read_news(patient: bool) -> bool:
        return pipeline.feed(snapshot.news(time.time(), patient))

    _retried(read_news)
    # Another workflow may have ended meanwhile, and its comment must not be replaced by an older one.
    for _ in range(MAX_REREADINGS):
        if snapshot.missing or not _retried(read_news):
            return


def _configuration(
    contents: Contents, args: Namespace, patient: bool
) -> tuple[Settings, RuleSet, Callable[[Job, Sequence[str]], JobBaselines]]:
    """Without the settings' tolerances and names, baselines would give wrong verdicts."""
    try:
        settings, rules = read_settings(contents, args.config)
        return settings, rules, BaselineFiles(contents, args.baselines, settings.precision).of_job
    except (InputError, Refused, Unavailable) as error:
        if patient and isinstance(error, Unavailable):
            raise
        log.warning("going on without the settings and baselines of %s: %s", contents.branch, error)
        return Settings(), builtin_rules(), lambda *_: JobBaselines(unread=(args.config, args.baselines))


def _tell(client: GitHubClient, pipeline: _Pipeline, snapshot: Snapshot, *, is_within: bool) -> None:
    run, is_head = snapshot.run, snapshot.head in ("", snapshot.run.sha)
    languages, own = pipeline.settings.report.languages, pipeline.summary(lambda other: other.id == run.id)
    if is_within:  # or they would be put on the default branch's commit
        print_annotations(annotations(own, pipeline.diff if is_head else None, languages[0]))
    shown = pipeline.summary(lambda other: other.pr == run.pr) if run.pr and is_head else own
    # Where nothing has failed the editor starts no comment, but an earlier push may have left a red one.
    bodies = (
        pipeline.comment.bodies if pipeline.comment and is_head else comment_bodies(shown, run.sha, languages)
    )
    if snapshot.missing:
        # Some of the jobs can show a failure, but neither a pass nor that the change is excused.
        warning = INCOMPLETE.format(", ".join(snapshot.missing))
        if not (shown.unexcused or shown.unexplained or shown.losses):
            _write_summary(warning)
            return
        bodies = tuple(f"{body}\n\n{warning}" for body in bodies)
    _write_summary(bodies[0])
    if not (run.pr and is_head):
        return
    comment = Comment(repo=run.repo, pr=run.pr, bodies=bodies, create=pipeline.comment is not None)
    try:
        _retried(lambda _: send_comment(client, comment, ""))
    except Refused as error:
        if error.status != 403:
            raise
        if ":" in run.branch and is_within:
            log.info("a fork's workflow cannot comment; the report is in this job's summary")
        else:
            log.warning("cannot comment without `pull-requests: write`; see this job's summary: %s", error)


def _write_summary(body: str) -> None:
    """A comment's 60,000 characters are well within a summary's 1 MiB."""
    try:
        with Path(_variable("GITHUB_STEP_SUMMARY")).open("a", encoding="utf-8") as file:
            file.write(f"{body}\n")
    except (InputError, OSError) as error:
        log.warning("cannot write the job's summary: %s", error)


def _retried(work: Callable[[bool], T]) -> T:
    """`work` is told whether another try would follow."""
    for pause in PAUSES:
        try:
            return work(True)
        except Unavailable as error:
            if (wait := max(pause, error.retry_after or 0.0)) >= LONGEST_PAUSE:
                break
            time.sleep(wait)
    return work(False)


def _github() -> GitHubSettings:
    host = urlsplit(_variable("GITHUB_SERVER_URL")).hostname or ""
    try:
        return GitHubSettings(api_url=_variable("GITHUB_API_URL"), host=host, token_env="GITHUB_TOKEN")
    except ValueError as error:
        raise InputError(f"GITHUB_API_URL: {error}") from error


def _variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise InputError(f"{name} is not set; this command is for GitHub's runner")
    return value
