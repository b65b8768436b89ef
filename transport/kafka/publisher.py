"""Writes events to Kafka. It needs only the base install."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from kafka import KafkaProducer
from kafka.errors import KafkaTimeoutError

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.messages import Event
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.transport.kafka.connection import (
    MAX_BATCH_BYTES,
    TIMEOUT_SECONDS,
    client_options,
    close_unflushed,
    full_name,
    translated,
)
from firstfault.transport.kafka.topics import home_partition, partitions_of
from firstfault.transport.records import encode_for_log

# A message's time limit runs while it queues, so a long list is confirmed piece by piece.
_UNCONFIRMED_BYTES = 4 << 20


class Outgoing(NamedTuple):
    topic: str  # without the prefix
    key: bytes | None
    value: bytes | None
    partition: int | None = None  # None: by key


class KafkaPublisher:
    """It connects on first use, and again after any failure.

    A runner does not know `settings.partitions`, and goes by the topic's. A stage sends on what strays.
    """

    def __init__(
        self, settings: KafkaSettings, *, timeout: float = TIMEOUT_SECONDS, knows_partitions: bool = False
    ) -> None:
        self._knows_partitions = knows_partitions
        self._settings = settings
        self._timeout = timeout
        self._options = client_options(settings, timeout)
        self._lock = threading.Lock()
        self._producer: Any = None
        self._closed = False

    def publish(self, events: Sequence[Event]) -> None:
        self.send([self.addressed(event) for event in events])

    def addressed(self, event: Event) -> Outgoing:
        topic, key, payload = encode_for_log(event)
        home = home_partition(key, partitions_of(self._settings, topic)) if self._knows_partitions else None
        return Outgoing(topic, key, payload, home)

    def send(self, messages: Sequence[Outgoing]) -> int:
        """Return the last message's offset, once every replica in sync has them all."""
        if not messages:
            return -1
        producer = self._connect()
        try:
            with translated(self._settings, "publish"):
                return self._send(producer, messages)
        except (Unavailable, Refused):
            # What it still holds must not trickle out behind the caller's next attempt.
            self._discard(producer)
            raise

    def close(self) -> None:
        self._closed = True
        if self._producer is not None:
            self._discard(self._producer)

    def _send(self, producer: Any, messages: Sequence[Outgoing]) -> int:
        futures, size, offset = [], 0, -1
        for count, (name, key, value, partition) in enumerate(messages, 1):
            topic = full_name(self._settings, name)
            try:
                future = producer.send(topic, value, key, partition=partition)
            except KafkaTimeoutError as error:
                reason = "the brokers are down, or `firstfault serve` has not created it"
                raise Unavailable(
                    f"Kafka at {self._settings.servers} shows no topic {topic}: {reason}"
                ) from error
            except ValueError as error:
                raise Unavailable(f"the topic {topic} lacks partitions: {error}") from error
            futures.append(future)
            size += len(value or b"")
            if size >= _UNCONFIRMED_BYTES or count == len(messages) or future.failed():
                for future in futures:
                    offset = future.get(self._timeout).offset
                futures, size = [], 0
        return offset

    def _connect(self) -> Any:
        if not self._lock.acquire(timeout=self._timeout / 2):
            raise Unavailable(f"cannot connect to Kafka at {self._settings.servers}")
        try:
            if self._closed:
                raise Unavailable("the publisher is closed")
            if self._producer is None:
                with translated(self._settings, "connect to a broker"):
                    self._producer = KafkaProducer(
                        **self._options,
                        allow_auto_create_topics=False,
                        enable_idempotence=True,
                        acks="all",
                        compression_type="zstd",
                        batch_size=512 * 1024,
                        linger_ms=2,
                        max_request_size=MAX_BATCH_BYTES,
                        max_block_ms=int(self._timeout * 500),
                        delivery_timeout_ms=int(self._timeout * 1000),
                        metrics_enabled=False,
                    )
            return self._producer
        finally:
            self._lock.release()

    def _discard(self, producer: Any) -> None:
        if self._producer is producer:
            self._producer = None
        close_unflushed(producer)
