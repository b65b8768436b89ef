"""Which loss checks need a look, in what order, and how many there are of each kind."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median
from typing import NamedTuple

from firstfault.core.findings import Language
from firstfault.core.losses import LossCheck, LossVerdict
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.views import JobView, LossView

# Drift stands out when it is this many times the usual drift of enough other cases.
OUTLIER_FACTOR = 50
OUTLIER_COMPANY = 4

# The worst first.
_COUNTED: dict[LossVerdict, Phrase] = {
    "non_finite": Phrase("{n} not finite", "{n} 个为 NaN/Inf"),
    "diverged": Phrase("{n} diverged", "{n} 个明显偏离"),
    "incomplete": Phrase("{n} incomplete", "{n} 个未能完整比较"),
    "no_baseline": Phrase("{n} without a baseline", "{n} 个缺少基线"),
    "drift": Phrase("{n} drifted", "{n} 个轻微漂移"),
    "within_tolerance": Phrase("{n} within tolerance", "{n} 个在容差内"),
    "equal_as_printed": Phrase("{n} equal as printed", "{n} 个在打印精度内一致"),
    "identical": Phrase("{n} identical", "{n} 个完全一致"),
}
_BETWEEN_COUNTS = Phrase(", ", "，")


class FailingLosses(NamedTuple):
    notable: list[LossView]
    drifting: list[LossView]  # no more than is usual among them


def severity(check: LossCheck) -> tuple[int, float]:
    """Sorts the worst first."""
    return list(_COUNTED).index(check.verdict), -check.max_abs_diff


def failing_losses(jobs: Iterable[JobView]) -> FailingLosses:
    losses = sorted((loss for job in jobs for loss in job.losses), key=lambda loss: severity(loss.check))
    drifts = [loss.check.max_abs_diff for loss in losses if loss.check.verdict == "drift"]
    usual = median(drifts) if len(drifts) > OUTLIER_COMPANY else float("inf")
    notable = [
        x for x in losses if x.check.verdict != "drift" or x.check.max_abs_diff > OUTLIER_FACTOR * usual
    ]
    return FailingLosses(notable, losses[len(notable) :])


def loss_counts(checks: Iterable[LossCheck], language: Language) -> str:
    return verdict_counts(Counter(check.verdict for check in checks), language)


def verdict_counts(counts: Mapping[LossVerdict, int], language: Language) -> str:
    """Such as "1 diverged, 19 drifted"."""
    said = (phrase(language, n=counts[verdict]) for verdict, phrase in _COUNTED.items() if verdict in counts)
    return _BETWEEN_COUNTS(language).join(said)
