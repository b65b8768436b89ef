"""The comment's own sentences. They are Markdown; what fills their blanks must be too."""

from firstfault.streams.report.summary.phrase import Phrase

LIST_SEPARATOR = Phrase(", ", "、")
SENTENCE_SEPARATOR = Phrase(" ", "")
LANGUAGE_NAME = Phrase("English", "中文")

TOOK_DOWN = Phrase(
    "{n} later steps failed only because of this.",
    "后续 {n} 个步骤因此连锁失败。",
    "One later step failed only because of this.",
)
REPRODUCE = Phrase("To reproduce it:", "复现命令：")
STILL_RUNNING = Phrase("The job is still running.", "任务仍在运行。")

JOB = Phrase("Job", "任务")
PROBLEM = Phrase("Problem", "问题")
FIX = Phrase("Suggested fix", "修复建议")
LOG = Phrase("Log", "日志")
LINE = Phrase("line {n}", "第 {n} 行")
ALSO_IN = Phrase("and {n} more", "另有 {n} 处")
KNOCK_ON = Phrase("{label} (knock-on)", "{label}（连锁失败）")
KNOCK_ON_FIX = Phrase(
    "Nothing to fix here: it needs {step} to pass.", "无需单独处理，{step} 通过后即可恢复。"
)
NO_LOG = Phrase("No line explains it yet. Open the job's log.", "暂无可说明原因的日志行，请查看任务日志。")
MORE_ROWS = Phrase(
    "{n} more problems are not shown.", "另有 {n} 个问题未显示。", "One more problem is not shown."
)
PARTIAL = Phrase("Some lines of {jobs} never arrived.", "{jobs} 的部分日志未能送达。")
UNREAD = Phrase(
    "Not read, so a bad loss or a failed test could be missing here: {what}.",
    "以下内容未读取，其中的 Loss 异常或测试失败可能被遗漏：{what}。",
)
INCOMPLETE = Phrase(
    "There were too many results to count them all. See the CI's own list of jobs.",
    "结果过多，未能全部统计，请查看 CI 的任务列表。",
)
MORE_LOSSES = Phrase(
    "{n} loss checks fail in all, which is more than can be listed and counted above.",
    "共有 {n} 项 Loss 检查未通过，上文未能全部列出和统计。",
)

EVIDENCE = Phrase("Evidence", "日志片段")
RANK = Phrase("rank {n}", "rank {n}")
FINDING = Phrase("finding {id}", "编号 {id}")
FAILED_TESTS = Phrase("{n} failed tests in {job}", "{job} 中有 {n} 个测试失败", "One failed test in {job}")

LOSS_REST = Phrase(
    "The other {n} failing cases only drift, by {most} at most.",
    "其余 {n} 个未通过的用例只是轻微漂移，最大差异 {most}。",
    "The other failing case only drifts, by {most}.",
)
LOSS_LARGEST = Phrase("The largest difference is {most}.", "最大差异为 {most}。")
LOSS_SO_FAR = Phrase("Training is still running.", "训练仍在进行。")
MOVED_BY_CHANGE = Phrase(
    "**This change moved the numbers** in {cases}: the base branch does not show this difference.",
    "**本次改动改变了数值**（{cases}）：基线分支上没有这一差异。",
)
MOVED_ON_BASE = Phrase(
    "**The base branch shows the same difference** in {cases}, so it does not come from this change.",
    "**基线分支也有同样的差异**（{cases}），并非本次改动导致。",
)
MOVED_BASELINE = Phrase(
    "**Rebase:** the values equal an older baseline in {cases}.",
    "**请 rebase**：{cases}的数值与较早版本的基线一致。",
)
CASE_COUNT = Phrase("{n} cases", "{n} 个用例")
EVERY_CASE = Phrase("all of these cases", "以上全部用例")
CASE = Phrase("Case", "用例")
HARDWARE = Phrase("Hardware", "硬件")
WHAT_HAPPENED = Phrase("What happened", "情况")
ABS_DIFF = Phrase("Abs. diff", "绝对差")
REL_DIFF = Phrase("Rel. diff", "相对差")
STEPS_OFF = Phrase("Steps off", "不一致步数")
NOTE = Phrase("Note", "备注")
DRIFT_FOLD = Phrase("{n} cases that drift", "{n} 个轻微漂移的用例", "One case that drifts")
FOLLOWS = Phrase("follows {case}'s checkpoint", "随上游 {case} 的检查点漂移")
VALUES_AT = Phrase(
    "{observed} instead of {baseline} at step {step}", "第 {step} 步为 {observed}，基线为 {baseline}"
)
FROM_STEP = Phrase("differs from step {step} on", "从第 {step} 步开始不一致")
NOT_FINITE_AT = Phrase("not finite from step {step}", "从第 {step} 步起为 NaN/Inf")
STOPPED_SHORT = Phrase(
    "{n} steps of the baseline are missing", "缺少基线中的 {n} 步", "one step of the baseline is missing"
)
NOTHING_TO_COMPARE = Phrase("nothing to compare with", "没有可对比的基线")
BASELINE_VERSION = Phrase("baseline v{n}", "基线 v{n}")
TOLERANCE = Phrase("atol {atol}, rtol {rtol}", "atol {atol}，rtol {rtol}")
REVIEW_LOSSES = Phrase(
    "If this is not intended, start with the first case above. "
    "If it is, the baselines need an approved update.",
    "若非预期，请先排查上面第一个用例；若符合预期，需审批后更新基线。",
)
REVIEW_DRIFT = Phrase(
    "Differences this small usually come from a change in the order of floating-point operations. "
    "If that is expected, the baselines need an approved update.",
    "这一量级的差异通常来自浮点运算顺序的变化。若符合预期，需审批后更新基线。",
)

COMMIT = Phrase("Commit {sha}", "提交 {sha}")
RUN = Phrase("{run}, attempt {n}", "{run}，第 {n} 次运行")
UNNAMED_RUN = Phrase("run {id}", "运行 {id}")
COUNT = Phrase("{n} {result}", "{n} 个{result}")
ASK_FOR_VOTES = Phrase(
    "Is this right? React with 👍 or 👎, or correct one finding: "
    "`/firstfault wrong FINDING [category or blame]`",
    "分析是否准确？请用 👍 或 👎 反馈，或纠正某一条：`/firstfault wrong 编号 [类别或归因]`",
)
EDITED = Phrase("firstfault edits this comment as results arrive", "firstfault 会随结果更新本评论")
