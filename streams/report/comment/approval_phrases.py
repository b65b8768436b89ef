"""The comment's sentences about the gate."""

from firstfault.streams.report.summary.phrase import Phrase

APPROVED = Phrase("✅ Loss changes approved", "✅ Loss 变更已通过审批")
NOW_MATCHES = Phrase("✅ The losses match the current baselines", "✅ Loss 与当前基线一致")
PROMOTED = Phrase("✅ {n} baselines updated", "✅ 已更新 {n} 条基线", "✅ Baseline updated")
NOT_PROMOTED = Phrase("❌ Merged, but not every baseline was updated", "❌ 已合入，但有基线未能更新")
NEEDS_APPROVAL = Phrase("⚠️ Approval needed", "⚠️ 需要审批")
GATE_CLOSED = Phrase("⚠️ The precision gate is closed", "⚠️ 精度门禁未通过")

BLOCKED = Phrase(
    "**The gate stays closed** until {cases} can run to a clean end with finite losses.",
    "**门禁保持关闭**，直到 {cases} 正常跑完且 Loss 为有限值。",
)
TOO_COARSE = Phrase(
    "**The gate stays closed:** the losses of {cases} are printed so rounded that a change could hide, "
    "and no approval helps. Print exact values in the same CI step, with a callback or "
    "`firstfault loss print PATH`, or give the case a tolerance (`atol`){size}. "
    "A short training must log each step (`logging_steps=1`, `log_every_n_steps=1`).",
    "**门禁保持关闭**：{cases} 打印的 Loss 位数太少，可能掩盖变化，审批也无法放行。"
    "请在同一个 CI 步骤中用回调或 `firstfault loss print PATH` 打印精确值，"
    "或为该用例设置容差（`atol`）{size}。"
    "较短的训练须每步记录（`logging_steps=1`、`log_every_n_steps=1`）。",
)
AT_LEAST = Phrase(" of at least {size}", "，不小于 {size}")
PARTIAL = Phrase(
    "**The gate stays closed:** some lines of {cases} never arrived. Rerun the job.",
    "**门禁保持关闭**：{cases} 的部分日志未能送达，请重跑该任务。",
)
NOT_KEPT = Phrase(
    "**The gate stays closed:** the values of {cases} could not become a baseline. They are over "
    "{most} steps, have expired, or were printed twice with different results. "
    "Rerun the job, choose fewer `steps`, or have an administrator import them.",
    "**门禁保持关闭**：{cases} 的数值无法保存为基线：超过 {most} 步、已过期，或同一步打印了不同的结果。"
    "请重跑任务、减少 `steps`，或请管理员导入。",
)
STUCK = Phrase("❌ The precision gate is missing a result", "❌ 精度门禁缺少结果")
DEAD_ENDS = {
    "skipped": Phrase(
        "**The job of {cases} was skipped.** Run it, or say in `gates.expect` when it may be skipped.",
        "**{cases} 的任务被跳过**。请运行该任务，或在 `gates.expect` 中声明可跳过的条件。",
    ),
    "cancelled": Phrase(
        "**The job of {cases} was cancelled.** Rerun it.", "**{cases} 的任务已取消**。请重跑。"
    ),
    "no_log": Phrase(
        "**The CI's log of {cases} could not be downloaded.** "
        "Rerun the job, or send its log with `firstfault ingest --trusted`.",
        "**无法下载 {cases} 的 CI 日志**。请重跑任务，或用 `firstfault ingest --trusted` 上传日志。",
    ),
    "not_in_log": Phrase(
        "**The CI's own log lacks the losses of {cases}**, and neither a runner's word nor a followed file "
        "opens the gate. Print them in the same CI step, with a callback or `firstfault loss print PATH`.",
        "**CI 日志中没有 {cases} 的 Loss**，而 runner 上报或 `--follow` 的文件不能使门禁通过。"
        "请在同一个 CI 步骤中用回调或 `firstfault loss print PATH` 打印。",
    ),
    "no_runs": Phrase(
        "**No run has started for {cases}.** Start one, or say in `gates.expect` when it may be skipped.",
        "**{cases} 的流水线尚未启动**。请启动，或在 `gates.expect` 中声明可跳过的条件。",
    ),
    "unreported": Phrase(
        "**No job reported {cases}**, and none is running. "
        "Run its job, or make the names in `gates.expect` those of the CI's step and job.",
        "**没有任务上报 {cases}**，也没有任务在运行。"
        "请运行对应任务，或使 `gates.expect` 中的名称与 CI 的步骤名和任务名一致。",
    ),
    "unmatched": Phrase(
        "**A runner reported {cases} for a job that the CI has not reported.** "
        "Give `--job` and `--step` the CI's own names, and check the connection with `firstfault doctor`.",
        "**runner 上报了 {cases}，但 CI 没有报告对应的任务**。"
        "请使 `--job` 和 `--step` 与 CI 中的名称一致，并用 `firstfault doctor` 检查连接。",
    ),
    "no_connection": Phrase(
        "**Nothing can confirm {cases}**, since the server is not connected to GitHub. "
        "Connect it, or send the CI's log with `firstfault ingest --trusted`.",
        "**无法确认 {cases}**：服务器未连接 GitHub。"
        "请连接，或用 `firstfault ingest --trusted` 上传 CI 日志。",
    ),
}
MISNAMED = Phrase(
    "**The CI's own log has no case {cases}**, but holds losses as {other}. It knows nothing of the "
    "agent's flags, so rename the step and job, or name the case in `[[precision.names]]`.",
    "**CI 日志中没有用例 {cases}**，其中的 Loss 属于 {other}。日志不含 agent 的参数，"
    "请修改步骤名和任务名，或在 `[[precision.names]]` 中指定用例名。",
)
COARSE_BASELINE = Phrase(
    "The baseline of {cases} is so rounded that a change could hide, and the run agrees with it only "
    "that far. Approve, and merging makes this run's exact values the baseline.",
    "{cases} 的基线位数太少，可能掩盖变化，本次运行只在该精度内与其一致。"
    "审批并合入后，本次的精确值将成为基线。",
)
OUTDATED = Phrase(
    "**Rebase and rerun:** the baseline of {cases} has changed, so earlier results no longer count.",
    "**请 rebase 后重跑**：{cases} 的基线已变更，此前的结果和审批不再有效。",
)
WAITING = Phrase("The gate is waiting for {cases}.", "门禁正在等待 {cases} 的结果。")
UNCONFIRMED = Phrase(
    "The gate opens once the CI's own log confirms {cases}.", "CI 的完整日志确认 {cases} 后，门禁即可通过。"
)
OVERFLOWED = Phrase(
    "**The gate stays closed:** this commit has more results than it can hold.",
    "**门禁保持关闭**：该提交的结果数量超出上限。",
)
OVERRIDDEN = Phrase(
    "**{by} overrode the gate** for this commit. An override updates no baseline.",
    "**管理员 {by} 已对该提交强制放行**，基线不会因此更新。",
)

