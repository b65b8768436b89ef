"""Which of one step's findings leads, where a training and the checks on its loss both complain."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from firstfault.core.findings import Finding
from firstfault.streams.findings.classify import MACHINE_FAULTS
from firstfault.streams.findings.traces import Traces

_CRASHES = MACHINE_FAULTS | {
    *("crash", "exception", "hang", "timeout", "collective", "dataloader_crash", "checkpoint_missing"),
    *("loss_nan", "runner_lost", "dependency", "compile_error"),
}


def settle_loss_checks(findings: Sequence[Finding], traces: Mapping[str, Traces]) -> list[Finding]:
    """Take and return findings best first. No loss finding's score changes, so theirs stay in order."""
    settled = list(findings)
    for step in dict.fromkeys(finding.step for finding in findings):
        own = [finding for finding in settled if finding.step == step and finding.role == "root_cause"]
        if any(finding.category in ("loss_diff", "approval_missing") for finding in own):
            settled = [finding for finding in settled if finding not in own] + _settle_step(own, traces)
    return sorted(settled, key=lambda finding: -finding.score)


def _settle_step(findings: list[Finding], traces: Mapping[str, Traces]) -> list[Finding]:
    measured = [finding for finding in findings if finding.rule.startswith("loss.")]
    diffs = measured or [finding for finding in findings if finding.category == "loss_diff"]
    others = [finding for finding in findings if finding.category != "loss_diff"]
    crashes = [finding for finding in others if _is_crash(finding, diffs)]
    fatal = [crash for crash in crashes if not _after_training(crash, traces)]
    if fatal:
        top = max(finding.score for finding in findings)
        rest = [f for f in others if f is not fatal[0] and f.category != "approval_missing"]
        return [replace(fatal[0], score=top), *diffs, *rest]
    if not diffs:
        return findings
    # The checker's own lines, and the exit status that it led to, add nothing to its numbers.
    kept = [f for f in others if f in crashes or f.category == "approval_missing" or not _restates(f, diffs)]
    lowest = min(diff.score for diff in diffs)
    return diffs + [_behind(finding, diffs, lowest, crashed=finding in crashes) for finding in kept]


def _is_crash(finding: Finding, diffs: Sequence[Finding]) -> bool:
    stopped_it = (
        finding.certain or finding.rank is not None or finding.rule.startswith(("launcher.", "crash."))
    )
    return finding.category in _CRASHES and stopped_it and not any(_overlap(finding, diff) for diff in diffs)


def _after_training(finding: Finding, traces: Mapping[str, Traces]) -> bool:
    section = traces.get(finding.stream, Traces()).section_at(finding.line, finding.step)
    return section is not None and section.finished_line is not None and section.finished_line < finding.line


def _overlap(finding: Finding, diff: Finding) -> bool:
    return finding.stream == diff.stream and diff.lines[0] <= finding.line <= diff.lines[1]


def _restates(finding: Finding, diffs: Sequence[Finding]) -> bool:
    return finding.category == "unknown" or any(_overlap(finding, diff) for diff in diffs)


def _behind(finding: Finding, diffs: Sequence[Finding], lowest: float, *, crashed: bool) -> Finding:
    finding = replace(finding, score=min(finding.score, lowest))
    if crashed and any(diff.stream != finding.stream or diff.line > finding.line for diff in diffs):
        why = "training had finished, and the script went on to its loss check"
        return replace(finding, role="forgiven", why=(*finding.why, why))
    return finding
