"""The processor that turns verdicts into symptoms, and knows who wrote each pull request."""

from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.branches import watched_branch
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding, Words
from firstfault.core.global_tables import GlobalTables, TableUpdate
from firstfault.core.identity import short_hash
from firstfault.core.losses import MOVED
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.incidents import IncidentSettings
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.text.decoding import shorten
from firstfault.core.times import DAY
from firstfault.streams.diagnose.rules.ruleset import BROKEN_GPU_RULE
from firstfault.streams.history.failures import faults_of, key_of_test
from firstfault.streams.history.job_results import bare_result_of
from firstfault.streams.history.merges import is_known_author, merge_removals, merges_of
from firstfault.streams.history.pull_requests import KEEP_PULL_REQUEST
from firstfault.streams.incidents.symptoms import AUTHORS_OWN, MEASUREMENTS, JobAttempt, Ran, Symptom
from firstfault.streams.report.blame.paths import files_in, named_in, tested_by

MAX_SYMPTOMS = 4  # of one job
MAX_TESTS = 6
TESTED_WITHIN = 600.0  # a run that is queued this soon after a merge is taken to be for it
STALE = DAY  # news of a job that ended this long ago is history, whatever its origin


class Author(Struct):
    name: str
    merged: bool = False  # only in a state from 0.1.0, whose row in the table of merges is ours to remove


@dataclass(frozen=True)
class JobSymptoms(Processor[Author, Verdict | PullRequestChanged]):
    settings: IncidentSettings
    precision: PrecisionSettings
    name = "incident-intake"
    emits = (Ran, TableUpdate)

    def keys(self, message: Verdict | PullRequestChanged) -> list[str]:
        return [f"{message.repo.key}/{message.job.run.pr if isinstance(message, Verdict) else message.pr}"]

    def handle(
        self, state: Author | None, message: Verdict | PullRequestChanged, context: Context
    ) -> Outcome[Author]:
        deadline = context.now + KEEP_PULL_REQUEST
        if isinstance(message, Verdict):
            return Outcome(state, [self._ran(message, state.name if state else "", context)], deadline)
        return Outcome(state or Author(message.author.lower()[:100]), deadline=deadline)

    def on_deadline(self, state: Author, tick: Tick, context: Context) -> Outcome[Author]:
        return Outcome(None, merge_removals(context.key, context) if state.merged else [])

    def _ran(self, verdict: Verdict, author: str, context: Context) -> Ran:
        job = bare_result_of(verdict, self.precision, context.tables)
        branch = watched_branch(verdict.job.run, self.settings.branches, self.precision, context.tables)[:100]
        scheduled = bool(branch) and verdict.job.run.trigger == "schedule"
        trusted = self.settings.trust_runners or job.source == "ci"
        faults = _faults(verdict, bool(branch))
        tests = tuple(sorted(map(key_of_test, verdict.failed_tests))[:MAX_TESTS]) if faults else ()
        run = JobAttempt(
            job_id=job.id,
            version=job.version,
            history_key=job.history_key,
            at=verdict.queued_at or verdict.started_at,
            sha=job.sha[:64],
            branch=branch,
            runner=job.runner,
            passed=job.passed and trusted and not faults,
            rerun=job.attempt > 1,
            run=job.run,
            attempt=job.attempt,
            pr=job.pr,
            failures=(*(finding.signature for finding in faults), *tests),
        )
        known_author = bool(branch) or not faults or is_known_author(author, verdict.repo, context.tables)
        symptoms = (
            Symptom(
                key=short_hash(job.id, finding.signature, length=12),
                source="job",
                history_key=job.history_key,
                category=finding.sure_category[:100],
                signature=finding.signature,
                at=run.at,
                live=job.live and context.now - job.ended_at < STALE,
                trusted=trusted,
                job=verdict.job.name[:100],
                workflow=verdict.job.run.workflow[:100],
                branch=branch,
                scheduled=scheduled,
                sha=run.sha,
                pr=job.pr,
                author=author,
                known_author=known_author,
                runner=job.runner,
                url=job.url,
                says=Words(shorten(finding.cause.en, 200), shorten(finding.cause.zh, 200)),
                evidence=tuple(shorten(line, 200) for line in _quoted(finding)),
                version_changes=shorten(str(verdict.version_changes or ""), 600),
                job_id=job.id,
                tests=tests,
                generic=finding.generic,
                # Blame calls a flake transient too. Here it means a fault of the network or the machine.
                transient=finding.transient and finding.sure_category != "test_failure",
                broken_gpu=finding.rule == BROKEN_GPU_RULE,
                # It is the base branch's even where something else in the job keeps it from being excused.
                blame="broken_on_base"
                if any(e.kind == "base_fails" for e in finding.evidence)
                else finding.blame,
                touched=any(evidence.kind == "changed_file" for evidence in finding.evidence),
                far_from_merge=bool(branch)
                and not scheduled
                and _is_far_from_merge(verdict, finding, context.tables),
            )
            for finding in faults
        )
        return Ran(repo=verdict.repo, origin=verdict.origin, run=run, symptoms=tuple(symptoms))


def _faults(verdict: Verdict, watched: bool) -> list[Finding]:
    """Root causes only, so that knock-ons open nothing. Losses can drift in a job that passes."""
    faults = faults_of(verdict) if verdict.result not in ("success", "skip") else []
    if verdict.result == "cancellation":
        faults = [finding for finding in faults if finding.sure_category in ("hang", "timeout")]
    if not watched:
        faults = [finding for finding in faults if finding.sure_category not in AUTHORS_OWN | MEASUREMENTS]
    elif moved := {c.step for c in verdict.loss_checks if c.verdict in MOVED}:
        faults += [
            f for f in verdict.findings if f.sure_category in ("loss_diff", "loss_nan") and f.step in moved
        ]
    return list({finding.signature: finding for finding in faults}.values())[:MAX_SYMPTOMS]


def _is_far_from_merge(verdict: Verdict, finding: Finding, tables: GlobalTables) -> bool:
    """Whether the job tests a merge that changes no file which the failure names, or is named after."""
    at = verdict.queued_at or verdict.started_at
    tested = [merge.paths for merge in merges_of(verdict.repo, tables) if 0 <= at - merge.at <= TESTED_WITHIN]
    if not tested or not all(tested):
        return False
    paths = [path for paths in tested for path in paths]
    named = named_in(files_in([finding.text, *finding.excerpt]), paths)
    return not named and not tested_by(verdict.failed_tests, paths)


def _quoted(finding: Finding) -> tuple[str, ...]:
    end = finding.excerpt.index(finding.text) if finding.text in finding.excerpt else 0
    return (*finding.excerpt[max(end - 3, 0) : end], finding.text)
