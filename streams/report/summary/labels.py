"""Short names for categories and results."""

from firstfault.core.findings import Language, Words
from firstfault.core.identity import Result
from firstfault.core.losses import LossVerdict

# Each names a fault, and not a topic: it must read well in "LABEL in `step`".
_CATEGORIES = {
    "compile_error": Words("Compile error", "编译错误"),
    "lint": Words("Lint error", "代码风格问题"),
    "type_check": Words("Type error", "类型错误"),
    "test_failure": Words("Test failure", "测试失败"),
    "exception": Words("Exception", "程序异常"),
    "crash": Words("Crash", "进程崩溃"),
    "hang": Words("Hang", "任务卡住"),
    "timeout": Words("Timeout", "运行超时"),
    "gpu_oom": Words("Out of GPU memory", "显存不足"),
    "host_oom": Words("Out of memory", "内存不足"),
    "gpu_fault": Words("GPU fault", "GPU 故障"),
    "collective": Words("Collective communication failure", "集合通信失败"),
    "disk_full": Words("Disk full", "磁盘已满"),
    "network": Words("Network error", "网络错误"),
    "dependency": Words("Dependency error", "依赖错误"),
    "permission": Words("Permission error", "权限不足"),
    "runner_lost": Words("Runner lost", "机器失联"),
    "merge_conflict": Words("Merge conflict", "合并冲突"),
    "workflow_config": Words("Workflow configuration error", "流水线配置错误"),
    "dataloader_crash": Words("DataLoader crash", "DataLoader 崩溃"),
    "checkpoint_missing": Words("Checkpoint missing", "检查点缺失"),
    "loss_diff": Words("Loss changed", "Loss 有差异"),
    "loss_nan": Words("Loss not finite", "Loss 为 NaN/Inf"),
    "approval_missing": Words("Approval missing", "缺少审批"),
    "kpi_regression": Words("KPI regression", "KPI 退化"),
    "unknown": Words("Unclassified failure", "未分类的失败"),
}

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


def category_label(category: str, language: Language) -> str:
    """A team's own category is shown by its name."""
    words = _CATEGORIES.get(category)
    return words.say(language) if words else category.replace("_", " ").capitalize()


def result_label(result: Result, language: Language) -> str:
    return _RESULTS[result].say(language)
