"""What ten times the jobs, history, log size or training steps cost the embedded server. Linux only."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice

from benchmarks.load.deployment import Deployment, deployed
from benchmarks.load.jobs import CHUNK_BYTES, job_events, pieces_of, side_by_side
from benchmarks.load.sending import Drained, drain
from benchmarks.shared import corpus_logs
from firstfault.core.events.jobs import JobEvent

JOBS, MEGABYTES, STEPS = 200, 50, 10_000
FAILING_SHARE = 5  # one job in so many
ROUTINE = b"".join(b"tests/test_ops.py::test_shape[%d] PASSED\n" % n for n in range(200))


def send_jobs(deployment: Deployment, count: int, chance: random.Random) -> Drained:
    def job(number: int) -> Iterator[JobEvent]:
        if number % FAILING_SHARE:
            return job_events([ROUTINE], 0)
        name = "".join(chance.choices("ghjk", k=4))  # 256 failures, which come again and again
        return job_events(
            [ROUTINE, f"FAILED tests/test_{name}.py::test_ops - KeyError: '{name}'\n".encode()], 1
        )

    return drain(deployment, side_by_side(map(job, range(count)), 50))


def long_log(factor: int) -> Iterator[bytes]:
    pieces = (piece for path in cycle(corpus_logs()) for piece in pieces_of(path.read_bytes()))
    whole = (piece for piece in pieces if len(piece) == CHUNK_BYTES)
    return islice(whole, factor * MEGABYTES * 10**6 // CHUNK_BYTES)


def training(factor: int) -> Iterator[bytes]:
    lines = (b"global_step: %d, loss: %.8f\n" % (n, 9 / math.log(n + 3)) for n in range(factor * STEPS))
    return pieces_of(b"".join(lines))


def report(what: str, small: Drained, large: Drained, more: str = "") -> None:
    cpu = [run.cpu_seconds["worker 1"] for run in (small, large)]
    print(
        f"{what}: {small.seconds:.1f} s and {large.seconds:.1f} s, {large.seconds / small.seconds:.1f} times;"
        f" CPU {cpu[1] / cpu[0]:.1f} times{more}",
        flush=True,
    )


def jobs_and_history() -> None:
    chance = random.Random(1)
    with deployed("embedded") as deployment:
        _, early, many, late = (
            send_jobs(deployment, count, chance) for count in (JOBS, JOBS, 10 * JOBS, JOBS)
        )
    report(f"{JOBS} and {10 * JOBS:,} jobs", early, many)
    report(f"{JOBS} jobs after {JOBS} and after {12 * JOBS:,}", early, late)


def one_job(what: str, pieces: Callable[[int], Iterator[bytes]], factors: Sequence[int] = (1, 10)) -> None:
    runs, peaks = [], []
    for factor in factors:
        with deployed("embedded") as deployment:
            send_jobs(deployment, 10, random.Random(1))
            runs.append(drain(deployment, job_events(pieces(factor), 1)))
            peaks.append(deployment.peak_megabytes())
    report(what, *runs, f"; peak memory {peaks[0]:.0f} and {peaks[1]:.0f} MB")


if __name__ == "__main__":
    jobs_and_history()
    one_job(f"A training of {STEPS:,} and {10 * STEPS:,} steps", training)
    one_job(f"A log of {MEGABYTES} and {10 * MEGABYTES:,} MB", long_log)
    # The smaller log above ends before the store's buffers and merges have reached their working size.
    one_job(f"A log of {4 * MEGABYTES} and {40 * MEGABYTES:,} MB", long_log, (4, 40))
