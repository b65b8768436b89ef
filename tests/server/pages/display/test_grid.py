from datetime import UTC, datetime, timedelta

import pytest

from firstfault.server.pages.display.grid import grid_of
from firstfault.sinks.clickhouse.branches import BranchCommit, BranchJob

RESULTS = {".": "success", "-": "cancellation", "/": "skip", "*": "running", "?": "failure"}


def at(hours):
    return datetime(2026, 9, 1, tzinfo=UTC) + timedelta(hours=hours)


def job(sign, commit=0, name="unit", run="1", attempt=1, started=0):
    """A letter is a failure with that signature."""
    signature = sign if sign.isalpha() else ""
    result = RESULTS.get(sign, "failure")
    return BranchJob(str(commit), "CI", name, run, attempt, sign, at(started), result, signature, "", "")


def grid(**rows):
    """Each job's results, from the oldest commit, which is named 0."""
    jobs = [job(sign, n, name) for name, signs in rows.items() for n, sign in enumerate(signs) if sign != " "]
    return grid_of([BranchCommit(str(n), at(n)) for n in reversed(range(max(map(len, rows.values()))))], jobs)


@pytest.mark.parametrize(
    ("rows", "began", "last_pass", "failing"),
    [
        ({"unit": "..xx"}, "2", "1", 1),
        ({"unit": "x.xx"}, "2", "1", 1),
        ({"unit": ".x-x*"}, "1", "0", 1),
        ({"unit": ".xyx"}, "1", "0", 1),
        ({"unit": ".yxx"}, "2", "0", 1),
        ({"unit": "xxxx"}, "0", None, 1),
        ({"unit": ".xx."}, "1", "0", 0),
        ({"unit": ".xxxx", "gpu": "....x"}, "1", "0", 2),
        ({"unit": "..xxx", "nightly": ".   x"}, "2", "1", 2),
        ({"unit": "....x", "gpu": ".x..."}, "4", "3", 1),
    ],
)
def test_a_cause_begins_where_its_latest_stretch_does(rows, began, last_pass, failing):
    cause = grid(**rows).causes["x"]
    assert (cause.began.name, cause.last_pass and cause.last_pass.name) == (began, last_pass)
    assert len(cause.failing) == failing


def test_what_still_fails_comes_first_and_no_two_causes_share_a_label():
    causes = grid(unit="aaaa.z", **{f"job-{n}": chr(0x3B1 + n) + "." for n in range(30)}).causes
    assert [(key, cause.label, cause.colour) for key, cause in causes.items()][:2] == [
        ("z", "A", 0),
        ("a", "B", 1),
    ]
    assert len({cause.label for cause in causes.values()}) == 32


def test_only_a_pass_counts_as_passing():
    found = grid(passes=".*", never_ended="-*", unexplained=".?", skipped_since="x/")
    assert (found.passing, found.failing) == (1, 2)


@pytest.mark.parametrize(
    ("jobs", "cause", "was_rerun"),
    [
        ([job("x"), job(".", attempt=2)], "", True),
        ([job("x"), job(".")], "x", False),
        ([job("x"), job("y"), job(".", attempt=2)], "x", False),
        ([job("x"), job("y"), job(".", attempt=2), job(".", attempt=3)], "", True),
        ([job("x"), job("-", attempt=2)], "x", False),
        ([job("x"), job("/", run="2", started=1)], "x", False),
        ([job("."), job("x", run="2", started=1)], "x", False),
        ([job(".", attempt=2), job("*", attempt=2), job("x")], "x", False),
    ],
)
def test_a_failure_stands_until_every_leg_of_a_later_try_has_passed(jobs, cause, was_rerun):
    (cell,) = grid_of([BranchCommit("0", at(0))], jobs).cells.values()
    assert (cell.cause, bool(cell.earlier_failure)) == (cause, was_rerun)


def test_losses_that_moved_are_one_cause_though_their_jobs_passed():
    jobs = [job(".", name=case)._replace(signature=case, category="loss_diff") for case in ("sft", "dpo")]
    found = grid_of([BranchCommit("0", at(0))], jobs)
    assert (len(found.causes), found.failing, found.passing) == (1, 2, 0)
