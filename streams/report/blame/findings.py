"""Turns the opinions on a job's failures into the blame of its findings. No excuse may hide another fault."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from firstfault.core.events.effects import MAX_ANNOTATIONS
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import EXCUSES, Evidence, Finding
from firstfault.streams.history.failures import is_whole
from firstfault.streams.report.blame import wording as say
from firstfault.streams.report.blame.judged_failures import JudgedFailure, judged_by_step, open_diagnostics
from firstfault.streams.report.blame.messages import Opinion
from firstfault.streams.report.blame.new_findings import finding_for

RERUN_CURES = frozenset({"flaky", "infrastructure"})


def blame_findings(verdict: Verdict, opinions: Mapping[str, Opinion]) -> tuple[Finding, ...]:
    """`opinions` has one for each failure. What is new in a step comes first, even if no finding had it."""
    by_step = judged_by_step(verdict, opinions)
    unread = say.PARTIAL_LOG if verdict.partial else None if is_whole(verdict) else say.TRUNCATED
    leads: dict[str | None, Opinion] = {}
    blamed: list[Finding] = []
    for finding in verdict.findings:
        if finding.role == "root_cause":
            if finding.step not in leads:
                step = _blamed_step(verdict, finding.step, by_step[finding.step], unread)
                leads[finding.step] = step[0][1]
                first, *others = (_with(one, opinion) for one, opinion in step)
                room = MAX_ANNOTATIONS - sum(len(one.diagnostics) for one in blamed)
                blamed += [replace(first, diagnostics=open_diagnostics(by_step[finding.step], room)), *others]
        elif finding.role == "knock_on" and (cause := leads.get(finding.caused_by)):
            opinion = Opinion(cause.blame, (say.knock_on(finding.caused_by or ""),))
            leads.setdefault(finding.step, opinion)
            blamed.append(_with(finding, opinion))
        else:
            blamed.append(finding)
    return tuple(blamed)


def _with(finding: Finding, opinion: Opinion) -> Finding:
    transient = finding.transient or opinion.blame in RERUN_CURES
    return replace(finding, blame=opinion.blame, evidence=opinion.evidence, transient=transient)


def _blamed_step(
    verdict: Verdict, step: str | None, failures: Sequence[JudgedFailure], unread: Evidence | None
) -> list[tuple[Finding, Opinion]]:
    findings = [f for f in verdict.findings if f.role == "root_cause" and f.step == step]
    own = {finding.id: one for one in reversed(failures) for finding in one.findings}
    first = own.get(findings[0].id, failures[0])
    doubts = sorted(
        (one for one in failures if not one.is_excused), key=lambda one: not one.opinion.cites("changed_file")
    )
    blamed = [
        (finding, _weighed(own.get(finding.id, first), doubts, failures, unread)) for finding in findings
    ]
    if any(finding.is_stop for finding in findings):
        return [(finding, _unexcused(opinion)) for finding, opinion in blamed]
    # What the base branch shows too is not new, even where a changed file keeps it from being excused.
    unknown = [one for one in doubts if not one.opinion.cites("base_fails")]
    known = [one for one in failures if one.count and (one.is_excused or one.opinion.cites("base_fails"))]
    if not (unknown and known) or first.is_machines or verdict.job.run.pr is None:
        return blamed
    new = unknown[0]
    is_quoted = new.findings and new.is_exact
    finding = new.findings[0] if is_quoted else finding_for(new.member, findings[0], verdict.job)
    on_base = all(one.opinion.cites("base_fails") for one in known)
    others = sum(one.count for one in known if on_base or one.is_excused)
    count = max(1, sum(one.count for one in unknown))
    among = say.new_among(count, others, verdict.job.run.base_branch if on_base else None)
    lead = finding, replace(new.opinion, evidence=(among, *new.opinion.evidence))
    return [lead, *(pair for pair in blamed if pair[0] is not finding)]


def _unexcused(opinion: Opinion) -> Opinion:
    """A stopped command never showed how it would have ended."""
    return replace(opinion, blame="unknown") if opinion.blame in EXCUSES else opinion


def _weighed(
    own: JudgedFailure,
    doubts: Sequence[JudgedFailure],
    failures: Sequence[JudgedFailure],
    unread: Evidence | None,
) -> Opinion:
    opinion = own.opinion
    if not own.is_excused:
        if doubts[0].opinion.cites("changed_file") and not opinion.cites("changed_file"):
            opinion = doubts[0].opinion
    elif doubts:
        opinion = Opinion(
            doubts[0].opinion.blame, (say.also_fails(doubts[0].name), *doubts[0].opinion.evidence)
        )
    elif unread and opinion.later != "rerun_passed":
        opinion = Opinion("unknown", (unread, *opinion.evidence))
    else:
        # A rerun cannot cure a step that the base branch breaks too.
        opinion = next(
            (one.opinion for one in (own, *failures) if one.opinion.blame == "broken_on_base"), opinion
        )
    # A machine's fault takes other tests down with it, so theirs is a doubt and no accusation.
    if own.is_machines and opinion.blame == "this_change" and own.opinion.blame != "this_change":
        return replace(opinion, blame="unknown")
    return opinion
