"""The invented authors: they open pull requests, mend their mistakes, and merge."""

from dataclasses import replace
from itertools import count
from random import Random

from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestReviewed, PullRequestState
from firstfault.core.identity import Run, short_hash
from synthetic.ci import Ci
from synthetic.clocked import Activity, ClockedPipeline
from synthetic.faults import FAULTS
from synthetic.project import MAIN, MINUTE, ON_EACH_COMMIT, RELEASE, REPO, Code
from synthetic.story import CHANGES, LAST_BREAK, Change

AUTHORS = tuple(f"author-{letter}" for letter in "abcdefg")
_PLANTED = {change.breaks for _, change in CHANGES} | {LAST_BREAK.breaks}
_MISTAKES = tuple(name for name, fault in FAULTS.items() if fault.path and name not in _PLANTED)
_CALM_FILES = (
    "models/moe.py",
    "models/embedding.py",
    "models/export.py",
    "data/mixing.py",
    "eval/harness.py",
)


def everyday_change(dice: Random) -> Change:
    mistakes = dice.sample(_MISTAKES, dice.choices((0, 1, 2), (55, 37, 8))[0])
    paths = (*(FAULTS[name].path for name in mistakes), dice.choice(_CALM_FILES))
    topic = paths[0].rpartition("/")[2].partition(".")[0].replace("_", "-")
    branch = f"{dice.choice(('fix', 'tidy', 'extend', 'speed-up'))}-{topic}"
    return Change(
        branch, paths, tuple(Code(faults=(name,)) for name in mistakes), merges=dice.random() < 0.92
    )


class Authors:
    def __init__(self, pipeline: ClockedPipeline, ci: Ci) -> None:
        self._pipeline, self._ci = pipeline, ci
        self._numbers = count(101)
        self._main, self._head = Code(), _sha("first")
        self.of: dict[int, str] = {}

    def propose(self, change: Change, dice: Random) -> Activity:
        pr = self._open(dice)
        for push, mistake in enumerate((*change.mistakes, Code())):
            sha = _sha(pr, push)
            self._announce(pr, change, sha, "open")
            # As on GitHub, what runs is the change merged into the base branch of that moment.
            code = replace(
                self._main,
                faults=(*(name for name in self._main.faults if name != change.mends), *mistake.faults),
                loss_shifts={**self._main.loss_shifts, **change.loss_shifts, **mistake.loss_shifts},
            )
            commit = Run(
                REPO, "", sha=sha, branch=change.branch, base_branch=MAIN, pr=pr, trigger="pull_request"
            )
            yield from self._ci.check(commit, code, ON_EACH_COMMIT, dice)
            hurried = change.breaks or change.mends
            yield MINUTE * (10 if hurried else 20 + dice.expovariate(1 / 50))
        if change.merges:
            review = PullRequestReviewed(
                at=self._pipeline.now,
                repo=REPO,
                pr=pr,
                id=str(pr),
                reviewer="reviewer-a",
                state="approved",
                sha=sha,
            )
            self._pipeline.publish([review])
            yield 3 * MINUTE
            yield from self._merge(pr, change, sha, dice)

    def merge_unchecked(self, change: Change, dice: Random) -> Activity:
        pr = self._open(dice)
        yield from self._merge(pr, change, _sha(pr), dice)

    def nightly(self, dice: Random) -> Activity:
        commit = Run(REPO, "", sha=self._head, branch=MAIN, trigger="schedule")
        yield from self._ci.check(commit, self._main, ["Nightly"], dice)

    def backport(self, dice: Random) -> Activity:
        commit = Run(REPO, "", sha=_sha(dice.random()), branch=RELEASE, trigger="push")
        yield from self._ci.check(commit, Code(), ["Checks"], dice)

    def _open(self, dice: Random) -> int:
        pr = next(self._numbers)
        self.of[pr] = dice.choice(AUTHORS)
        return pr

    def _merge(self, pr: int, change: Change, sha: str, dice: Random) -> Activity:
        self._announce(pr, change, sha, "merged")
        main, self._head = self._main, _sha(pr, "merge")
        self._main = Code(
            faults=tuple(name for name in (*main.faults, change.breaks) if name and name != change.mends),
            loss_shifts={**main.loss_shifts, **change.loss_shifts},
            speed=main.speed * change.speed,
            memory=main.memory * change.memory,
        )
        commit = Run(REPO, "", sha=self._head, branch=MAIN, trigger="push")
        yield from self._ci.check(commit, self._main, ON_EACH_COMMIT, dice)

    def _announce(self, pr: int, change: Change, sha: str, state: PullRequestState) -> None:
        now, author = self._pipeline.now, self.of[pr]
        changed = PullRequestChanged(
            at=now, repo=REPO, pr=pr, state=state, author=author, head=sha, base=MAIN, paths=change.paths
        )
        self._pipeline.publish([changed])


def _sha(*parts: object) -> str:
    return short_hash(*parts, length=40)
