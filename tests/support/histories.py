"""Real git repositories that hold a tiny training."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.commands import firstfault

TRAIN = """
import os, random, sys
import model

with open(os.environ["RUNS"], "a+") as runs:
    noise = random.Random(runs.tell())  # each run has its own, and the same in every test
    runs.write(".")
data, weight = random.Random(0), 0.0
for step in range(1, model.STEPS + 1):
    x = data.gauss(0, 1)
    error = weight * x - (3 * x + data.gauss(0, 0.1))
    weight -= model.RATE * error * x
    print(f"step {step} loss {model.loss(error, step, noise):.8f}")
print(f"kpis\\tstep_time\\t{model.COST * noise.gauss(1, 0.03):.5f}")
"""
MODEL = """
STEPS, RATE, COST = 30, 0.05, 1.0

def loss(error, step, noise):
    value = error ** 2
    {}
    return value

{}
"""
CRASH = "if step == 7: raise ValueError('the mask has the wrong shape')"
BROKEN = "import a_module_that_is_missing"
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "author-a"), ("EMAIL", "a@example.org"))
}


def model(in_loss="", at_top=""):
    return {"model.py": MODEL.format(in_loss, at_top)}


class Repository:
    def __init__(self, folder: Path):
        self.folder, self.runs, self.temporary = folder / "project", folder / "runs", folder / "tmp"
        self.folder.mkdir(parents=True)
        self.temporary.mkdir()
        self.environment = {"RUNS": str(self.runs), "TMPDIR": str(self.temporary)} | IDENTITY
        self.git("init", "--initial-branch=main")
        self.good = self.commit({"train.py": TRAIN} | model())

    def git(self, *arguments):
        done = subprocess.run(
            ["git", *arguments], cwd=self.folder, env=os.environ | IDENTITY, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", f"Change {os.urandom(4).hex()}")
        return self.git("rev-parse", "HEAD")

    def pass_time(self, commits=2):
        return [self.commit() for _ in range(commits)]

    def arguments(self, *flags, command=(sys.executable, "-S", "train.py")):
        return ["bisect", "--good", self.good, "--bad", "main", *flags, "--", *command]

    def run(self, *flags, env=None, cwd="", **command):
        environment = self.environment | (env or {})
        return firstfault(*self.arguments(*flags, **command), cwd=self.folder / cwd, env=environment)

    def bisect(self, *flags, **options):
        before = self.state()
        done = self.run("--format", "json", *flags, **options)
        assert done.stdout, done.stderr
        answer = json.loads(done.stdout)
        assert done.returncode == (not answer["confirmed"])
        assert self.state() == before
        print(done.stderr)
        return answer

    def state(self):
        questions = ("status", "--porcelain", "--branch", "--ignored"), ("worktree", "list"), ("diff",)
        return [*(self.git(*question) for question in questions), list(self.temporary.iterdir())]
