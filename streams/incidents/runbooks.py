"""What the person on duty does first, for each category. docs/on-call.md shows the same text."""

from firstfault.core.findings import Words

_RUNBOOKS = {
    "compile_error": (
        "Revert the suspect. If two merges clash, revert the later. With no suspect, compare compiler and image versions with the last good run.",
        "回退可疑 PR；若两个合入互相冲突，回退较晚的一个。没有可疑 PR 时，对比最后正常运行的编译器和镜像版本。",
    ),
    "lint": (
        "Ask the suspect's author to fix it. If nothing was merged, the linter has changed: pin its version.",
        "请可疑 PR 的作者修复。若没有新的合入，说明检查工具变了，请固定其版本。",
    ),
    "type_check": (
        "Ask the suspect's author to fix it. If nothing was merged, pin the checker and its stubs.",
        "请可疑 PR 的作者修复。若没有新的合入，请固定类型检查器及其存根的版本。",
    ),
    "test_failure": (
        "Rerun the first bad commit. If it fails again, revert the suspect. If it passes, switch the test off and mitigate with an owner and an expiry.",
        "重跑首个异常的提交。仍然失败则回退可疑 PR；通过则暂时禁用该测试，并登记负责人和期限。",
    ),
    "exception": (
        "Find the last frame in your own code, and the suspect that touched it. For a missing name, look for a removed API or a new library version.",
        "找到调用栈中最后一处自有代码及改动它的 PR。若是名称不存在，检查是否删除了接口或升级了依赖。",
    ),
    "crash": (
        "Save the core dump before the runner is cleaned. Rerun on another runner: a second crash points to native code among the suspects.",
        "在机器清理前保存 core dump。换一台机器重跑，若再次崩溃，排查可疑 PR 中的底层代码。",
    ),
    "hang": (
        "Before cancelling, take every rank's stack with py-spy dump. The rank that is not waiting in a collective is the cause.",
        "取消任务前，用 py-spy dump 获取各 rank 的调用栈。没有在集合通信中等待的那个 rank 就是原因。",
    ),
    "timeout": (
        "Compare step times with the last good run. If one step grew, look at the suspects; if all did, at the runner and its network.",
        "对比最后正常运行的各步骤耗时。只有一步变慢则排查可疑 PR，全部变慢则排查机器和网络。",
    ),
    "gpu_oom": (
        "Look in nvidia-smi for processes left by earlier jobs. If the card was free, look for a suspect that changed batch size, precision or caching.",
        "用 nvidia-smi 检查是否有残留进程。若显卡空闲，排查改动了批大小、精度或缓存的 PR。",
    ),
    "host_oom": (
        "See in dmesg what was killed and what else ran. Lower the number of workers or parallel builds, or revert the suspect.",
        "用 dmesg 查看被杀的进程及同时运行的任务。减少 worker 或并行编译数，或回退可疑 PR。",
    ),
    "gpu_fault": (
        "Look for Xid and ECC errors in dmesg. If there are any, take the runner out of service; if not, rerun with CUDA_LAUNCH_BLOCKING=1.",
        "在 dmesg 中查找 Xid 和 ECC 错误。有则下线该机器；没有则设置 CUDA_LAUNCH_BLOCKING=1 重跑。",
    ),
    "collective": (
        "Read the log of the rank that failed first. If none did, rerun with NCCL_DEBUG=INFO and check the links between the nodes.",
        "查看最先失败的 rank 的日志。若没有，设置 NCCL_DEBUG=INFO 重跑并检查节点间的链路。",
    ),
    "disk_full": (
        "Check df -h and df -i, and /dev/shm too. Remove old images, caches and checkpoints, then find what grew.",
        "检查 df -h、df -i 和 /dev/shm。清理旧镜像、缓存和检查点，再查明是什么在增长。",
    ),
    "network": (
        "Try the address from a runner, and check the proxy and the service's status page. Rerun once it answers.",
        "在机器上访问该地址，并检查代理和对方服务的状态。恢复后重跑。",
    ),
    "dependency": (
        "Compare installed versions with the last good run, and pin the one that moved.",
        "对比最后正常运行时安装的版本，固定发生变化的那个。",
    ),
    "permission": (
        "Check whether a token expired or lost a scope, and who owns the files that earlier jobs left.",
        "检查令牌是否过期或缺少权限，以及之前任务遗留文件的属主。",
    ),
    "runner_lost": (
        "Check whether the machine rebooted, was preempted or ran out of memory. Restart its service and rerun.",
        "检查机器是否重启、被抢占或内存耗尽。重启其服务后重跑。",
    ),
    "merge_conflict": (
        "Ask the author to merge the base branch. If a job merges branches by itself, resolve the conflict there.",
        "请作者合并目标分支。若是任务自动合并分支，请在该处解决冲突。",
    ),
    "workflow_config": (
        "Revert the last change to the workflow, and check that the actions, images and secrets it names exist.",
        "回退最近对工作流的改动，并确认其引用的 action、镜像和密钥都存在。",
    ),
    "dataloader_crash": (
        "Read the worker's own error, above the trainer's. Check the data's mount and the size of /dev/shm.",
        "查看 worker 自身的报错（在训练进程的报错之前）。检查数据挂载和 /dev/shm 的大小。",
    ),
    "checkpoint_missing": (
        "Find the step that should have written it. If that passed, compare the two paths and check the shared storage.",
        "找到本应写出检查点的步骤。若该步骤通过，对比两处路径并检查共享存储。",
    ),
    "loss_diff": (
        "Compare the image, driver and libraries with the baseline's. Revert an unapproved change; for an intended one, import a new baseline.",
        "对比基线的镜像、驱动和依赖库。未经审批的改动应回退；符合预期则导入新基线。",
    ),
    "loss_nan": (
        "Rerun with the same seed on another runner. A NaN at the same step is the code or the data: bisect the suspects.",
        "用相同的随机种子换机器重跑。若在同一步出现 NaN，则是代码或数据问题，请二分可疑 PR。",
    ),
    "approval_missing": (
        "Ask the approvers to review the change that was merged, or revert it.",
        "请审批人补审已合入的改动，否则回退。",
    ),
    "kpi_regression": (
        "Run the last good and first bad commits on one idle runner. If they differ, bisect the suspects; if not, look at the machine. Accept an intended change with firstfault kpis accept.",
        "在同一台空闲机器上分别运行最后正常和首个异常的提交。有差异则二分可疑 PR，否则排查机器。符合预期的变化用 firstfault kpis accept 接受。",
    ),
    "runner": (
        "Take the runner out of service and rerun its jobs elsewhere. Check its disk, GPUs, clocks and leftover processes before it returns.",
        "下线该机器，并在其他机器上重跑其任务。恢复前检查磁盘、GPU、频率和残留进程。",
    ),
    "silence": (
        "Check that the schedule is on, that a runner takes the job, and that it still prints its figures. For a retired job, use firstfault kpis accept.",
        "确认定时任务已启用、有机器接单且仍在输出指标。已下线的任务用 firstfault kpis accept 接受。",
    ),
    "promotion_refused": (
        "Read the baseline's history. Promote the merged values with firstfault baselines promote, import the base branch's, or revert the merge.",
        "查看基线历史。用 firstfault baselines promote 更新基线、导入目标分支的数值，或回退该合入。",
    ),
    "unknown": (
        "Read the end of the failed step, and compare it with the last good run. Rerun once. Write a rule for the error that you find.",
        "查看失败步骤的末尾，并与最后正常的运行对比。重跑一次。为找到的错误补充规则。",
    ),
}
RUNBOOKS = {category: Words(*texts) for category, texts in _RUNBOOKS.items()}


def runbook(category: str) -> Words:
    return RUNBOOKS.get(category, RUNBOOKS["unknown"])
