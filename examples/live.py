"""Streams two attempts of a pretend job with the real agent, and draws its comment in the terminal."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
from rich.markdown import Markdown
from rich.panel import Panel
from serving import console, settle
from synthetic.project import REPO, TRAININGS

from firstfault.core.events.effects import Comment
from firstfault.core.links import page_path

FIRSTFAULT = Path(sys.executable).with_name("firstfault")
TRAIN = Path(__file__).with_name("train.py")
PR, RUN = 500, "5000"  # beyond those of the history
HARDWARE = "A100"


class PullRequest:
    """Takes GitHub's place as the comment's destination."""

    def __init__(self) -> None:
        self._body = ""

    def edit(self, comment: Comment, memo: str) -> str:
        if comment.pr == PR:
            if not self._body:
                show(comment.bodies[0], "The comment, while the job is still running")
            self._body = comment.bodies[0]
        return memo

    def wait_for(self, url: str, text: str) -> str:
        if not settle(url, lambda: text in self._body):
            sys.exit(f"The comment never said {text!r}. It says:\n{self._body}")
        return self._body


def show(body: str, title: str) -> None:
    # A terminal has no folds and no HTML.
    body = re.sub(r"<details><summary>(.*?)</summary>.*?</details>", r"▸ \1", body, flags=re.DOTALL)
    console.print(Panel(Markdown(re.sub(r"</?sub>", "", body).replace("<br>", " ")), title=title))


def run_job(url: str, folder: Path, attempt: int, *options: str) -> None:
    """Do what a workflow would: wrap each step, then end the job."""
    checkpoints = folder / f"checkpoints-{attempt}"
    checkpoints.mkdir()
    environment = {"PATH": os.environ.get("PATH", ""), "FIRSTFAULT_SPOOL": str(folder / "spool")}
    job = ["--server", url, "--repo", REPO.name, "--run", RUN, "--attempt", str(attempt)]
    job += ["--pr", str(PR), "--sha", "4e1f0c2", "--workflow", "Model tests", "--job", "Fine-tuning"]
    job += ["--branch", "add-chat-data"]
    for stage in TRAININGS:
        console.print(f"$ firstfault run --step {stage} -- python train.py {stage}", style="bold")
        command = [sys.executable, str(TRAIN), stage, str(folder / stage), str(checkpoints), *options]
        step = ["--step", stage, "--hardware", HARDWARE]
        output = subprocess.DEVNULL if attempt > 1 or stage == "pretrain" else None  # nothing but losses
        subprocess.run([FIRSTFAULT, "run", *job, *step, "--", *command], env=environment, stdout=output)
    subprocess.run([FIRSTFAULT, "finish", *job], env=environment, check=True)
    # The agent holds up no job for a slow server, and leaves in its spool what it could not send.
    settle(url)
    flush = [FIRSTFAULT, "flush", "--server", url]
    subprocess.run(flush, env=environment, stdout=subprocess.DEVNULL, check=True)


def save_losses(url: str, folder: Path) -> None:
    """The pretend script repeats today's baselines, as a deterministic training would."""
    with httpx.Client(base_url=url, timeout=None, trust_env=False) as client:
        for stage in TRAININGS:
            which = {"repo": REPO.name, "case": stage, "hardware": HARDWARE}
            baseline = client.get("/api/v1/baselines/export", params=which).raise_for_status()
            (folder / stage).write_text(baseline.text)


def fail_and_rerun(url: str, folder: Path, pull_request: PullRequest) -> None:
    save_losses(url, folder)
    console.rule("Attempt 1: one sample in the data is bad")
    print(f"Watch it at {url}{page_path('/run', REPO, run=RUN)}", flush=True)
    run_job(url, folder, 1, "--bad-sample")
    show(pull_request.wait_for(url, "1 failed"), "The comment when the job has ended")
    console.rule("Attempt 2: the sample has been repaired")
    run_job(url, folder, 2)
    show(pull_request.wait_for(url, "1 passed"), "The same comment after the rerun")
