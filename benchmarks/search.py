"""Searching the embedded store. The corpus is stored several times over, a day apart, as one repository."""

import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.store import corpus_chunks, report, write_all
from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Run
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.sinks.clickhouse.search import search_logs
from firstfault.sinks.clickhouse.store import Store
from tests.support.clickhouse_events import LONG_AGO, REPO, chunk, verdict

DAY = 86_400


def fill(store: Store, days: int) -> None:
    corpus, streams = list(corpus_chunks()), (StreamSummary(id="console", kind="console"),)
    for day in range(days):
        runs = {piece.job.run.id: Run(REPO, f"{day:03}{piece.job.run.id}") for piece in corpus}
        at = LONG_AGO + day * DAY
        write_all(store, [chunk(p.data, p.line, runs[p.job.run.id], at=at) for p in corpus], 256)
        write_all(store, [verdict(run=run, streams=streams) for run in runs.values()], 999)
    store.query("SYSTEM STOP MERGES")  # their CPU time would count as the search's
    print(f"{days * sum(len(piece.data) for piece in corpus) / 1e9:.2f} GB in {days * len(runs):,} jobs")


def measure(store: Store, days: int) -> None:
    search = partial(search_logs, store, REPO)
    report("a string that is nowhere", lambda: search("no log says this xyzzy"))
    report("a rare string", lambda: search("out of memory"))
    report("the same in either case", lambda: search("out of memory", ignore_case=True))
    report("a string in most jobs", lambda: search("error"))
    report(
        "a rare string, in the last day", lambda: search("out of memory", since=LONG_AGO + (days - 1) * DAY)
    )


def main() -> None:
    days = int(sys.argv[1]) if len(sys.argv) > 1 else 16
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store(ClickHouseSettings(), Path(folder), {})) as store,
    ):
        fill(store, days)
        measure(store, days)


if __name__ == "__main__":
    main()
