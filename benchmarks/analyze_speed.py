"""How fast `firstfault analyze` reads, start-up included: python -m benchmarks.analyze_speed

Times are CPU time, and the median of a few runs. A cold start has no compiled patterns on disk.
"""

import argparse
import compileall
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.revisions import ROOT, THIS, Revision, add_against
from benchmarks.shared import CORPUS

_PARTS = ("cli", "core", "producers", "server", "streams", "transport")
_PLANTED = b"/srv/app/src/graph.cc:73:5: error: 'edges' was not declared in this scope\n"
_FLAGS = "-O2 -Wall -Werror=return-type -fno-exceptions -DNDEBUG -I/srv/app/include -std=c++17"
_WORDS = ("graph", "tensor", "errors", "pool", "kernel", "fused", "reader", "failure_detector", "matmul")


def build_lines(chance: random.Random, count: int) -> bytes:
    """Return a verbose C++ build's output, with a warning for one file in twenty."""
    lines = []
    for _ in range(count):
        name = f"src/{chance.choice(_WORDS)}/{chance.choice(_WORDS)}_{chance.randrange(9999)}.cc"
        lines.append(f"[{chance.randrange(100):3}%] Building CXX object CMakeFiles/core.dir/{name}.o")
        lines.append(f"/usr/bin/c++ {_FLAGS} -c /srv/app/{name}")
        if chance.random() < 0.05:
            lines.append(f"/srv/app/{name}:18:9: warning: unused variable 'spare' [-Wunused-variable]")
            lines += ["   18 |     int spare = 0;", "      |         ^~~~~"]
    return "".join(f"2026-03-01T10:15:02.1130000Z {line}\n" for line in lines).encode()


def write_build_log(path: Path, size: int, files: int = 20_000) -> None:
    """Write a GitHub Actions log whose one error is in the middle."""
    stamp = b"2026-03-01T10:15:02.1130000Z "
    block = build_lines(random.Random(0), files)
    with path.open("wb") as log:
        log.write(stamp + b"##[group]Run make\n" + stamp + b"##[endgroup]\n")
        for ending in (_PLANTED, b"##[error]Process completed with exit code 2.\n"):
            log.writelines([block] * max(1, size // 2 // len(block)))
            log.write(stamp + ending)


class Case(NamedTuple):
    title: str
    path: Path
    output: str
    check: Callable[[bytes], bool]
    runs: int


def analyze(revision: Revision, case: Case, cache: str) -> tuple[float, float]:
    """Return its CPU seconds, and its peak memory in MB."""
    command = [revision.program, "analyze", "--format", case.output, case.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"XDG_CACHE_HOME": cache}) as run:
        output = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status or not case.check(output):
        raise SystemExit(f"{case.title}: analyze of {revision.name} failed or gave a wrong answer")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(case: Case, revisions: list[Revision]) -> None:
    """The revisions take turns, since a machine's speed wanders."""
    files = case.path.rglob("*.log") if case.path.is_dir() else [case.path]
    size = sum(file.stat().st_size for file in files) / 1e6
    with tempfile.TemporaryDirectory() as caches:
        cold, *warm = (
            [analyze(one, case, f"{caches}/{index}") for index, one in enumerate(revisions)]
            for _ in range(1 + case.runs)
        )
    print(f"{case.title}, {size:.2f} MB")
    for index, revision in enumerate(revisions):
        seconds, memory = (median(values) for values in zip(*(turn[index] for turn in warm), strict=True))
        speed = f"{seconds:.2f} s, {size / seconds:.1f} MB/s, {memory:.0f} MB peak"
        print(f"  {revision.name}: {speed}; cold {cold[index][0]:.2f} s")
        if index:
            ratio = median(turn[0][0] / turn[index][0] for turn in warm)
            print(f"  {THIS.name} takes {ratio:.2f} times as long, so it is {1 / ratio:.2f} times as fast")


def finds_planted(output: bytes) -> bool:
    return json.loads(output)["jobs"][0]["findings"][0]["text"].encode() == _PLANTED.strip()


def cases(folder: Path, size: int) -> Iterator[Case]:
    short, long, logs = folder / "short.log", folder / "build.log", CORPUS / "logchunks" / "logs"
    write_build_log(short, 0, files=50)
    yield Case("Short log, as JSON", short, "json", finds_planted, 9)
    yield Case("Short log, for a terminal", short, "text", lambda output: _PLANTED.strip() in output, 9)
    if count := len(list(logs.rglob("*.log"))):
        yield Case("LogChunks", logs, "json", lambda output: len(json.loads(output)["jobs"]) == count, 3)
    else:
        print(f"LogChunks: skipped, since there is no {logs}; set FIRSTFAULT_SHARED")
    if size:
        write_build_log(long, size)
        yield Case("Build log", long, "json", finds_planted, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the build log; 0 skips it")
    add_against(parser)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # one core, or the idle threads of numpy's BLAS would count too
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for part in _PARTS:  # as an installer would, whatever PYTHONDONTWRITEBYTECODE says
        compileall.compile_dir(ROOT / part, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        for case in cases(Path(folder), options.megabytes * 10**6):
            measure(case, [THIS, options.against] if options.against else [THIS])


if __name__ == "__main__":
    main()
