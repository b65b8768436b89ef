"""The whole product on loopback, in either mode, and what can be read from it while it works."""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.revisions import THIS
from firstfault.core.messages import Topic
from firstfault.core.processing import Publisher
from firstfault.core.settings.root import Settings, parse_settings
from firstfault.sinks.clickhouse.store import Store
from firstfault.transport.embedded.log import EventLog
from firstfault.transport.ingest import IngestClient
from firstfault.transport.kafka.publisher import KafkaPublisher
from firstfault.transport.kafka.reader import TopicReader
from tests.support.clickhouse_servers import FrontServer
from tests.support.commands import eventually
from tests.support.github_fixtures import GitHub
from tests.support.kafka_broker import NoBroker, make_broker
from tests.support.servers import Server

MODES = ("embedded", "cluster")
# Diagnosis is most of the work, so it is on both.
CREW = (("api", "diagnose", "store"), ("diagnose", "report", "incidents", "notify"))

_http = httpx.Client(trust_env=False, verify=False, timeout=60)


@dataclass
class Deployment:
    settings: Settings
    github: GitHub
    workers: list[Server]
    processes: dict[str, int]  # ids by name

    @property
    def url(self) -> str:
        return self.workers[0].url

    @property
    def data(self) -> Path:
        return self.workers[0].folder / "firstfault-data"

    def publisher(self) -> Publisher:
        """What a runner would use: Kafka itself where there is one."""
        kafka = self.settings.kafka
        return KafkaPublisher(kafka, timeout=120) if kafka else IngestClient(self.url, timeout=120)

    def metrics(self) -> Counter[tuple[str, str, str]]:
        """By name, role and topic, summed over the workers."""
        found: Counter[tuple[str, str, str]] = Counter()
        for worker in self.workers:
            for family in text_string_to_metric_families(_http.get(f"{worker.url}/metrics").text):
                for name, labels, value, *_ in family.samples:
                    key = name.removeprefix("firstfault_"), labels.get("role", ""), labels.get("topic", "")
                    found[key] += int(value)
        return found

    def catch_up(self, events: int) -> None:
        """Wait until that many job events are stored in all, and no role has anything left to do."""

        def idle() -> bool:
            time.sleep(0.1)
            now = self.metrics()
            waiting = sum(count for (name, *_), count in now.items() if name == "lag_events")
            assert not any(count for (name, *_), count in now.items() if name == "dead_letters_total")
            handled = min(now["events_total", role, "jobs"] for role in ("diagnose", "store"))
            return handled >= events and not waiting

        eventually(idle, "the pipeline to catch up", timeout=900)

    def cpu_seconds(self) -> Counter[str]:
        used = {name: Path(f"/proc/{pid}/stat").read_text() for name, pid in self.processes.items()}
        ticks = {name: sum(map(int, text.rpartition(")")[2].split()[11:13])) for name, text in used.items()}
        return Counter({name: count / os.sysconf("SC_CLK_TCK") for name, count in ticks.items()})

    def peak_megabytes(self) -> float:
        """Of the hungriest worker."""
        statuses = (Path(f"/proc/{worker.process.pid}/status").read_text() for worker in self.workers)
        return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6

    def bare_reads(self) -> Iterator[list[bytes]]:
        """The baseline: read the jobs topic from its start, for ever, and do nothing with it."""
        if self.settings.kafka:
            with closing(TopicReader(self.settings.kafka, Topic.JOBS)) as reader:
                yield from ([message.value or b""] for message in reader.catch_up())
                while True:
                    yield [message.value or b"" for message in reader.poll()]
        with closing(EventLog(self.data / "events/log.sqlite", time.time)) as log:
            position = 0
            while True:
                if records := log.fetch(Topic.JOBS, position, 1_000, 4 << 20):
                    position = records[-1].offset
                else:
                    time.sleep(0.01)
                yield [record.payload for record in records]

    def open_store(self) -> Store:
        """The embedded store admits one process, so this stops the workers."""
        for worker in self.workers:
            worker.process.terminate()
        for worker in self.workers:
            worker.process.wait()
        return Store(self.settings.clickhouse, self.data / "store", {})


def of_workers(cpu_seconds: Counter[str]) -> float:
    return sum(seconds for name, seconds in cpu_seconds.items() if name.startswith("worker"))


@contextmanager
def deployed(mode: str, program: Path = THIS.program) -> Iterator[Deployment]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        github = stack.enter_context(closing(GitHub()))
        github.hourly_quota, github.creation_limits = 10**9, {}
        toml = f'[github]\napi_url = "{github.url}"\nwrite_interval = "0s"\n'
        processes = {"senders": os.getpid()}
        if mode == "cluster":
            toml += _start_cluster(stack, folder, processes)
        workers = []
        for number, roles in enumerate(CREW if mode == "cluster" else [()], 1):
            arguments = [word for role in roles for word in ("--role", role)]
            worker = Server(folder / f"worker-{number}", toml, github.environ, arguments, program)
            workers.append(worker.start())
            stack.callback(worker.kill)
            processes[f"worker {number}"] = worker.process.pid
        for worker in workers:
            worker.ready()
        if mode == "cluster":
            eventually(lambda: all(map(_shares_diagnosis, workers)), "the workers to share the partitions")
        yield Deployment(parse_settings(toml, "firstfault.toml"), github, workers, processes)


def _start_cluster(stack: ExitStack, folder: Path, processes: dict[str, int]) -> str:
    (folder / "kafka").mkdir()
    try:
        broker = stack.enter_context(closing(make_broker(folder / "kafka")))
    except NoBroker as reason:
        print(f"Cluster mode is skipped: {reason}")
        sys.exit(0)
    clickhouse = stack.enter_context(closing(FrontServer(folder / "clickhouse")))
    broker.start()
    clickhouse.start()
    processes["ClickHouse"] = clickhouse.process.pid
    if broker.process:
        processes["Kafka"] = broker.process.pid
    return f'[kafka]\nservers = "{broker.servers}"\n[clickhouse]\nurl = "{clickhouse.url}"\n'


def _shares_diagnosis(worker: Server) -> bool:
    said = [line for line in worker.output().splitlines() if "diagnose.jobs has partitions" in line]
    return bool(said) and not said[-1].endswith("[]")
