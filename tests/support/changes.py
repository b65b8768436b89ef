"""A pull request whose edit breaks a job."""

from firstfault.core.diffs import hunks_of
from firstfault.core.events.effects import Comment, Wanted
from firstfault.core.events.explanations import AskModel
from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestDiff
from tests.support.runners import REPO

HEAD = "a" * 40
GATE = """
[[gates]]
repo = "example/models"
groups = [{ name = "training", members = ["reviewer-a"] }]
expect = [{ cases = ["sft"], hardware = "A100" }]
"""
PATCH = """\
@@ -14,6 +14,6 @@ def main():
     config = load_config()
     seed_everything(config)
     depth = config["layers"]
-    width = config["width"]
+    width = config["hidden_size"]
     model = build(depth, width)
     train(model)"""
FAILURE = """\
Traceback (most recent call last):
  File "/home/runner/work/models/models/nets/train.py", line 41, in <module>
    main()
  File "/home/runner/work/models/models/nets/train.py", line 17, in main
    width = config["hidden_size"]
KeyError: 'hidden_size'
"""
ANSWER = 'The edit at `nets/train.py:17` reads `config["hidden_size"]`, a key that the configuration lacks.'


def push(rig, patches=None, head=HEAD, pr=7, state="open", base="main"):
    patches = {"nets/train.py": PATCH} if patches is None else patches
    about = {"at": rig.now, "repo": REPO, "pr": pr, "head": head, "base": base}
    diffs = [PullRequestDiff(**about, hunks=hunks_of(patches.items()))] if patches else []
    rig.send(*diffs, PullRequestChanged(**about, state=state, author="author-a", paths=tuple(patches)))


def effects(rig, kind):
    return [wanted.effect for wanted in rig.all(Wanted) if isinstance(wanted.effect, kind)]


def comment(rig):
    return effects(rig, Comment)[-1].bodies[0]


def question(log=FAILURE, language="en", patch=PATCH):
    hunks = hunks_of([("nets/train.py", patch)])
    return AskModel(
        repo=REPO, pr=7, head=HEAD, language=language, about=("a",), failures=log, hunks=hunks, number=1
    )
