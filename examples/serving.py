"""Serves the demo's data folder with the normal embedded pipeline."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from firstfault.core.events.effects import Sender
from firstfault.core.roles import Role
from firstfault.core.settings.root import Settings
from firstfault.server.pipeline import running_pipeline
from firstfault.sinks.metrics import Name

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 600  # without any progress

console = Console(highlight=False)


def listen(port: int) -> socket.socket:
    """Take any free port if that one is in use."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(settings: Settings, data: Path, senders: Mapping[type, Sender]) -> Iterator[str]:
    with (
        running_pipeline(settings, data, set(Role), {}, senders) as application,
        listen(settings.server.port) as listener,
    ):
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        # An open page holds a connection, which must not keep the demo from ending.
        server = uvicorn.Server(uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def settle(
    url: str, is_done: Callable[[], bool] = lambda: True, clock: Callable[[], float] = time.monotonic
) -> bool:
    """Wait until all events are stored and `is_done`, however long it takes. False if work has stopped."""
    with console.status("") as status:
        moved_at = clock()
        seen: dict[str, float] = {}
        while (backlog := _backlog(url)) or not is_done():
            status.update(f"{sum(lag for lag, _ in backlog.values()):,.0f} events wait to be processed")
            handled = {consumer: events for consumer, (_, events) in backlog.items()}
            if handled.items() - seen.items():
                moved_at, seen = clock(), seen | handled
            elif clock() - moved_at > PATIENCE_SECONDS:
                return False
            time.sleep(0.2)
    return True


def _backlog(url: str) -> dict[str, tuple[float, float]]:
    """For each consumer that is behind, the events that wait and those that it has handled."""
    metrics = httpx.get(f"{url}/metrics", timeout=None, trust_env=False).raise_for_status()
    samples = [one for family in text_string_to_metric_families(metrics.text) for one in family.samples]
    lags, events = ({str(s.labels): s.value for s in samples if s.name == n} for n in (Name.LAG, Name.EVENTS))
    return {consumer: (lag, events[consumer]) for consumer, lag in lags.items() if lag}
