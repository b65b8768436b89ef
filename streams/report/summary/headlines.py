"""What a summary says first: one line on the failures and one on the losses, or else that there are none."""

from typing import Literal, NamedTuple

from firstfault.core.categories import category_label
from firstfault.core.findings import Language, as_code
from firstfault.streams.report.summary.labels import LOSS_VERDICTS
from firstfault.streams.report.summary.losses import failing_losses
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.summary import Summary

Standing = Literal["failed", "warning", "waiting", "undecided", "passed"]  # the worst first

ONE_FAULT = Phrase("{label} in {place}", "{place}：{label}")
ONE_FAULT_MANY_JOBS = Phrase("{label} in {n} jobs", "{n} 个任务：{label}")
MANY_FAULTS = Phrase(
    "{faults} separate failures in {n} jobs",
    "{n} 个任务中有 {faults} 个不同的问题",
    "{faults} separate failures in one job",
)
AT_LEAST = Phrase(
    "At least {faults} separate failures in {n} jobs",
    "{n} 个任务中至少有 {faults} 个不同的问题",
    "At least {faults} separate failures in one job",
)
JOBS_FAILED = Phrase("{n} jobs failed", "{n} 个任务失败", "One job failed")
UNRELATED = Phrase("Unrelated to this change: {what}", "与本次改动无关：{what}")
UNRELATED_SO_FAR = Phrase("So far unrelated to this change: {what}", "目前的失败与本次改动无关：{what}")

UNRELATED_AS_READ = Phrase(
    "Unrelated to this change, as far as was read: {what}", "就已读取的内容而言，与本次改动无关：{what}"
)
ONE_LOSS = Phrase("{case}: {verdict}", "{case}：{verdict}")
ON_HARDWARE = Phrase("{case} on {hardware}", "{hardware} 上的 {case}")
MANY_LOSSES = Phrase("{n} loss checks need a look", "{n} 项 Loss 检查需要关注")
ONLY_DRIFT = Phrase(
    "Loss drifted slightly in {n} cases", "{n} 个用例的 Loss 有轻微漂移", "Loss drifted slightly in one case"
)

ALL_PASSED = Phrase("All {n} jobs passed", "{n} 个任务全部通过", "The job passed")
PASSED_UNREAD = Phrase(
    "All {n} jobs passed, but not everything was read",
    "{n} 个任务全部通过，但有内容未能读取",
    "The job passed, but not everything was read",
)
NONE_SO_FAR = Phrase("No failures so far", "暂未发现失败")
NO_RESULT = Phrase("No failure found, but not every job passed", "未发现失败，但并非所有任务都已通过")
UNCOUNTED = Phrase("Not every result could be counted", "未能统计全部结果")


class Headline(NamedTuple):
    standing: Standing
    words: str  # backticks mark code


def failure_headline(jobs: Summary, language: Language, *, of_a_change: bool = True) -> Headline | None:
    """It excuses the change only if nothing that has failed is its doing."""
    if not jobs.causes:
        return None
    what = _what_failed(jobs, language)
    in_doubt = jobs.unexcused or jobs.unexplained or jobs.incomplete or jobs.unshown_losses
    if not of_a_change or in_doubt or any(x.cause != "base" for job in jobs.shown for x in job.losses):
        return Headline("failed", what)
    if jobs.running:
        return Headline("waiting", UNRELATED_SO_FAR(language, what=what))
    return Headline("warning", (UNRELATED_AS_READ if jobs.unread else UNRELATED)(language, what=what))


def loss_headline(jobs: Summary, language: Language) -> Headline | None:
    notable, drifting = failing_losses(jobs.shown)
    if not notable:
        return Headline("warning", ONLY_DRIFT(language, n=len(drifting))) if drifting else None
    check = notable[0].check
    standing: Standing = "warning" if check.verdict in ("drift", "no_baseline") else "failed"
    if len(notable) > 1:
        return Headline(standing, MANY_LOSSES(language, n=len(notable)))
    case = as_code(check.case)
    if check.hardware != check.case:  # unless they are named, both are the job's name
        case = ON_HARDWARE(language, case=case, hardware=as_code(check.hardware))
    return Headline(
        standing, ONE_LOSS(language, case=case, verdict=LOSS_VERDICTS[check.verdict].say(language))
    )


def calm_headline(jobs: Summary, language: Language) -> Headline:
    """For where there is neither of the others."""
    if jobs.incomplete:
        return Headline("undecided", UNCOUNTED(language))
    if jobs.running or not jobs.results:
        return Headline("waiting", NONE_SO_FAR(language))
    if jobs.results.keys() - {"skip"} == {"success"}:
        if jobs.unread:
            return Headline("undecided", PASSED_UNREAD(language, n=jobs.results["success"]))
        return Headline("passed", ALL_PASSED(language, n=jobs.results["success"]))
    return Headline("undecided", NO_RESULT(language))


def _what_failed(jobs: Summary, language: Language) -> str:
    faults, failed = jobs.faults(), jobs.explained + jobs.unexplained
    if not faults:
        return JOBS_FAILED(language, n=failed)
    if jobs.causes > 1:
        return (AT_LEAST if jobs.incomplete else MANY_FAULTS)(language, faults=jobs.causes, n=failed)
    job, problem = faults[0].places[0]
    if failed == 1 and (evidence := problem.finding.evidence) and evidence[0].kind == "new_among":
        return evidence[0].says.say(language).rstrip(".。")
    label = category_label(problem.finding.category, language)
    if failed > 1:
        return ONE_FAULT_MANY_JOBS(language, label=label, n=failed)
    return ONE_FAULT(language, label=label, place=as_code(problem.finding.step or job.name))
