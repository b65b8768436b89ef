"""A run on the local GitHub, as the Action's job meets it."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from firstfault.core.events.effects import MARKER
from firstfault.transport.github.client import WORKFLOW_LOGIN
from tests.support.github_sources import REPO, job_log

SHA = "a" * 40
RUNNER = "hosted-9"
STEPS = [{"name": "Check", "number": 2, "status": "completed", "conclusion": "failure"}]


class Printed(NamedTuple):
    name: str
    properties: dict
    data: str


def commands_in(output):
    """Every line must be a command, or the runner would look for one inside it."""
    found = [re.fullmatch(r"::(\w+) (.*?)::(.*)", line) for line in re.split("[\r\n]", output) if line]
    assert all(found), output
    return [
        Printed(name, dict(map(unquote, pair.split("=", 1)) for pair in listed.split(",")), unquote(data))
        for name, listed, data in (match.groups() for match in found)
    ]


def runner_environment(github, run, may_write=True):
    return {
        "GITHUB_API_URL": github.url,
        "GITHUB_SERVER_URL": "https://github.com",
        "GITHUB_REPOSITORY": REPO,
        "GITHUB_RUN_ID": str(run["id"]),
        "GITHUB_TOKEN": github.add_account(WORKFLOW_LOGIN, may_write),
        "RUNNER_NAME": RUNNER,
    }


def type_errors(*places):
    """Each is a file and a line."""
    lines = [f'{file}:{line}: error: Name "x{line}" is not defined  [name-defined]' for file, line in places]
    return job_log("\n".join([*lines, f"Found {len(lines)} errors in 2 files (checked 40 source files)"]))


def finished(github, pull=None, log=None, name="test", **fields):
    """Return a run whose one job has ended. It failed if there is a log."""
    run = github.actions.start_run(REPO, pull, **fields)
    if log:
        github.actions.run_job(run, name, "failure", log, steps=STEPS)
    else:
        github.actions.run_job(run, name)
    return run if pull else github.actions.end_run(run)


def comment_text(github, pr=7):
    (comment,) = github.comments(REPO, pr)
    return comment["body"].removeprefix(f"{MARKER}\n")
