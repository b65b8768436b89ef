"""Reads the output of a team's own loss checker, which ends in numpy's `assert_allclose`."""

import math
import re
from typing import Literal, get_args

from msgspec import Struct, field, structs

from firstfault.core.findings import MAX_TEXT
from firstfault.core.losses import LossCheck
from firstfault.core.settings.precision import Comparison
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses.names import NUMBER
from firstfault.streams.diagnose.losses.tally import Gap, Tally, gap, verdict

# For hyperscan. A traced `echo` of either starts with "+".
CHECKER_LINE = r"^Starting loss check with log file:|^To request precision checks f"

_PATIENCE = 30  # lines in a row that are not the checker's, after which it is taken to have died
_MAX_ARRAY = 100
_MAX_EXCERPT_LINES = 8
_QUOTED = ("observed", "baseline", "failed", "short", "no_baseline", "counts", "max_abs", "max_rel")
_N = rf"((?i:{NUMBER}))"
_STEP = r"(\d{1,15})"
_LINE = lazy_regex(
    "|".join(
        rf"(?P<{name}>{pattern})"
        for name, pattern in {
            "row": rf"{_STEP} {_N}$",
            "files": rf"Ground truth file: (.*), Tolerance: {_N}",
            "target": rf"(?:Target Check Step: |Checking Step ){_STEP}",
            "observed": rf"Log +Loss: {_N}",
            "baseline": rf"GT +Loss: {_N}",
            "extracted": rf"Extracted {_STEP} (?:common steps|loss values from log)",
            "other_rows": r"Extracted \d+ loss values from ground truth|(?:GT|Ground truth) values",
            "passed": r"All loss checks passed",
            "failed": r"Check Failed!|Not equal to tolerance",
            "short": r"Error: (?:Step \d+ not found in log|No common steps|No loss values)|\(shapes \(",
            "no_baseline": r"Error: Step \d+ not found in ground truth|To request precision checks",
            "counts": rf"Mismatched elements: {_STEP} / {_STEP}",
            "max_abs": rf"Max absolute difference(?: among violations)?: {_N}",
            "max_rel": rf"Max relative difference(?: among violations)?: {_N}",
            "index": rf"\[{_STEP}\]: \S+ \(ACTUAL\)",
            "non_finite": r"(?:x and y )?[-+]?(?:nan|inf) location mismatch",
            "array": r"(x|y|ACTUAL|DESIRED): array\((.*)",
            "more": r"([-+\d.][-+\d.e, ]*(?:,|\]\)|,\.\.\.))$",
        }.items()
    ),
    re.ASCII,
)

Outcome = Literal["", "passed", "failed", "short", "no_baseline"]
_OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


class CheckerRun(Struct, omit_defaults=True):
    """One run of the checker."""

    line: int  # of the outcome, once there is one
    text: str
    last_line: int
    first_line: int = 0  # of the excerpt
    excerpt: list[str] = []
    outcome: Outcome = ""
    done: bool = False
    baseline_file: str = ""
    tolerance: float = 0.0
    step: int | None = None  # set when it compares a single step
    pair: dict[str, float] = {}  # that step's observed and baseline loss
    numbers: dict[str, float] = {}  # numpy's maxima
    compared: int = 0
    mismatched: int = 0
    first_index: int | None = None
    non_finite: bool = False
    listing: bool = False  # the rows that follow are observed values
    values: Tally = field(default_factory=Tally)  # their digest
    arrays: list[list[float]] = []  # rounded, so good only for telling drift from divergence


def read(report: CheckerRun, number: int, raw: bytes) -> tuple[int, float] | None:
    """Take the next line. Return the step and loss of the run, if the line gives them."""
    text = raw[:2_000].decode(errors="replace").strip()
    if not (match := _LINE.match(text)):
        report.done = number - report.last_line > _PATIENCE
        return None
    kind, report.last_line = match.lastgroup or "", number
    fields = [group for group in match.groups() if group is not None][1:]
    if kind == "row":
        return (int(fields[0]), float(fields[1])) if report.listing else None
    if kind in _OUTCOMES:
        if kind != report.outcome:
            report.outcome, report.line, report.text = kind, number, text[:MAX_TEXT]
        report.listing, report.done = False, kind != "failed"
    elif kind in ("array", "more"):
        _read_array(report, kind, fields[-1])
    else:
        _read_field(report, kind, fields)
    if kind in _QUOTED and len(report.excerpt) < _MAX_EXCERPT_LINES:
        report.first_line = report.first_line or number
        report.excerpt.append(text[:100])
    return (report.step, float(fields[0])) if kind == "observed" and report.step is not None else None


