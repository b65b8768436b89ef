"""How often the labelled line is named: python -m benchmarks.accuracy

The first table is cross-validated by project: a model that never saw a project ranks its logs.
The second runs `firstfault analyze` itself, whose shipped model was trained on these very logs.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean, stdev

from benchmarks.ranker import corpus, examples
from benchmarks.ranker.corpus import Case, Label
from benchmarks.ranker.fitting import fit, lessons
from firstfault.streams.suspects.ranking import rank

FOLDS = 10
_BATCH = 100

Answer = tuple[Label, list[tuple[int, tuple[int, int]]]]


def cross_validated(cases: Sequence[Case]) -> Iterator[Answer]:
    taught = lessons([*cases, *examples.cases()])
    projects = list(dict.fromkeys(case.label.project for case in cases))
    for fold in range(FOLDS):
        unseen = set(projects[fold::FOLDS])
        model = fit([lesson for lesson in taught if lesson.case.label.project not in unseen])
        for case in cases:
            if case.label.project in unseen:
                suspects = rank(case.state.keeper, case.sections, case.knowledge(), model)
                yield case.label, [(suspect.line, suspect.lines) for suspect in suspects]


def analyzed(labels: Sequence[Label]) -> Iterator[Answer]:
    command = [Path(sys.executable).with_name("firstfault"), "analyze", "--format", "json"]
    for start in range(0, len(labels), _BATCH):
        batch = labels[start : start + _BATCH]
        done = subprocess.run([*command, *(label.log for label in batch)], stdout=subprocess.PIPE, check=True)
        findings = {job["source"]: job["findings"] for job in json.loads(done.stdout)["jobs"]}
        for label in batch:
            yield label, [(finding["line"], finding["lines"]) for finding in findings[str(label.log)]]


def report(title: str, answers: Sequence[Answer], *, misses: bool) -> None:
    print(
        f"\n{title}\n\n| Set | Logs | Projects | hit@1 | hit@3 | Excerpt F1 | Error of hit@1 |\n|{'---|' * 7}"
    )
    for source in corpus.SETS:
        by_project = defaultdict(list)
        for label, found in answers:
            if label.source == source:
                by_project[label.project].append(label.score(found))
        scores = [score for some in by_project.values() for score in some]
        means = " | ".join(f"{mean(column):.1%}" for column in zip(*scores, strict=True))
        # A project's logs are hit or missed together, so the standard error goes by projects.
        error = (
            stdev(mean(score[0] for score in some) for some in by_project.values()) / len(by_project) ** 0.5
        )
        print(f"| {source} | {len(scores)} | {len(by_project)} | {means} | {error:.1%} |")
    for label, found in answers if misses else ():
        if not label.score(found)[0]:
            print(f"{label.log}: picked {found[0][0] if found else None}, labelled from {min(label.telling)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="list the logs that miss hit@1")
    misses = parser.parse_args().misses
    if not corpus.CORPUS.is_dir():
        print(f"Skipped, since there is no corpus in {corpus.CORPUS}; set FIRSTFAULT_SHARED")
        return
    cases = corpus.cases()
    report("Cross-validated by project", list(cross_validated(cases)), misses=misses)
    report("End to end, on the training logs", list(analyzed([case.label for case in cases])), misses=misses)


if __name__ == "__main__":
    main()
