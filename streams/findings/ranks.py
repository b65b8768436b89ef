"""One failure seen from many ranks becomes one finding, on the rank that failed first."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from firstfault.core.findings import Finding
from firstfault.streams.findings.traces import Traces
from firstfault.streams.findings.wording import joined, took_down

_CHECKS = frozenset({"loss_diff", "approval_missing", "kpi_regression"})


def is_victim(rule: str) -> bool:
    """Whether the rule matches what a rank prints when another one has died."""
    return rule.startswith("victim.")


def with_ranks(finding: Finding, copies: Sequence[Finding]) -> Finding:
    ranks = {
        rank for copy in (finding, *copies) for rank in (copy.rank, *copy.other_ranks) if rank is not None
    }
    return replace(
        finding,
        other_ranks=tuple(sorted(ranks - {finding.rank})),
        score=max(copy.score for copy in (finding, *copies)),
    )


def merge_ranks(findings: Sequence[Finding], traces: Mapping[str, Traces]) -> list[Finding]:
    """Merge equal errors, and fold those of the ranks that were taken down into the first."""
    groups: dict[str, list[list[Finding]]] = {}
    for finding in findings:
        candidates = groups.setdefault(finding.signature, [])
        group = next((group for group in candidates if _is_copy(finding, group)), None)
        if group is None:
            candidates.append([finding])
        else:
            group.append(finding)
    merged = [_merged(group, traces) for candidates in groups.values() for group in candidates]
    merged.sort(key=lambda finding: -finding.score)
    for step in dict.fromkeys(finding.step for finding in merged):
        merged = _blame_first_rank(merged, step, traces)
    return merged


def _same_step(one: Finding, other: Finding) -> bool:
    # A rank's file may not know which step wrote it.
    unplaced = any(finding.step is None and finding.rank is not None for finding in (one, other))
    return one.role == other.role and (one.step == other.step or unplaced)


def _is_copy(finding: Finding, group: Sequence[Finding]) -> bool:
    if finding.rule.startswith("loss."):
        return False
    return all(_same_step(finding, other) and finding.stream != other.stream for other in group)


def _merged(copies: Sequence[Finding], traces: Mapping[str, Traces]) -> Finding:
    first = min(
        copies, key=lambda copy: (copy.rank is None, _lateness(copy, traces), copy.rank, copy.step is None)
    )
    step = next((copy.step for copy in (first, *copies) if copy.step is not None), None)
    return replace(with_ranks(first, copies), step=step)


def _lateness(finding: Finding, traces: Mapping[str, Traces]) -> tuple[bool, int]:
    """Order ranks by the launcher's account of which failed first, then by how far each had trained."""
    blamed = {
        section.failed_rank
        for trace in traces.values()
        for section in trace.sections
        if section.failed_rank is not None and (finding.step is None or section.step == finding.step)
    }
    own = traces.get(finding.stream, Traces()).section_at(finding.line, finding.step)
    return not blamed & {finding.rank, *finding.other_ranks}, (own.training_step or 0) if own else 0


def _blame_first_rank(
    findings: list[Finding], step: str | None, traces: Mapping[str, Traces]
) -> list[Finding]:
    anchor = next(
        (finding for finding in findings if finding.step == step and finding.role == "root_cause"), None
    )
    peers = [f for f in findings if anchor and _same_step(f, anchor) and f.category not in _CHECKS]
    errors = [f for f in peers if f.rank is not None and f.category != "unknown" and not is_victim(f.rule)]
    if not errors:
        return findings
    first = min(errors, key=lambda f: (f.category == "collective", _is_echo(f), _lateness(f, traces)))
    if all(f.rank in (None, first.rank) for f in peers) and not any(is_victim(f.rule) for f in peers):
        return findings
    victims = [f for f in peers if f is not first and _is_taken_down(f, first)]
    stopped = sorted(
        {r for f in victims if f.rule for r in (f.rank, *f.other_ranks) if r is not None} - {first.rank}
    )
    blamed = replace(
        first,
        cause=joined(first.cause, took_down(stopped) if stopped else None),
        score=max(f.score for f in (*errors, *victims)),
        why=(*first.why, f"rank {first.rank} failed first"),
    )
    rest = [f for f in findings if f is not first and not any(f is victim for victim in victims)]
    return sorted([blamed, *rest], key=lambda finding: -finding.score)


def _is_echo(finding: Finding) -> bool:
    return finding.rule in ("launcher.signal", "dataloader.queue_killed")


def _is_taken_down(finding: Finding, first: Finding) -> bool:
    if is_victim(finding.rule) or finding.rule == "launcher.failed":
        return True
    if finding.rank is None:
        return False
    if finding.rank == first.rank:
        return _is_echo(finding) and finding.category == first.category
    # A rank that is stopped in mid-sentence has only ordinary lines to offer.
    return finding.category == "unknown" or (finding.category == "collective" != first.category)
