import math
import random
import re
import time
from itertools import pairwise
from pathlib import Path

import pytest
from msgspec.structs import replace

from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Repo, Run, Step
from firstfault.core.losses import LossCheck
from firstfault.sinks.clickhouse.queries import run_verdicts
from tests.support.clickhouse_events import LONG_AGO, REPO, RUN, chunk, finding, verdict, write
from tests.support.stored_lines import log_lines


@pytest.fixture
def unmerged(store):
    """Reads must be right before any merge has removed a duplicate."""
    for table in ("job_rows", "log_line_rows"):
        store.query(f"ALTER TABLE {table} MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0")
    return store


def test_a_verdict_comes_back_whole(store):
    full = verdict(
        origin="import",
        queued_at=LONG_AGO - 5.25,
        steps=(Step("build", "success", 1, LONG_AGO, LONG_AGO + 1, 0), Step("测试")),
        streams=(StreamSummary(id="console", kind="console", lines=9),),
        findings=(finding(rank=2, excerpt=("a", "b")), finding("hang", step="测试")),
        failed_tests=("test_a.py::test_b",),
        loss_checks=(LossCheck(case="sft", hardware="A100", verdict="non_finite", max_abs_diff=math.inf),),
    )
    write(store, full)
    assert run_verdicts(store, Repo("acme/TRAINER", "GitHub.com"), "77") == [full]
    assert run_verdicts(store, Repo(REPO.name, "github.example"), "77") == []
    assert run_verdicts(store, REPO, "7") == []


def test_the_newest_version_of_each_job_wins(unmerged):
    rerun = replace(RUN, attempt=2)
    renamed = verdict("a", 3, rerun, name="unit (3.11)", started_at=LONG_AGO - 90 * 86_400)
    lint = verdict("b", 1, rerun, name="lint")
    for event in (verdict("a", 2, rerun), renamed, lint, verdict("a", 1, rerun), renamed, verdict("c", 9)):
        write(unmerged, event)
    assert unmerged.query("SELECT count() FROM job_rows") == [(6,)]
    assert run_verdicts(unmerged, REPO, "77") == [verdict("c", 9), lint, renamed]


def test_repeated_and_differently_cut_chunks_give_each_line_once(unmerged):
    lines = [b"line %d" % number if number % 7 else b"" for number in range(1, 201)]
    chance = random.Random(1)
    for _ in range(3):
        cuts = [0, *sorted(chance.sample(range(1, 200), 30)), 200]
        chunks = [chunk(b"\n".join(lines[a:b]) + b"\n", a + 1) for a, b in pairwise(cuts)]
        chance.shuffle(chunks)
        write(unmerged, *chunks, chunks[0])
    assert unmerged.query("SELECT count() > 600 FROM log_line_rows") == [(1,)]
    numbered = list(enumerate(lines, 1))
    assert log_lines(unmerged, RUN, "console") == numbered


def test_lines_keep_their_bytes_and_stay_in_their_stream(store):
    lines = [b"\xff\xfe\x00 not UTF-8", b"10%\r20%\r", "显存不足".encode(), b"x" * 500_000]
    others = [replace(RUN, attempt=2), replace(RUN, id="78"), Run(Repo("acme/other"), "77")]
    write(
        store,
        chunk(b"\n".join(lines) + b"\n"),
        chunk(b"", 5),
        chunk(b"\n", 6),
        chunk(b"no newline", 7),
        chunk(b"another stream\n", stream="rank-0"),
        *(chunk(b"another run\n", run=run) for run in others),
    )
    shouted = replace(RUN, repo=Repo("ACME/TRAINER"))
    assert log_lines(store, shouted, "console") == [*enumerate(lines, 1), (6, b""), (7, b"no newline")]


def test_names_from_ci_stay_values(store):
    names = [
        "x' OR '1'='1",
        "a\\",
        "tab\tand\nnewline\r",
        "{run_id:String} %s $a$",
        "\\N",
        "名字",
        "",
        "a\0b",
    ]
    runs = [Run(Repo(f"acme/{name}"), name) for name in names]
    write(store, *(event for run in runs for event in (verdict(run=run), chunk(b"hi\n", 1, run, run.id))))
    for run in runs:
        assert run_verdicts(store, run.repo, run.id) == [verdict(run=run)]
        assert log_lines(store, run, run.id) == [(1, b"hi")]


