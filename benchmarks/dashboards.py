"""Every query of the dashboards, over 100,000 jobs and 10 million test results in one repository.

The newest tenth goes through the store's writer, and stays unmerged with each job in two versions.
ClickHouse copies it into the past nine times, which is much quicker.
"""

import random
from collections.abc import Callable, Iterator, Sized
from datetime import UTC, datetime
from functools import partial
from itertools import count, islice

from msgspec.structs import replace

from benchmarks.store import scratch_store, timed
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Step
from firstfault.core.losses import LossCheck
from firstfault.core.messages import Event
from firstfault.dashboards.boards import DASHBOARDS
from firstfault.dashboards.macros import expand
from firstfault.sinks.clickhouse.flakes import worst_flakes
from firstfault.sinks.clickhouse.store import Store
from tests.support import dashboard_events as made
from tests.support.clickhouse_events import LONG_AGO, REPO, finding, write
from tests.support.flakes import ran

TARGET = 1.0  # seconds
TRIES = 2  # after one that counts the rows
WRITTEN, COPIES = 10_000, 9  # jobs, a minute apart
SLOTS, TESTS_PER_JOB = 50, 100
SPAN = 60 * WRITTEN
START, END = (datetime.fromtimestamp(LONG_AGO + after, UTC) for after in (-COPIES * SPAN, SPAN + 600))


def jobs() -> Iterator[list[Event]]:
    """Of 5,000 tests, one in ten is flaky. About one job in ten fails, and is run again."""
    chance = random.Random(1)
    suites = [
        [f"tests/models/test_suite_{slot}.py::TestModel::test_case_{n}" for n in range(TESTS_PER_JOB)]
        for slot in range(SLOTS)
    ]
    for number in count():
        commit, slot = divmod(number, SLOTS)
        for attempt in (1, 2):
            failed = [test for test in suites[slot][:10] if chance.random() < 0.01]
            yield ran(
                commit,
                attempt,
                name=f"job {slot}",
                runner=f"runner-{chance.randrange(200)}",
                report=dict.fromkeys(suites[slot], "passed") | dict.fromkeys(failed, "failed"),
                steps=tuple(
                    Step(f"step {n}", "failure" if failed and n == 8 else "success") for n in range(10)
                ),
                findings=tuple(finding("test_failure", signature=test, step="step 8") for test in failed),
            )
            if not failed:
                break


def history() -> Iterator[Event]:
    """Those jobs, with what the other boards read. The last checks and one in twenty have a curve."""
    chance = random.Random(2)
    for number, (report, verdict) in enumerate(islice(jobs(), WRITTEN)):
        job = _measured(verdict, chance)
        yield replace(job, version=0, result="running", settled=False, findings=(), loss_checks=(), kpis=())
        yield from (report, job)
        if job.loss_checks and (chance.random() < 0.05 or number > WRITTEN - 4 * SLOTS):
            yield made.curve(job, [chance.random() for _ in range(1_000)], [0.5] * 1_000)
        if job.findings:
            yield from _aftermath(job, chance)


def _measured(job: Verdict, chance: random.Random) -> Verdict:
    """One job in five checks a loss, and each has five KPIs."""
    commit, slot = int(job.job.run.id), int(job.job.name.split()[-1])
    run = replace(
        job.job.run, branch=f"topic-{commit}" if commit % 2 else "main", pr=commit % 2 * commit or None
    )
    hardware = ("a100", "h100")[slot % 2]
    check = LossCheck(
        case=f"case {slot}",
        hardware=hardware,
        verdict="drift" if chance.random() < 0.03 else "within_tolerance",
        compared=1_000,
        max_abs_diff=chance.random() / 1e5,
        stream="console",
    )
    return replace(
        job,
        job=replace(job.job, run=run, hardware=hardware, url=f"https://ci.example/{job.job_key}"),
        queued_at=job.started_at - chance.random() * 300,
        findings=tuple(replace(one, id=one.signature[-6:], rule="junit.failed") for one in job.findings),
        loss_checks=() if slot % 5 else (check,),
        kpis=tuple(made.kpi(f"kpi {n}", chance.random(), f"{slot}-{n}") for n in range(5)),
        analysis=f"rules-{commit // 200}",
    )


