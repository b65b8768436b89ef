"""GET /api/v1/gate: the answer that the commit status gives."""

from firstfault.core.answers.precision import CaseAnswer, GateAnswer, GateState, GroupAnswer, OverrideAnswer
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import Repo
from firstfault.core.processing import Host
from firstfault.core.settings.gate import gates_by_repo
from firstfault.core.settings.root import Settings
from firstfault.server.api.parameters import Number, PermittedRepo, Text
from firstfault.server.api.routing import Routes, reading
from firstfault.server.auth.access import Access
from firstfault.server.errors import HttpError
from firstfault.streams.report.gate.status import describe, status_state
from firstfault.streams.report.gate.view import GATES, CaseView, GateView

_STATES: dict[str, GateState] = {
    "success": "open",
    "pending": "pending",
    "failure": "closed",
    "error": "closed",
}


def gate_routes(host: Host, access: Access, settings: Settings) -> Routes:
    @reading(access, "/api/v1/gate", response_headers={"Cache-Control": "no-store"})
    def show_gate(repo: PermittedRepo, pr: Number, sha: Text = "") -> GateAnswer:
        """With `sha`, the gate is pending unless that is the pull request's head."""
        answer = _gate(gate_view(host.tables, settings, repo, pr))
        if sha and answer.head and sha.lower() != answer.head:
            answer.state, answer.description = "pending", f"The head is {answer.head}, not {sha.lower()}"
        return answer

    return [show_gate]


def gate_view(tables: GlobalTables, settings: Settings, repo: Repo, pr: int) -> GateView:
    if repo.key not in gates_by_repo(settings.gates):
        raise HttpError(404, f"the server's settings have no [[gates]] entry for {repo.name}")
    return GATES.get(tables, f"{repo.key}/{pr}") or GateView(phase="unknown")


def gate_state(view: GateView) -> GateState:
    return _STATES[status_state(view)]


def _gate(view: GateView) -> GateAnswer:
    return GateAnswer(
        state=gate_state(view),
        description=describe(view),
        head=view.head or None,
        merged=view.merged,
        cases=[_case(case) for case in view.cases],
        groups=[GroupAnswer(group.name, group.members, group.approved_by or None) for group in view.groups],
        override=OverrideAnswer(view.override.by, view.override.reason) if view.override else None,
    )


def _case(case: CaseView) -> CaseAnswer:
    return CaseAnswer(
        case=case.case,
        hardware=case.hardware,
        metric=(case.result.metric or None) if case.result else None,
        standing=case.standing,
        resolution=case.result.resolution if case.result else None,
        confirmed=case.result is not None and not case.unconfirmed,
        dead_end=case.dead_end,
        accepted_by=case.accepted_by or None,
        promoted_version=case.promoted or None,
        refusal=case.refusal,
    )
