"""Searching the embedded store. The corpus is stored several times over, a day apart, as one repository."""

from functools import partial

from benchmarks.store import corpus_chunks, report, scratch_store, write_all
from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Run
from firstfault.sinks.clickhouse.search import search_logs
from firstfault.sinks.clickhouse.store import Store
from tests.support.clickhouse_events import LONG_AGO, REPO, chunk, verdict

DAY = 86_400
DAYS = 8


def fill(store: Store) -> None:
    corpus, streams = list(corpus_chunks()), (StreamSummary(id="console", kind="console"),)
    for day in range(DAYS):
        runs = {piece.job.run.id: Run(REPO, f"{day:03}{piece.job.run.id}") for piece in corpus}
        at = LONG_AGO + day * DAY
        write_all(store, [chunk(p.data, p.line, runs[p.job.run.id], at=at) for p in corpus], 256)
        write_all(store, [verdict(run=run, streams=streams) for run in runs.values()], 999)
    store.query("SYSTEM STOP MERGES")  # their CPU time would count as the search's
    print(f"{DAYS * sum(len(piece.data) for piece in corpus) / 1e9:.2f} GB in {DAYS * len(runs):,} jobs")


def measure(store: Store) -> None:
    search = partial(search_logs, store, REPO)
    bare = "SELECT count() FROM log_line_rows WHERE position(text, 'out of memory') > 0"
    for name, work in {
        "a bare scan": partial(store.query, bare),
        "a rare string": partial(search, "out of memory"),
        "the same in either case": partial(search, "out of memory", ignore_case=True),
        "a common string": partial(search, "error"),
        "a rare string in the last day": partial(search, "out of memory", since=LONG_AGO + (DAYS - 1) * DAY),
    }.items():
        store.query("SYSTEM DROP QUERY CONDITION CACHE")  # it remembers where a string was not
        report(name, work)


def main() -> None:
    with scratch_store() as store:
        fill(store)
        measure(store)


if __name__ == "__main__":
    main()
