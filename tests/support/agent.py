"""What the runner agent's tests share."""

import time

from firstfault.core.events.jobs import CommandFinished, CommandStarted, LogChunk
from firstfault.core.identity import Job, Repo, Run, Stream
from tests.support.http import Recorder

JOB = Job(Run(Repo("acme/trainer"), "41"), "unit")
CONSOLE = Stream("console", "console")


def invocation(*texts, job=JOB):
    """The events of a command that printed each text in turn."""
    shared = {"at": time.time(), "job": job, "stream": CONSOLE}
    chunks = [LogChunk(offset=0, line=line, data=text, **shared) for line, text in enumerate(texts, 1)]
    return [CommandStarted(**shared), *chunks, CommandFinished(exit_code=0, **shared)]


def text_of(events, stream=None):
    """Join a stream's chunks, by default those of any console."""
    chunks = (event for event in events if isinstance(event, LogChunk))
    return b"".join(
        c.data for c in chunks if c.stream.id == stream or (not stream and c.stream.kind == "console")
    )


class Inbox(Recorder):
    """A Publisher that keeps what it gets. `check` sees each batch first, and may block or raise."""

    def __init__(self, check=lambda events: None):
        super().__init__()
        self.check = check

    def publish(self, events):
        self.check(events)
        super().publish(events)
