"""The part of a verdict that a summary needs, small enough to keep for every job of a pull request."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import EXCUSES, Blame, Finding, Words
from firstfault.core.identity import FAILED, Result
from firstfault.core.links import log_path, run_path
from firstfault.core.losses import PASSING, LossCheck
from firstfault.core.versions import VersionChanges

MAX_TESTS = 10
SAID_BY_NUMBERS = frozenset({"loss_diff", "approval_missing"})

# What made the numbers differ: this change, the base branch, or a baseline newer than the branch.
LossCause = Literal["this_change", "base", "stale_branch", "unknown"]


class FindingView(Struct, frozen=True, omit_defaults=True):
    finding: Finding
    url: str = ""
    file: str = ""  # a rank's file, whose lines the CI's own log does not have


class LossView(Struct, frozen=True, omit_defaults=True):
    """A loss check that fails."""

    check: LossCheck
    url: str = ""
    follows: str = ""  # the failing case whose checkpoint this one started from
    cause: LossCause = field(default="unknown", name="mover")


class JobView(Struct, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    run_id: str
    attempt: int
    base_branch: str = ""
    workflow: str = ""
    name: str
    url: str = ""
    result: Result
    partial: bool = False
    ci_reported: bool = field(default=False, name="vouched")
    analysis: str = ""
    problems: tuple[FindingView, ...] = ()
    failed_tests: tuple[str, ...] = ()
    failed_test_count: int = 0
    losses: tuple[LossView, ...] = ()
    cases: int = 0  # loss checks in all, passing or not
    unshown_fault: bool = False  # it may have more problems than these
    version_changes: VersionChanges | None = None
    copies: int = 1  # the legs of a matrix that it stands for
    unread: tuple[str, ...] = ()

    @property
    def failing(self) -> bool:
        return self.result in FAILED or bool(self.problems or self.losses)

    @property
    def may_be_shown(self) -> bool:
        return self.failing or self.partial or bool(self.failed_test_count or self.unread)

    @property
    def unexplained(self) -> bool:
        return self.result in FAILED and not (self.problems or self.losses)


class RerunView(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A failed job that has since been run again on the same commit."""

    version: int
    run_id: str
    attempt: int
    name: str
    category: str
    blame: Blame
    passed: bool
    touched: bool  # the failure involves a changed file
    url: str
    rerun_url: str
    job_key: str = ""


def rerun_of(verdict: Verdict) -> RerunView | None:
    for finding in _leading(verdict):
        by_kind = {evidence.kind: evidence for evidence in finding.evidence}
        shown = by_kind.get("rerun_passed") or by_kind.get("rerun_failed")
        if shown and finding.sure_category not in SAID_BY_NUMBERS:
            return RerunView(
                version=verdict.version,
                run_id=verdict.job.run.id,
                attempt=verdict.job.run.attempt,
                name=verdict.job.name[:200],
                category=finding.category,
                blame=finding.blame,
                passed=shown.kind == "rerun_passed",
                touched="changed_file" in by_kind,
                url=_problem(verdict, finding).url[:300],
                rerun_url=shown.url,
                job_key=verdict.job_key,
            )
    return None


def view_of(verdict: Verdict, depends_on: Mapping[str, Sequence[str]], pages: str = "") -> JobView:
    """`pages` is the address of the built-in pages, if there is one."""
    job, pages = verdict.job, pages if _is_from_the_team(verdict) else ""
    tests = () if verdict.result == "success" else verdict.failed_tests
    leading = _leading(verdict)
    # A case that crashed or was stopped is reported as that; one that only differs, by its numbers.
    crashed = {f.step for f in leading if f.is_stop or f.sure_category not in SAID_BY_NUMBERS}
    checks = [
        check
        for check in verdict.loss_checks
        if check.verdict not in PASSING
        and check.step not in crashed
        and not (check.verdict == "incomplete" and verdict.result == "cancellation")
    ]
    numbered = {check.step for check in checks}
    problems = [_problem(verdict, finding, pages) for finding in leading if finding.step not in numbered]
    losses = (_loss(verdict, c, _follows(c, checks[:n], depends_on), pages) for n, c in enumerate(checks))
    return JobView(
        version=verdict.version,
        run_id=job.run.id,
        attempt=job.run.attempt,
        base_branch=job.run.base_branch,
        workflow=job.run.workflow,
        name=job.name,
        url=pages + run_path(job.run, verdict.job_key) if pages else job.url or job.run.url,
        result=verdict.result,
        partial=verdict.partial,
        ci_reported=verdict.ci_reported,
        analysis=verdict.analysis if leading else "",
        problems=tuple(problems),
        failed_tests=tests[:MAX_TESTS],
        failed_test_count=0 if verdict.result == "success" else verdict.failed_test_count,
        losses=tuple(losses),
        version_changes=verdict.version_changes,
        cases=len(verdict.loss_checks),
        unread=verdict.unread,
        unshown_fault=verdict.truncated and bool(_failed_steps(verdict) - {f.step for f in verdict.findings}),
    )


