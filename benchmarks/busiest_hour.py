"""One repository's busiest hour on the embedded server, and how many jobs a partition allows. Linux only.

The hour is sent a minute at a time, each as soon as the last is done. Then each reader of the partition
works through the same results alone, and is timed on their second half, when its histories are full.
"""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

from benchmarks.load.deployment import Deployment, deployed, of_workers
from benchmarks.load.hour import MINUTE, Hour
from firstfault.core.events.jobs import JobReported
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import FAILED
from firstfault.core.messages import Event, Topic
from firstfault.core.processing import Sink, Stage
from firstfault.core.settings.root import Settings
from firstfault.core.times import DAY, HOUR
from firstfault.sinks.clickhouse.store import Store
from firstfault.sinks.clickhouse.writer import store_sinks
from firstfault.streams.topology import incident_stage, report_stage
from firstfault.transport.embedded.host import EmbeddedHost
from tests.support.commands import eventually

WAITING = "SELECT count(*) FROM positions p JOIN events e ON e.topic = p.topic AND e.offset > p.offset"
STATE_BYTES = "SELECT total(length(state)) FROM states"


def ends_in(events: Sequence[Event]) -> list[JobReported]:
    return [event for event in events if isinstance(event, JobReported) and event.result != "running"]


def send(deployment: Deployment, log: EmbeddedHost, events: Sequence[Event]) -> None:
    """Print a line for each quarter of the jobs."""
    total, done, slowest = len(ends_in(events)), 0, 0.0
    counted, cpu = 0, deployment.cpu_seconds()
    for _, group in groupby(events, key=lambda event: event.at // MINUTE):
        minute, began = list(group), time.monotonic()
        log.publish(minute)
        eventually(lambda: not ask(deployment, WAITING), "the pipeline to catch up", timeout=900)
        done, slowest = done + len(ends_in(minute)), max(slowest, time.monotonic() - began)
        if 4 * done // total > 4 * counted // total:
            seconds = of_workers(deployment.cpu_seconds() - cpu)
            print(
                f"  up to job {done:,}: {1000 * seconds / (done - counted):.1f} ms of CPU a job, the slowest"
                f" minute took {slowest:.1f} s, {ask(deployment, STATE_BYTES) / 1e6:.1f} MB of state,"
                f" peak memory {deployment.peak_megabytes():.0f} MB",
                flush=True,
            )
            counted, cpu, slowest = done, deployment.cpu_seconds(), 0.0


def ask(deployment: Deployment, query: str) -> float:
    """Asking the server instead would add to its CPU time."""
    with closing(sqlite3.connect(deployment.data / "events/log.sqlite")) as database:
        return database.execute(query).fetchone()[0]


def jobs_a_day(reader: Stage | Sink, tables: Sequence[Event], results: Sequence[Event]) -> float:
    first, second = results[: len(results) // 2], results[len(results) // 2 :]
    with tempfile.TemporaryDirectory() as folder, closing(EmbeddedHost(Path(folder))) as host:
        host.start([reader])
        for events in ([*tables, *first], second):
            began, publishing = time.process_time(), time.thread_time()
            host.publish(events)
            eventually(lambda: not host.progress()[0].lag, "the backlog", timeout=900, pause=0.2)
            seconds = time.process_time() - began - (time.thread_time() - publishing)
        assert not host.progress()[0].dead_letters
    return (settled_in(results) - settled_in(first)) / seconds * DAY


def settled_in(results: Sequence[Event]) -> int:
    return len({event.job_key for event in results if isinstance(event, Verdict) and event.settled})


def one_partition(settings: Settings, tables: Sequence[Event], results: Sequence[Event]) -> None:
    with tempfile.TemporaryDirectory() as data, closing(Store(settings.clickhouse, Path(data), {})) as store:
        sink = next(sink for sink in store_sinks(store) if sink.topic is Topic.RESULTS)
        readers = report_stage(settings), incident_stage(settings), sink
        rates = {reader.role: jobs_a_day(reader, tables, results) for reader in readers}
    each = ", ".join(f"{role} {rate / 1e6:.1f}" for role, rate in rates.items())
    print(f"One partition allows {min(rates.values()) / 1e6:.1f} million jobs a day ({each})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pull-requests", type=int, default=300)
    pull_requests = parser.parse_args().pull_requests
    events = Hour(pull_requests, time.time() - 2 * HOUR).events
    jobs = ends_in(events)
    failed = [report.job.run for report in jobs if report.result in FAILED]
    print(f"{len(jobs):,} jobs in {pull_requests} pull requests, of which {len(failed):,} fail")
    with deployed("embedded") as deployment, closing(EmbeddedHost(deployment.data / "events")) as log:
        send(deployment, log, events)
        deployment.catch_up(0)  # it fails on a dead letter
        tables, results = list(log.read(Topic.TABLES)), list(log.read(Topic.RESULTS))
        comments = sum(request.method == "POST" for request in deployment.github.writes())
    assert settled_in(results) == len(jobs), settled_in(results)
    assert comments == len({run.pr for run in failed} - {None}), comments
    one_partition(deployment.settings, tables, results)


if __name__ == "__main__":
    main()
