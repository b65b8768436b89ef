"""`firstfault ingest`: send finished logs to the pipeline."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from msgspec.structs import replace

from firstfault.cli.job_flags import (
    add_where,
    destination_from,
    given,
    imported_job_id,
    open_publisher,
    run_from,
)
from firstfault.cli.parser import Parser
from firstfault.core.backoff import Backoff
from firstfault.core.bounds import batched
from firstfault.core.errors import Unavailable
from firstfault.core.events.jobs import JobEvent, LogChunk
from firstfault.core.processing import Publisher
from firstfault.core.text.decoding import checked_encoding
from firstfault.core.text.redaction import secret_values
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import ImportedJob, find_jobs

BATCH_BYTES = 3 * 1024 * 1024
BATCH_EVENTS = 500
BACKOFF = Backoff(0.25, 8.0)
# A pipeline that has never answered is more likely a wrong address than a restart.
FIRST_PATIENCE_SECONDS = 5.0
PATIENCE_SECONDS = 120.0


def main(parser: Parser) -> int:
    _add_flags(parser)
    args = parser.parse()
    run, destination = run_from(args, os.environ), destination_from(args, os.environ)
    hardware, job_id = given(args, os.environ, "hardware"), imported_job_id(args, os.environ)
    jobs = [
        replace(found, job=replace(found.job, id=found.job.id or job_id, hardware=hardware))
        for found in find_jobs(args.paths, run, given(args, os.environ, "job") or None)
    ]
    size = sum(job.size for job in jobs)
    lines = 0
    try:
        with closing(open_publisher(args, os.environ)) as publisher, _progress_bar(size) as advance:
            for number, batch in enumerate(
                batched(_events(jobs, args, advance), BATCH_BYTES, BATCH_EVENTS, _log_bytes)
            ):
                deliver(publisher, batch, PATIENCE_SECONDS if number else FIRST_PATIENCE_SECONDS)
                lines += sum(event.data.count(b"\n") for event in batch if isinstance(event, LogChunk))
    except KeyboardInterrupt:
        print("firstfault: interrupted; the same command can be run again safely", file=sys.stderr)
        return 130
    amount = f"{_count(lines, 'line')}, {size / 1e6:.1f} MB"
    print(f"Sent {_count(len(jobs), 'job')} ({amount}) to {destination.address}")
    return 0


def deliver(
    publisher: Publisher,
    batch: Sequence[JobEvent],
    patience: float,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    started, failures = clock(), 0
    while True:
        try:
            publisher.publish(batch)
            return
        except Unavailable as error:
            failures += 1
            if error.retry_after is not None:
                patience = PATIENCE_SECONDS  # it is there, and says when to come back
            wait = max(error.retry_after or 0, BACKOFF.after(failures))
            if clock() + wait - started > patience:
                raise Unavailable(f"{error}; the same command can be run again safely") from error
            sleep(wait)


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a log, -, a .gz, .zst or .zip, a JUnit report, or a folder"
    )
    parser.add_argument("--job", metavar="NAME", help="make the logs one job with this name")
    parser.add_argument("--job-id", metavar="ID", help="the CI's own id for that job")
    parser.add_argument("--hardware", metavar="NAME", help="what the jobs ran on")
    parser.add_argument(
        "--encoding", metavar="NAME", type=checked_encoding, help="of the logs (default: detected)"
    )
    parser.add_argument("--notify", action="store_true", help="comment and alert as for a live job")
    parser.add_argument(
        "--trusted", action="store_true", help="these are the CI's own logs; needs an admin token to count"
    )
    add_where(parser)


def _events(
    jobs: Iterable[ImportedJob], args: Namespace, advance: Callable[[int], None]
) -> Iterator[JobEvent]:
    secrets = secret_values(os.environ)
    for job in jobs:
        events = job_events(
            job,
            origin="live" if args.notify else "import",
            at=time.time(),
            on_progress=advance,
            secrets=secrets,
            encoding=args.encoding,
        )
        yield from (replace(event, trusted=args.trusted) for event in events)


def _log_bytes(event: JobEvent) -> int:
    return len(event.data) if isinstance(event, LogChunk) else 0


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _size: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda size: bar.advance(task, size)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
