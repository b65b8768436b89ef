"""Every query of the dashboards, over 100,000 jobs and 10 million test results in one repository."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from benchmarks.flaky import JOBS, filled, large_history
from benchmarks.store import timed
from firstfault.core.events.base import Event
from firstfault.core.events.verdicts import Verdict
from firstfault.core.losses import LossCheck
from firstfault.dashboards.boards import DASHBOARDS
from firstfault.dashboards.macros import expand
from firstfault.sinks.clickhouse.store import Store
from tests.support import dashboard_events as made
from tests.support.clickhouse_events import LONG_AGO

TARGET = 1.0  # seconds
TRIES = 3
START, END = (datetime.fromtimestamp(LONG_AGO + 60 * minutes, UTC) for minutes in (0, JOBS + 2))


def history() -> Iterator[Event]:
    """The flake benchmark's jobs, each also in an earlier version, with what the other boards read."""
    chance = random.Random(2)
    for event in large_history():
        if not isinstance(event, Verdict):
            yield event
            continue
        job = _measured(event, chance)
        yield replace(job, version=0, result="running", settled=False, findings=(), loss_checks=(), kpis=())
        yield job
        if job.loss_checks and chance.random() < 0.05:
            yield made.curve(job, [chance.random() for _ in range(1_000)], [0.5] * 1_000)
        if job.findings:
            yield from _aftermath(job, chance)
    yield made.curve(job, [chance.random() for _ in range(5_000)], [0.5] * 5_000)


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
        yield made.baseline("case 0", number, at)
        yield made.kpi_change(f"k{number}", at, name="kpi 0")


def measure(store: Store) -> None:
    ((jobs, results),) = store.query("SELECT (SELECT count() FROM jobs), (SELECT count() FROM test_results)")
    print(f"{jobs:,} jobs and {results:,} test results; the best of {TRIES} tries")
    slow = []
    for board in DASHBOARDS:
        print(board.title)
        chosen: dict[str, list[str]] = {}
        for variable in board.variables:
            if not variable.multiple:
                chosen[variable.name] = [store.query(expand(variable.sql, START, END, chosen))[0][0]]
        queries = {f"({one.name})": one.sql for one in (*board.variables, *board.annotations)}
        for name, sql in (queries | {panel.title: panel.sql for panel in board.panels}).items():
            ask = partial(store.query, expand(sql, START, END, chosen))
            wall, cpu = map(min, zip(*(timed(ask) for _ in range(TRIES)), strict=True))
            print(f"  {name:<36}{wall:6.2f} s{cpu:6.2f} CPU s{len(ask()):6} rows")
            slow += [name] * (wall > TARGET)
    print(f"Over {TARGET:g} s: {', '.join(slow) or 'none'}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, closing(filled(folder, "firstfault", history())) as store:
        measure(store)


if __name__ == "__main__":
    main()
