"""The deployments on trial: one embedded server, or workers on Kafka and ClickHouse."""

import re
import socket
import sqlite3
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from kafka.errors import KafkaError
from prometheus_client.parser import text_string_to_metric_families

from firstfault.core.errors import Unavailable
from firstfault.core.messages import Topic
from firstfault.core.roles import Role
from firstfault.core.settings.root import parse_settings
from firstfault.transport.kafka.admin import Admin
from firstfault.transport.kafka.publisher import KafkaPublisher, Outgoing
from firstfault.transport.kafka.reader import TopicReader
from tests.faults.disks import Disk
from tests.faults.stories import BISECTED_REPOS, EXPLAINED_REPOS, model_answer
from tests.support.clickhouse_servers import FrontServer
from tests.support.commands import eventually
from tests.support.github_sources import SECRET
from tests.support.kafka_admin import operator
from tests.support.kafka_broker import Trio, make_broker
from tests.support.model_fixtures import ModelServer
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
ADMIN_TOKEN = "a-token-for-the-admins-of-the-fault-run"
AUTHORIZATION = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
GITHUB_TIMEOUT = 5
MODEL_SECONDS = 1.0
PARTITIONS = 4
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


class Model(ModelServer):
    """It takes a while, so that faults meet questions in flight."""

    def __init__(self):
        super().__init__()
        self.answer, self.before_answer = self._explain, []
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def questions(self):
        """By the name in them."""
        found = {}
        for body in list(self.requests):
            found.setdefault(self._name(body), []).append(body["messages"][-1]["content"])
        return found

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # its sender was killed
            super().handle_error(request, address)

    def close(self):
        self.shutdown()
        self.server_close()

    def _explain(self, body):
        with suppress(IndexError):
            self.before_answer.pop()()
        time.sleep(MODEL_SECONDS)
        return model_answer(self._name(body))

    def _name(self, body):
        return re.search(r"op_[a-z]+", body["messages"][-1]["content"])[0]


class Worker(Server):
    def __init__(self, site, name, roles):
        arguments = [word for role in roles for word in ("--role", role)]
        super().__init__(site.folder / name, site.toml, site.env, ["--data", site.data, *arguments])
        self.roles, self.frozen, self._janitor = roles, False, site.janitor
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

    def health(self):
        """Empty while it does not answer."""
        with suppress(httpx.TransportError):
            return {} if self.frozen else _http.get(f"{self.url}/healthz", timeout=5).json()
        return {}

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
    brokers = ()

    def __init__(self, folder, github, login, janitor):
        super().__init__()
        self.folder, self.github, self.login, self.janitor = folder, github, login, janitor
        self.data, self.workers, self.hired = folder / "data", [], []
        self.pager = self.enter_context(closing(Pager()))
        self.model = self.enter_context(closing(Model()))
        self.env = {
            **self.pager.environ(),
            **self.model.environ,
            "FIRSTFAULT_GITHUB_TOKEN": github.add_account(login),
            "HOOK": SECRET,
            "RUNNERS": TOKEN,
            "ADMINS": ADMIN_TOKEN,
        }
        now = datetime.now(UTC)  # no handover and no digest falls within the run
        self.toml = f"""{self.pager.toml()}
            [[server.tokens]]
            name = "runners"
            token_env = "RUNNERS"
            repos = ["*"]
            [[server.tokens]]
            name = "admins"
            token_env = "ADMINS"
            repos = ["*"]
            permissions = ["write", "read", "admin"]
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
        self.toml += self.model.settings(f'repos = ["{EXPLAINED_REPOS}"]\nquestions_per_commit = 1')

    def bisect(self):
        """Only one site may, since two would share the runs at GitHub."""
        entry = 'workflow = "probe.yml"\nautomatic_per_day = 1\nmax_probes = 100\n'
        self.toml += "".join(f'[[bisect]]\nrepo = "{repo}"\n{entry}' for repo in BISECTED_REPOS)
        self.env["PYTHONPATH"] = str(Path(__file__).with_name("hurried"))
        return self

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
        return [worker.url for worker in self.having("api") if not worker.frozen]

    def healthy_roles(self):
        answers = [(worker.roles, health) for worker in list(self.workers) if (health := worker.health())]
        stalled = {name.partition("/")[0] for _, health in answers for name in health.get("stalled", ())}
        return {role for roles, _ in answers for role in roles} - stalled

    def caught_up(self):
        offsets = self.offsets()
        return offsets and all(handled >= end for handled, end in offsets.values())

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

    def offsets(self):
        sql = """SELECT consumer, offset, (SELECT coalesce(max(offset), 0) FROM events WHERE topic = p.topic)
            FROM positions p"""
        address = f"file:{self.data}/events/log.sqlite?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as log:
            return {(*name.split("."), 0): (handled, end) for name, handled, end in log.execute(sql)}
        return {}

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
    _admin = None

    def start(self):
        self.log_disk = Disk(self.folder / "kafka/data", self.janitor)
        self.broker = self.enter_context(closing(make_broker(self.folder / "kafka")))
        return self._start_on(self.broker, [self.broker])

    def _start_on(self, kafka, brokers):
        self.brokers, self._asking = brokers, threading.Lock()
        self.store_disk = Disk(self.folder / "store", self.janitor)
        for broker in brokers:
            broker.on_start = self.janitor.end_later
            for port in broker.ports:
                self.reserve(port)
        self.add_clickhouse()
        kafka.start()
        self.toml += f'[kafka]\nservers = "{kafka.servers}"\npartitions = {PARTITIONS}\n'
        self.toml += f"replication = {len(brokers)}\n"
        self.callback(self._hang_up)
        self.workers = [self.hire(roles) for roles in CREW]
        for worker in self.workers:
            worker.ready()
        return self

    def offsets(self):
        found = {}
        with self._asking:
            try:
                self._admin = admin = self._admin or Admin(self.settings.kafka, timeout=4)
                for topic, roles in READERS.items():
                    commits = {role: admin.commits(f"{role}.{topic}", topic) for role in roles}
                    for partition, span in admin.spans(topic, range(PARTITIONS)).items():
                        for role in roles:
                            found[role, topic, partition] = commits[role].get(partition, (0,))[0], span.stop
            except Unavailable:
                self._hang_up()
                return {}
        return found

    def _hang_up(self):
        if self._admin:
            self._admin.close()
        self._admin = None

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


class Replicated(Cluster):
    def start(self):
        trio = self.enter_context(closing(Trio(self.folder / "kafka")))
        return self._start_on(trio, trio.brokers)

    def in_sync(self):
        with suppress(KafkaError), operator(self.settings.kafka) as admin:
            partitions = [partition for topic in admin.describe_topics() for partition in topic["partitions"]]
            return all(len(partition["isr_nodes"]) == len(self.brokers) for partition in partitions)
        return False


SITES = {"embedded": Embedded, "cluster": Cluster, "replicated": Replicated}
