"""A pull request's state: one `PullRequestChanged` that sums up all so far, whatever their order."""

from msgspec.structs import replace

from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.times import DAY

KEEP_PULL_REQUEST = 45 * DAY  # after its last event; GitHub allows a rerun for 30 days


def next_state(known: PullRequestChanged | None, event: PullRequestChanged) -> PullRequestChanged:
    """The newer holds, and takes the other's paths if it lists none for the same diff."""
    older, newer = sorted((known or event, event), key=lambda change: change.precedence)
    if newer.paths is None and (older.head, older.base) == (newer.head, newer.base):
        newer = replace(newer, paths=older.paths)
    return replace(newer, at=older.at) if older.state == "merged" else newer  # an edit is no second merge


def merge_time(change: PullRequestChanged | None) -> float | None:
    return change.at if change and change.state == "merged" else None
