"""The sinks that fill the store. To store another event, add its migration and list its mapper here."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from firstfault.core.events.baselines import BaselineChanged
from firstfault.core.events.blame import BlameJudged
from firstfault.core.events.effects import Attempted
from firstfault.core.events.feedback import AnalysisChanged, CorrectionsRead, FindingMarked
from firstfault.core.events.github import Reactions
from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.events.jobs import LogChunk
from firstfault.core.events.kpis import KpiChanged, KpiSilent
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.pages import PageAttempted
from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestDiff
from firstfault.core.events.test_results import JUnitResults
from firstfault.core.events.verdicts import Verdict
from firstfault.core.messages import Event
from firstfault.core.processing import Sink
from firstfault.sinks.clickhouse import feedback, incidents, measurements
from firstfault.sinks.clickhouse.diffs import diff_rows
from firstfault.sinks.clickhouse.marks import mark_rows
from firstfault.sinks.clickhouse.pull_requests import pull_request_rows
from firstfault.sinks.clickhouse.rows import chunk_rows, junit_rows, verdict_rows
from firstfault.sinks.clickhouse.store import Row, Rows, Store

MAPPERS: Mapping[type[Event], Callable[[Any], Rows]] = {
    LogChunk: chunk_rows,
    Verdict: verdict_rows,
    JUnitResults: junit_rows,
    PullRequestChanged: pull_request_rows,
    LossPoints: measurements.loss_point_rows,
    BaselineChanged: measurements.baseline_rows,
    KpiChanged: measurements.kpi_change_rows,
    KpiSilent: measurements.kpi_silence_rows,
    AnalysisChanged: feedback.analysis_rows,
    Attempted: feedback.comment_edit_rows,
    Reactions: feedback.reaction_rows,
    CorrectionsRead: feedback.correction_rows,
    FindingMarked: mark_rows,
    PullRequestDiff: diff_rows,
    BlameJudged: feedback.outcome_rows,
    IncidentChanged: incidents.incident_rows,
    PageAttempted: incidents.page_attempt_rows,
}


def store_sinks(store: Store) -> list[Sink]:
    topics = dict.fromkeys(kind.topic for kind in MAPPERS)
    return [Sink("store", topic, partial(_write, store)) for topic in topics]


def _write(store: Store, events: Sequence[Event]) -> None:
    """Insert once per table. Every table replaces rows by key, so a batch may be repeated."""
    tables: defaultdict[str, list[Row]] = defaultdict(list)
    for event in events:
        if mapper := MAPPERS.get(type(event)):
            for table, row in mapper(event):
                tables[table].append(row)
    for table, rows in tables.items():
        store.insert(table, rows)
