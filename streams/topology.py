"""The map of the pipeline: every stage, its processors, and their order. All hosts run these same stages.

    producers -> jobs -> diagnose -> results -> report    -> effects -> notify -> dispatcher
                                             -> incidents ->

The store is a sink on all three topics. A processor may hand unstored messages only to those after it.
`tests/streams/test_topology.py` checks that against what each declares that it takes and emits.
Each stage imports its own processors, so that `analyze` or a worker loads only those that it runs.
"""

from collections.abc import Callable
from typing import Any

from firstfault.core.messages import Message, Topic
from firstfault.core.processing import Processor, Stage
from firstfault.core.roles import Role
from firstfault.core.settings.bisect import bisect_by_repo
from firstfault.core.settings.gate import gates_by_repo, with_expected_cases
from firstfault.core.settings.root import Settings
from firstfault.streams.diagnose.rules.ruleset import RuleSet


def diagnose_stage(settings: Settings, rules: Callable[[], RuleSet], *, with_sets: bool = True) -> Stage:
    """One job: from lines to a verdict. Its set of failures is needed only to compare it with other runs."""
    from firstfault.streams.diagnose.jobs.gathering import Gathering
    from firstfault.streams.diagnose.jobs.job_matching import JobMatching
    from firstfault.streams.diagnose.jobs.junit import JUnitReports
    from firstfault.streams.diagnose.jobs.kpis import KpiMeter
    from firstfault.streams.diagnose.jobs.processor import Jobs
    from firstfault.streams.diagnose.jobs.streams import Streams

    precision = with_expected_cases(settings.precision, settings.gates)
    return Stage(
        Role.DIAGNOSE,
        Topic.JOBS,
        (
            Gathering(rules, settings.diagnosis, precision),
            Streams(rules, settings.diagnosis, precision, with_sets),
            JUnitReports(rules),
            JobMatching(),
            Jobs(settings.diagnosis, KpiMeter(settings.kpis, precision)),
        ),
    )


def report_stage(settings: Settings) -> Stage:
    """One pull request: from verdicts and reviews to blame, the gate's status and the comment."""
    from firstfault.streams.report.baselines.assembly import Assembly
    from firstfault.streams.report.baselines.receipts import Receipts
    from firstfault.streams.report.baselines.recordings import Recordings
    from firstfault.streams.report.baselines.segments import Segments
    from firstfault.streams.report.baselines.versions import Baselines
    from firstfault.streams.report.change.asking import ModelBudgets
    from firstfault.streams.report.commands.corrections import Corrections
    from firstfault.streams.report.comment.editor import Editor
    from firstfault.streams.report.comment.loss_attribution import BranchLosses
    from firstfault.streams.report.comment.pull_requests import PullRequests
    from firstfault.streams.report.comment.shards import JobIndexes, Shards
    from firstfault.streams.report.feedback.claims import Claims
    from firstfault.streams.report.gate.gates import Gates
    from firstfault.streams.report.gate.queues import Queues
    from firstfault.streams.report.gate.results import expected_cases
    from firstfault.streams.report.gate.review_requests import ReviewRequests
    from firstfault.streams.report.gate.trusted_results import TrustedResults
    from firstfault.streams.report.gate.watch import BaselineWatch
    from firstfault.streams.report.kpis.samples import KpiSamples
    from firstfault.streams.report.kpis.series import KpiWatches
    from firstfault.streams.report.passed_versions import PassedVersions
    from firstfault.streams.report.passing_profiles import PassingProfiles
    from firstfault.streams.report.quarantine.automatic import Admissions
    from firstfault.streams.report.quarantine.covers import Covers
    from firstfault.streams.report.quarantine.entries import Entries
    from firstfault.streams.report.quarantine.known_errors import KnownErrorLists
    from firstfault.streams.report.stops import DivergedTrainings

    precision, gates = settings.precision, gates_by_repo(settings.gates)
    expected = {repo: expected_cases(gate) for repo, gate in gates.items()}
    return Stage(
        Role.REPORT,
        Topic.RESULTS,
        (
            # What a branch's own runs teach
            PassingProfiles(),
            PassedVersions(settings),
            BranchLosses(),
            KpiSamples(settings.kpis, precision),
            KpiWatches(),
            *blame_processors(settings),
            # Quarantine
            KnownErrorLists(),
            Admissions(settings),
            Entries(),
            Covers(settings),
            # What `run --stop-on` asks
            DivergedTrainings(),
            # Baselines: a pull request's losses wait for its merge
            Recordings(gates, precision),
            Segments(),
            Assembly(),
            Baselines(),
            Receipts(),
            # The precision gate
            BaselineWatch(gates),
            TrustedResults(expected, precision),
            Gates(gates, expected, precision, connected=settings.github is not None),
            Queues(gates, precision),
            ReviewRequests(),
            # The comment, and what people say of it
            PullRequests(settings),
            JobIndexes(),
            Shards(),
            Editor(settings),
            ModelBudgets(settings.model, settings.report.languages),
            Claims(),
            Corrections(),
        ),
    )


