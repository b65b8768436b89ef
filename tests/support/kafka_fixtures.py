"""Real Apache Kafka, started once for the whole session."""

import uuid

import pytest

from firstfault.core.settings.kafka import KafkaSettings
from firstfault.core.settings.section import Duration
from tests.support.kafka_broker import NoBroker, make_broker
from tests.support.programs import missing


@pytest.fixture(scope="session")
def kafka_broker(tmp_path_factory):
    """A test that calls `stop()` must call `start()` before it ends. There is also `restart()`."""
    try:
        broker = make_broker(tmp_path_factory.mktemp("kafka"))
    except NoBroker as reason:
        missing(str(reason))
    try:
        broker.start()
        yield broker
    finally:
        broker.close()


@pytest.fixture(scope="session")
def kafka_servers(kafka_broker):
    return kafka_broker.servers


@pytest.fixture
def kafka_prefix():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def kafka_settings(kafka_servers, kafka_prefix):
    """Topics of this test's own, and a quick takeover."""
    return KafkaSettings(
        servers=kafka_servers, prefix=kafka_prefix, partitions=4, session_timeout=Duration(3)
    )
