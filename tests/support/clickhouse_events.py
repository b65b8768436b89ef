"""Events for the store's tests and benchmark."""

from firstfault.core.events.jobs import LogChunk
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding, Words
from firstfault.core.identity import Job, Repo, Run, Stream
from firstfault.sinks.clickhouse.writer import store_sinks

REPO = Repo("Acme/Trainer")
RUN = Run(REPO, "77")
LONG_AGO = 1_600_000_000.0


def chunk(data, line=1, run=RUN, stream="console", at=LONG_AGO):
    job = Job(run, "unit")
    return LogChunk(at=at, job=job, stream=Stream(stream, "console"), offset=0, line=line, data=data)


def finding(category="exception", **fields):
    words = Words("It broke.", "出错了。")
    place = {"signature": category, "stream": "console", "line": 3, "lines": (1, 3), "text": "ValueError: no"}
    return Finding(category=category, cause=words, advice=words, **place | fields)


def verdict(key="unit", version=1, run=RUN, name=None, **fields):
    fields = {"result": "failure", "started_at": LONG_AGO} | fields
    job = Job(run, name or key)
    return Verdict(at=LONG_AGO, repo=run.repo, job_key=key, version=version, job=job, **fields)


def write(store, *events):
    """Hand each sink its topic's events as one batch."""
    for sink in store_sinks(store):
        sink.write([event for event in events if event.topic is sink.topic])
