"""What a language model is told of a pull request."""

from collections.abc import Sequence

from msgspec.structs import replace

from firstfault.core.diffs import Hunk
from firstfault.core.events.pull_requests import PullRequestDiff
from firstfault.core.findings import EXCUSES, Finding
from firstfault.core.identity import short_hash
from firstfault.core.losses import MOVED
from firstfault.streams.report.blame.paths import could_not_matter
from firstfault.streams.report.change.places import changed_place
from firstfault.streams.report.summary.summary import Summary
from firstfault.streams.report.summary.views import LossView

MAX_FAILURES = 3
MAX_ROWS = 80  # of one hunk

OpenFailure = Finding | LossView


def open_failures(jobs: Summary) -> dict[str, OpenFailure]:
    """Those that may be the change's, the leading one first. Each key outlasts a rerun."""
    faults = (fault for fault in jobs.faults() if any(p.job.result != "running" for p in fault.places))
    findings = {
        fault.finding.signature: fault.finding for fault in faults if fault.finding.blame not in EXCUSES
    }
    losses = (loss for job in jobs.shown for loss in job.losses if loss.cause in ("this_change", "unknown"))
    checks = {
        short_hash(loss.check.case, loss.check.hardware, loss.check.verdict): loss
        for loss in sorted(losses, key=lambda loss: -loss.check.max_rel_diff)
        if loss.check.final and loss.check.verdict in MOVED
    }
    return {**findings, **checks}


def material(
    failures: Sequence[OpenFailure], diff: PullRequestDiff, room: int
) -> tuple[str, tuple[Hunk, ...]]:
    """Return an account of the failures, and the hunks that bear most on them, in `room` characters."""
    text = "\n\n".join(_account(failure)[: room // 2 // len(failures) - 2] for failure in failures)
    findings = (failure for failure in failures if isinstance(failure, Finding))
    lines = {place.hunk: place.line for f in findings if (place := changed_place(f, diff.hunks))}

    def remoteness(hunk: Hunk) -> tuple[bool, bool, bool]:
        return hunk not in lines, hunk.path.rpartition("/")[2] not in text, could_not_matter([hunk.path])

    chosen, room = [], room - len(text)
    for hunk in sorted(diff.hunks, key=remoteness):
        if part := _part(hunk, lines.get(hunk, hunk.start), room):
            chosen.append(part)
            room -= len(str(part)) + 2
    return text, tuple(chosen)


def _account(failure: OpenFailure) -> str:
    if isinstance(failure, Finding):
        # The cause comes first, since the end is what a small budget cuts off.
        return "\n".join([f"Step {failure.step or '?'}: {failure.cause.en}", failure.text, *failure.excerpt])
    check = failure.check
    return (
        f"The training loss of {check.case} on {check.hardware} no longer equals its baseline "
        f"({check.verdict}): {check.mismatched} of {check.compared} steps differ, from step "
        f"{check.first_mismatch} on, by {check.max_abs_diff:.3g} at most."
    )


def _part(hunk: Hunk, line: int, room: int) -> Hunk | None:
    """Return as much around `line` as fits, if that is enough to make sense of."""
    rows = hunk.rows()
    at = next((at for at, row in enumerate(rows) if row.number == line), 0)
    for count in (MAX_ROWS, MAX_ROWS // 4, MAX_ROWS // 16) if room > 0 else ():
        first = max(0, at - count // 2)
        start = hunk.start + sum(row.mark != "-" for row in rows[:first])
        text = "\n".join(row.mark + row.code for row in rows[first : first + count])
        part = replace(hunk, start=start, text=text, heading="")
        if len(str(part)) + 2 <= room:
            return part
    return None