def test_views_hold_only_current_rows(unmerged):
    first = verdict(version=1, findings=(finding("hang"), finding("network")), steps=(Step("a"), Step("b")))
    step = Step("train", "failure", 4, LONG_AGO + 1, LONG_AGO + 3.5, 137)
    second = verdict(version=2, findings=(finding("gpu_oom", rank=3),), steps=(step,))
    revoked = [verdict("lost", 2, result="success"), verdict("lost", 1, findings=(finding("runner_lost"),))]
    for event in (first, second, first, second, *revoked):
        write(unmerged, event)
    query = unmerged.query
    assert query("SELECT job, result FROM jobs ORDER BY job") == [("lost", "success"), ("unit", "failure")]
    assert query("SELECT repo, position, category, rank FROM findings") == [("acme/trainer", 1, "gpu_oom", 3)]
    took = "dateDiff('millisecond', started_at, finished_at)"
    assert query(f"SELECT step, result, exit_code, {took} FROM steps") == [("train", "failure", 137, 2500)]
    # A filter must not bring back a version that it matches and the newest does not.
    assert query("SELECT count() FROM findings WHERE category = 'hang'") == [(0,)]
    assert query("SELECT job FROM jobs WHERE result = 'failure'") == [("unit",)]
    assert query("SELECT jobs, failed_jobs FROM runs") == [(2, 1)]


def test_a_run_sums_up_its_jobs(store):
    expected = {
        "success skip": "success",
        "success running": "running",
        "running timeout": "failure",
        "success cancellation": "cancellation",
        "success unknown": "unknown",
        "skip skip": "skip",
    }
    events = []
    for results in expected:
        sources = [Run(REPO, results), Run(REPO, results, sha="abc", pr=5)]
        for key, run, result in zip("ab", sources, results.split(), strict=True):
            finished_at = None if result == "running" else LONG_AGO + 60
            events.append(verdict(key, run=run, result=result, finished_at=finished_at))
    write(store, *events)
    assert set(store.query("SELECT run_id, result, sha, pr, finished_at IS NULL FROM runs")) == {
        (results, result, "abc", 5, "running" in results) for results, result in expected.items()
    }


def test_the_manuals_queries_work_for_a_reader(store):
    manual = (Path(__file__).parents[3] / "docs/reference/storage.md").read_text(encoding="utf-8")
    causes, search, _ = re.search(r"```sql(.*?)```", manual, re.DOTALL)[1].split(";")
    recent = verdict(started_at=time.time(), findings=(finding("hang"),))
    write(store, recent, recent, chunk(b"fine\nrank 3: NCCL timeout\n"))
    assert store.query(f"{causes} SETTINGS readonly = 1") == [("hang", "hang", "ValueError: no", 1)]
    assert [row[1:] for row in store.query(f"{search} SETTINGS readonly = 1")] == [("77", "console", 2)]


@pytest.mark.parametrize("clickhouse_settings", ["embedded"], indirect=True)
def test_the_manual_lists_every_view_and_the_columns_that_they_have(store):
    manual = (Path(__file__).parents[3] / "docs/reference/storage.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (`.*?) \|(.*)\|$", manual)
    views = store.query(
        """SELECT name FROM system.tables
        WHERE database = currentDatabase() AND engine = 'View' AND NOT endsWith(name, '_of')"""
    )
    assert {(name,) for names, _ in rows for name in re.findall(r"\w+", names)} == set(views)
    for name, rest in rows:
        columns = set(" ".join(re.findall(r"`(.*?)`", rest)).split())
        period = "(host = '', repo = '', since = '2026-09-01', until = '2026-10-01')"
        view = name.strip("`") + (period if name.startswith("`flake_") else "")
        assert columns <= {column for column, *_ in store.query(f"DESCRIBE (SELECT * FROM {view})")}, name
