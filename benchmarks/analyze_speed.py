"""How fast `firstfault analyze` reads, start-up included: python -m benchmarks.analyze_speed

Speeds are per CPU second. The first row of each input starts with no compiled patterns on disk.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.analyzing import COMMAND
from benchmarks.shared import CORPUS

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


def write_build_log(path: Path, size: int) -> None:
    """Write a GitHub Actions log whose one error is in the middle."""
    stamp = b"2026-03-01T10:15:02.1130000Z "
    block = build_lines(random.Random(0), 20_000)
    with path.open("wb") as log:
        log.write(stamp + b"##[group]Run make\n" + stamp + b"##[endgroup]\n")
        for ending in (_PLANTED, b"##[error]Process completed with exit code 2.\n"):
            log.writelines([block] * max(1, size // 2 // len(block)))
            log.write(stamp + ending)


def measure(title: str, path: Path, cache: Path, check: Callable[[list[dict]], bool]) -> None:
    size = sum(file.stat().st_size for file in (path.rglob("*.log") if path.is_dir() else [path])) / 1e6
    command = [*COMMAND, path]
    for start in ("cold", "warm"):
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status or not check(json.loads(output)["jobs"]):
            raise SystemExit(f"{title}: analyze failed or gave a wrong answer")
        seconds = usage.ru_utime + usage.ru_stime
        memory = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        speed = f"{size:.0f} MB in {seconds:.1f} s, {size / seconds:.0f} MB/s"
        print(f"{title}, {start}: {speed}, {memory:.0f} MB peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the build log")
    size = parser.parse_args().megabytes * 10**6
    if hasattr(os, "sched_setaffinity"):  # one core, or the idle threads of numpy's BLAS would count too
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as name:
        folder, logs = Path(name), CORPUS / "logchunks" / "logs"
        if logs.is_dir():
            count = len(list(logs.rglob("*.log")))
            measure("LogChunks folder", logs, folder / "first", lambda jobs: len(jobs) == count)
        else:
            print(f"LogChunks folder: skipped, since there is no {logs}; set FIRSTFAULT_SHARED")
        write_build_log(folder / "build.log", size)
        planted = _PLANTED.decode().strip()
        measure(
            "Build log",
            folder / "build.log",
            folder / "second",
            lambda jobs: jobs[0]["findings"][0]["text"] == planted,
        )


if __name__ == "__main__":
    main()
