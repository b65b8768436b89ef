"""What the diagnose stage's processors hand to each other, and how long they remember."""

from firstfault.core.events.jobs import (
    SPOOL_SECONDS,
    CommandFinished,
    Heartbeat,
    JobEvent,
    LogChunk,
    StreamEnded,
)
from firstfault.core.identity import Job, join_key
from firstfault.core.messages import Message, Origin
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.streams.diagnose.jobs.reading import Reading

# State outlives the runner's spool, so that a late duplicate is known for what it is.
REMEMBER_SECONDS = SPOOL_SECONDS + 24 * 3600

TextEvent = LogChunk | StreamEnded | CommandFinished | Heartbeat


def stream_key(event: TextEvent) -> str:
    key = f"{event.job.run.attempt_key}/{join_key(event.stream.id)}"
    # Kept apart, so that a runner can neither write into the CI's log nor close it before it comes.
    return f"{key}/trusted" if event.trusted else key


def gathering_seconds(settings: DiagnosisSettings) -> float:
    """For how long routine lines may wait. A hang or a lost runner has to cite the last of them."""
    return min(30.0, settings.runner_lost_after / 4, settings.hang_after / 4)


class ToRead(Message, frozen=True, kw_only=True):
    events: tuple[TextEvent, ...]  # of one stream


class StreamRead(Message, frozen=True, kw_only=True):
    job: Job
    at: float
    origin: Origin
    reading: Reading
    shapes: tuple[int, ...] = ()  # of its alarming lines, once it has ended


class ForJob(Message, frozen=True, kw_only=True):
    job_key: str
    news: JobEvent | StreamRead
