"""What a search has found, in the same words for the terminal, the incident and the pull request."""

from firstfault.core.bisection import Answer, Bisection, Difference, Ending, Tested
from firstfault.core.findings import Language, Words, as_code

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
        "The two ends showed no difference in a failure or the losses, and none in a KPI beyond its noise.",
        "两端在失败和 loss 上未见差异，KPI 的差异未超出其波动。",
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
_UNREAD = Words(
    "The two ends showed no difference, but their losses were not compared. "
    "For that, print each with its step, and name no KPI.",
    "两端未见差异，但 loss 未参与比较。如需比较，请连同步数一起打印 loss，且不要指定 KPI。",
)
_MOVED_AGAIN = Words("{later} changed those losses again.", "{later} 再次改变了这些 loss。")


def conclusion(answer: Answer) -> Words:
    sentences = [
        _NOISY if answer.noisy_losses else _UNREAD if answer.unread_losses else _ENDINGS[answer.ending]
    ]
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


def answer_words(answer: Answer) -> list[Words]:
    return [*([difference_words(answer.difference)] if answer.difference else []), conclusion(answer)]


def tested_words(tested: Tested) -> Words:
    if not tested.runs:
        return Words("skipped: it could not tell", "已跳过：无法判断")
    if tested.value is not None:
        value, runs = f"{tested.value:.6g}", tested.runs
        return Words(f"{value}, the median of {runs}", f"{value}（{runs} 次的中位数）")
    return Words(
        f"showed it in {tested.showed} of {tested.runs}", f"{tested.runs} 次中出现 {tested.showed} 次"
    )


def bisection_summary(bisection: Bisection, language: Language) -> str:
    """Backticks mark code."""
    answer, probes = bisection.answer, bisection.probes
    if answer:
        sentences = answer_words(answer)
    elif bisection.is_over:
        reason = as_code(bisection.stopped)
        sentences = [Words(f"It stopped with no answer: {reason}.", f"查找中止，没有结论：{reason}。")]
    else:
        sentences = [Words("The search is under way.", "正在查找。")]
    if pr := bisection.pr:
        sentences.append(Words(f"It came with #{pr}.", f"该提交来自 #{pr}。"))
    sentences.append(Words(f"Probes: {probes}.", f"运行次数：{probes}。"))
    return " ".join(sentence.say(language) for sentence in sentences)


def history_text(bisection: Bisection, language: Language) -> str:
    """Plain text, with the evidence that is nearest to the culprit."""
    answer = bisection.answer or Answer(ending="unconfirmed")
    end = next((at for at, one in enumerate(answer.evidence) if one.sha == answer.culprit), 1)
    evidence = (
        f"{short(one.sha)}: {tested_words(one).say(language)}"
        for one in answer.evidence[max(end - 1, 0) : end + 1]
    )
    return " ".join([bisection_summary(bisection, language), "; ".join(evidence)]).replace("`", "").strip()


def short(sha: str) -> str:
    return as_code(sha[:10])
