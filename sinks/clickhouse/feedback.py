"""Rows for what comments claimed and how that was judged. The views join them."""

from urllib.parse import unquote

from firstfault.core.events.blame import BlameJudged
from firstfault.core.events.effects import Attempted
from firstfault.core.events.feedback import AnalysisChanged, Claim, CorrectionsRead
from firstfault.core.events.github import Reactions
from firstfault.sinks.clickhouse.columns import milliseconds, nested, repo_columns, run_columns
from firstfault.sinks.clickhouse.store import Rows


def analysis_rows(changed: AnalysisChanged) -> Rows:
    row = {
        **repo_columns(changed.repo),
        "pr": changed.pr,
        "version": changed.version,
        "causes": changed.causes,
        "model": changed.model,
        **nested("claims", changed.claims, Claim.__struct_fields__),
    }
    yield "analysis_rows", row


def comment_edit_rows(attempt: Attempted) -> Rows:
    """A version shows from its delivery on, which a rate limit can put off, or skip altogether."""
    kind, *place = attempt.destination.split("/")
    if kind == "comment" and attempt.outcome == "delivered":
        host, repo, pr = map(unquote, place)
        row = {"host": host, "repo": repo, "pr": int(pr), "version": attempt.version}
        yield "comment_edit_rows", {**row, "at": milliseconds(attempt.at)}


def reaction_rows(reactions: Reactions) -> Rows:
    row = {
        **repo_columns(reactions.repo),
        "pr": reactions.pr,
        "comment_id": reactions.comment_id,
        "revision": _revision(reactions.at, empty=not reactions.thumbs),
        "thumbs.voter": [thumb.user.lower() for thumb in reactions.thumbs],
        "thumbs.vote": [int(thumb.content) for thumb in reactions.thumbs],
        "thumbs.at": [milliseconds(thumb.created_at) for thumb in reactions.thumbs],
    }
    yield "reaction_rows", row


def correction_rows(read: CorrectionsRead) -> Rows:
    row = {
        **repo_columns(read.repo),
        "pr": read.pr,
        "comment_id": read.comment_id,
        "revision": _revision(read.at, empty=not read.corrections),
        "at": milliseconds(read.at),
        "author": read.author.lower(),
        "insider": read.insider,
        **nested("said", read.corrections, ("finding", "category", "blame", "note")),
    }
    yield "correction_rows", row


def outcome_rows(judged: BlameJudged) -> Rows:
    same = ("job_key", "finding", "category", "rule", "signature", "blame", "analysis", "outcome")
    row = {
        **run_columns(judged.job.run),
        **{name: getattr(judged, name) for name in same},
        "at": milliseconds(judged.at),
        "pr": judged.job.run.pr,
        "workflow": judged.job.run.workflow,
        "job": judged.job.name,
        "url": judged.job.url,
        "is_right": judged.right,
    }
    yield "outcome_rows", row


def _revision(at: float, *, empty: bool) -> int:
    """Of two accounts of one moment the withdrawal wins, whichever came last."""
    return 2 * (milliseconds(at) or 0) + empty
