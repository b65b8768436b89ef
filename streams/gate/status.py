"""The gate in one line, for the commit status and for `firstfault gate`."""

from collections.abc import Sequence
from typing import Literal

from firstfault.streams.gate.results import BLOCKING
from firstfault.streams.gate.view import CaseView, GateView

State = Literal["pending", "success", "failure"]

_BLOCKS = {
    "crashed": "crashed or failed",
    "non_finite": "has a loss that is not finite",
    "incomplete": "stopped short",
}


def status_context(base: str) -> str:
    """A status belongs to a commit, so a pull request into another branch must not write the same one."""
    return f"firstfault/precision/{base}"


def status_state(view: GateView) -> State:
    if view.phase in ("open", "overridden"):
        return "success"
    return "pending" if view.phase in ("unknown", "waiting", "unconfirmed") else "failure"


def describe(view: GateView) -> str:
    if view.override:
        return f"Overridden by {view.override.by}: {view.override.reason}".removesuffix(": ")
    match view.phase:
        case "blocked":
            first = view.standing(*BLOCKING)[0]
            return f"Cannot be approved: {_named([first])} {_BLOCKS[first.standing]}"
        case "outdated":
            return f"Rebase and rerun: the baseline changed for {_named(view.standing('outdated'))}"
        case "waiting":
            return f"Waiting for {_named(view.standing('missing', 'running'))}"
        case "approval":
            return _needs(view)
        case "unconfirmed":
            return f"Waiting for the CI's own log of {_named([c for c in view.cases if c.unconfirmed])}"
        case "open":
            return _opened(view)
        case "overflowed":
            return "This commit has more results than the gate can hold"
        case "closed":
            return "The pull request is closed"
    return "Waiting for the code host to report this pull request"


def _needs(view: GateView) -> str:
    needs = []
    if groups := view.missing_groups:
        needs.append(f"approval from {', '.join(group.name for group in groups)}")
    if cases := [case for case in view.cases if case.unaccepted]:
        needs.append(f"/firstfault accept for {_named(cases)}")
    return f"Needs {'; '.join(needs)}"


def _opened(view: GateView) -> str:
    if view.approvers:
        return f"Approved by {', '.join(view.approvers)}"
    return "Losses match their baselines" if view.standing("passed") else "No case has to run for this change"


def _named(cases: Sequence[CaseView]) -> str:
    more = f" and {len(cases) - 1} more" if len(cases) > 1 else ""
    return f"{cases[0].case[:50]} on {cases[0].hardware[:30]}{more}"
