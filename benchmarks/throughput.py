"""Real logs through the whole pipeline, beside a consumer that only reads the topic. Linux only."""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks.load.deployment import MODES, Deployment, deployed, of_workers
from benchmarks.load.jobs import job_events, pieces_of, side_by_side
from benchmarks.load.sending import drain
from benchmarks.revisions import Revision, add_against, compare
from benchmarks.shared import corpus_logs
from firstfault.core.events.jobs import JobEvent

JOBS_AT_ONCE = 50
FAILING_SHARE = 5  # one job in so many
PASSES = 1
# The corpus's logs are short, and a job costs something whatever its size. So they are also sent joined.
SHAPES = {"short": 0, "long": 2_000_000}
WARM_UP_LOGS = 40


def joined(texts: list[bytes], size: int) -> Iterator[bytes]:
    parts: list[bytes] = []
    for text in texts:
        parts.append(text)
        if sum(map(len, parts)) >= size:
            yield b"".join(parts)
            parts = []


def events_of(texts: list[bytes]) -> list[JobEvent]:
    jobs = (job_events(pieces_of(text), int(n % FAILING_SHARE == 0)) for n, text in enumerate(texts))
    return list(side_by_side(jobs, JOBS_AT_ONCE))


def bare_speed(deployment: Deployment) -> float:
    began = ended = time.monotonic()
    size = 0
    with closing(deployment.bare_reads()) as reads:
        while payloads := next(reads):
            size, ended = size + sum(map(len, payloads)), time.monotonic()
    return size / 1e6 / (ended - began)


def measure(revision: Revision, mode: str, shape: str, corpus: list[bytes], passes: int) -> float:
    """Return the server's CPU seconds."""
    texts = list(joined(corpus * passes, SHAPES[shape]))
    with deployed(mode, revision.program) as deployment:
        warm_up = drain(deployment, events_of(corpus[:WARM_UP_LOGS]))
        run = drain(deployment, events_of(texts))
        bare, peak = bare_speed(deployment), deployment.peak_megabytes()
        with closing(deployment.open_store()) as store:
            ((lines,),) = store.query("SELECT count() FROM log_lines")
            ((jobs,),) = store.query("SELECT count() FROM jobs WHERE settled")
            ((stored,),) = store.query("SELECT sum(bytes_on_disk) FROM system.parts WHERE active")
    assert (lines, jobs) == (warm_up.lines + run.lines, WARM_UP_LOGS + len(texts)), (lines, jobs)
    shares = ", ".join(f"{name} {1000 * s / run.megabytes:.0f}" for name, s in run.cpu_seconds.items())
    print(
        f"{revision.name}, {mode}, {len(texts):,} {shape} logs, {run.megabytes:.0f} MB: "
        f"{run.megabytes / run.seconds:.1f} MB/s, {len(texts) / run.seconds:.0f} jobs/s "
        f"(bare consumer: {bare:.0f} MB/s)\n  CPU seconds per GB: {shares}\n"
        f"  stored in 1/{(warm_up.megabytes + run.megabytes) * 1e6 / stored:.1f} of the size; "
        f"a worker peaked at {peak:.0f} MB",
        flush=True,
    )
    return of_workers(run.cpu_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=MODES)
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--passes", type=int, default=PASSES, help="how often the corpus is sent")
    add_against(parser)
    options = parser.parse_args()
    corpus = [path.read_bytes() for path in corpus_logs()]
    for mode in [options.mode] if options.mode else MODES:
        for shape in [options.shape] if options.shape else SHAPES:
            compare(options.against, "the server's CPU", measure, mode, shape, corpus, options.passes)


if __name__ == "__main__":
    main()
