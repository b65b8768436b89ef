"""The deployments on trial: one embedded server, or workers on Kafka and ClickHouse."""

import re
import socket
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from firstfault.cli.roles import Role
from firstfault.core.errors import Unavailable
from firstfault.core.events.base import Topic
from firstfault.core.settings.root import parse_settings
from firstfault.transport.kafka.connection import client_options, full_name
from firstfault.transport.kafka.publisher import KafkaPublisher, Outgoing
from firstfault.transport.kafka.reader import TopicReader
from tests.faults.disks import Disk
from tests.support.clickhouse_servers import FrontServer
from tests.support.commands import eventually
from tests.support.github_sources import SECRET
from tests.support.kafka_broker import make_broker
from tests.support.pager_servers import PagerDuty
from tests.support.servers import Server

ROLES = tuple(role.value for role in Role)
# Each role is on two workers, so that there is somebody to take over.
CREW = (
    ("api", "diagnose", "notify"),
    ("api", "report", "store"),
    ("diagnose", "incidents", "store"),
    ("report", "incidents", "notify"),
)
READERS = {
    Topic.JOBS: ("diagnose", "store"),
    Topic.RESULTS: ("report", "incidents", "store"),
    Topic.EFFECTS: ("notify", "store"),
}
TOKEN = "a-token-for-the-runners-of-the-fault-run"
GITHUB_TIMEOUT = 5
SESSION_TIMEOUT = 6
START_SECONDS = 300

_http = httpx.Client(verify=False, trust_env=False, timeout=60)


class Pager(PagerDuty):
    rates = ()  # the traffic is far denser than a real team's

    def __init__(self):
        super().__init__()
        self.name, self.before_answer, self._cut_off = "pagerduty", [], []

    def _answer(self, request):
        with suppress(ConnectionError):  # its sender was killed
            super()._answer(request)

    def take(self, body, raw, query, headers):
        answer = super().take(body, raw, query, headers)
        with suppress(IndexError):
            self.before_answer.pop()()
            self._cut_off.append(body["dedup_key"])
        return answer

    def all_repeated(self):
        keys = [request["dedup_key"] for request in self.accepted]
        return all(keys.count(key) > 1 for key in self._cut_off)


class Worker(Server):
    def __init__(self, site, name, roles):
        arguments = [word for role in roles for word in ("--role", role)]
        super().__init__(site.folder / name, site.toml, site.env, ["--data", site.data, *arguments])
        self.roles, self._janitor = roles, site.janitor
        site.reserve(self.port)

    def start(self):
        self._janitor.end_later(super().start().process)
        return self

    def ready(self):
        """It need not be healthy: another fault may be holding it up."""
        eventually(lambda: self._alive() and self.metrics(), "the server to start", START_SECONDS)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, f"{self.folder.name} did not stop cleanly"

    def count(self, metric, role):
        return sum(value for (name, of), value in self.metrics().items() if (name, of) == (metric, role))

    def metrics(self):
        """By name and role. Empty while it does not answer."""
        found = Counter()
        with suppress(httpx.TransportError):
            text = _http.get(f"{self.url}/metrics").raise_for_status().text
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    found[sample.name.removeprefix("firstfault_"), sample.labels.get("role")] += sample.value
        return found

    def _alive(self):
        assert self.process.poll() is None, f"{self.folder.name} ended by itself: {self.output()[-2000:]}"
        return True


