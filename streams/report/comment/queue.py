"""What a pull request's comment says of its newest commit in a merge queue."""

from msgspec import Struct

from firstfault.core.bounds import drop, trimmed
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Language
from firstfault.core.identity import FAILED, short_hash
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment.approval import case_name
from firstfault.streams.report.gate.queue_decision import Refusal
from firstfault.streams.report.gate.queues import GroupRuled
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.summary import Summary, summarise
from firstfault.streams.report.summary.views import LIGHTER, JobView, worth_of

MAX_VIEWS_BYTES = 64 * 1024
MAX_ATTEMPTS_BYTES = 16 * 1024
MAX_PAST = 20

FAILED_THERE = Phrase("❌ Failed in the merge queue", "❌ 在合并队列中失败")
WHAT_RAN = Phrase(
    "The queue's commit {sha} is this pull request on top of its base branch and any that are ahead.",
    "合并队列的提交 {sha} 由目标分支、队列中排在前面的 PR 和本 PR 组成。",
)
OWN_COMMIT = Phrase("The pull request's own commit", "本 PR 自身的提交")
_REFUSALS = {
    "collides": Phrase(
        "{pr}, which is ahead, changes the losses of {case}. Rebase and rerun once it has merged.",
        "排在前面的 {pr} 改变了 {case} 的 loss。请在它合入后 rebase 并重跑。",
    ),
    "outdated": Phrase(
        "The baseline of {case} has changed. Rebase and rerun.", "{case} 的基线已更新，请 rebase 并重跑。"
    ),
    "unfinished": Phrase("It gave no whole, finite losses for {case}.", "{case} 没有给出完整且有限的 loss。"),
    "unapproved": Phrase(
        "Its losses for {case} are neither the baseline's nor approved. Rebase and rerun for a review.",
        "{case} 的 loss 既不同于基线，也不同于已批准的值。请 rebase 并重跑，再提交审批。",
    ),
}


class QueueReport(Struct, omit_defaults=True):
    sha: str = ""
    run: int = 0  # the newest that has been heard of, of any group
    views: dict[str, JobView] = {}  # by job: those with a failure or a loss to show
    attempts: dict[str, int] = {}  # the latest of each job that was run again, by its name
    overflowed: bool = False
    refusal: Refusal | None = None
    past: list[str] = []  # the commits of earlier groups
    pushed_at: float = 0.0

    def summary(self) -> Summary:
        """Losses that differ are no failure here unless the gate says so: they may be the approved ones."""
        summary = summarise(view for view in self.views.values() if view.result in FAILED or self.refusal)
        summary.incomplete |= self.overflowed
        return summary

    @property
    def failed(self) -> bool:
        return bool(self.refusal) or any(view.result in FAILED for view in self.views.values())


def apply_push(report: QueueReport, at: float) -> None:
    """A push takes a pull request out of the queue."""
    _move_to(report, "")
    report.pushed_at = at


def apply_ruling(report: QueueReport, ruled: GroupRuled) -> None:
    if ruled.sha not in report.past:
        _move_to(report, ruled.sha)
        report.refusal = ruled.refusal


def apply_job(report: QueueReport, verdict: Verdict, view: JobView) -> None:
    run = verdict.job.run
    number = int(run.id) if run.id.isdecimal() and len(run.id) < 19 else 0
    is_older = number < report.run or (verdict.queued_at or verdict.started_at) < report.pushed_at
    if run.sha != report.sha and (is_older or run.sha in report.past):
        return
    _move_to(report, run.sha)
    report.run = max(report.run, number)
    known = report.views.get(verdict.job_key)
    if known and known.version >= view.version:
        return
    if view.attempt > report.attempts.get(_name(view), 1):
        report.attempts = trimmed(report.attempts | {_name(view): view.attempt}, MAX_ATTEMPTS_BYTES)
    views = {
        key: one
        for key, one in (report.views | {verdict.job_key: view}).items()
        if one.failing and one.attempt >= report.attempts.get(_name(one), 1)
    }
    report.views = trimmed(views, MAX_VIEWS_BYTES, *LIGHTER, drop, worth=worth_of)
    report.overflowed |= len(report.views) < len(views)


def _move_to(report: QueueReport, sha: str) -> None:
    if sha != report.sha:
        report.past = [*report.past, report.sha][-MAX_PAST:]
        report.sha, report.refusal = sha, None
        report.views, report.attempts, report.overflowed = {}, {}, False


def _name(view: JobView) -> str:
    return short_hash(view.workflow, view.name, length=12)


def opening(report: QueueReport, language: Language) -> list[str]:
    blocks = [f"## {FAILED_THERE(language)}", WHAT_RAN(language, sha=md.code(report.sha[:7]))]
    if refusal := report.refusal:
        blocks.append(
            _REFUSALS[refusal.reason](language, case=case_name(refusal, language), pr=f"#{refusal.pr}")
        )
    return blocks
