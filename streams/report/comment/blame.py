"""The comment's answer to "is it me?", and what reruns have shown."""

from firstfault.core.categories import category_label
from firstfault.core.findings import EXCUSES, Blame, Evidence, Finding, Language
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment.phrases import SENTENCE_SEPARATOR
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.summary import Summary
from firstfault.streams.report.summary.views import RerunView

ANSWERS: dict[Blame, Phrase] = {
    "this_change": Phrase("Probably this change.", "很可能由本次改动引起。"),
    "unknown": Phrase("This change is not ruled out.", "不能排除本次改动的影响。"),
    "broken_on_base": Phrase("Already broken on the base branch.", "基线分支上已存在此问题。"),
    "flaky": Phrase("A known flake.", "已知的偶发失败。"),
    "infrastructure": Phrase("An infrastructure fault.", "基础设施故障。"),
}
SOURCE = Phrase("details", "详情")
RERUN = Phrase("Rerun the failed jobs.", "请重跑失败的任务。")
NO_RERUN = Phrase("There is no need to rerun it.", "无需重跑。")
RERUN_FIRST = Phrase("Rerun the failed jobs first.", "建议先重跑失败的任务。")
IF_IT_RETURNS = Phrase("If it fails again:", "若再次失败：")
AWAIT_BASE = Phrase("Update this branch once the base branch is fixed.", "待基线分支修复后更新本分支。")

PASSED_AGAIN = Phrase(
    "🔁 {job} failed in attempt {n} ({label}), then {passed} on a rerun of the same commit.",
    "🔁 {job} 第 {n} 次运行失败（{label}），同一提交重跑后{passed}。",
)
FAILED_AGAIN = Phrase(
    "🔁 {job} failed in attempt {n} ({label}), and {failed} on a rerun.",
    "🔁 {job} 第 {n} 次运行失败（{label}），重跑后{failed}。",
)
PASSED = Phrase("passed", "通过")
FAILED = Phrase("failed in the same way", "仍以相同方式失败")
CONCLUSIONS: dict[Blame, Phrase] = {
    "flaky": Phrase("That failure was flaky.", "该失败属于偶发。"),
    "infrastructure": Phrase("That failure was the infrastructure's.", "该失败由基础设施引起。"),
}
OWN_FLAKE = Phrase(
    "It involves a file that this change edits, so the change may have added a flake.",
    "该失败涉及本次改动的文件，可能是本次改动引入的偶发问题。",
)
MORE_RERUNS = Phrase(
    "🔁 {n} more jobs were rerun.", "🔁 另有 {n} 个任务已重跑。", "🔁 One more job was rerun."
)

_ALWAYS = frozenset({"new_among", "flake_rate"})
_WORTH_A_RERUN = frozenset({"looks_transient", "harmless_files", "seen_elsewhere", "other_values"})
_TRIED_ALREADY = frozenset({"rerun_failed", "repeated", "too_often"})


def answer(finding: Finding, language: Language, reasons: int) -> str:
    """The blame and its strongest reasons. A finding that no history has seen gets none."""
    if not finding.evidence:
        return ""
    # Counts and rates are short, and say what no reason does.
    strongest = [one for one in finding.evidence if one.kind not in _ALWAYS][:reasons]
    because = (_reason(one, language) for one in finding.evidence if one in strongest or one.kind in _ALWAYS)
    return f"**{ANSWERS[finding.blame](language)}** {SENTENCE_SEPARATOR(language).join(because)}"


def next_step(finding: Finding, language: Language) -> str:
    """What the blame says to do, where that is not simply to fix the error."""
    kinds = {evidence.kind for evidence in finding.evidence}
    if finding.blame in EXCUSES and "quarantined" in kinds:
        return NO_RERUN(language)
    if finding.blame in EXCUSES:
        return (AWAIT_BASE if finding.blame == "broken_on_base" else RERUN)(language)
    is_worth_it = finding.blame == "unknown" and kinds & _WORTH_A_RERUN and not kinds & _TRIED_ALREADY
    return RERUN_FIRST(language) if is_worth_it else ""


def advice(finding: Finding, language: Language) -> str:
    """Plain text, where backticks mark code."""
    step, fix = next_step(finding, language), finding.advice.say(language)
    if step and finding.blame not in EXCUSES:
        return SENTENCE_SEPARATOR(language).join([step, IF_IT_RETURNS(language), fix])
    return step or fix


def reruns(jobs: Summary, language: Language) -> list[str]:
    lines = [_rerun(view, language) for view in jobs.reruns]
    hidden = jobs.rerun_count - len(lines)
    return [*lines, *([MORE_RERUNS(language, n=hidden)] if hidden else [])]


def _rerun(view: RerunView, language: Language) -> str:
    label = md.link(md.text(category_label(view.category, language)), view.url)
    blanks = {"job": md.code(view.name, 80), "n": view.attempt, "label": label}
    if not view.passed:
        return FAILED_AGAIN(language, failed=md.link(FAILED(language), view.rerun_url), **blanks)
    sentences = [PASSED_AGAIN(language, passed=md.link(PASSED(language), view.rerun_url), **blanks)]
    if conclusion := OWN_FLAKE if view.touched else CONCLUSIONS.get(view.blame):
        sentences.append(conclusion(language))
    return SENTENCE_SEPARATOR(language).join(sentences)


def _reason(evidence: Evidence, language: Language) -> str:
    source = md.link(SOURCE(language), evidence.url)
    words = md.prose(evidence.says.say(language))
    return words if source == SOURCE(language) else f"{words} ({source})"