def without_guesses(verdict: Verdict) -> Verdict:
    """Where nothing says that a job failed, its best guess is no reason to tell anybody that it did."""
    if verdict.result != "unknown":
        return verdict
    return replace(
        verdict, findings=tuple(f for f in verdict.findings if f.certain or f.sure_category != "unknown")
    )


def worth_of(view: JobView) -> tuple[bool, bool, bool]:
    """Where there is no room for every job, those that the author most needs to see keep their detail."""
    unexcused = any(problem.finding.blame not in EXCUSES for problem in view.problems)
    return any(loss.check.verdict != "drift" for loss in view.losses), unexcused, view.failing


def _without_diagnostics(view: JobView) -> JobView:
    problems = tuple(replace(p, finding=replace(p.finding, diagnostics=())) for p in view.problems)
    return replace(view, problems=problems)


def _without_excerpts(view: JobView) -> JobView:
    problems = tuple(replace(p, finding=replace(p.finding, excerpt=())) for p in view.problems)
    return replace(view, problems=problems, failed_tests=view.failed_tests[:1], version_changes=None)


def _with_bare_problems(view: JobView, whole: int = 1) -> JobView:
    """Each still has its category, signature, blame and line number."""
    blank = Words("", "")
    bare = (
        FindingView(
            replace(
                p.finding,
                text="",
                excerpt=(),
                evidence=(),
                cause=blank,
                advice=blank,
                own_code=(),
                reproduce="",
            )
        )
        for p in view.problems[whole:]
    )
    return replace(view, problems=(*view.problems[:whole], *bare))


def _with_one_fault(view: JobView) -> JobView:
    more = len(view.problems) > 1 or len(view.losses) > 1
    losses = tuple(sorted(view.losses, key=lambda loss: loss.check.verdict == "drift")[:1])
    return replace(view, problems=view.problems[:1], losses=losses, unshown_fault=view.unshown_fault or more)


# The steps by which views give up their detail. Only the last changes what can be counted, and says so.
LIGHTER = (
    _without_diagnostics,
    _without_excerpts,
    _with_bare_problems,
    partial(_with_bare_problems, whole=0),
    _with_one_fault,
)


def _leading(verdict: Verdict) -> list[Finding]:
    """One finding for each step that went wrong: a wrong line costs more trust than a missing one."""
    failed_steps = _failed_steps(verdict)
    by_step: dict[str | None, Finding] = {}
    for finding in verdict.findings:
        # Whatever a cancelled command printed on its way out is no fault of the change.
        interrupted = verdict.result == "cancellation" and finding.step not in failed_steps
        if finding.role != "forgiven" and not (interrupted and finding.category != "hang"):
            by_step.setdefault(finding.step, finding)
    leading = list(by_step.values())
    return [f for n, f in enumerate(leading) if n == 0 or f.certain or f.step in failed_steps]


def _failed_steps(verdict: Verdict) -> set[str | None]:
    return {step.name for step in verdict.steps if step.result in FAILED}


def _is_from_the_team(verdict: Verdict) -> bool:
    """A fork's author cannot sign in. Only the CI's own report tells a fork, by a branch `owner:name`."""
    branch = verdict.job.run.branch
    return verdict.ci_reported and bool(branch) and ":" not in branch


def _problem(verdict: Verdict, finding: Finding, pages: str = "") -> FindingView:
    stream = next((stream for stream in verdict.streams if stream.id == finding.stream), None)
    file = stream.source if stream and stream.kind == "rank" else ""
    if pages and stream:
        url = pages + log_path(verdict.job.run, stream.id, finding.line)
    else:
        url = _url(verdict, finding.step, None if file else finding.step_line)
    return FindingView(replace(finding, why=()), url, file)


def _follows(check: LossCheck, earlier: list[LossCheck], depends_on: Mapping[str, Sequence[str]]) -> str:
    needs = depends_on.get(check.step or "", ())
    return next((one.case for one in reversed(earlier) if one.step in needs or _starts_from(check, one)), "")


def _loss(verdict: Verdict, check: LossCheck, follows: str, pages: str) -> LossView:
    line = next(
        (f.step_line for f in verdict.findings if (f.step, f.category) == (check.step, "loss_diff")), None
    )
    if pages:
        url = f"{pages}{run_path(verdict.job.run, verdict.job_key)}#losses"
    else:
        url = _url(verdict, check.step, line)
    return LossView(check.without_values(), url, follows)


def _starts_from(check: LossCheck, upstream: LossCheck) -> bool:
    if not (check.loaded_checkpoint and upstream.saved_checkpoint):
        return False
    loaded, saved = PurePosixPath(check.loaded_checkpoint), PurePosixPath(upstream.saved_checkpoint)
    return loaded.is_relative_to(saved) or saved.parent == loaded


def _url(verdict: Verdict, step: str | None, step_line: int | None) -> str:
    number = next((known.number for known in verdict.steps if known.name == step), None)
    if verdict.job.url and number:
        return f"{verdict.job.url}#step:{number}:{step_line or 1}"
    return verdict.job.url or verdict.job.run.url
