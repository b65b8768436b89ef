"""What a search has found, in the same words for the terminal, the incident and the pull request."""

from firstfault.core.bisection import Answer, Difference, Ending, Tested
from firstfault.core.findings import Words, as_code

_NAMED = 8  # suspects

_ENDINGS: dict[Ending, Words] = {
    "confirmed": Words(
        "{commits} is the culprit: it showed the difference again, and its parent did not.",
        "问题由 {commits} 引入：该提交再次出现此差异，其父提交没有。",
    ),
    "unconfirmed": Words("No commit is confirmed.", "未能确认任何提交。"),
    "ambiguous": Words(
        "The culprit is one of {commits}. Those that would tell which fail in another way.",
        "问题由 {commits} 之一引入，但可用于区分的提交因其他原因失败。",
    ),
    "not_in_code": Words(
        "The good commit shows it too, so the cause is not in the code between the two.",
        "正常的提交也出现此问题，因此原因不在两者之间的代码中。",
    ),
    "no_difference": Words(
        "The two ends do not differ in a failure, in their losses or in a KPI.",
        "两端在失败、loss 和 KPI 上均无差异。",
    ),
    "cannot_run": Words(
        "One of the two ends never ran far enough to be compared.", "有一端始终未能运行到可以比较的位置。"
    ),
}
_LIKELIEST = Words("The likeliest: {commits}.", "最可能的是 {commits}。")
_NOISY = Words(
    "The losses differ between runs of one commit, and by no more between the ends. Seed the training.",
    "同一提交的多次运行 loss 也不同，两端的差异未超出该范围。请固定随机种子。",
)
_MOVED_AGAIN = Words("{later} changed those losses again.", "{later} 再次改变了这些 loss。")


def conclusion(answer: Answer) -> Words:
    sentences = [_NOISY if answer.noisy_losses else _ENDINGS[answer.ending]]
    sentences += [_LIKELIEST] * (answer.ending == "unconfirmed" and bool(answer.suspects))
    sentences += [_MOVED_AGAIN] * bool(answer.moved_again)
    commits = ", ".join(map(short, answer.suspects[:_NAMED]))
    commits += f" (+{len(answer.suspects) - _NAMED})" * (len(answer.suspects) > _NAMED)
    names = {"commits": commits, "later": short(answer.moved_again)}
    return Words(
        " ".join(one.en for one in sentences).format(**names),
        "".join(one.zh for one in sentences).format(**names),
    )


def difference_words(difference: Difference) -> Words:
    if difference.fault:
        error = as_code(difference.fault.text)
        return Words(f"The difference is the failure {error}.", f"差异为失败 {error}。")
    if difference.drift:
        step = difference.drift.place[1]
        return Words(f"The losses first differ at step {step}.", f"loss 从第 {step} 步开始不同。")
    return Words(f"The difference is in {as_code(difference.kpi)}.", f"差异在于 {as_code(difference.kpi)}。")


def tested_words(tested: Tested) -> Words:
    if not tested.runs:
        return Words("skipped: it could not tell", "已跳过：无法判断")
    if tested.value is not None:
        value, runs = f"{tested.value:.6g}", tested.runs
        return Words(f"{value}, the median of {runs}", f"{value}（{runs} 次的中位数）")
    return Words(
        f"showed it in {tested.showed} of {tested.runs}", f"{tested.runs} 次中出现 {tested.showed} 次"
    )


def short(sha: str) -> str:
    return as_code(sha[:10])
