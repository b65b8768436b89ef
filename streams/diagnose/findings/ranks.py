"""One failure seen from many ranks becomes one finding, on the rank that failed first."""

from collections.abc import Mapping, Sequence
from enum import IntEnum

from msgspec.structs import replace

from firstfault.core.findings import Finding, Words
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.exit_codes import decode_exit
from firstfault.streams.diagnose.findings.traces import Traces, after_training, trace_of
from firstfault.streams.diagnose.findings.wording import about_ranks, joined
from firstfault.streams.diagnose.rules.categories import FATAL, RESULT_CHECKS
from firstfault.streams.diagnose.rules.ruleset import BROKEN_GPU_RULE

_RAISED = lazy_regex(r"\w(?:Error|Exception)\b")
_BARRIER = lazy_regex(r"Ranks? (\d{1,6}(?:, \d{1,6})*) failed to pass monitoredBarrier")
_SIGABRT = decode_exit(-6).signature
TELLING_SCORE = 0.5  # below it, a line that no rule knows is just where a rank happened to be stopped


class _Kind(IntEnum):
    """What a rank can show, from the most likely to have started a launch's failure to the least."""

    ERROR = 0
    RELAYED = 1  # the kind of error, without the error itself
    SIGNAL = 2
    SURVIVED = 3  # an error after which training went on
    EXITED = 4  # first, by the launcher's account, and with no error that a rule knows
    COLLECTIVE = 5
    WAITED = 6  # for a collective that another rank never joined
    ABORT = 7  # how a process ends after any of the above
    UNKNOWN = 8
    LAUNCHER = 9
    STOPPED = 10
    NOISE = 11


_KINDS = {
    "dataloader.queue_killed": _Kind.RELAYED,
    "machine.collective_shared_memory": _Kind.ERROR,
    "gpu.out_of_memory_heading": _Kind.RELAYED,
    "victim.aborted": _Kind.ABORT,
    "victim.collective_timeout": _Kind.WAITED,
    "victim.peer_gone": _Kind.STOPPED,
    "victim.terminated": _Kind.STOPPED,
    "launcher.exit": _Kind.EXITED,
    "launcher.failed": _Kind.LAUNCHER,
}


def with_ranks(finding: Finding, copies: Sequence[Finding]) -> Finding:
    """Let `finding` stand for its copies."""
    ranks = {rank for copy in copies for rank in _ranks(copy)}
    others = tuple(sorted(ranks - {finding.rank}))
    return replace(finding, other_ranks=others, score=max(copy.score for copy in copies))


def merge_ranks(findings: Sequence[Finding], traces: Mapping[str, Traces]) -> list[Finding]:
    """Take and return findings best first."""
    groups: list[list[Finding]] = []
    by_signature: dict[str, list[list[Finding]]] = {}
    for finding in findings:
        candidates = by_signature.setdefault(finding.signature, [])
        if group := next((group for group in candidates if _is_copy(finding, group)), None):
            group.append(finding)
        else:
            groups.append([finding])
            candidates.append(groups[-1])
    merged = [_merged(group, traces) if len(group) > 1 else group[0] for group in groups]
    launches = dict.fromkeys((f.step, f.role) for f in merged if f.rank is not None or f.rule in _KINDS)
    for step, role in launches:
        peers = [
            finding
            for finding in merged
            if finding.role == role and finding.category not in RESULT_CHECKS and _in_step(finding, step)
        ]
        if peers:
            start, gone = merged.index(peers[0]), set(peers)
            later = [finding for finding in merged[start:] if finding not in gone]
            merged[start:] = sorted(_blame_first(peers, traces) + later, key=lambda finding: -finding.score)
    return merged


def _ranks(finding: Finding) -> set[int]:
    return {*finding.other_ranks, *([] if finding.rank is None else [finding.rank])}


def _in_step(finding: Finding, step: str | None) -> bool:
    # A rank's file may not know which step wrote it.
    return finding.step == step or (finding.step is None and finding.rank is not None)


def _is_copy(finding: Finding, group: Sequence[Finding]) -> bool:
    return all(
        finding.stream != other.stream
        and finding.role == other.role
        and (_in_step(finding, other.step) or _in_step(other, finding.step))
        for other in group
    )


def _merged(copies: Sequence[Finding], traces: Mapping[str, Traces]) -> Finding:
    def earliness(copy: Finding) -> tuple[bool, bool, int, int]:
        return copy.rank is None, not _is_blamed(copy, traces), _trained(copy, traces), copy.rank or 0

    first = min(copies, key=earliness)
    return replace(with_ranks(first, copies), step=_known_step([first, *copies]))


def _known_step(findings: Sequence[Finding]) -> str | None:
    return next((finding.step for finding in findings if finding.step is not None), None)


def _failed_ranks(step: str | None, traces: Mapping[str, Traces]) -> set[int]:
    sections = (section for trace in traces.values() for section in trace.sections)
    return {s.failed_rank for s in sections if s.failed_rank is not None and step in (None, s.step)}


def _is_blamed(finding: Finding, traces: Mapping[str, Traces]) -> bool:
    """Whether the launcher names its rank as the first to fail."""
    return bool(_failed_ranks(finding.step, traces) & _ranks(finding))


def _trained(finding: Finding, traces: Mapping[str, Traces]) -> int:
    return trace_of(finding, traces).training_step or 0


