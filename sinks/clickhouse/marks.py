"""What people say of findings on a run's page."""

from typing import NamedTuple

from msgspec.structs import asdict

from firstfault.core.events.feedback import FindingMarked, Mark
from firstfault.core.identity import Repo
from firstfault.sinks.clickhouse.columns import OF_RUN, milliseconds, repo_columns, run_columns
from firstfault.sinks.clickhouse.store import Rows, Store

_MARKS = f"""
SELECT finding, author, mark, right_category, right_blame, note, toUnixTimestamp64Milli(at) / 1000
FROM mark_rows FINAL WHERE {OF_RUN} ORDER BY at, author
"""


class StoredMark(NamedTuple):
    finding: str
    author: str
    mark: Mark
    category: str
    blame: str
    note: str
    at: float


def mark_rows(marked: FindingMarked) -> Rows:
    row = {
        **run_columns(marked.run),
        **asdict(marked.claim),
        "pr": marked.run.pr,
        "author": marked.author.lower(),
        "at": milliseconds(marked.at),
        "mark": marked.mark,
        "right_category": marked.correction.category,
        "right_blame": marked.correction.blame,
        "note": marked.correction.note,
    }
    yield "mark_rows", row


def run_marks(store: Store, repo: Repo, run_id: str) -> list[StoredMark]:
    """Return each person's last word on each finding, oldest first. Withdrawals are among them."""
    return [StoredMark(*row) for row in store.query(_MARKS, {**repo_columns(repo), "run_id": run_id})]
