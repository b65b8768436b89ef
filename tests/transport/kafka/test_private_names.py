"""The private names of libraries that we lean on. One that moved would leave our change silently unused."""

import asyncio
import inspect
import re

import aiokafka.client
import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import Fetcher
from faust.transport.drivers import aiokafka as driver
from kafka import KafkaProducer
from kafka.cluster import ClusterMetadata
from kafka.producer.sender import Sender

from firstfault.transport.kafka import app
from tests.support.programs import ROOT

PARTS = ("cli", "producers", "server", "sinks", "transport")  # those that use clients


@pytest.mark.parametrize("ours", [app.App, app._Consumer, app._ConsumerThread, app._DaemonThread])
def test_each_method_of_ours_replaces_one_of_fausts(ours):
    [base] = ours.__bases__
    methods = {name: method for name, method in vars(ours).items() if inspect.isfunction(method)}
    assert methods
    for name, method in methods.items():
        theirs = inspect.signature(getattr(base, name))
        assert len(theirs.parameters) == len(inspect.signature(method).parameters), name


@pytest.mark.parametrize(
    ("owner", "use"),
    [
        (AIOKafkaConsumer, "fetch_max_wait_ms=self._fetch_max_wait_ms"),
        (AIOKafkaConsumer, "self._fetcher = Fetcher("),
        (Fetcher, "backoff=self._prefetch_backoff"),
        (driver.AIOKafkaConsumerThread, "self._ensure_consumer()"),
        (faust.transport.consumer.ThreadDelegateConsumer, "self._thread ="),
        (KafkaProducer, "self._sender ="),
        (Sender, "def force_close("),
    ],
)
def test_each_attribute_that_we_touch_is_still_in_use(owner, use):
    assert use in inspect.getsource(owner)


def test_kafka_python_asks_for_metadata_without_creating_topics():
    cluster = ClusterMetadata()
    cluster.set_topics(["jobs"])
    assert not cluster.metadata_request().allow_auto_topic_creation


def test_aiokafka_asks_for_metadata_without_creating_topics():
    sent = []

    class Connection:
        async def send(self, request):
            sent.append(request)
            raise TimeoutError

    async def ask():
        client = aiokafka.client.AIOKafkaClient()
        client._conns["bootstrap", aiokafka.client.ConnectionGroup.DEFAULT] = connection = Connection()
        client._get_conn = lambda node: asyncio.sleep(0, connection)
        await client._metadata_update(client.cluster, {"jobs"})

    asyncio.run(ask())
    assert [request._allow_auto_topic_creation for request in sent] == [False]


def test_only_one_file_for_each_library_touches_private_names():
    files = [file for part in PARTS for file in (ROOT / part).rglob("*.py")]
    # A named tuple's `_replace` and `os._exit` are public, and a backlog is ours.
    private = re.compile(
        r"(?<!\bself)(?<!\bbacklog)\._(?!replace\(|asdict\(|make\b|fields\b|exit\()[a-z]|sys\.modules"
    )
    touching = {str(file.relative_to(ROOT)) for file in files if private.search(file.read_text())}
    assert touching == {"transport/kafka/app.py", "transport/kafka/connection.py"}
