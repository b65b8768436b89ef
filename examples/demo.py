"""Streams two attempts of a pretend job through the embedded pipeline.

The comment is drawn in the terminal instead of being sent to GitHub; all else is the real thing.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel

from firstfault.cli.pipeline import running_pipeline
from firstfault.cli.roles import Role
from firstfault.core.events.effects import Comment
from firstfault.core.settings.root import Settings

FIRSTFAULT = Path(sys.executable).with_name("firstfault")
TRAIN = Path(__file__).with_name("train.py")
STAGES = ("pretrain", "sft", "lora", "dpo")

console = Console(highlight=False)


class PullRequest:
    """Takes GitHub's place as the comment's destination."""

    def __init__(self) -> None:
        self._body = ""
        self._edited = threading.Condition()

    def edit(self, comment: Comment, memo: str) -> str:
        with self._edited:
            if not self._body:
                show(comment.bodies[0], "The comment, while the job is still running")
            self._body = comment.bodies[0]
            self._edited.notify_all()
        return memo

    def wait_for(self, text: str) -> str:
        with self._edited:
            if not self._edited.wait_for(lambda: text in self._body, timeout=60):
                sys.exit(f"The comment never said {text!r}. It says:\n{self._body}")
            return self._body


def show(body: str, title: str) -> None:
    # A terminal has no folds and no HTML.
    body = re.sub(r"<details><summary>(.*?)</summary>.*?</details>", r"▸ \1", body, flags=re.DOTALL)
    console.print(Panel(Markdown(re.sub(r"</?sub>", "", body).replace("<br>", " ")), title=title))


@contextmanager
def pipeline(folder: Path, pull_request: PullRequest) -> Iterator[str]:
    with (
        running_pipeline(Settings(), folder, set(Role), {}, {Comment: pull_request.edit}) as application,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server = uvicorn.Server(uvicorn.Config(application, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def run_job(url: str, folder: Path, attempt: int, *options: str) -> None:
    """Do what a workflow would: wrap each step, then end the job."""
    checkpoints = folder / f"checkpoints-{attempt}"
    checkpoints.mkdir()
    environment = {"PATH": os.environ.get("PATH", ""), "FIRSTFAULT_SPOOL": str(folder / "spool")}
    job = ["--server", url, "--repo", "example/models", "--run", "1", "--attempt", str(attempt)]
    job += ["--pr", "12", "--sha", "4e1f0c2", "--workflow", "Model tests", "--job", "Fine-tuning"]
    for stage in STAGES:
        console.print(f"$ firstfault run --step {stage} -- python train.py {stage}", style="bold")
        command = [sys.executable, str(TRAIN), stage, str(checkpoints), *options]
        subprocess.run([FIRSTFAULT, "run", *job, "--step", stage, "--", *command], env=environment)
    subprocess.run([FIRSTFAULT, "finish", *job], env=environment, check=True)


def main() -> None:
    pull_request = PullRequest()
    with tempfile.TemporaryDirectory() as name, pipeline(Path(name), pull_request) as url:
        console.rule("Attempt 1: one sample in the data is bad")
        run_job(url, Path(name), 1, "--bad-sample")
        show(pull_request.wait_for("1 failed"), "The comment when the job has ended")
        console.rule("Attempt 2: the sample has been repaired")
        run_job(url, Path(name), 2)
        show(pull_request.wait_for("1 passed"), "The same comment after the rerun")


if __name__ == "__main__":
    main()
