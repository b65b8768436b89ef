"""The findings of all of a job's streams, brought into one order."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from firstfault.core.findings import Finding
from firstfault.core.identity import FAILED, Job, Result, Step, short_hash
from firstfault.streams.diagnose.findings.cascades import link_cascades
from firstfault.streams.diagnose.findings.guesses import with_guesses
from firstfault.streams.diagnose.findings.precedence import settle_loss_checks
from firstfault.streams.diagnose.findings.ranks import TELLING_SCORE, merge_ranks
from firstfault.streams.diagnose.findings.traces import Traces
from firstfault.streams.diagnose.rules.categories import RESULT_CHECKS

_ROLES = ("root_cause", "knock_on", "forgiven")


def conclude(
    findings: Sequence[Finding],
    traces: Mapping[str, Traces],
    steps: Sequence[Step],
    job_result: Result,
    depends_on: Mapping[str, Sequence[str]],
) -> list[Finding]:
    """Merge ranks, set each finding's role, and put the most important first."""
    judged = [
        replace(finding, role="forgiven")
        if job_result == "success" or _passed(finding, traces, steps)
        else finding
        for finding in sorted(findings, key=lambda finding: -finding.score)
    ]
    judged = settle_loss_checks(merge_ranks(judged, traces), traces)
    in_log_order = sorted(findings, key=lambda finding: finding.line)
    named_by_findings = [finding.step for finding in in_log_order if finding.step is not None]
    order = list(dict.fromkeys([step.name for step in steps] + named_by_findings))
    sections = [section for trace in traces.values() for section in trace.sections]
    judged = link_cascades(judged, order, sections, depends_on)

    def importance(finding: Finding) -> tuple[int, int]:
        ran = order.index(finding.step) if finding.role == "knock_on" and finding.step else 0
        return _ROLES.index(finding.role), ran

    return with_guesses(_earliest_first(sorted(judged, key=importance), steps))


def _earliest_first(findings: list[Finding], steps: Sequence[Step]) -> list[Finding]:
    """What fails after a failure may well follow from it, so the step that failed first leads.

    Measured losses stay in the order of their size, and a step that does not say why it failed yields.
    """
    leads = {finding.step: finding for finding in reversed(findings) if finding.role == "root_cause"}
    failed = [leads[step.name] for step in steps if step.result in FAILED and step.name in leads]
    first = next((lead for lead in failed if lead.category != "unknown" or lead.score >= TELLING_SCORE), None)
    if first is None or {first.category, findings[0].category} <= RESULT_CHECKS:
        return findings
    return [first, *(finding for finding in findings if finding is not first)]


def with_id(finding: Finding, job: Job) -> Finding:
    named_by = job.run.attempt_key, job.name, finding.step, finding.signature
    return replace(finding, id=short_hash(*named_by, length=6))


def _passed(finding: Finding, traces: Mapping[str, Traces], steps: Sequence[Step]) -> bool:
    """The CI's result for the step wins. Where steps share a name, only the log tells them apart."""
    results = {step.result for step in steps if step.name == finding.step}
    if results == {"success"}:
        return True
    if results and results <= FAILED:
        return False
    return any(first <= finding.line <= last for first, last in traces.get(finding.stream, Traces()).passed)
