"""Short logs of common tools, written for this project and model-labelled.

They teach the ranker the tools that the public sets lack. In written/*.txt, `@@` names an example. In the
margin, `!` marks a line that says what went wrong and `|` the rest of its block.
"""

import random
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.ranker.corpus import Case, read
from benchmarks.ranker.labels import Label

SOURCE = "written"
SETTINGS = ("raw", "github", "travis")
TRAINING_SEEDS = (0, 1)
_ROUTINE = (
    "Downloading part {n} of the archive",
    "copying build/lib/widgets/module_{n}.py",
    "Setting up libwidget{n} (2.{n}-1) ...",
    "[INFO] processed {n} records in 0.{n}s",
    "-- Installing: /opt/app/include/part_{n}.h",
    "",
)
# Lines that sound alarming and that passing runs print too.
_FALSE_ALARMS = (
    "WARNING: Retrying after connection broken: Read timed out.",
    "debconf: unable to initialize frontend: Dialog",
    "rm: cannot remove 'build/old': No such file or directory",
    "fatal: No names found, cannot describe anything.",
    "ERROR: pip's dependency resolver does not take into account all the packages that are installed.",
    "-- Performing Test HAVE_FLAG_{n} - Failed",
    "W0301 10:15:02.{n} 811 loader.cc:54] Could not load the optional library libfast.so",
    "[ERROR] metrics server is not available, continuing without it",
    "DeprecationWarning: the option 'fail_fast' will be removed",
    "error: could not lock config file /etc/gitconfig: Permission denied",
)


class Example(NamedTuple):
    name: str
    lines: list[str]
    heads: list[int]  # indexes into `lines`
    block: range


def examples() -> Iterator[Example]:
    for path in sorted((Path(__file__).parent / "written").glob("*.txt")):
        for entry in ("\n" + path.read_text("utf-8")).split("\n@@ ")[1:]:
            name, *rows = entry.rstrip("\n").split("\n")
            margins = [row[:1] for row in rows]
            marked = [index for index, margin in enumerate(margins) if margin in ("!", "|")]
            yield Example(
                name,
                [row[2:] for row in rows],
                [index for index in marked if margins[index] == "!"],
                range(marked[0], marked[-1] + 1),
            )


def staged(example: Example, setting: str, seed: int) -> tuple[bytes, int]:
    """Put an example at the end of a noisy step. Return the log, and the line where the example starts."""
    chance = random.Random(f"{example.name}/{setting}/{seed}")
    noise = [
        chance.choice(_FALSE_ALARMS if chance.random() < 0.04 else _ROUTINE).format(n=chance.randrange(999))
        for _ in range(chance.choice((0, 8, 40, 200)))
    ]
    opening, closing = {
        "raw": ([], []),
        "github": (
            ["##[group]Run ci/check.sh", "ci/check.sh", "##[endgroup]"],
            [
                "##[error]Process completed with exit code 1.",
                "Post job cleanup.",
                "Cleaning up orphan processes",
            ],
        ),
        "travis": (
            ["travis_time:start:01", "$ ci/check.sh"],
            ['The command "ci/check.sh" exited with 1.', "", "Done. Your build exited with 1."],
        ),
    }[setting]
    stamp = "2026-03-01T10:15:02.1130000Z " if setting == "github" else ""
    log = "".join(f"{stamp}{line}\n" for line in [*opening, *noise, *example.lines, *closing])
    return log.encode(), len(opening) + len(noise) + 1


def cases() -> Iterator[Case]:
    for example in examples():
        for setting, seed in product(SETTINGS, TRAINING_SEEDS):
            log, first = staged(example, setting, seed)
            block = {first + index for index in example.block}
            yield Case(
                Label(SOURCE, example.name, Path(setting), [block], {first + head for head in example.heads}),
                *read(log),
            )
