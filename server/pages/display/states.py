"""The word and the colour of each result, loss verdict and status, which are the same on every page."""

from typing import get_args

from firstfault.core.identity import FAILED, Result
from firstfault.core.losses import PASSING, LossCheck
from firstfault.sinks.clickhouse.trends import LossResult
from firstfault.streams.report.summary.labels import result_label

_TONES = {
    "bad": {*FAILED, "diverged", "non_finite", "incomplete", "open", "reopened"},
    "warn": {"drift", "no_baseline", "too_coarse", "loss_check", "mitigated"},
    "busy": {"running", "acknowledged"},
    "good": {"success", *PASSING, "resolved", "recovered"},
}
_LABELS = {result: result_label(result, "en") for result in get_args(Result)} | {"non_finite": "not finite"}


def tone_of(*states: str) -> str:
    """That of the worst."""
    return next((tone for tone, members in _TONES.items() if members.intersection(states)), "")


def label_of(state: str) -> str:
    return _LABELS.get(state, state.replace("_", " "))


def loss_state(check: LossCheck | LossResult) -> str:
    """A pass that rounding could have faked is not shown as one."""
    return "too_coarse" if check.too_coarse and check.verdict in PASSING else check.verdict
