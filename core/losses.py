"""The result of comparing a training's losses with its baseline."""

from typing import Literal

from msgspec import Struct

LossVerdict = Literal[
    "identical", "within_tolerance", "no_baseline", "non_finite", "diverged", "incomplete", "drift"
]
PASSING: frozenset[LossVerdict] = frozenset({"identical", "within_tolerance"})


class LossCheck(Struct, frozen=True, kw_only=True, omit_defaults=True):
    step: str | None = None  # the CI step
    case: str
    hardware: str
    verdict: LossVerdict
    compared: int = 0
    mismatched: int = 0
    first_mismatch: int | None = None
    max_abs_diff: float = 0.0
    max_rel_diff: float = 0.0
