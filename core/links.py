"""Addresses on the built-in pages. Comments that were posted long ago hold them, so they never change."""

from urllib.parse import urlencode

from firstfault.core.identity import Repo, Run


def page_path(path: str, repo: Repo | None, **values: object) -> str:
    """Values that are None or empty are left out."""
    given = {name: value for name, value in values.items() if value not in (None, "")}
    place = {"host": repo.host, "repo": repo.name} if repo else {}
    return f"{path}?{urlencode(place | given, safe='/')}".removesuffix("?")


def run_path(run: Run, job_key: str = "") -> str:
    """The run as it is by then, whatever is rerun. A job belongs to one attempt."""
    return attempt_path(run, job_key) if job_key else page_path("/run", run.repo, run=run.id)


def attempt_path(run: Run, job_key: str = "") -> str:
    return page_path("/run", run.repo, run=run.id, attempt=run.attempt, job=job_key)


def log_path(run: Run, stream: str, line: int | None = None, **more: object) -> str:
    return page_path("/log", run.repo, run=run.id, attempt=run.attempt, stream=stream, line=line, **more)


def incident_path(repo: Repo, incident: str) -> str:
    return page_path("/incident", repo, id=incident)


def pull_request_path(repo: Repo, pr: int) -> str:
    return page_path("/pull-request", repo, pr=pr)


def branch_path(repo: Repo, branch: str = "") -> str:
    """Without a name, it is the default branch."""
    return page_path("/branch", repo, branch=branch)


def commit_path(repo: Repo, sha: str) -> str:
    return page_path("/runs", repo, sha=sha)


def signature_path(repo: Repo, signature: str) -> str:
    return page_path("/signature", repo, id=signature)


def path_of_test(repo: Repo, test: str) -> str:
    return page_path("/test", repo, name=test)


def loss_path(repo: Repo, case: str, hardware: str = "", branch: str = "", run: str = "") -> str:
    """A case by commit, open at one run's check. What is left out is chosen to show the worst."""
    return page_path("/loss", repo, case=case, hardware=hardware, branch=branch, run=run)


def kpi_path(repo: Repo, series_id: str, run: str = "") -> str:
    return page_path("/kpi", repo, id=series_id, run=run)
