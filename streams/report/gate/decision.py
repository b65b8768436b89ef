"""Decides whether a pull request's gate is open.

- Only the host says which commit is the head, and only results for that commit count.
- An approval or acceptance counts if it was given after the numbers were shown, and not by the author.
- An approval of protected paths is for one commit.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.settings.gate import GateSettings, ReviewerGroup
from firstfault.streams.report.commands.parser import AcceptCommand, OverrideCommand
from firstfault.streams.report.gate.cases import GateRules, head_cases
from firstfault.streams.report.gate.dead_ends import with_dead_ends
from firstfault.streams.report.gate.paths import touches, unpack_paths
from firstfault.streams.report.gate.results import BLOCKING
from firstfault.streams.report.gate.state import Gate, Shown
from firstfault.streams.report.gate.view import NO_GATE, CaseView, GateView, GroupView, Override, Phase

MAX_SHOWN = 600


def decide(gate: Gate, rules: GateRules, now: float, *, shows: bool) -> GateView:
    """`shows` says that the comment is about to be brought up to date, so new numbers are noted."""
    change, policy = gate.change, rules.policy
    if change is None:
        return NO_GATE
    paths = unpack_paths(gate.paths)
    cases = list(head_cases(gate, change, paths, rules))
    if not gate.merged:
        cases = with_dead_ends(gate, change.head, cases, rules, now)
        if shows:
            _note_shown(gate, cases, now)
    since = max((_shown_since(gate, case) for case in cases if case.changed), default=None)
    groups = [
        _group(gate, change, group, since if group.losses else None, for_paths)
        for group in policy.groups
        if (for_paths := touches(paths, group.paths)) or (group.losses and since is not None)
    ]
    view = GateView(
        phase="open",
        head=change.head,
        base=change.base,
        merged=gate.merged,
        cases=tuple(replace(case, accepted_by=_acceptor(gate, change, case, policy)) for case in cases),
        groups=tuple(groups),
    )
    phase = "overflowed" if gate.overflowed == change.head else phase_of(view, policy)
    if change.state == "closed":
        return replace(view, phase="closed")
    override = _override(gate, policy)
    if phase != "open" and override:
        return replace(view, phase="overridden", override=override)
    return replace(view, phase=phase, waived=override)


def phase_of(view: GateView, policy: GateSettings) -> Phase:
    if view.standing(*BLOCKING):
        return "blocked"
    if view.standing("outdated"):
        return "outdated"
    if view.stuck:
        return "stuck"
    if view.standing("differing"):
        return "differing"
    if view.standing("missing", "running"):
        return "waiting"
    if view.missing_groups or any(case.unaccepted for case in view.cases):
        return "approval"
    if not policy.trust_runners and any(case.unconfirmed for case in view.cases):
        return "unconfirmed"
    return "open"


def _note_shown(gate: Gate, cases: Sequence[CaseView], now: float) -> None:
    """A case that has yet to report on a new commit keeps its entry: the same numbers keep their approval."""
    for case in cases:
        if case.changed and case.result:
            if _shown_since(gate, case) == math.inf:
                gate.shown[case.key] = Shown(case.result.numbers, now)
        elif case.standing == "passed":
            gate.shown.pop(case.key, None)
    gate.shown = dict(sorted(gate.shown.items(), key=lambda entry: entry[1].at)[-MAX_SHOWN:])


def _shown_since(gate: Gate, case: CaseView) -> float:
    shown = gate.shown.get(case.key)
    return shown.at if shown and case.result and shown.numbers == case.result.numbers else math.inf


def _group(
    gate: Gate, change: PullRequestChanged, group: ReviewerGroup, since: float | None, for_paths: bool
) -> GroupView:
    members = tuple(member for member in group.members if member.lower() != change.author.lower())
    valid, lapsed = [], []
    for member in gate.people.logins(members):
        if member.lower() != change.author.lower() and (
            review := gate.people.approval(member, gate.decided_at)
        ):
            saw_numbers = since is None or review.given_at > since
            saw_head = review.sha == change.head if review.sha else review.given_at > gate.pushed_at
            if saw_numbers and (saw_head or not for_paths):
                valid.append(member)
            else:
                lapsed.append(member)
    return GroupView(
        name=group.name,
        members=members,
        approved_by=valid[0] if valid else "",
        lapsed=tuple(lapsed),
        for_paths=for_paths,
    )


def _acceptor(gate: Gate, change: PullRequestChanged, case: CaseView, policy: GateSettings) -> str:
    if case.standing != "diverged":
        return ""
    members = (member for group in policy.groups if group.losses for member in group.members)
    entitled = set(map(str.lower, gate.people.logins(members)))
    entitled.discard(change.author.lower())
    for comment, command in gate.people.commands(AcceptCommand, gate.decided_at):
        in_time = comment.given_at > _shown_since(gate, case)
        if in_time and comment.author in entitled and command.names(case.case, case.hardware):
            return comment.author
    return ""


def _override(gate: Gate, policy: GateSettings) -> Override | None:
    admins = {admin.lower() for admin in policy.admins}
    for comment, command in gate.people.commands(OverrideCommand, gate.decided_at):
        if comment.author in admins and comment.given_at > gate.pushed_at:
            return Override(comment.author, command.reason, comment.given_at)
    return None