def blame_processors(settings: Settings) -> tuple[Processor[Any, Any], ...]:
    """News can enter at the pull request, the job or the failure, and revises each verdict it bears on."""
    from firstfault.streams.report.blame.changes import Changes, FailureShards
    from firstfault.streams.report.blame.failure_history import FailureHistories
    from firstfault.streams.report.blame.job_history import JobHistories
    from firstfault.streams.report.blame.reruns import EndedRuns, Reruns
    from firstfault.streams.report.blame.verdicts import BlamedVerdicts

    return (
        Changes(settings.precision),
        FailureShards(),
        JobHistories(settings.precision),
        FailureHistories(settings.blame.known_flakes),
        BlamedVerdicts(),
        EndedRuns(settings.blame.rerun),
        Reruns(settings.blame.rerun),
    )


def incident_stage(settings: Settings) -> Stage:
    """One cause of trouble: from symptoms to pages."""
    from firstfault.streams.incidents.bisection.processor import Bisections
    from firstfault.streams.incidents.causes import Causes
    from firstfault.streams.incidents.escalation import Directory, Escalations
    from firstfault.streams.incidents.grouping import Groupings
    from firstfault.streams.incidents.job_history import AttemptHistories
    from firstfault.streams.incidents.job_symptoms import JobSymptoms
    from firstfault.streams.incidents.kpi_symptoms import KpiSymptoms
    from firstfault.streams.incidents.lifecycle import Lifecycles
    from firstfault.streams.incidents.quarantine_digest import QuarantineDigests
    from firstfault.streams.incidents.runners import RunnerHistories
    from firstfault.streams.incidents.signatures import SignatureHistories
    from firstfault.streams.incidents.wording import PageWriter

    own, directory = settings.incidents, Directory(settings)
    return Stage(
        Role.INCIDENTS,
        Topic.RESULTS,
        (
            # Symptoms: each history adds what it knows
            JobSymptoms(own, settings.precision),
            KpiSymptoms(),
            AttemptHistories(own.passes_to_resolve),
            SignatureHistories(),
            RunnerHistories(own.confirm_within),
            # Incidents
            Causes(),
            Lifecycles(own, settings.report.languages[0]),
            Bisections(bisect_by_repo(settings.bisect)),
            Groupings(own, directory, PageWriter(settings)),
            QuarantineDigests(settings, directory),
            Escalations(directory),
        ),
    )


def notify_stage(settings: Settings, dispatch: Callable[[Message], None] | None) -> Stage:
    """One destination: from what should be true there to attempts at making it so."""
    from firstfault.streams.notify.outbox import Outbox
    from firstfault.streams.notify.page_tracker import PageTracker

    return Stage(Role.NOTIFY, Topic.EFFECTS, (Outbox(), PageTracker(settings.channels)), dispatch)
