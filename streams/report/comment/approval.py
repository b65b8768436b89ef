"""The comment's account of the gate. Logins are shown as code, so that no edit notifies anybody."""

from collections.abc import Iterator, Sequence

from firstfault.core.baselines import MAX_BASELINE_STEPS
from firstfault.core.findings import Language
from firstfault.streams.report.comment import approval_phrases as tell
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment import phrases as say
from firstfault.streams.report.gate.queue_decision import Refusal
from firstfault.streams.report.gate.view import CaseView, DeadEnd, GateView, GroupView
from firstfault.streams.report.summary.headlines import ON_HARDWARE

MAX_NAMED = 3
MAX_MEMBERS = 8
MAX_GROUPS = 10


def headline(gate: GateView, language: Language) -> str:
    """Return one where the gate has the last word on the losses, or is all there is to say."""
    if any(case.refusal for case in gate.cases):
        return tell.NOT_PROMOTED(language)
    if promoted := [case for case in gate.cases if case.promoted]:
        return tell.PROMOTED(language, n=len(promoted))
    if gate.phase == "open" and any(case.result and case.result.standing != "passed" for case in gate.cases):
        return (tell.APPROVED if gate.approvers else tell.NOW_MATCHES)(language)
    return ""


def calm_headline(gate: GateView, language: Language) -> str:
    """For a pull request where no job shows a failure."""
    if gate.phase == "approval":
        return tell.NEEDS_APPROVAL(language)
    if gate.phase == "stuck":
        return tell.STUCK(language)
    is_closed = gate.phase in ("blocked", "outdated", "differing", "overflowed")
    return tell.GATE_CLOSED(language) if is_closed else ""


def summary(gate: GateView, language: Language) -> list[str]:
    """What is shown before any fold."""
    if gate.override:
        by, reason = md.code(gate.override.by), md.code(gate.override.reason)
        notes = [f"{tell.OVERRIDDEN(language, by=by)} {reason}".strip()]
    else:
        notes = [] if gate.merged else _phase(gate, language)
    return [*notes, *(_after_merge(gate, language) if gate.merged else ())]


def covered(gate: GateView, language: Language, limit: int) -> list[str]:
    """The gate's own list, since the tables above may follow a rerun that it does not count yet."""
    results = [(case, case.result) for case in gate.cases if case.changed and case.result]
    if not results or gate.phase not in ("approval", "unconfirmed", "open"):
        return []
    rows = [
        [
            md.code(case.case, 80),
            md.code(case.hardware, 80),
            md.code(result.metric, 60) or "–",
            f"{result.max_abs_diff:.3g}" if result.max_abs_diff else "–",
            f"v{result.baseline_version}" if result.baseline_version else "–",
            (tell.FROM_RUNNER if case.unconfirmed else tell.FROM_CI)(language),
        ]
        for case, result in sorted(results, key=lambda pair: -pair[1].max_abs_diff)[:limit]
    ]
    columns = (say.CASE, say.HARDWARE, tell.METRIC, say.ABS_DIFF, tell.BASELINE, tell.SOURCE)
    header = [phrase(language) for phrase in columns]
    return [md.fold(tell.COVERED(language, n=len(results)), md.table(header, rows))]


def _phase(gate: GateView, language: Language) -> list[str]:
    match gate.phase:
        case "blocked":
            return list(_blocks(gate, language))
        case "outdated":
            return [tell.OUTDATED(language, cases=_cases(gate.standing("outdated"), language))]
        case "stuck":
            return [_dead_end(dead_end, cases, language) for dead_end, cases in gate.stuck.items()]
        case "waiting" | "differing":
            cases = gate.standing("missing", "running", "differing")
            return [tell.WAITING(language, cases=_cases(cases, language))]
        case "approval":
            coarse = gate.standing("coarse_baseline")
            return [
                *([tell.COARSE_BASELINE(language, cases=_cases(coarse, language))] if coarse else []),
                tell.STILL_NEEDED(language),
                "\n".join(f"- {line}" for line in _needs(gate, language)),
            ]
        case "unconfirmed":
            cases = [case for case in gate.cases if case.unconfirmed]
            return [tell.UNCONFIRMED(language, cases=_cases(cases, language))]
        case "open" if gate.approvers:
            promotes = any(case.changed and case.result and case.result.digest for case in gate.cases)
            sentences = [tell.APPROVED_BY(language, people=_people(gate.approvers, language))]
            sentences += [tell.MERGE_PROMOTES(language)] if promotes else []
            return [say.SENTENCE_SEPARATOR(language).join(sentences)]
        case "overflowed":
            return [tell.OVERFLOWED(language)]
    return []


