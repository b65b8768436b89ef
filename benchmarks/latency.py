"""From an error being printed to the comment being written, while 500 jobs stream. Linux only.

The failing jobs run under the real agent. The others are simulated, and send what it would send for real
training logs. The baseline is the moment when a consumer that only reads the topic sees the error.
"""

import argparse
import asyncio
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks.load.chatter import Chatter
from benchmarks.load.deployment import MODES, Deployment, deployed, of_workers
from benchmarks.load.jobs import next_job
from benchmarks.revisions import Revision, add_against, compare
from benchmarks.shared import corpus_or_skip
from tests.support.commands import clean_environment, eventually

WARM_UP_SECONDS = 45  # until routine text has been gathered and read once
ERROR_EVERY_SECONDS = 0.73  # out of step with every timer
PATIENCE_SECONDS = 120
# It chatters like the others until it is told to fail, and then hangs.
FAILING_JOB = """
import itertools, select, sys, time
for step in itertools.count():
    print(f"step {step} | loss {3 / (1 + step):.6f}", flush=True)
    if select.select([sys.stdin], [], [], 1 / int(sys.argv[1]))[0]:
        break
print('Traceback (most recent call last):\\n  File "/work/train.py", line 17, in main')
print(f"KeyError: 'printed_at_{time.time() * 1000:.0f}'", flush=True)
sys.stdin.read()
"""
_STAMP = re.compile(r"printed_at_(\d+)")


def start_agent(deployment: Deployment, spool: str, rate: int) -> subprocess.Popen[bytes]:
    run = next_job(own_run=True).run
    where = ["--server", deployment.url, "--repo", run.repo.name, "--run", run.id, "--sha", run.sha]
    program = deployment.workers[0].program
    command = [program, "run", *where, "--pr", str(run.pr), "--job", "train", "--"]
    return subprocess.Popen(
        [*command, sys.executable, "-IS", "-c", FAILING_JOB, str(rate)],
        env=clean_environment(FIRSTFAULT_SPOOL=spool),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        bufsize=0,
    )


def delays(comments: Iterator[tuple[float, str]]) -> list[float]:
    first: dict[str, float] = {}
    for at, text in comments:
        for stamp in _STAMP.findall(text):
            first.setdefault(stamp, at)
    return [at - int(stamp) / 1000 for stamp, at in first.items()]


def comment_delays(deployment: Deployment) -> list[float]:
    written = (request for request in deployment.github.writes() if request.status in (200, 201))
    return delays((request.at, str(request.body)) for request in written)


def watch_topic(deployment: Deployment, seen: list[tuple[float, str]], done: threading.Event) -> None:
    with closing(deployment.bare_reads()) as reads:
        while not done.is_set():
            seen += ((time.time(), str(event)) for event in next(reads) if b"printed_at_" in event)


def measure(revision: Revision, mode: str, options: argparse.Namespace, lines: list[bytes]) -> float:
    """Return the cores that the server took."""
    jobs, errors, rate = options.jobs, options.errors, options.lines
    seen: list[tuple[float, str]] = []
    done = threading.Event()
    with deployed(mode, revision.program) as deployment, tempfile.TemporaryDirectory() as spool:
        chatter = Chatter(deployment.url, lines, rate, obeys=not options.own_pace)
        threads = [
            threading.Thread(target=watch_topic, args=(deployment, seen, done)),
            threading.Thread(target=lambda: asyncio.run(chatter.run(jobs - errors, done))),
        ]
        agents = []
        try:
            for _ in range(errors):
                agents.append(start_agent(deployment, spool, rate))
                time.sleep(0.4)
            for thread in threads:
                thread.start()
            time.sleep(WARM_UP_SECONDS)
            cpu, sent, began = deployment.cpu_seconds(), chatter.bytes_sent, time.monotonic()
            for agent in agents:
                agent.stdin.write(b"\n")
                chatter.add_job()
                time.sleep(ERROR_EVERY_SECONDS)
            seconds, cpu = time.monotonic() - began, deployment.cpu_seconds() - cpu
            speed = (chatter.bytes_sent - sent) / 1e6 / seconds
            eventually(lambda: len(comment_delays(deployment)) == errors, "every comment", PATIENCE_SECONDS)
        finally:
            done.set()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            for agent in agents:
                agent.communicate()
        assert not chatter.failures, chatter.failures[0]
        comment, bare = comment_delays(deployment), delays(iter(seen))
    print(f"{revision.name}, {mode}: {jobs} jobs, {speed:.2f} MB/s, {errors} errors")
    print(f"  to a bare consumer: {spread(bare)}")
    print(f"  to the comment:     {spread(comment)}; p95 is {p95(comment) / p95(bare):.1f} times as long")
    print("  cores in use:", ", ".join(f"{name} {used / seconds:.2f}" for name, used in cpu.items()))
    return of_workers(cpu) / seconds


def p95(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=20, method="inclusive")[18]


def spread(seconds: list[float]) -> str:
    return (
        f"median {statistics.median(seconds):.2f} s, p95 {p95(seconds):.2f} s, longest {max(seconds):.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=MODES)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--errors", type=int, default=40)
    parser.add_argument("--lines", type=int, default=2, help="that each job prints in a second")
    parser.add_argument("--own-pace", action="store_true", help="send every 3 s, however busy the server is")
    add_against(parser)
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # each job has a connection
    folder = corpus_or_skip("training")
    logs = sorted(path for path in folder.rglob("*") if path.suffix in (".log", ".out"))
    lines = [line + b"\n" for log in logs for line in log.read_bytes().split(b"\n") if len(line) < 4096]
    for mode in [options.mode] if options.mode else MODES:
        compare(options.against, "the server's CPU", measure, mode, options, lines)


if __name__ == "__main__":
    main()
