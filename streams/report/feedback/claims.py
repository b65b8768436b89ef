"""The processor that records each analysis that a comment shows, so that feedback can be credited to it."""

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bounds import first_that_fit
from firstfault.core.events.feedback import AnalysisChanged, Claim
from firstfault.core.identity import short_hash
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.history.pull_requests import KEEP_PULL_REQUEST
from firstfault.streams.report.comment.editor import CommentShown
from firstfault.streams.report.summary.faults import JobProblem
from firstfault.streams.report.summary.summary import Summary
from firstfault.streams.report.summary.views import JobView

MAX_CLAIMS_BYTES = 400 * 1024


class Recorded(Struct):
    digest: str


class Claims(Processor[Recorded, CommentShown]):
    name = "feedback-claims"
    emits = (AnalysisChanged,)

    def keys(self, message: CommentShown) -> list[str]:
        return [f"{message.repo.key}/{message.pr}"]

    def handle(self, state: Recorded | None, message: CommentShown, context: Context) -> Outcome[Recorded]:
        causes = _causes(message.jobs)
        count = message.jobs.causes + bool(message.jobs.losses)
        if state is None and not causes:
            return Outcome(None)
        recorded = Recorded(short_hash(causes, count, message.model))
        changed = AnalysisChanged(
            at=message.at,
            repo=message.repo,
            pr=message.pr,
            version=message.version,
            causes=count,
            model=message.model,
            claims=tuple(first_that_fit((claim for cause in causes for claim in cause), MAX_CLAIMS_BYTES)),
        )
        return Outcome(recorded, [] if recorded == state else [changed], context.now + KEEP_PULL_REQUEST)


def _causes(summary: Summary) -> list[list[Claim]]:
    """Group the claims as the comment does. Its table of changed losses is one cause."""
    faults, jobs = summary.faults(), summary.shown
    causes = [[_claim(place) for place in (*fault.places, *fault.knock_ons)] for fault in faults]
    causes += [[_about(job, "unknown")] for job in jobs if job.unexplained]
    if moved := next((job for job in jobs if job.losses), None):
        category = "loss_nan" if moved.losses[0].check.verdict == "non_finite" else "loss_diff"
        causes.append([replace(_about(moved, category), rule=LOSS_CHECK_RULE)])
    return causes


def _about(job: JobView, category: str) -> Claim:
    return Claim(category=category, analysis=job.analysis, workflow=job.workflow, job=job.name, url=job.url)


def _claim(place: JobProblem) -> Claim:
    finding = place.problem.finding
    return replace(
        _about(place.job, finding.category),
        finding=finding.id,
        rule=finding.rule,
        blame=finding.blame,
        url=place.problem.url,
        text=finding.text,
        excerpt=finding.excerpt,
    )