STILL_NEEDED = Phrase("**Still needed**, with no rerun afterwards:", "**仍需以下审批**，通过后无需重跑：")
GROUP = Phrase("Approval from {group}: one of {people}", "{group} 组任意一人 Approve：{people}")
FOR_PATHS = Phrase(" (protected paths)", "（受保护路径）")
LAPSED = Phrase(
    ". The approval by {people} came before these results", "。{people} 的 Approve 早于当前结果，需重新审批"
)
ONLY_AUTHOR = Phrase(
    "{group} has no member but the author, so an administrator must override",
    "{group} 组只有作者本人，需管理员放行",
)
ACCEPT = Phrase(
    "A reviewer's comment that accepts what diverged: {commands}",
    "由审批人评论确认明显偏离的用例：{commands}",
)
APPROVED_BY = Phrase("Approved by {people}.", "已由 {people} 审批通过。")
MERGE_PROMOTES = Phrase("Merging makes these values the baselines.", "合入后，这些数值将成为新的基线。")

NEW_BASELINES = Phrase("New baselines: {cases}.", "新基线：{cases}。")
PROMOTES_LATER = Phrase(
    "The baseline of {cases} follows once the CI's own log confirms the values.",
    "CI 的完整日志确认数值后，将更新 {cases} 的基线。",
)
REFUSALS = {
    "baseline_moved": Phrase(
        "**Not updated:** the baseline of {cases} moved before the merge. "
        "Run the base branch, and import its values if they are right.",
        "**未更新**：{cases} 的基线在合入前已被改动。请在基线分支上重跑，确认数值无误后导入。",
    ),
    "unapproved": Phrase(
        "**Not updated:** {cases} changed, and the merge came without full approval.",
        "**未更新**：{cases} 的数值有变化，但合入时尚未通过全部审批。",
    ),
    "unconfirmed": Phrase(
        "**Not updated:** the CI's own log has not confirmed {cases}.",
        "**未更新**：CI 的完整日志尚未确认 {cases} 的数值。",
    ),
    "values_unavailable": Phrase(
        "**Not updated:** the values of {cases} could not be kept. Import them from the job's log.",
        "**未更新**：{cases} 的数值未能保存，请从任务日志导入。",
    ),
}

CONTRADICTED = Phrase(
    "The exact losses of {cases} are not those that its training printed, so they cannot be approved. "
    "Empty the output folder before training, or print them from the training itself.",
    "{cases} 的精确 loss 与训练输出的 loss 不一致，不能通过审批。"
    "请在训练前清空输出目录，或在训练过程中直接输出精确 loss。",
)
EARLIER_TRAININGS = Phrase("only the step's last training was compared", "只比较了该步骤的最后一次训练")
STEP_OFFSET = Phrase(
    "the baseline's values, with step numbers off by {n}", "数值与基线相同，但步数编号相差 {n}"
)
SEVERAL_LOSSES = Phrase(
    "several losses and no total: set the case's metric", "有多个 Loss 但没有总 Loss：请设置该用例的 metric"
)
ROUNDED = {  # by `LossCheck.too_coarse`
    "": Phrase("a difference under {size} may not show", "小于 {size} 的差异可能无法看出"),
    "run": Phrase(
        "the run's rounding can hide a difference under {size}: print exact values, or set a tolerance",
        "本次运行的打印精度可能掩盖小于 {size} 的差异：请打印精确值或设置容差",
    ),
    "baseline": Phrase(
        "the baseline's rounding can hide a difference under {size}: replace it with exact values",
        "基线的精度可能掩盖小于 {size} 的差异：请换成精确值",
    ),
}
COVERED = Phrase(
    "What an approval covers: {n} cases", "审批范围：{n} 个用例", "What an approval covers: one case"
)
BASELINE = Phrase("Baseline", "基线")
METRIC = Phrase("Metric", "指标")
SOURCE = Phrase("Source", "来源")
FROM_CI = Phrase("the CI's log", "CI 日志")
FROM_RUNNER = Phrase("the runner", "runner 上报")
AND_MORE = Phrase(" and {n} more", " 等 {all} 项")
