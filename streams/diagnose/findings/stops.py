"""A command that our own agent has stopped. Its reason is the finding, and the signal's effects are not."""

from collections.abc import Sequence

from msgspec.structs import replace

from firstfault.core.findings import STOP_RULE, Finding, Words, as_code
from firstfault.core.identity import Result, Step, short_hash
from firstfault.core.losses import LossCheck
from firstfault.streams.diagnose.findings.surroundings import Surroundings
from firstfault.streams.diagnose.findings.wording import category_advice, circumstances, joined
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.diagnose.passages import Section

_MEANINGS = {
    "nan": (
        "loss_nan",
        Words(
            "firstfault stopped the command, as its loss stayed NaN or infinite.",
            "loss 持续为 NaN 或 Inf，firstfault 已终止该命令。",
        ),
        category_advice("loss_nan", {}),
    ),
    "diverged": (
        "loss_diff",
        Words(
            "firstfault stopped the command, as its loss had diverged.",
            "loss 已明显偏离基线，firstfault 已终止该命令。",
        ),
        Words(
            "If the new numbers are meant, approval needs the whole series: "
            "rerun the job, or comment `/firstfault full-run` before the next push.",
            "如果数值变化符合预期，审批需要完整的 loss 序列："
            "请重跑该任务，或在下次推送前评论 `/firstfault full-run`。",
        ),
    ),
    "hang": (
        "hang",
        Words(
            "firstfault stopped the command, as it had been silent for too long.",
            "命令长时间没有输出，firstfault 已将其终止。",
        ),
        Words(
            "See where each process stood, and look for a deadlock, a prompt or a missing rank. "
            "If the silence is normal, raise `--hang-after`.",
            "请查看各进程停在何处，排查死锁、等待输入或缺失的 rank。如果静默属正常，请调大 `--hang-after`。",
        ),
    ),
}
_EFFECTS = ("victim.", "launcher.", "wrapper.", "silent.")  # the rules for what a stop sets off


def stop_findings(state: Surroundings, sections: Sequence[Section], stream: str) -> list[Finding]:
    found = []
    for index, context in state.contexts.items():
        if stop := context.stop:
            category, cause, advice = _MEANINGS[stop.reason]
            section = sections[index]
            # A command that ignores SIGTERM goes on training.
            reached = context.training_step if context.training_line < stop.line else None
            when = circumstances(None, reached, finished=context.finished_before(stop.line))
            finding = Finding(
                category=category,
                signature=short_hash(STOP_RULE, stop.reason, section.step),
                generic=True,
                stream=stream,
                step=section.step,
                line=stop.line,
                text=stop.said[0],
                lines=(stop.line, stop.done_line or max(section.last_line, stop.line)),
                excerpt=tuple(stop.said),
                step_line=stop.line - section.first_line + 1,
                cause=joined(cause, when),
                advice=advice,
                rule=STOP_RULE + stop.reason,
                score=1.0,
                certain=True,
                why=("the agent says that it stopped the command",),
            )
            found.append(finding)
    return found


def with_stops(findings: Sequence[Finding], steps: Sequence[Step], result: Result) -> list[Finding]:
    """A stop leads its step, and takes in the loss check. Errors that were sure before it stay behind it."""
    settled = list(findings)
    passed = {step.name for step in steps if step.result == "success"}
    for stop in findings:
        if not stop.is_stop or stop.step in passed or result == "success":
            continue
        own = [finding for finding in settled if finding.step == stop.step and not finding.is_stop]
        measured = [f for f in own if f.rule == LOSS_CHECK_RULE and f.category == stop.category]
        kept = [f for f in own if f not in measured and _stands_beside(f, stop)]
        lead = replace(stop, cause=joined(stop.cause, _detail(measured, kept)))
        others = [finding for finding in settled if finding not in own and finding is not stop]
        settled = [lead, *others, *(replace(f, score=min(f.score, 0.99)) for f in kept)]
    return settled


def marked(check: LossCheck, stops: Sequence[Finding]) -> LossCheck:
    """A stopped series has no digest, so that nothing can equal it or store it. A later retry's is whole."""
    is_stopped = any(stop.step == check.step and check.line <= stop.lines[1] for stop in stops)
    return replace(check, stopped=True, digest="") if is_stopped else check


def _stands_beside(finding: Finding, stop: Finding) -> bool:
    is_during = finding.stream == stop.stream and stop.lines[0] <= finding.line <= stop.lines[1]
    return finding.certain and not (is_during or finding.rule.startswith(_EFFECTS))


def _detail(measured: Sequence[Finding], others: Sequence[Finding]) -> Words | None:
    if measured or not others:
        return measured[0].cause if measured else None
    text = as_code(others[0].text[:200])
    return Words(f"The log also says {text}", f"日志中还有：{text}")