def _read_field(report: CheckerRun, kind: str, fields: list[str]) -> None:
    if kind == "files":
        report.baseline_file, report.tolerance = fields[0][-200:], float(fields[1])
    elif kind == "target":
        report.step = int(fields[0])
    elif kind in ("observed", "baseline"):
        report.pair[kind] = float(fields[0])
    elif kind in ("max_abs", "max_rel"):
        report.numbers[kind] = float(fields[0])
    elif kind == "extracted":
        report.compared, report.listing = int(fields[0]), True
    elif kind == "other_rows":
        report.listing = False
    elif kind == "counts":
        report.mismatched, report.compared = int(fields[0]), int(fields[1])
    elif kind == "index" and report.first_index is None:
        report.first_index = int(fields[0])
    elif kind == "non_finite":
        report.non_finite = True


def _read_array(report: CheckerRun, kind: str, text: str) -> None:
    if kind == "array" and len(report.arrays) < 2:
        report.arrays.append([])
    if report.arrays:
        numbers = re.findall(NUMBER, text.partition("]")[0], re.ASCII)
        report.arrays[-1] += map(float, numbers[: _MAX_ARRAY - len(report.arrays[-1])])
        report.done = len(report.arrays) == 2 and text.endswith((")", "..."))


def concluded(check: LossCheck, report: CheckerRun, rules: Comparison) -> LossCheck:
    """Fill in a check from a report that has an outcome.

    The checker's tolerance stands, and ours only decide between drift and divergence.
    """
    rules = structs.replace(rules, atol=report.tolerance, rtol=report.tolerance)
    summed_up = _one_step if report.step is not None and len(report.pair) == 2 else _many_steps
    check, widest = summed_up(check, report, rules)
    return structs.replace(
        check,
        verdict=verdict(
            widest, lacks_baseline=report.outcome == "no_baseline", short=report.outcome == "short"
        ),
        source="checker",
        line=report.line,
        atol=report.tolerance,
        rtol=report.tolerance,
        digest=report.values.digest,
        observed=report.values.observed or (),
        expected=_quoted_baseline(report),
    )


def _quoted_baseline(report: CheckerRun) -> tuple[tuple[int, float], ...]:
    if report.step is not None and "baseline" in report.pair:
        return ((report.step, report.pair["baseline"]),)
    steps = [step for step, _ in report.values.observed or ()]
    is_whole = [len(array) for array in report.arrays] == [len(steps)] * 2  # numpy elides long ones
    return tuple(zip(steps, report.arrays[1], strict=True)) if is_whole else ()


def _one_step(check: LossCheck, report: CheckerRun, rules: Comparison) -> tuple[LossCheck, Gap]:
    observed, baseline = report.pair["observed"], report.pair["baseline"]
    found = gap(observed, baseline, rules)
    if found is not Gap.NON_FINITE:
        found = max(found, Gap.DRIFT) if report.outcome == "failed" else min(found, Gap.TOLERATED)
    difference = 0.0 if found is Gap.NON_FINITE else abs(observed - baseline)
    check = structs.replace(
        check,
        compared=1,
        mismatched=int(found >= Gap.DRIFT),
        first_mismatch=report.step if found >= Gap.DRIFT else None,
        first_non_finite=report.step if found is Gap.NON_FINITE else None,
        max_abs_diff=difference,
        max_rel_diff=difference / abs(baseline) if difference and baseline else 0.0,
    )
    if difference:
        check = structs.replace(
            check, worst_step=report.step, worst_observed=observed, worst_baseline=baseline
        )
    return check, found


def _many_steps(check: LossCheck, report: CheckerRun, rules: Comparison) -> tuple[LossCheck, Gap]:
    if report.outcome == "passed":
        return structs.replace(check, compared=report.compared), Gap.TOLERATED if rules.atol else Gap.NONE
    if report.outcome != "failed":
        return check, Gap.NONE
    absolute, relative = report.numbers.get("max_abs", 0.0), report.numbers.get("max_rel", 0.0)
    listed, index = report.values.observed or (), report.first_index
    check = structs.replace(
        check,
        compared=report.compared,
        mismatched=report.mismatched,
        first_mismatch=listed[index][0] if index is not None and index < len(listed) else None,
        max_abs_diff=absolute if math.isfinite(absolute) else 0.0,
        max_rel_diff=relative if math.isfinite(relative) else 0.0,
    )
    if report.non_finite or not math.isfinite(absolute):
        return check, Gap.NON_FINITE
    far = absolute > rules.diverged_abs and relative > rules.diverged_rel
    if far and [len(array) for array in report.arrays] == [report.compared] * 2:
        # The two maxima may come from different steps.
        far = any(gap(x, y, rules) is Gap.DIVERGED for x, y in zip(*report.arrays, strict=True))
    return check, Gap.DIVERGED if far else Gap.DRIFT
