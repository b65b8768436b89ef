"""The columns that tables share: their values, and the conditions that take those values as parameters."""

from collections.abc import Sequence

from firstfault.core.branches import UNMERGED_TRIGGERS
from firstfault.core.identity import Repo, Run

OF_REPO = "host = {host:String} AND repo = {repo:String}"
OF_RUN = OF_REPO + " AND run_id = {run_id:String}"
OF_ATTEMPT = OF_RUN + " AND attempt = {attempt:Int64}"
OF_REPOS = "(host, repo) IN {repos:Array(Tuple(String, String))}"
# `is_branch_run`, for a query that names the branch, and so leaves out a merge queue's.
IS_BRANCH_RUN = f"pr IS NULL AND NOT multiSearchAny(trigger, {list(UNMERGED_TRIGGERS)})"
# Its position in a job's findings, or 0. A failed loss check counts even where its job has passed.
LEADING_FINDING = """arrayFirstIndex(
    (role, rule) -> role = 'root_cause' AND result NOT IN ('success', 'unknown', 'skip')
        OR rule = 'loss-check' AND result != 'cancellation',
    `findings.role`, `findings.rule`)"""

_LAST_SECOND = 10_413_791_999.0  # of the year 2299, where DateTime64 ends


def repo_columns(repo: Repo) -> dict[str, object]:
    """Equal for two repositories exactly when their `Repo.key` is."""
    return {"host": repo.host.lower(), "repo": repo.name.lower()}


def repo_keys(repos: Sequence[Repo]) -> list[tuple[object, ...]]:
    return [tuple(repo_columns(repo).values()) for repo in repos]


def run_columns(run: Run) -> dict[str, object]:
    return {**repo_columns(run.repo), "run_id": run.id, "attempt": run.attempt}


def milliseconds(seconds: float | None) -> int | None:
    """Clamp, since a runner's broken clock is no reason to lose its log. NaN becomes 0."""
    if seconds is None:
        return None
    return round(min(seconds, _LAST_SECOND) * 1000) if seconds > 0 else 0


def nested(prefix: str, items: Sequence[object], fields: Sequence[str]) -> dict[str, object]:
    return {f"{prefix}.{field}": [getattr(item, field) for item in items] for field in fields}
