"""The guide's workflows and action.yml in a real runner, `act`, against the local GitHub."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.action import RUNNER, SHA, comment_text, finished, runner_environment, type_errors
from tests.support.commands import FIRSTFAULT, clean_environment
from tests.support.docs import code_blocks, documented
from tests.support.github_sources import REPO
from tests.support.programs import PATH, ROOT, program, succeeds

USES = "example/firstfault@main"
GUIDE = "guides/action.md"
READY = {"executable": FIRSTFAULT}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """What a runner downloads, which has no virtual environment."""
    folder = tmp_path_factory.mktemp("firstfault")
    needed = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] == "!"]
    for name in ("action.yml", *needed):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def act(github, checkout, tmp_path):
    def run_job(run, inputs, event="pull_request", payload=None, **environment):
        """Run only the Action's job, since the others have ended on the local GitHub. Return its output."""
        workflow = yaml.safe_load(documented(GUIDE, "yaml", f"{event}:"))
        job = {key: value for key, value in workflow["jobs"]["firstfault"].items() if key != "needs"}
        job["steps"][0]["with"] = inputs
        (tmp_path / "ci.yml").write_text(yaml.safe_dump({"on": event, "jobs": {"firstfault": job}}))
        (tmp_path / "event.json").write_text(json.dumps(payload or {}))
        own = github.actions.start_job(run, "firstfault", RUNNER)
        variables = runner_environment(github, run) | environment
        command = [
            *(program("act"), event, "-W", "ci.yml", "-e", "event.json", "-P", "ubuntu-latest=-self-hosted"),
            *("--no-cache-server", "--action-offline-mode", "--container-daemon-socket=-"),
            f"--action-cache-path={tmp_path / 'cache'}",
            f"--local-repository={USES}={checkout}",
            f"--secret=GITHUB_TOKEN={variables.pop('GITHUB_TOKEN')}",
            *(f"--env={name}={value}" for name, value in variables.items()),
        ]
        isolated = {"DOCKER_HOST": f"unix://{tmp_path}/none", "ACT_DISABLE_VERSION_CHECK": "1"}
        done = subprocess.run(
            command, cwd=tmp_path, env=clean_environment(**isolated), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "|| echo" not in done.stdout  # or a script's text could pass for its output
        del github.actions.jobs[own["id"]]
        return done.stdout

    return run_job


def test_it_installs_itself_and_reports(github, act):
    finished(github, log=type_errors(("old.py", 1), ("old.py", 2)))
    pull = github.pulls.open(REPO, 7, sha=SHA)
    output = act(finished(github, pull, type_errors(("old.py", 1), ("old.py", 2), ("train.py", 9))), {})
    assert "::warning" not in output, output
    assert "1 new error" in comment_text(github)
    assert re.findall(r"::error file=(\S+),line=(\d+)", output) == [("train.py", "9")]
    assert comment_text(github).splitlines()[0] in output  # act prints the summary


@pytest.mark.parametrize(
    ("inputs", "warning"),
    [({}, "could not be installed"), ({"executable": "false"}, "stopped with status 1")],
)
def test_its_own_trouble_does_not_fail_the_job(github, act, inputs, warning):
    assert re.search(
        f"::warning title=firstfault::It {warning}", act(finished(github), inputs, PIP_NO_INDEX="1")
    )


def test_a_later_workflow_comments_for_a_fork(github, act, tmp_path):
    pull = github.pulls.open(REPO, 7, sha=SHA, fork="outsider/models")
    run = github.actions.end_run(finished(github, pull, type_errors(("train.py", 9))))
    later = github.actions.start_run(REPO, workflow="Report on forks", event="workflow_run")
    inputs = READY | {"config": f"$(touch {tmp_path}/ran)"}
    act(later, inputs, "workflow_run", {"workflow_run": run})
    assert "train.py:9" in comment_text(github) and not (tmp_path / "ran").exists()


@pytest.mark.corpus
@pytest.mark.parametrize(("scenario", "headline"), [("cascade", "DataLoader crash"), ("precision", "Loss")])
def test_it_writes_what_a_server_would_which_then_takes_over(github, source, act, shared, scenario, headline):
    folder = shared / "scenarios" / scenario
    run = github.actions.start_run(REPO, github.pulls.open(REPO, 7, sha=SHA))
    for job in json.loads((folder / "jobs.json").read_text())["jobs"]:
        log = (folder / f"{job['id']}.log").read_bytes()
        github.actions.run_job(run, job["name"], job["conclusion"], log, steps=job["steps"])
    heard = github.take_deliveries()
    act(run, READY)
    (written,) = github.comments(REPO, 7)
    assert headline in written["body"]
    github.comment_store.rows[written["id"]][2]["body"] = written["body"].partition("\n")[0]
    source.hear(heard)
    assert [(one["id"], one["body"]) for one in github.comments(REPO, 7)] == [
        (written["id"], written["body"])
    ]


def test_the_action_and_the_documented_workflows_pass_the_linters(tmp_path):
    for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]:
        assert "${{" not in step["run"]
        succeeds(program("shellcheck"), "--shell=bash", "-", input=step["run"])
    # actionlint checks an action's own file where a workflow of its repository uses it.
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    for number, text in enumerate(code_blocks(ROOT / "docs" / GUIDE, "yaml")):
        (workflows / f"{number}.yml").write_text(text.replace(USES, "./"))
    succeeds(program("actionlint"), cwd=tmp_path, env={"PATH": PATH})