def _kind(finding: Finding, traces: Mapping[str, Traces]) -> _Kind:
    if finding.rule in _KINDS:
        return _KINDS[finding.rule]
    if finding.signature == _SIGABRT:
        return _Kind.ABORT
    if finding.rule == "launcher.signal":
        return _Kind.SIGNAL
    if finding.category == "collective":
        return _Kind.COLLECTIVE
    survived = trace_of(finding, traces).training_line > finding.line
    # A complaint at start-up, such as a missing cache, is not why a rank that went on to train fell silent.
    if survived and finding.category not in FATAL and not _RAISED.search(finding.text):
        return _Kind.NOISE
    if finding.category != "unknown":
        return _Kind.SURVIVED if survived else _Kind.ERROR
    telling = not finding.rule and not survived and finding.score >= TELLING_SCORE
    if telling and _is_blamed(finding, traces):
        return _Kind.EXITED
    return _Kind.UNKNOWN if telling else _Kind.NOISE


def _blame_first(peers: list[Finding], traces: Mapping[str, Traces]) -> list[Finding]:
    """Put the failure that started it first, and fold what it led to into it."""
    kinds = {finding: _kind(finding, traces) for finding in peers}
    ranked = [finding for finding in peers if finding.rank is not None]
    # With no rank to go by, all that can be done is to fold an echo into its error.
    first = _first(ranked or peers, kinds, traces)
    if kinds[first] == _Kind.SURVIVED:
        first = next((finding for finding in ranked if kinds[finding] == _Kind.EXITED), first)
    if not ranked and kinds[first] > _Kind.RELAYED:
        return peers
    unranked_error = next((f for f in peers if f.rank is None and kinds[f] == _Kind.ERROR), None)
    if unranked_error and (kinds[first] >= _Kind.LAUNCHER or first.rule == "launcher.exit"):
        first = unranked_error
    # The driver's report names no rank, and explains why a rank's kernel failed.
    if first.rule == "gpu.kernel":
        first = next((finding for finding in peers if finding.rule == BROKEN_GPU_RULE), first)
    brought_down = bool(_failed_ranks(first.step, traces)) and not after_training(first, traces)
    echoes = [f for f in peers if f is not first and _is_echo(f, first, kinds, brought_down=brought_down)]
    # What a script does after its training has died matters less. A test that ran the training does not.
    outranked = [f for f in peers if f.rank is not None or (brought_down and f.category != "test_failure")]
    outranked = outranked if kinds[first] <= _Kind.ABORT else []
    stopped = {rank for f in echoes if kinds[f] != _Kind.NOISE for rank in _ranks(f)} - _ranks(first)
    score = max(finding.score for finding in (first, *echoes, *outranked))
    blamed = replace(first, score=score, step=_known_step([first, *echoes]))
    if kinds[first] == _Kind.WAITED:
        # The launcher stops the rank that is stuck as it does any other.
        waited = {rank for f in echoes if f.rule != "victim.terminated" for rank in _ranks(f)} & stopped
        blamed = replace(blamed, other_ranks=tuple(sorted({*first.other_ranks, *waited})))
        seen = {rank for finding in ranked for rank in _ranks(finding)}
        blamed = _with_absent(blamed, seen.union(trace_of(first, traces).quiet_ranks) - _ranks(blamed))
    elif stopped and first.rank is not None and kinds[first] < _Kind.STOPPED:
        cause = joined(first.cause, about_ranks(sorted(stopped), "stopped because of it", "因此被终止"))
        blamed = replace(blamed, cause=cause, why=(*first.why, f"rank {first.rank} failed first"))
    return [blamed, *(finding for finding in peers if finding is not first and finding not in echoes)]


def _with_absent(timeout: Finding, quiet: set[int]) -> Finding:
    """Name the ranks that a collective waited for."""
    if named := _BARRIER.search(timeout.text):
        ranks = sorted(map(int, named[1].split(", ")))
        absent = about_ranks(ranks, "did not arrive", "没有到达")
    elif len(ranks := sorted(quiet)) == 1:
        absent = about_ranks(
            ranks, "reported no time-out, so it likely did not arrive", "没有报告超时，很可能就是它没有到达"
        )
    elif ranks:
        absent = about_ranks(ranks, "reported no time-out, so look among them", "没有报告超时，请从中排查")
    else:
        return timeout
    start = Words(f"Start with rank {ranks[0]}.", f"请先检查 rank {ranks[0]}。")
    return replace(timeout, cause=joined(timeout.cause, absent), advice=joined(start, timeout.advice))


def _first(
    findings: Sequence[Finding], kinds: Mapping[Finding, _Kind], traces: Mapping[str, Traces]
) -> Finding:
    # Only within one stream does the order of lines say which rank was first.
    first_lines: dict[tuple[int | None, _Kind], int] = {}
    if len({finding.stream for finding in findings}) == 1:
        first_lines = {(f.rank, kinds[f]): f.line for f in sorted(findings, key=lambda f: -f.line)}

    def earliness(finding: Finding) -> tuple[int, bool, int, int, int]:
        kind = kinds[finding]
        line = first_lines.get((finding.rank, kind), 0)
        return (
            max(kind, _Kind.SURVIVED),
            not _is_blamed(finding, traces),
            kind,
            _trained(finding, traces),
            line,
        )

    return min(findings, key=earliness)


def _is_echo(finding: Finding, first: Finding, kinds: Mapping[Finding, _Kind], *, brought_down: bool) -> bool:
    kind = kinds[finding]
    if kind in (_Kind.UNKNOWN, _Kind.NOISE):
        explained = kinds[first] <= _Kind.ABORT and (brought_down or finding.rank is not None)
        return explained or (kind == _Kind.NOISE and finding.rank not in (None, first.rank))
    if kind == _Kind.EXITED:
        return kinds[first] <= kind
    if kind in (_Kind.RELAYED, _Kind.SIGNAL):
        return finding.category == first.category and finding.rank in (None, first.rank)
    return kind >= _Kind.COLLECTIVE and kind > kinds[first]
