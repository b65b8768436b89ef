"""`firstfault backfill`: loads recent runs from GitHub. It works beside a running server."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from firstfault.cli.config import add_config_and_data, add_repositories, load_settings
from firstfault.cli.parser import Parser, number
from firstfault.core.backoff import Backoff
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.jobs import JobReported
from firstfault.core.identity import Repo
from firstfault.core.processing import Publisher
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.times import DAY
from firstfault.producers.github.backfill import attempt_batches, runs_since
from firstfault.producers.github.code_owners import read_code_owners
from firstfault.producers.github.logs import JobReader
from firstfault.producers.github.repositories import read_default_branch
from firstfault.server.artifacts import job_reader
from firstfault.server.hosts import open_host
from firstfault.transport.github.client import GONE, GitHubClient
from firstfault.transport.github.connect import connect
from firstfault.transport.github.limits import RateLimited

T = TypeVar("T")

BACKOFF, RETRIES = Backoff(1.0, 8.0), 5


def main(parser: Parser) -> None:
    add_repositories(parser)
    parser.add_argument("--days", metavar="N", type=number(float, 0), default=7, help="default: the last 7")
    add_config_and_data(parser)
    args = parser.parse()
    settings = load_settings(args.config)
    github = settings.github or GitHubSettings()
    names = args.repo or github.repos
    if not names:
        raise InputError("there is no repository to load; give --repo or set github.repos")
    with closing(connect(github, os.environ)) as client, closing(open_host(settings, args.data)) as host:
        for name in names:
            _load(client, host, github.repo(name), time.time() - args.days * DAY, job_reader(settings))


def _load(client: GitHubClient, publisher: Publisher, repo: Repo, since: float, read: JobReader) -> None:
    pulls: set[int] = set()
    jobs: set[str] = set()

    def load_attempt(run_id: int, attempt: int) -> None:
        for batch in attempt_batches(client, repo, run_id, attempt, pulls, time.time(), read):
            publisher.publish(batch)
            jobs.update(event.job.id for event in batch if isinstance(event, JobReported))

    for read_setting in (read_default_branch, read_code_owners):
        publisher.publish(patiently(partial(read_setting, client, repo, time.time())))
    found = patiently(partial(runs_since, client, repo, since))
    for run in track(found, repo.name, console=Console(stderr=True), disable=not sys.stderr.isatty()):
        try:
            for attempt in range(1, run.run_attempt + 1):
                patiently(partial(load_attempt, run.id, attempt))
        except Refused as error:
            if error.status not in GONE:
                raise
            print(f"firstfault: run {run.id} is left out: {error}", file=sys.stderr)
    print(f"Loaded {len(jobs):,} job(s) of {len(found):,} run(s) from {repo.name}")


def patiently(work: Callable[[], T], sleep: Callable[[float], None] = time.sleep) -> T:
    """Sit out any number of rate limits, and a few other failures."""
    pauses = map(BACKOFF.after, range(1, RETRIES + 1))
    while True:
        try:
            return work()
        except Unavailable as error:
            wait = error.retry_after if isinstance(error, RateLimited) else next(pauses, None)
            if wait is None:
                raise Unavailable(f"{error}; the same command can be run again safely") from error
            print(f"firstfault: waiting {wait:.0f} s: {error}", file=sys.stderr)
            sleep(wait)
