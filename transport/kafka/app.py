"""A Faust app that only delivers records. Everything that leans on its or aiokafka's internals is here.

Faust acknowledges an event whose agent raised, and can commit past one that was never acknowledged.
So acknowledgements are off, and the feed commits offsets itself.
"""

import asyncio
import time
from collections.abc import Coroutine, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar, cast

import aiokafka.client
import aiokafka.consumer.consumer
import faust
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.protocol.metadata import MetadataRequest
from faust.app import base
from faust.transport.drivers import aiokafka as driver
from faust.types.tuples import ConsumerMessage
from mode.threads import WorkerThread

from firstfault.core.settings.kafka import KafkaSettings
from firstfault.transport.kafka.admin import CommittedOffset
from firstfault.transport.kafka.connection import security_options
from firstfault.transport.records import Record

T = TypeVar("T")

# Questions about offsets queue behind a fetch that waits for records. Faust's own wait is 1.5 s.
FETCH_WAIT_MS = 500
FETCH_RECORDS = 256
FETCH_BURST = 3  # small fetches may follow at once, since one write to several partitions arrives in pieces
CALL_SECONDS = 5.0
# aiokafka does not repeat a request for metadata that fails. If the brokers go away between its first
# contact and its subscription, it later joins knowing no partitions, and as the group's leader it assigns
# none. Only the next refresh puts that right, which by default takes five minutes.
METADATA_MAX_AGE_MS = 2_000

# Or it would bring a deleted topic back at once, with the brokers' settings. It has no option for this.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
# Or, while one partition's records wait for us, it asks for the idle ones alone and then waits for nothing.
aiokafka.consumer.consumer.Fetcher = partial(Fetcher, prefetch_backoff=3600)


class Bundle(ConsumerMessage):
    """All that one fetch brought from a partition. Faust spends about 0.2 ms on each message it passes."""

    records: list[Record]
    keys: list[bytes]


class _DaemonThread(WorkerThread):
    """A shutdown that hangs must not keep the process alive."""

    def start(self) -> None:
        self.daemon = True
        super().start()

    def run(self) -> None:
        try:
            super().run()
        except (Exception, asyncio.CancelledError):
            # It could not start, which the feed logs, or it was stopped while the brokers were down.
            if not self.service.parent_loop.is_closed():
                self.service.set_shutdown()


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    Worker = _DaemonThread

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        # A call that the feed has given up on may fail later, and asyncio would print its traceback.
        self.thread_loop.set_exception_handler(lambda _, context: self.log.debug("%s", context))
        return consumer

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust would log that it never commits. The feed watches for stalls."""

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        """Faust would print a traceback. The feed logs the reason."""


class _Consumer(driver.Consumer):
    _paid_until = 0.0  # a token bucket, kept as the time at which it is full again

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
        interval = cast(App, self.app).fetch_interval
        await asyncio.sleep(self._paid_until - FETCH_BURST * interval - time.monotonic())
        fetched = await super()._getmany(active_partitions, timeout)
        sizes = [record.serialized_value_size for records in fetched.values() for record in records]
        if 0 < len(sizes) < FETCH_RECORDS and sum(sizes) < 1 << 20:
            self._paid_until = max(self._paid_until, time.monotonic()) + interval
        return {tp: [records] for tp, records in fetched.items() if records}

    def _to_message(self, tp: Any, record: Any) -> Bundle:
        records = [Record(each.offset, each.timestamp / 1000, each.value or b"") for each in record]
        offset, at, _ = records[-1]
        generation = self.app.consumer_generation_id
        bundle = Bundle(
            tp.topic, tp.partition, offset, at, 1, [], None, b"", None, tp=tp, generation_id=generation
        )
        bundle.records, bundle.keys = records, [each.key or b"" for each in record]
        return bundle

    def on_buffer_full(self, tp: Any) -> None:
        """A full buffer already blocks the fetcher. Faust would also pause the partition, for a second."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class App(faust.App):
    # A request costs as much as dozens of records, so a trickle is fetched once in this time, on average.
    fetch_interval: float

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False  # it is not idempotent
        enable_sensors = False

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    def _create_directories(self) -> None:
        """Nothing is kept on disk."""


def build_app(settings: KafkaSettings, group: str, fetch_interval: float) -> App:
    app = App(
        group,
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{address}" for address in settings.addresses],
        broker_client_id="firstfault",
        broker_credentials=_credentials(settings),
        broker_session_timeout=float(settings.session_timeout),
        broker_heartbeat_interval=min(1.0, settings.session_timeout / 6),
        broker_rebalance_timeout=settings.session_timeout + 15,
        broker_request_timeout=settings.session_timeout + 20,
        # A sink may hold its partitions through an outage of any length.
        broker_max_poll_interval=7 * 86400.0,
        broker_max_poll_records=FETCH_RECORDS,
        consumer_auto_offset_reset="earliest",
        consumer_metadata_max_age_ms=METADATA_MAX_AGE_MS,
        stream_buffer_maxsize=2,
        stream_wait_empty=False,
        store="memory://",
        table_standby_replicas=0,
        key_serializer="raw",
        value_serializer="raw",
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    app.fetch_interval = fetch_interval
    return app


class Offsets:
    """Asks about a topic's offsets as the app's member of its group, within a time limit."""

    def __init__(self, app: App, topic: str) -> None:
        consumer: Any = app.consumer
        self._thread = consumer._thread
        self._topic = topic

    async def ends(self, partitions: Iterable[int]) -> dict[int, int]:
        ends = await self._call(self._client.end_offsets(self._named(partitions)))
        return {name.partition: offset for name, offset in ends.items()}

    async def commit(self, offsets: Mapping[int, CommittedOffset]) -> None:
        """The broker refuses this from a member that has lost its partitions."""
        await self._call(self._client.commit(dict(zip(self._named(offsets), offsets.values(), strict=True))))

    @property
    def _client(self) -> Any:
        return self._thread._ensure_consumer()

    def _named(self, partitions: Iterable[int]) -> list[Any]:
        return [TopicPartition(self._topic, partition) for partition in partitions]

    async def _call(self, call: Coroutine[Any, Any, T]) -> T:
        future = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._thread.thread_loop))
        try:
            return await asyncio.wait_for(future, CALL_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"no answer in {CALL_SECONDS:.0f} s") from None


def _credentials(settings: KafkaSettings) -> Any:
    options = security_options(settings)
    if settings.sasl_mechanism:
        return faust.SASLCredentials(
            username=settings.username,
            password=options["sasl_plain_password"],
            mechanism=settings.sasl_mechanism,
            ssl_context=options["ssl_context"],
        )
    return faust.SSLCredentials(options["ssl_context"]) if settings.tls else None
