"""A training's losses, and the result of comparing them with a baseline."""

import math
import struct
from collections.abc import Iterable
from hashlib import blake2b
from typing import Literal, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.rounding import EXACT, Rounding

LossVerdict = Literal[
    "identical",
    "equal_as_printed",
    "within_tolerance",
    "no_baseline",
    "non_finite",
    "diverged",
    "incomplete",
    "drift",
]
PASSING: frozenset[LossVerdict] = frozenset({"identical", "equal_as_printed", "within_tolerance"})
MOVED: tuple[LossVerdict, ...] = ("drift", "diverged", "non_finite")
# The verdicts that fail, the worst last. The first two say nothing about the losses.
FAILING: tuple[LossVerdict, ...] = ("no_baseline", "incomplete", *MOVED)

# Who did the comparing: we, against a stored baseline or a file, or the team's checker in the log.
BaselineSource = Literal["store", "file", "checker"]

MAX_OBSERVED = 200  # values that a check carries itself; longer series travel only as events


class Series(Struct, frozen=True, kw_only=True):
    """One loss for each training step, in rising order of step."""

    steps: tuple[int, ...]
    values: tuple[float, ...]
    metric: str = ""  # the name that the log or file gave the loss, if any
    rounding: Rounding = EXACT
    counted: bool = False  # the log had no step numbers, so its records were numbered from 1
    from_bar: bool = False  # its steps are a progress bar's counts, which start at 1
    stopped: bool = False  # `run --stop-on` ended its training
    text: bytes = b""  # the file itself, if it was in `step loss` form
    notes: tuple[str, ...] = ()  # choices made in reading it that its user should hear of


class LossCheck(Struct, frozen=True, kw_only=True, omit_defaults=True):
    step: str | None = None  # the CI step
    case: str
    hardware: str
    verdict: LossVerdict
    compared: int = 0
    mismatched: int = 0
    first_mismatch: int | None = None
    max_abs_diff: float = 0.0  # both maxima are over the finite pairs
    max_rel_diff: float = 0.0

    # Until the CI step has ended, the verdict covers only the training steps so far: it is no pass yet.
    final: bool = True
    stopped: bool = False  # by `run --stop-on`
    missing: int = 0  # steps of the baseline that the run has not printed
    first_non_finite: int | None = None
    worst_step: int | None = None  # a checker that compares many steps does not say which
    worst_observed: float | None = None
    worst_baseline: float | None = None
    atol: float = 0.0
    rtol: float = 0.0

    metric: str = ""  # the name of the loss that was read
    rounding: Rounding = EXACT  # of the run's values
    resolution: float = 0.0  # a difference under this may not show, since a side is rounded
    # Whose rounding could hide a difference over both `FINE` and the tolerance: the run's, if both could.
    too_coarse: Literal["", "run", "baseline"] = ""
    # Why the steps or the loss cannot be told, which makes a check `incomplete`:
    step_offset: int = 0  # the values are the baseline's, under step numbers that start this much higher
    offset_step: int = 0  # the baseline's number for the first of them
    other_metrics: tuple[str, ...] = ()  # they could as well be the loss
    unreadable: str = ""  # the display that the losses went to
    contradicted: bool = False  # its exact lines are not the losses that the training printed before them

    stream: str = ""
    line: int = 0  # of the evidence
    training: int = 0  # which of the case's `LossPoints` were compared
    earlier_trainings: int = 0  # of the same CI step, which were checked only for NaN

    source: BaselineSource = "store"
    checker_failed: bool = False  # we did the comparing, and the team's checker then rejected the run too
    baseline_branch: str = ""
    baseline_version: int | None = None  # None unless a stored baseline was used
    equals_version: int | None = None  # an older baseline that the values equal, so a rebase would help

    digest: str = ""  # `values_digest` of the compared values; with no baseline, of all values
    observed: tuple[tuple[int, float], ...] = ()  # those steps and values, when there are few; else empty
    expected: tuple[tuple[int, float], ...] = ()  # the baseline as a checker quoted it, for charts only
    loaded_checkpoint: str = ""
    saved_checkpoint: str = ""

    @property
    def passed(self) -> bool:
        return self.final and self.verdict in PASSING

    def without_values(self) -> "LossCheck":
        return replace(self, observed=(), expected=())


def values_digest(points: Iterable[tuple[int, float]], before: str = "") -> str:
    """Hash steps and values, given in order of step. `before` is the digest of any earlier ones."""
    digest = bytes.fromhex(before)
    for step, value in points:
        # Neither the sign of zero nor the bits of a NaN are a difference.
        canonical = math.nan if math.isnan(value) else value + 0.0
        digest = blake2b(digest + struct.pack("<qd", step, canonical), digest_size=16).digest()
    return digest.hex()


class LossCheckJson(TypedDict):
    step: str | None
    case: str
    hardware: str
    metric: str | None
    verdict: LossVerdict
    compared: int
    mismatched: int
    first_mismatch: int | None
    max_abs_diff: float | None
    max_rel_diff: float | None
    resolution: float
    final: bool
    baseline_version: int | None


def loss_check_json(check: LossCheck) -> LossCheckJson:
    """The public form of a check. Every key is always present, and no number is NaN or infinite."""
    return {
        "step": check.step,
        "case": check.case,
        "hardware": check.hardware,
        "metric": check.metric or None,
        "verdict": check.verdict,
        "compared": check.compared,
        "mismatched": check.mismatched,
        "first_mismatch": check.first_mismatch,
        "max_abs_diff": check.max_abs_diff if math.isfinite(check.max_abs_diff) else None,
        "max_rel_diff": check.max_rel_diff if math.isfinite(check.max_rel_diff) else None,
        "resolution": check.resolution,
        "final": check.final,
        "baseline_version": check.baseline_version,
    }
