"""What runners, importers and the CI say about a job. Each event is whole by itself."""

from firstfault.core.identity import Job, Result, Step, Stream
from firstfault.core.messages import Event, Topic
from firstfault.core.text.command_paths import CommandPaths
from firstfault.core.text.regexes import lazy_regex

MAX_CHUNK_BYTES = 512 * 1024
HEARTBEAT_SECONDS = 10.0
# A runner gives up on undelivered events at this age. Tombstones of closed jobs last longer.
SPOOL_SECONDS = 48 * 3600.0
# In lower case. Text with one of these is not gathered. An error without any only waits as other text does.
ALARMING_WORDS = (
    r"error|exception|traceback|fail|fatal|panic|abort|killed|terminat|segmentation|bus err|assert|denied"
    r"|cannot|could not|unable|not found|no such|no space|out of memory|timed out|undefined"
    r"|[=:] ?-?(?:nan|inf)\b"
)
ROUTINE_BYTES = 64 * 1024  # a chunk of this size is worth a request of its own
_ALARMING = lazy_regex(ALARMING_WORDS.encode())


class JobEvent(Event, frozen=True, kw_only=True):
    topic = Topic.JOBS

    job: Job
    # True when it comes from the CI itself or an administrator. The ingest API clears it for runners.
    trusted: bool = False

    @property
    def partition_key(self) -> str:
        return self.job.run.key


class CommandStarted(JobEvent, frozen=True, kw_only=True, tag="CommandStarted"):
    """The agent started a command: the step `stream.step`, or else the whole job."""

    stream: Stream


class Heartbeat(JobEvent, frozen=True, kw_only=True, tag="Heartbeat"):
    comes_last = True  # a hang cites the last line, which this may first have to get read

    stream: Stream
    quiet_for: float = 0.0  # seconds since the command or a followed file printed any byte


class LogChunk(JobEvent, frozen=True, kw_only=True, tag="LogChunk"):
    """Whole lines, each ending in a newline, with secrets removed.

    Chunks are ordered and trimmed by `line`: removing secrets again at ingest keeps the count of
    lines but not of bytes.
    """

    stream: Stream
    offset: int  # bytes of the stream before this chunk
    line: int  # the number of its first line, from 1
    data: bytes


class StreamEnded(JobEvent, frozen=True, kw_only=True, tag="StreamEnded"):
    stream: Stream
    lines: int
    size: int


class CommandFinished(JobEvent, frozen=True, kw_only=True, tag="CommandFinished"):
    stream: Stream
    exit_code: int  # as a shell reports it: 128 + N after signal N
    cancelled: bool = False  # the agent itself was told to stop
    streams: tuple[str, ...] = ()  # the ids of the files it followed
    paths: CommandPaths | None = None  # if it failed. The command line itself is never sent


class JobFinished(JobEvent, frozen=True, kw_only=True, tag="JobFinished"):
    """The runner says that no more commands will follow."""

    result: Result = "unknown"  # unknown: work it out from the commands


LOG = "log"


class JobReported(JobEvent, frozen=True, kw_only=True, tag="JobReported"):
    """The CI's or an importer's account of a job. It overrules the runner's."""

    result: Result = "unknown"  # unknown: the job is over; read its result from the log
    steps: tuple[Step, ...] = ()
    queued_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None
    streams: tuple[str, ...] = ()  # the ids of the logs that belong to this account
    unread: tuple[str, ...] = ()  # what should have been read for it: `LOG`, or the name of a file


def is_routine(event: Event) -> bool:
    """Say whether it may wait a moment on its way."""
    if isinstance(event, LogChunk):
        return len(event.data) < ROUTINE_BYTES and not _ALARMING.search(event.data.lower())
    return isinstance(event, Heartbeat)
