"""A pull request's gate, as its page shows it."""

from typing import NamedTuple

from firstfault.core.answers.precision import GateState
from firstfault.server.api.gate import gate_state
from firstfault.streams.report.gate.results import BLOCKING
from firstfault.streams.report.gate.status import describe
from firstfault.streams.report.gate.view import CaseView, GateView

_TONES = ("bad", "warn", "busy", "", "good")  # in the order that they are listed


class ShownGate(NamedTuple):
    view: GateView
    state: GateState
    description: str
    cases: list[tuple[CaseView, str]]  # each with its tone, the worst first


def shown_gate(view: GateView) -> ShownGate:
    cases = sorted(view.cases, key=lambda case: (_TONES.index(_tone(case)), -_difference(case)))
    return ShownGate(view, gate_state(view), describe(view), [(case, _tone(case)) for case in cases])


def _tone(case: CaseView) -> str:
    if case.standing in BLOCKING or case.unaccepted or case.dead_end:
        return "bad"
    if case.changed or case.standing in ("outdated", "differing"):
        return "warn"
    if case.standing == "passed" and not case.unconfirmed:
        return "good"
    return "" if case.standing == "skipped" else "busy"


def _difference(case: CaseView) -> float:
    return case.result.max_abs_diff if case.result else 0.0