def _aftermath(job: Verdict, chance: random.Random) -> Iterator[Event]:
    """Every failure gets a comment, a vote and an outcome. One in ten gets the rarer things too."""
    number, at = int(job.job_key.split("-")[-1]), job.started_at
    yield from made.comment(job, number, votes={"reviewer-a": chance.random() < 0.8})
    yield made.outcome(job, right=chance.random() < 0.9)
    if chance.random() < 0.1:
        yield made.correction(job, number, "reviewer-b", "network")
        acts = [("ack", at + 600), ("resolve", at + chance.random() * 200_000)]
        yield made.incident(f"i{number}", at, acts[: chance.choice((1, 2, 2, 2))])
        yield made.page_try(f"i{number}", at, chance.choice(("delivered", "refused")))
        yield from (made.baseline(f"case {slot}", number, at) for slot in range(0, SLOTS, 5))
        yield made.kpi_change(f"k{number}", at, name="kpi 0")


def fill(store: Store) -> None:
    store.query("SYSTEM STOP MERGES")
    events = history()
    while batch := list(islice(events, 10_000)):
        write(store, *batch)
    tables = (
        "SELECT DISTINCT table FROM system.parts WHERE database = currentDatabase() AND table LIKE '%_rows'"
    )
    for (table,) in store.query(tables):
        columns = store.query(f"DESCRIBE TABLE {table}")
        moved = (f"{new} AS {name}" for name, kind, *_ in columns if (new := _in_copy(table, name, kind)))
        store.query(f"""
            INSERT INTO {table} SELECT * EXCEPT copy REPLACE ({", ".join(moved)})
            FROM (SELECT *, arrayJoin(range(1, {COPIES + 1})) AS copy FROM {table} FINAL)
            SETTINGS optimize_on_insert = 1, max_block_size = 1000""")
    # Copies leave nothing new and nothing over, and an empty panel would be too easy.
    write(store, *ran(10**6, retried=["a new test"], name="job 0"))
    for commit in range(2 * 10**6, 2 * 10**6 + 3):
        *_, job = ran(commit, retried=["an old test"], name="job 0")
        write(store, replace(_measured(job, random.Random(3)), started_at=START.timestamp() + 60))


def _in_copy(table: str, column: str, kind: str) -> str:
    """What a column becomes in the copy, if it changes."""
    if column in ("run_id", "sha", "id", "incident"):
        return f"concat('-', toString(copy), '-', {column})"  # it sorts before those that were written
    if column == "pr" or (table, column) == ("baseline_change_rows", "version"):
        return f"{column} + copy * {2 * WRITTEN}"
    if column.endswith("at") and "DateTime64" in kind and "Array" not in kind:
        return f"{column} - toIntervalSecond(copy * {SPAN})"
    return ""


def queries(store: Store) -> Iterator[tuple[str, Callable[[], Sized]]]:
    for board in DASHBOARDS:
        chosen: dict[str, list[str]] = {}
        for variable in board.variables:
            if not variable.multiple:
                chosen[variable.name] = [store.query(expand(variable.sql, START, END, chosen))[0][0]]
        others = {
            f"({one.name})": one.sql
            for one in (*board.variables, *(panel.annotation for panel in board.panels if panel.annotation))
        }
        for name, sql in (others | {panel.title: panel.sql for panel in board.panels}).items():
            yield f"{board.title}: {name}", partial(store.query, expand(sql, START, END, chosen))
    yield "firstfault flaky", partial(worst_flakes, store, REPO, "test")


def measure(store: Store) -> None:
    ((total, results),) = store.query("SELECT (SELECT count() FROM jobs), (SELECT count() FROM test_results)")
    print(f"{total:,} jobs and {results:,} test results; the best of {TRIES} tries")
    seconds = {}
    for name, ask in queries(store):
        rows = len(ask())
        assert rows, f"{name} has nothing to show, so its time would say nothing"
        seconds[name], cpu = map(min, zip(*(timed(ask) for _ in range(TRIES)), strict=True))
        print(f"  {name:<48}{seconds[name]:6.2f} s{cpu:6.2f} CPU s{rows:6} rows")
    slowest = max(seconds, key=seconds.__getitem__)
    print(f"The slowest of {len(seconds)} is {slowest}, at {seconds[slowest]:.2f} s")
    print(f"Over {TARGET:g} s: {', '.join(name for name in seconds if seconds[name] > TARGET) or 'none'}")


def main() -> None:
    with scratch_store() as store:
        fill(store)
        measure(store)


if __name__ == "__main__":
    main()
