"""Publishes a backlog's batches, and sorts out the events that the pipeline refuses."""

import gc
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from firstfault.core.errors import Refused
from firstfault.core.messages import Event
from firstfault.core.processing import Publisher
from firstfault.producers.agent.backlog import Backlog
from firstfault.producers.agent.pace import gathered

# These blame the event. Any other refusal, such as that of a token or an address, may be put right.
BAD_EVENT = (400, 413, 422)
_SUSPICIOUS_REFUSALS = 8


class Uploader:
    """Sends batches, leaving out each event that the pipeline will never take.

    It believes a refusal only once some other event was taken: a proxy can answer 400 to everything.
    """

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self.delivered = 0
        self.gather_seconds = 0.0  # as the pipeline last asked
        self._refused = 0
        self._refusal: Refused | None = None

    def send_next(self, backlog: Backlog, extra: Sequence[Event] = ()) -> None:
        segments, events = backlog.peek()
        self._send([*gathered(events), *extra])
        self._doubt_refusals(1)
        backlog.remove(segments)
        # httpx leaves each body in a cycle, and we make too few objects for a collection to come soon.
        gc.collect(1)

    def send_leftover(self, folder: Path) -> bool:
        """Send one batch of it, unless it is in use. Return whether there is more."""
        backlog = Backlog.adopt(folder)
        if backlog is None:
            return False
        with closing(backlog):
            self.send_next(backlog)
            return bool(backlog)

    @property
    def losses(self) -> str | None:
        return (
            f"{self._refused} event(s) were refused and dropped: {self._refusal}" if self._refused else None
        )

    def _doubt_refusals(self, count: int) -> None:
        if self._refusal and self._refused >= count and not self.delivered:
            self._refused = 0
            raise self._refusal

    def _send(self, events: Sequence[Event]) -> None:
        if not events:
            return
        try:
            self.gather_seconds = self._publisher.publish(events) or 0.0
            self.delivered += len(events)
        except Refused as error:
            if error.status not in BAD_EVENT:
                raise
            if len(events) == 1:
                self._refused += 1
                self._refusal = error
                self._doubt_refusals(_SUSPICIOUS_REFUSALS)
            else:
                self._send(events[: len(events) // 2])
                self._send(events[len(events) // 2 :])
