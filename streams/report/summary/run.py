"""The summary of one run, for those who hold all of its verdicts: the page, the API and `analyze`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from msgspec.structs import replace

from firstfault.core.diffs import Row
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding, Language, Role
from firstfault.core.identity import Run
from firstfault.core.losses import PASSING, LossCheck
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.report.summary.attempts import Leg, not_replaced
from firstfault.streams.report.summary.headlines import (
    Headline,
    Standing,
    calm_headline,
    failure_headline,
    loss_headline,
)
from firstfault.streams.report.summary.losses import severity
from firstfault.streams.report.summary.summary import Summary, summarise
from firstfault.streams.report.summary.versions import VersionNote, version_notes
from firstfault.streams.report.summary.views import view_of, without_guesses


class ChangedLines(NamedTuple):
    """Where in the pull request's diff a finding falls."""

    file: str
    line: int
    certain: bool
    rows: Sequence[Row]


@dataclass(frozen=True)
class RunSummary:
    jobs: Sequence[Verdict]
    totals: Summary  # what a comment is written from
    changed: Mapping[str, ChangedLines] = field(default_factory=dict)  # by the finding's id

    @property
    def run(self) -> Run:
        """As the source that knows most describes it."""
        return max(self.jobs, key=lambda job: (job.ci_reported, job.job.run.attempt)).job.run

    def headlines(self, language: Language) -> list[Headline]:
        of_a_change = any(job.job.run.pr is not None for job in self.jobs)
        failures = failure_headline(self.totals, language, of_a_change=of_a_change)
        found = [line for line in (failures, loss_headline(self.totals, language)) if line]
        return found or [calm_headline(self.totals, language)]

    def version_notes(self, language: Language) -> list[VersionNote]:
        return version_notes(self.totals, language)

    @property
    def standing(self) -> Standing:
        return min((line.standing for line in self.headlines("en")), key=get_args(Standing).index)

    @property
    def checks(self) -> list[tuple[Verdict, LossCheck]]:
        """The worst first."""
        pairs = ((job, check) for job in self.jobs for check in job.loss_checks)
        return sorted(pairs, key=lambda pair: severity(pair[1]))

    @property
    def failing_checks(self) -> list[LossCheck]:
        return [check for _, check in self.checks if check.verdict not in PASSING]


def summary_of(
    verdicts: Sequence[Verdict], depends_on: Mapping[str, Sequence[str]] = {}, *, guess: bool = False
) -> RunSummary:
    """With `guess`, a log that does not say how it ended is taken to have failed."""
    views = (view_of(verdict if guess else without_guesses(verdict), depends_on) for verdict in verdicts)
    return RunSummary(list(map(as_shown, verdicts)), summarise(views))


def as_shown(verdict: Verdict) -> Verdict:
    """An exit status of 0 forgives an error in the log, and never a loss that was measured.

    The stored role says only whether the finding failed its step, which blame and flakes go by.
    """

    def shown(finding: Finding) -> Finding:
        is_measured = (finding.role, finding.rule) == ("forgiven", LOSS_CHECK_RULE)
        return replace(finding, role="root_cause") if is_measured else finding

    findings = sorted(map(shown, verdict.findings), key=lambda finding: get_args(Role).index(finding.role))
    return replace(verdict, findings=tuple(findings))


def latest_attempts(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """A job that was not rerun stays as it was."""

    def as_leg(verdict: Verdict) -> Leg:
        is_off = any(check.verdict not in PASSING for check in verdict.loss_checks)
        return Leg(verdict.job.name, verdict.job.run.attempt, verdict.result, is_off)

    return not_replaced(verdicts, as_leg)
