"""What the categories of failures are called."""

from firstfault.core.findings import Language, Words

# Each names a fault, and not a topic: it must read well in "LABEL in `step`".
CATEGORY_LABELS = {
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


def category_label(category: str, language: Language) -> str:
    """A team's own category is shown by its name."""
    words = CATEGORY_LABELS.get(category)
    return words.say(language) if words else category.replace("_", " ").capitalize()
