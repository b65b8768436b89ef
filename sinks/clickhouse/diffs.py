"""Pull requests' diffs, kept so that a run's page can show the changed lines that its comment did."""

from typing import cast

from firstfault.core.diffs import Hunk
from firstfault.core.events import codec
from firstfault.core.events.pull_requests import PullRequestDiff
from firstfault.core.identity import Run
from firstfault.sinks.clickhouse.columns import OF_REPO, milliseconds, repo_columns
from firstfault.sinks.clickhouse.store import Rows, Store

_DIFF = f"SELECT diff FROM diff_rows FINAL WHERE {OF_REPO} AND pr = {{pr:Int64}} AND head = {{head:String}}"


def diff_rows(diff: PullRequestDiff) -> Rows:
    place = {**repo_columns(diff.repo), "pr": diff.pr, "head": diff.head}
    yield "diff_rows", {**place, "at": milliseconds(diff.at), "diff": codec.encode(diff)}


def hunks_tested(store: Store, run: Run) -> tuple[Hunk, ...]:
    where = {**repo_columns(run.repo), "pr": run.pr, "head": run.sha.lower()}
    rows = store.query(_DIFF, where, binary=["diff"]) if run.pr is not None else []
    return cast(PullRequestDiff, codec.decode(rows[0][0])).hunks if rows else ()
