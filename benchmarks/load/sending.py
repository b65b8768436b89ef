"""Sends events as fast as a deployment takes them, and times it until all are diagnosed and stored."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from benchmarks.load.deployment import Deployment
from firstfault.core.events.jobs import JobEvent, LogChunk
from firstfault.producers.agent.backlog import BATCH_BYTES


@dataclass
class Drained:
    megabytes: float
    lines: int
    events: int
    seconds: float
    cpu_seconds: Counter[str]  # by process


def drain(deployment: Deployment, events: Iterable[JobEvent]) -> Drained:
    earlier = deployment.metrics()["events_total", "store", "jobs"]
    cpu, began = deployment.cpu_seconds(), time.monotonic()
    size = lines = count = 0
    with closing(deployment.publisher()) as publisher:
        for batch in _batches(events):
            publisher.publish(batch)
            texts = [event.data for event in batch if isinstance(event, LogChunk)]
            size, lines = size + sum(map(len, texts)), lines + sum(text.count(b"\n") for text in texts)
            count += len(batch)
    deployment.catch_up(earlier + count)
    return Drained(size / 1e6, lines, count, time.monotonic() - began, deployment.cpu_seconds() - cpu)


def _batches(events: Iterable[JobEvent]) -> Iterator[list[JobEvent]]:
    batch, size = [], 0
    for event in events:
        batch.append(event)
        size += len(event.data) if isinstance(event, LogChunk) else 0
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
