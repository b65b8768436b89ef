"""What ten times the log size or training steps cost the embedded server. Linux only."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice

from benchmarks.load.deployment import deployed
from benchmarks.load.jobs import CHUNK_BYTES, job_events, pieces_of
from benchmarks.load.sending import drain
from benchmarks.shared import corpus_logs

MEGABYTES, STEPS = 50, 10_000
WARM_UP = b"FAILED tests/test_ops.py::test_shape - KeyError: 'size'\n"


def long_log(factor: int) -> Iterator[bytes]:
    pieces = (piece for path in cycle(corpus_logs()) for piece in pieces_of(path.read_bytes()))
    whole = (piece for piece in pieces if len(piece) == CHUNK_BYTES)
    return islice(whole, factor * MEGABYTES * 10**6 // CHUNK_BYTES)


def training(factor: int) -> Iterator[bytes]:
    lines = (b"global_step: %d, loss: %.8f\n" % (n, 9 / math.log(n + 3)) for n in range(factor * STEPS))
    return pieces_of(b"".join(lines))


def one_job(what: str, pieces: Callable[[int], Iterator[bytes]], factors: Sequence[int] = (1, 10)) -> None:
    runs, peaks = [], []
    for factor in factors:
        with deployed("embedded") as deployment:
            drain(deployment, job_events([WARM_UP], 1))
            runs.append(drain(deployment, job_events(pieces(factor), 1)))
            peaks.append(deployment.peak_megabytes())
    small, large = runs
    print(
        f"{what}: {small.seconds:.1f} s and {large.seconds:.1f} s, {large.seconds / small.seconds:.1f} times;"
        f" CPU {large.cpu_seconds['worker 1'] / small.cpu_seconds['worker 1']:.1f} times;"
        f" peak memory {peaks[0]:.0f} and {peaks[1]:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    one_job(f"A training of {STEPS:,} and {10 * STEPS:,} steps", training)
    one_job(f"A log of {MEGABYTES} and {10 * MEGABYTES:,} MB", long_log)
    # The smaller log above ends before the store's buffers and merges have reached their working size.
    one_job(f"A log of {4 * MEGABYTES} and {40 * MEGABYTES:,} MB", long_log, (4, 40))
