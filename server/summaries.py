"""The summary of a stored run, as the page and the API both give it."""

from collections.abc import Sequence
from dataclasses import replace

from firstfault.core.events.verdicts import Verdict
from firstfault.sinks.clickhouse.diffs import hunks_tested
from firstfault.sinks.clickhouse.store import Store
from firstfault.streams.report.change.places import changed_place
from firstfault.streams.report.comment.change import AROUND
from firstfault.streams.report.summary.run import ChangedLines, RunSummary, summary_of
from firstfault.streams.report.summary.summary import MAX_ROWS


def stored_summary(store: Store, jobs: Sequence[Verdict]) -> RunSummary:
    summary = summary_of(jobs)
    faults = summary.totals.faults()[:MAX_ROWS]
    hunks = hunks_tested(store, summary.run) if faults else ()
    changed = {
        fault.finding.id: ChangedLines(p.hunk.path, p.line, p.certain, p.rows(AROUND))
        for fault in faults
        if hunks and (p := changed_place(fault.finding, hunks))
    }
    return replace(summary, changed=changed)