class Site(ExitStack):
    """`login` tells its comments from those of another site on the same GitHub."""

    broker = clickhouse = None

    def __init__(self, folder, github, login, janitor):
        super().__init__()
        self.folder, self.github, self.login, self.janitor = folder, github, login, janitor
        self.data, self.workers, self.hired = folder / "data", [], []
        self.pager = self.enter_context(closing(Pager()))
        self.env = self.pager.environ() | {
            "FIRSTFAULT_GITHUB_TOKEN": github.add_account(login),
            "HOOK": SECRET,
            "RUNNERS": TOKEN,
        }
        now = datetime.now(UTC)  # no handover and no digest falls within the run
        self.toml = f"""{self.pager.toml()}
            [[server.tokens]]
            name = "runners"
            token_env = "RUNNERS"
            repos = ["*"]
            [github]
            api_url = "{github.url}"
            write_interval = "0s"
            timeout = "{GITHUB_TIMEOUT}s"
            webhook_secret_env = "HOOK"
            poll_interval = "0s"
            [incidents]
            gather = "0s"
            digest_at = {now + timedelta(hours=12):%H:%M:%S}
            [[rotations]]
            name = "ci"
            timezone = "UTC"
            start = {now - timedelta(days=1):%Y-%m-%dT%H:%M:%S}
            shift = "7d"
            members = ["oncall-a"]
            [[routes]]
            rotation = "ci"
            channels = ["pagerduty"]
            ack_timeout = "12h"
        """

    @property
    def settings(self):
        return parse_settings(self.toml, "firstfault.toml")

    def hire(self, roles):
        worker = Worker(self, f"worker-{len(self.hired)}", roles)
        self.hired.append(worker)
        self.callback(worker.kill)
        return worker.start()

    def having(self, role):
        return [worker for worker in self.workers if role in worker.roles]

    def api_urls(self):
        return [worker.url for worker in self.having("api")]

    def reserve(self, port):
        """Bound but not listening, so that nothing else takes the port while its server is down."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))

    def add_clickhouse(self):
        self.clickhouse = self.enter_context(closing(FrontServer(self.store_disk.folder / "clickhouse")))
        self.reserve(urlsplit(self.clickhouse.url).port)
        self.clickhouse.start()
        self.toml += f'[clickhouse]\nurl = "{self.clickhouse.url}"\n'

    def ailments(self):
        answers = {worker.folder.name: _http.get(f"{worker.url}/healthz") for worker in self.workers}
        return [f"{name} is unhealthy: {answer.text}" for name, answer in answers.items() if answer.is_error]

    def stop(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(Worker.stop, self.workers))

    def replays(self):
        return {}


class Embedded(Site):
    def start(self, small_disks=True):
        if small_disks:
            self.log_disk = Disk(self.data / "events", self.janitor)
            self.store_disk = Disk(self.data / "store", self.janitor)
            # Only a disk of its own can take the embedded store away and leave the log.
            if not self.store_disk.mounted:
                self.add_clickhouse()
        self.workers = [self.hire(ROLES).ready()]
        return self

    def caught_up(self):
        metrics = self.workers[0].metrics()
        return metrics and not any(metrics["lag_events", role] for role in ROLES)

    def append(self, topic, payload):
        """As another program would. Say whether it is known to be stored."""
        sql = "INSERT INTO events (topic, received_at, size, payload) VALUES (?, ?, ?, ?)"
        with (
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(self.data / "events/log.sqlite")) as log,
        ):
            with log:
                log.execute(sql, (topic, time.time(), len(payload), payload))
            return True
        return False


class Cluster(Site):
    def start(self):
        self.log_disk = Disk(self.folder / "kafka/data", self.janitor)
        self.store_disk = Disk(self.folder / "store", self.janitor)
        self.broker = self.enter_context(closing(make_broker(self.folder / "kafka")))
        for port in self.broker.ports:
            self.reserve(port)
        self.broker.on_start = self.janitor.end_later
        self.add_clickhouse()
        self.broker.start()
        self.toml += f'[kafka]\nservers = "{self.broker.servers}"\npartitions = 4\n'
        self.toml += f'session_timeout = "{SESSION_TIMEOUT}s"\n'
        self.workers = [self.hire(roles) for roles in CREW]
        for worker in self.workers:
            worker.ready()
        return self

    def caught_up(self):
        """Ask the broker, since a worker knows only of the partitions that it holds."""
        kafka = self.settings.kafka
        groups = {
            full_name(kafka, f"{role}.{topic}"): [
                TopicPartition(full_name(kafka, topic), number) for number in range(kafka.partitions)
            ]
            for topic, roles in READERS.items()
            for role in roles
        }
        options = client_options(kafka, 60)
        with closing(KafkaAdminClient(**options)) as admin, closing(KafkaConsumer(**options)) as consumer:
            committed = admin.list_group_offsets(groups)
            ends = consumer.end_offsets(list({part for parts in groups.values() for part in parts}))
        return all(max(committed[g][part].offset, 0) >= ends[part] for g in groups for part in groups[g])

    def append(self, topic, payload):
        with suppress(Unavailable), closing(KafkaPublisher(self.settings.kafka)) as publisher:
            publisher.send([Outgoing(topic, payload[-8:], payload)])
            return True
        return False

    def events_read_again(self):
        said = re.findall(r"reads (\d+) events? again", "".join(worker.output() for worker in self.hired))
        return sum(map(int, said))

    def replays(self):
        twice = 0
        for topic in Topic.RESULTS, Topic.EFFECTS:
            with closing(TopicReader(self.settings.kafka, topic)) as reader:
                stored = [(message.partition, message.value) for message in reader.catch_up()]
            twice += len(stored) - len(set(stored))
        return {
            "events read again after a takeover": self.events_read_again(),
            "outputs written twice": twice,
        }
