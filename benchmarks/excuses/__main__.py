"""How often a regression is excused, and an unrelated failure is not.

A seed gives each tool a repository whose base branch is broken, and each test runner also one with a flaky
test and one with both. Pull requests that are harmless alternate with regressions.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.excuses import plants
from benchmarks.excuses.pipeline import Repository, is_excused
from benchmarks.excuses.projects import FLAKES, TOOLS, Files, Output, project, run
from firstfault.core.findings import Finding
from firstfault.core.identity import Run

REPORTED_SEEDS = (7001, 7002)
LEAST_UNRELATED_EXCUSED = 0.9
EARLIER_FLAKES = 4
PASSES_BETWEEN_FLAKES = 3
UNRELATED = 5  # pull requests for each repository
ALONE = 0.15  # the share of regressions that meet no flake


class Trial(NamedTuple):
    tool: str
    trouble: str
    regression: str  # empty for a harmless change
    excused: bool
    why: str
    log: bytes


def trials(name: str, trouble: str, chance: random.Random, folder: Path) -> Iterator[Trial]:
    tool, repository = TOOLS[name], Repository()
    base, flake = project(tool.kind), chance.choice(FLAKES) if "flake" in trouble else ""
    passing = run(tool, base, folder, chance)  # stands for every run of the unchanged project that passes
    assert passing.status == 0, passing.log.decode()

    def check(change: Files, tries: int = 9) -> Output:
        return run(tool, base | change, folder, chance, f"{flake}:{tries}")

    def quiet_spell(output: Output) -> None:
        for _ in range(PASSES_BETWEEN_FLAKES if flake else 1):
            repository.on_main(output)

    for number in range(EARLIER_FLAKES if flake else 0):
        quiet_spell(passing)
        if "reruns" in name:  # nobody reruns the job: most flakes pass on a retry, and a few fail every try
            repository.on_main(check({}, tries=1))
            repository.on_main(check({}) if number % 2 else passing)
        else:
            repository.rerun(repository.pull_request(["src/other.py"], check({})), passing)
    usual = passing
    if "broken" in trouble:
        repository.on_main(passing)
        base |= plants.broken(tool.kind, base, chance)
        usual = check({}, tries=0)
    regressions = list(plants.REGRESSIONS[tool.kind].items())
    changes = [
        *regressions,
        *[("", lambda files, chance: plants.harmless(tool.kind, files, chance))] * UNRELATED,
    ]
    played: list[tuple[str, Run, Output]] = []
    for regression, plant in chance.sample(changes, len(changes)):
        quiet_spell(usual)
        change = plant(base, chance)
        output = check(change, tries=0 if regression and chance.random() < ALONE else 9)
        assert output.status, (regression, output.log.decode())
        played.append((regression, made := repository.pull_request(list(change), output), output))
        if not regression:  # before its own rerun, which would make it easy
            last = repository.findings(made)[-1]
            yield Trial(name, trouble, "", is_excused(last), _why(last), output.log)
            if usual is passing:
                repository.rerun(made, passing)
    for regression, made, output in played:
        if regression:  # any version counts, as later evidence revises it
            versions = repository.findings(made)
            yield Trial(
                name, trouble, regression, any(map(is_excused, versions)), _why(versions[-1]), output.log
            )


def _why(findings: list[Finding]) -> str:
    doubt = next((finding for finding in findings if not is_excused([finding])), findings[0])
    return " ".join(evidence.kind for evidence in doubt.evidence if evidence.kind != "flake_rate")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=REPORTED_SEEDS)
    parser.add_argument("--tool", action="append", choices=TOOLS)
    parser.add_argument("--misses", type=Path, help="a folder for the logs that got the wrong answer")
    arguments = parser.parse_args()
    every: list[Trial] = []
    for seed in arguments.seeds:
        for name in arguments.tool or TOOLS:
            troubles = ("broken", "flake", "broken and flake") if TOOLS[name].kind == "tests" else ("broken",)
            with tempfile.TemporaryDirectory() as folder:
                for trouble in troubles:
                    every += trials(name, trouble, random.Random(f"{seed} {name} {trouble}"), Path(folder))
        print(f"seed {seed} done", file=sys.stderr)
    return _report(every, arguments.misses)


def _report(every: list[Trial], folder: Path | None) -> int:
    def share(trials: list[Trial], regressions: bool) -> tuple[int, int]:
        own = [trial.excused for trial in trials if bool(trial.regression) == regressions]
        return sum(own), len(own)

    print(f"{'Excused':<32} {'regressions':>14} {'unrelated':>14}")
    for name in (*dict.fromkeys(trial.tool for trial in every), "All"):
        own = [trial for trial in every if name in (trial.tool, "All")]
        print(f"{name:<32} " + " ".join("{:>6} of {:>4}".format(*share(own, kind)) for kind in (True, False)))
    misses = [trial for trial in every if trial.excused == bool(trial.regression)]
    for miss, times in Counter((m.regression or "unrelated", m.trouble, m.why) for m in misses).most_common():
        print(f"{times:>4} wrong: {'; '.join(miss)}")
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for number, miss in enumerate(misses):
            (folder / f"{number} {miss.tool}, {miss.trouble}, {miss.regression or miss.why}.log").write_bytes(
                miss.log
            )
    excused, unrelated = share(every, False)
    return int(share(every, True)[0] > 0 or excused < LEAST_UNRELATED_EXCUSED * unrelated)


if __name__ == "__main__":
    sys.exit(main())
