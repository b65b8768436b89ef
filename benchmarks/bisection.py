"""The search on simulated histories, beside `git bisect run`. Arguments: [FIRST_SEED [COUNT]].

git gets the best script that one could write: it knows which commits to skip, and the KPI's two levels.
"""

import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from firstfault.core.bisection import Answer, Commit, Drift, Place, Probe, ProbeFault
from firstfault.streams.incidents.bisection.commits import CommitRange
from firstfault.streams.incidents.bisection.ends import Next
from firstfault.streams.incidents.bisection.search import search

KINDS = ("exception", "drift", "slowdown", "flaky")
STEPS, BUDGET = 1_000, 100


@dataclass
class History:
    kind: str
    commits: CommitRange
    bad: set[str]
    culprit: str | None
    broken: set[str]
    step: int  # at which the exception or the drift shows
    chance: random.Random
    trained: int = 0

    def run(self, sha: str, until: Place | None = None) -> Probe:
        is_bad = sha in self.bad
        if sha in self.broken:
            return Probe(sha=sha, faults=(ProbeFault("broken", "ImportError"),))
        if self.chance.random() < 0.02:
            return Probe(sha=sha, faults=(ProbeFault("runner", "Connection reset"),))
        if is_bad and (self.kind == "exception" or (self.kind == "flaky" and self.chance.random() < 0.5)):
            self.trained += self.step
            return Probe(sha=sha, faults=(ProbeFault("planted", "ValueError"),))
        drift = Drift((1, self.step), "2.300001") if is_bad and self.kind == "drift" else None
        self.trained += until[1] if until else STEPS
        if until:
            return Probe(sha=sha, drift=drift, reached=until)
        time = (1.1 if is_bad and self.kind == "slowdown" else 1.0) * self.chance.gauss(1, 0.03)
        return Probe(sha=sha, passed=True, drift=drift, reached=(1, STEPS), kpis={"step_time": time})

    def searched(self, budget: int = BUDGET) -> Answer:
        probes: list[Probe] = []
        while isinstance(step := search(self.commits, probes, budget), Next):
            probes.append(self.run(*step))
        return step


def history(seed: int, kind: str, cause: str = "commit") -> History:
    """Half have merges. Up to three stretches of commits do not run, but the culprit and its parents do.

    With the cause "hidden" its parents do not, and with "environment" every commit is bad.
    """
    chance = random.Random(f"{seed} {kind} {cause}")
    count, merges = round(8 * 25 ** chance.random()), chance.random() < 0.5
    commits, main = [], ["c0"]
    while len(commits) < count:
        parents = [main[-1]]
        if merges and chance.random() < 0.3:
            parents.append(chance.choice(main[-5:]))
            for _ in range(chance.randint(1, 4)):
                commits.append(Commit(f"c{len(commits) + 1}", (parents[1],)))
                parents[1] = commits[-1].sha
        commits.append(Commit(f"c{len(commits) + 1}", tuple(parents)))
        main.append(commits[-1].sha)
    whole, place = CommitRange("c0", commits), chance.randrange(len(commits))
    starts = [chance.randrange(len(commits)) for _ in range(chance.randint(0, 3))]
    broken = {commit.sha for start in starts for commit in commits[start : start + chance.randint(1, 5)]}
    culprit, parents = commits[place].sha, set(commits[place].parents)
    broken = (broken | parents if cause == "hidden" else broken - parents) - {culprit, "c0", whole.bad}
    outside = cause == "environment"
    bad = {sha for sha, held in whole.holds.items() if outside or held >> place & 1}
    return History(kind, whole, bad, None if outside else culprit, broken, chance.randint(1, STEPS), chance)


def by_git(story: History, folder: Path) -> tuple[str | None, int, int]:
    """Return the commit that git names, its runs and their training steps."""

    def git(*arguments: str, text: str | None = None) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=folder, input=text, capture_output=True, text=True
        ).stdout

    stream, costs = "", {}
    for sha, parents in [("c0", ()), *story.commits.parents.items()]:
        story.trained = 0
        probe = story.run(sha)
        is_bad = probe.faults or probe.drift or (story.kind == "slowdown" and probe.kpis["step_time"] > 1.05)
        status = 125 if probe.faults and probe.faults[0].key != "planted" else int(bool(is_bad))
        costs[sha], message = story.trained, f"{sha} {status}"
        stream += f"commit refs/heads/{sha}\ncommitter a <a@example.org> {len(costs)} +0000\n"
        stream += f"data {len(message)}\n{message}\n"
        stream += "".join(
            f"{word} refs/heads/{p}\n" for word, p in zip(("from", "merge"), parents, strict=False)
        )
    git("init", "--quiet", "--initial-branch=c0")
    git("fast-import", "--quiet", text=stream)
    git("bisect", "start", "--no-checkout", story.commits.bad, "c0")
    said = git(
        "bisect", "run", "sh", "-c", "set -- $(git log -1 --format=%s BISECT_HEAD); echo ran $1; exit $2"
    )
    ran, named = re.findall(r"(?m)^ran (c\d+)", said), re.search(r"(\w+) is the first bad commit", said)
    culprit = git("log", "-1", "--format=%s", named[1]).split()[0] if named else None
    return culprit, len(ran), sum(costs[sha] for sha in ran)


def main(first: int = 1_000_000, count: int = 200) -> None:
    totals = defaultdict[str, Counter[str]](Counter)
    for seed in range(first, first + count):
        kind = KINDS[seed % len(KINDS)]
        story, own = history(seed, kind), Counter[str](histories=1)
        answer = story.searched()
        if answer.ending == "confirmed":
            own["found" if answer.culprit == story.culprit else "innocent"] += 1
        own.update(probes=answer.probes, steps=story.trained)
        with tempfile.TemporaryDirectory() as folder:
            named, own["git probes"], own["git steps"] = by_git(story, Path(folder))
        if named:
            own["git found" if named == story.culprit else "git innocent"] += 1
        totals[kind].update(own)
        totals["all"].update(own)
    print(f"{'':10} histories | {'firstfault':^31} | {'git bisect run':^31}")
    for kind in (*KINDS, "all"):
        own, histories = totals[kind], totals[kind]["histories"]
        sides = (
            f"{own[f'{by}found']:3} found, {own[f'{by}innocent']:2} innocent, "
            f"{own[f'{by}probes'] / histories:4.1f} probes, {own[f'{by}steps'] / histories:6,.0f} steps"
            for by in ("", "git ")
        )
        print(f"{kind:10} {histories:9} | {' | '.join(sides)}")
    for cause in ("hidden", "environment"):
        endings = Counter[str]()
        for seed in range(first, first + count):
            story = history(seed, KINDS[seed % len(KINDS)], cause)
            answer = story.searched()
            misled = answer.suspects and story.culprit not in answer.suspects
            endings[answer.ending + ", naming the wrong commits" * bool(misled)] += 1
        print(f"{cause}: {dict(endings)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