def _blocks(gate: GateView, language: Language) -> Iterator[str]:
    if cases := gate.standing("crashed", "non_finite", "incomplete"):
        yield tell.BLOCKED(language, cases=_cases(cases, language))
    if cases := gate.standing("partial"):
        yield tell.PARTIAL(language, cases=_cases(cases, language))
    if cases := gate.standing("not_kept"):
        yield tell.NOT_KEPT(language, cases=_cases(cases, language), most=f"{MAX_BASELINE_STEPS:,}")
    if cases := gate.standing("unreadable"):
        yield tell.DEAD_ENDS["not_in_log"](language, cases=_cases(cases, language))
    if cases := gate.standing("contradicted"):
        yield tell.CONTRADICTED(language, cases=_cases(cases, language))
    if cases := gate.standing("too_coarse"):
        size = max(case.result.resolution for case in cases if case.result)
        at_least = tell.AT_LEAST(language, size=f"{size:g}") if size else ""
        yield tell.TOO_COARSE(language, cases=_cases(cases, language), size=at_least)


def _dead_end(dead_end: DeadEnd, cases: Sequence[CaseView], language: Language) -> str:
    other = cases[0].logged_as
    phrase = tell.MISNAMED if dead_end == "not_in_log" and other else tell.DEAD_ENDS[dead_end]
    return phrase(language, cases=_cases(cases, language), other=md.code(other))


def _needs(gate: GateView, language: Language) -> Iterator[str]:
    for group in gate.missing_groups[:MAX_GROUPS]:
        yield _group(group, language)
    unaccepted = [case for case in gate.cases if case.unaccepted]
    names = [case.case for case in unaccepted]
    typed = (f"{c.case} on {c.hardware}" if names.count(c.case) > 1 else c.case for c in unaccepted)
    if commands := [md.code(f"/firstfault accept {name}", 300) for name in typed]:
        yield tell.ACCEPT(language, commands=_some(commands, MAX_MEMBERS, language))


def _group(group: GroupView, language: Language) -> str:
    name = md.code(group.name, 60) + (tell.FOR_PATHS(language) if group.for_paths else "")
    if not group.members:
        return tell.ONLY_AUTHOR(language, group=name)
    line = tell.GROUP(language, group=name, people=_people(group.members, language))
    return line + (tell.LAPSED(language, people=_people(group.lapsed, language)) if group.lapsed else "")


def _after_merge(gate: GateView, language: Language) -> Iterator[str]:
    for refusal in dict.fromkeys(case.refusal for case in gate.cases if case.refusal):
        cases = [case for case in gate.cases if case.refusal == refusal]
        yield tell.REFUSALS[refusal](language, cases=_cases(cases, language))
    if promoted := [case for case in gate.cases if case.promoted]:
        names = [f"{case_name(case, language)} (v{case.promoted})" for case in promoted]
        yield tell.NEW_BASELINES(language, cases=_some(names, MAX_NAMED, language))
    undecided = [c for c in gate.cases if c.changed and c.unconfirmed and not (c.promoted or c.refusal)]
    if undecided and gate.phase in ("open", "unconfirmed"):
        yield tell.PROMOTES_LATER(language, cases=_cases(undecided, language))


def case_name(case: CaseView | Refusal, language: Language) -> str:
    return ON_HARDWARE(language, case=md.code(case.case, 60), hardware=md.code(case.hardware, 40))


def _cases(cases: Sequence[CaseView], language: Language) -> str:
    return _some([case_name(case, language) for case in cases], MAX_NAMED, language)


def _people(logins: Sequence[str], language: Language) -> str:
    return _some([md.code(login, 40) for login in logins], MAX_MEMBERS, language)


def _some(names: Sequence[str], limit: int, language: Language) -> str:
    more = tell.AND_MORE(language, n=len(names) - limit, all=len(names)) if len(names) > limit else ""
    return say.LIST_SEPARATOR(language).join(names[:limit]) + more
