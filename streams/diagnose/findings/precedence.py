"""Which of one step's findings leads, where a training and the checks on its loss both complain."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from firstfault.core.findings import Finding
from firstfault.streams.diagnose.findings.traces import Traces, after_training
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.diagnose.rules.categories import FATAL


def settle_loss_checks(findings: Sequence[Finding], traces: Mapping[str, Traces]) -> list[Finding]:
    """Take and return findings best first. No measured finding's score changes, so those stay in order."""
    settled = list(findings)
    checked = (f.step for f in findings if f.category in ("loss_diff", "approval_missing") or _is_measured(f))
    for step in dict.fromkeys(checked):
        own = [finding for finding in settled if finding.step == step and finding.role == "root_cause"]
        settled = [finding for finding in settled if finding not in own] + _settle_step(own, traces)
    return sorted(settled, key=lambda finding: -finding.score)


def _is_measured(finding: Finding) -> bool:
    """Whether it comes from comparing the losses, and so has the numbers."""
    return finding.rule == LOSS_CHECK_RULE


def _settle_step(findings: list[Finding], traces: Mapping[str, Traces]) -> list[Finding]:
    measured = [finding for finding in findings if _is_measured(finding)]
    diffs = measured or [finding for finding in findings if finding.category == "loss_diff"]
    others = [finding for finding in findings if finding.category != "loss_diff" and finding not in diffs]
    crashes = [finding for finding in others if _is_crash(finding, diffs)]
    if fatal := next((crash for crash in crashes if not after_training(crash, traces)), None):
        rest = [f for f in others if f is not fatal and f.category != "approval_missing"]
        return [replace(fatal, score=max(finding.score for finding in findings)), *diffs, *rest]
    if not diffs:
        return findings
    lowest = min(diff.score for diff in diffs)
    behind = [
        replace(
            _forgiven(finding, diffs) if finding in crashes else finding, score=min(finding.score, lowest)
        )
        for finding in others
        if finding in crashes or not _restates(finding, diffs)
    ]
    return diffs + behind


def _is_crash(finding: Finding, diffs: Sequence[Finding]) -> bool:
    ended_a_process = finding.category in FATAL or (
        finding.category in ("exception", "dependency", "compile_error")
        and (finding.certain or finding.rank is not None)
    )
    return ended_a_process and not _among(finding, diffs)


def _among(finding: Finding, diffs: Sequence[Finding]) -> bool:
    return any(
        finding.stream == diff.stream and finding.lines[0] <= diff.lines[1] and diff.lines[0] <= finding.line
        for diff in diffs
    )


def _restates(finding: Finding, diffs: Sequence[Finding]) -> bool:
    """The checker's own lines, and the exit status that they led to, add nothing to its numbers."""
    if finding.category == "approval_missing":
        return False
    return finding.category == "unknown" or _among(finding, diffs)


def _forgiven(crash: Finding, diffs: Sequence[Finding]) -> Finding:
    if all(diff.stream == crash.stream and diff.line < crash.line for diff in diffs):
        return crash
    why = "training had finished, and the script went on to its loss check"
    return replace(crash, role="forgiven", why=(*crash.why, why))
