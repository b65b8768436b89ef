"""Each repository's default branch, and which runs speak for a branch. Diagnosis needs both too."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from firstfault.core.global_tables import GlobalTable, GlobalTables
from firstfault.core.identity import Repo, Run
from firstfault.core.settings.precision import PrecisionSettings

# Runs whose trigger holds one of these bear a branch's name, but may check out somebody's unmerged code.
UNMERGED_TRIGGERS = ("pull_request", "merge_request", "merge_group", "issue", "workflow_run")
# The name of the workflow that a search for a culprit dispatches. Both the CI and the agent know it.
PROBE_WORKFLOW = "firstfault probe"

# By `Repo.key`. Only the code host's own word goes in, never a runner's.
DEFAULT_BRANCHES = GlobalTable("default-branches", str)


def default_branch(repo: Repo, settings: PrecisionSettings, tables: GlobalTables) -> str:
    """The repository's own setting, else what its code host says, else the setting for all."""
    return (
        settings.default_branches_by_key.get(repo.key)
        or DEFAULT_BRANCHES.get(tables, repo.key)
        or settings.fallback_branch
    )


def is_probe(run: Run) -> bool:
    """It bears a branch's name and head, but checks out an earlier commit."""
    return run.trigger == "workflow_dispatch" and bool(run.probe or run.workflow.startswith(PROBE_WORKFLOW))


def is_branch_run(run: Run) -> bool:
    """Whether it ran its branch's own code. A merge queue's branch starts `push` workflows too."""
    is_unmerged = run.pr is not None or run.queued or any(word in run.trigger for word in UNMERGED_TRIGGERS)
    return not (is_unmerged or is_probe(run))


def watched_branch(
    run: Run, patterns: Iterable[str], settings: PrecisionSettings, tables: GlobalTables
) -> str:
    """Name a branch run's branch, if the run is scheduled, or that is a default branch or fits a pattern."""
    if not is_branch_run(run):
        return ""
    default = default_branch(run.repo, settings, tables)
    if run.trigger == "schedule":
        return run.branch or default
    named = run.branch in (default, settings.default_branch)
    return run.branch if named or any(fnmatchcase(run.branch, pattern) for pattern in patterns) else ""
