"""What the gate keeps of a job's loss checks."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding
from firstfault.core.identity import FAILED, short_hash
from firstfault.core.losses import PASSING, LossCheck
from firstfault.core.rounding import EXACT, Rounding
from firstfault.core.settings.gate import GateSettings
from firstfault.core.settings.precision import PrecisionSettings

# From best to worst.
Standing = Literal[
    "passed",
    "coarse_baseline",  # the run matches a baseline whose rounding could hide a change
    "drift",
    "no_baseline",
    "diverged",
    "too_coarse",  # the run's own rounding could
    "unreadable",  # it printed no losses, or to a progress bar that kept only the last
    "contradicted",  # its exact losses may be another run's
    "partial",  # some of the job's lines never arrived
    "incomplete",
    "non_finite",
    "crashed",
]
APPROVABLE = frozenset({"coarse_baseline", "drift", "no_baseline", "diverged"})
BLOCKING = frozenset(
    {"too_coarse", "unreadable", "contradicted", "partial", "incomplete", "non_finite", "crashed", "not_kept"}
)

# Why a job that the CI has finished confirms no more cases than it has.
Ending = Literal["skipped", "cancelled", "no_log", "not_in_log"]

_ABOUT_NUMBERS = frozenset({"loss_diff", "loss_nan", "approval_missing"})


class AboutCase(Struct, frozen=True, kw_only=True, omit_defaults=True):
    case: str
    hardware: str

    @property
    def key(self) -> str:
        return case_key(self.case, self.hardware)


class CaseResult(AboutCase, frozen=True, kw_only=True):
    standing: Standing
    final: bool = True
    numbers: str  # equal where a reviewer would see the same values against the same baseline
    digest: str = ""  # empty where a team's checker printed no values
    max_abs_diff: float = 0.0
    baseline_branch: str = ""
    baseline_version: int = 0  # 0: no stored baseline
    recording: str = ""  # set if, and only if, the CI's own log confirms this result
    metric: str = ""
    rounding: Rounding = EXACT
    resolution: float = 0.0
    earlier_trainings: int = 0


class JobCases(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The cases in one of the CI's logs, or else all that runners say about one job."""

    confirmed: bool = False
    version: int
    sha: str
    run_id: str
    attempt: int
    started_at: float
    cases: tuple[CaseResult, ...]
    # Only for a whole job:
    running: bool = False
    ending: Ending | None = None
    owes: tuple[str, ...] = ()  # by `case_key`: expected cases that its names suggest, and its log lacks
    logged_as: str = ""  # a case and hardware that nobody expects, under which its log holds losses

    @property
    def age(self) -> tuple[int, float, int]:
        """Greater is newer. Run numbers beat times, since an old run's job can start at any time."""
        if self.run_id.isdecimal():
            return int(self.run_id), 0.0, self.attempt
        return 0, self.started_at, self.attempt


@lru_cache(maxsize=8192)  # every decision asks again for each case
def case_key(case: str, hardware: str) -> str:
    return short_hash(case, hardware)


def result_of(verdict: Verdict, check: LossCheck, recording: str = "") -> CaseResult:
    values = check.digest or (check.max_abs_diff, check.max_rel_diff, check.mismatched)
    return CaseResult(
        case=check.case,
        hardware=check.hardware,
        standing=_standing(verdict, check),
        final=check.final,
        numbers=short_hash(values, check.verdict, check.baseline_branch, check.baseline_version, length=32),
        digest=check.digest,
        max_abs_diff=check.max_abs_diff,
        baseline_branch=check.baseline_branch,
        baseline_version=check.baseline_version or 0,
        recording=recording,
        metric=check.metric,
        rounding=check.rounding,
        resolution=check.resolution,
        earlier_trainings=check.earlier_trainings,
    )


def _standing(verdict: Verdict, check: LossCheck) -> Standing:
    """A check has one verdict, and `diverged` or `no_baseline` can hide a NaN or a run that stopped short."""
    if check.stopped:
        return "non_finite" if check.verdict == "non_finite" else "incomplete"
    ending = next((step.result for step in verdict.steps if step.name == check.step), verdict.result)
    if _crashed(verdict, check, failed=ending in FAILED):
        return "crashed"
    # A checker, or a check of chosen steps, can pass over a NaN that another line names.
    named_nan = any(f.sure_category == "loss_nan" and f.certain for f in _findings(verdict, check))
    if check.verdict == "non_finite" or check.first_non_finite is not None or named_nan:
        return "non_finite"
    silent = check.final and check.missing and not (check.compared or check.training)
    if check.unreadable or (silent and ending != "cancellation" and not verdict.partial):
        return "unreadable"
    if check.contradicted:
        return "contradicted"
    no_values = check.verdict == "no_baseline" and not check.digest and check.source != "checker"
    cut_short = check.missing or no_values or ending == "cancellation"
    if check.verdict == "incomplete" or (check.final and cut_short):
        return "incomplete"
    if check.final and verdict.partial:
        return "partial"
    if check.final and check.too_coarse == "run":  # until then, exact values may follow the rounded ones
        return "too_coarse"
    if check.verdict in PASSING:
        return "coarse_baseline" if check.too_coarse == "baseline" else "passed"
    return check.verdict if check.verdict in ("diverged", "no_baseline") else "drift"


def _findings(verdict: Verdict, check: LossCheck) -> list[Finding]:
    return [f for f in verdict.findings if f.step == check.step and f.role != "forgiven"]


def _crashed(verdict: Verdict, check: LossCheck, *, failed: bool) -> bool:
    """Our own comparison fails no step. One that failed has crashed, unless a team's script failed it."""
    findings = _findings(verdict, check)
    if findings and findings[0].sure_category not in _ABOUT_NUMBERS and (findings[0].certain or failed):
        return True
    # A checker that rejects what we pass saw other numbers, and nobody would be asked about those.
    if check.checker_failed and check.verdict in PASSING:
        return True
    by_checker = check.source == "checker" or check.checker_failed
    by_script = by_checker or any(f.sure_category == "approval_missing" for f in findings)
    # The findings that were left out may have held the crash.
    return failed and (verdict.truncated or not by_script) and check.verdict != "non_finite"


def expected_cases(policy: GateSettings) -> dict[str, tuple[str, str]]:
    """Each case with its hardware, by `case_key`."""
    return {case_key(case, one.hardware): (case, one.hardware) for one in policy.expect for case in one.cases}


def suggested_cases(
    verdict: Verdict, expected: Mapping[str, tuple[str, str]], precision: PrecisionSettings, *, ran: bool
) -> list[str]:
    """The keys of the expected cases that a job's names suggest. One that never ran has only its own name."""
    steps = (None, *(step.name for step in verdict.steps))
    names = [precision.name_case(verdict.job, step) for step in steps]
    return [key for key, case in expected.items() if case in names or (not ran and case[1] == names[0][1])]
