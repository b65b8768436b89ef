"""Says what moved a pull request's losses, from what the base branch last printed."""

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.baselines import baseline_key
from firstfault.core.branches import is_branch_run
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import GlobalTable, GlobalTables, TableUpdate
from firstfault.core.identity import Repo
from firstfault.core.losses import LossCheck
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.report.summary.views import JobView, LossCause

FORGET_SECONDS = 30 * DAY


class BranchLoss(Struct, frozen=True):
    """A case's newest final result on a branch."""

    digest: str
    passed: bool
    started_at: float
    version: int


BRANCH_LOSSES = GlobalTable("branch-losses", BranchLoss)


def attributed(
    job: JobView, tables: GlobalTables, repo: Repo, default_branch: str, merged_at: float | None
) -> JobView:
    def cause(check: LossCheck) -> LossCause:
        key = baseline_key(repo, job.base_branch or default_branch, check.case, check.hardware)
        base = BRANCH_LOSSES.get(tables, key)
        has_this_change = base and merged_at is not None and base.started_at >= merged_at
        return _cause(check, None if has_this_change else base)

    return replace(job, losses=tuple(replace(loss, cause=cause(loss.check)) for loss in job.losses))


def _cause(check: LossCheck, base: BranchLoss | None) -> LossCause:
    if not check.final or check.verdict not in ("drift", "diverged"):
        return "unknown"
    # Equal digits excuse nothing where rounding could hide what this change adds.
    is_same = base and check.digest and base.digest == check.digest and check.too_coarse != "run"
    if base and is_same and not base.passed:
        return "base"
    if check.equals_version is not None:
        return "stale_branch"
    # A base branch that fails in another way may explain all of the difference, or none of it.
    return "this_change" if base and base.passed else "unknown"


class BranchLosses(Processor[BranchLoss, Verdict]):
    """The processor that records those results. A pull request's own runs are no evidence."""

    name = "branch-losses"
    emits = (TableUpdate,)

    def keys(self, message: Verdict) -> list[str]:
        return list(_checks(message))

    def handle(self, state: BranchLoss | None, message: Verdict, context: Context) -> Outcome[BranchLoss]:
        now = context.now
        version = context.version(state.version if state else 0)
        if state and state.started_at > message.started_at:
            return Outcome(state, deadline=now + FORGET_SECONDS)
        check = _checks(message)[context.key]
        row = BranchLoss(check.digest, check.passed, message.started_at, version)
        return Outcome(
            row, [BRANCH_LOSSES.update(context.key, row, version=version, at=now)], now + FORGET_SECONDS
        )

    def on_deadline(self, state: BranchLoss, tick: Tick, context: Context) -> Outcome[BranchLoss]:
        gone = BRANCH_LOSSES.update(context.key, None, version=context.version(state.version), at=context.now)
        return Outcome(None, [gone])


def _checks(verdict: Verdict) -> dict[str, LossCheck]:
    run = verdict.job.run
    if not is_branch_run(run) or not run.branch or not verdict.settled:
        return {}
    return {
        baseline_key(run.repo, run.branch, check.case, check.hardware): check
        for check in verdict.loss_checks
        if check.final and check.verdict not in ("incomplete", "no_baseline")
    }
