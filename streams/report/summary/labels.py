"""Short names for results."""

from firstfault.core.findings import Language, Words
from firstfault.core.identity import Result
from firstfault.core.losses import LossVerdict

_RESULTS: dict[Result, Words] = {
    "success": Words("passed", "通过"),
    "failure": Words("failed", "失败"),
    "error": Words("ended in an error", "异常结束"),
    "timeout": Words("timed out", "超时"),
    "cancellation": Words("cancelled", "已取消"),
    "skip": Words("skipped", "已跳过"),
    "running": Words("running", "运行中"),
    "unknown": Words("result unknown", "结果未知"),
}

# Drift gets a row with a label only when it is an outlier.
LOSS_VERDICTS: dict[LossVerdict, Words] = {
    "identical": Words("loss identical", "Loss 完全一致"),
    "equal_as_printed": Words("loss equal as printed", "Loss 在打印精度内一致"),
    "within_tolerance": Words("loss within tolerance", "Loss 在容差内"),
    "no_baseline": Words("no baseline", "缺少基线"),
    "non_finite": Words("loss not finite", "Loss 为 NaN/Inf"),
    "diverged": Words("loss diverged", "Loss 明显偏离"),
    "incomplete": Words("losses not compared in full", "Loss 未能完整比较"),
    "drift": Words("loss drifted far more than the rest", "Loss 漂移远大于其他用例"),
}


def result_label(result: Result, language: Language) -> str:
    return _RESULTS[result].say(language)
