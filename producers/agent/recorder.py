"""The recorder's work: makes events of one command's output, files and end, and hands them to the shipper."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from firstfault.core.events.jobs import (
    HEARTBEAT_SECONDS,
    CommandFinished,
    CommandStarted,
    Heartbeat,
    JobFinished,
)
from firstfault.core.identity import Job, Stream, runner_prefix
from firstfault.core.text.command_paths import CommandPaths, command_paths
from firstfault.core.text.decoding import encodable
from firstfault.core.text.redaction import Redactor
from firstfault.producers.agent.follow import READ_BYTES, Follower
from firstfault.producers.agent.masks import JobMasks
from firstfault.producers.agent.reports import Reports
from firstfault.producers.agent.shipper import FINISH_SECONDS, Shipper
from firstfault.producers.agent.tap import CANCELLED, CAUGHT_UP, EXITED, Frame, Frames
from firstfault.producers.agent.transcript import Transcript

TICK_SECONDS = 0.035  # text waits between one and two of these
RELEASE_BYTES = 1024 * 1024
MAX_HELD_BYTES = 64 * 1024 * 1024  # of text that waits for a stalled output
MAX_FILE_STREAMS = 256
LAST_FILES_SECONDS = 2.0
LEAST_DELIVERY_SECONDS = 0.5
_BEHIND_SECONDS = 0.25
_SCAN_SHARE = 0.1  # of the time, at most, goes to looking for files that have nothing new

# workerlog.3, rank_3.log, and torchrun's attempt_0/3/stderr.log
_RANK = re.compile(
    r"(?:workerlog\.|rank[-_.=]?)(\d{1,6})(?!\d)[^/]*$|(?:^|/)(\d{1,6})/std(?:out|err)\.log$", re.I
)


def console_stream(job: Job, name: str, step: str = "", case: str = "") -> Stream:
    """No kind of token has this id renamed, so the log stays whole whoever sends its end."""
    return Stream(runner_prefix(job) + name, "console", step=step or None, case=case)


def rank_of(path: str) -> int | None:
    match = _RANK.search(path)
    return int(match[1] or match[2]) if match else None


class Recorder:
    def __init__(
        self,
        job: Job,
        console: Stream,
        shipper: Shipper,
        follower: Follower,
        secrets: Iterable[str],
        clock: Callable[[], float] = time.monotonic,
        reports: Reports | None = None,
        masks: JobMasks | None = None,
        encoding: str = "utf-8",
        command: Sequence[str] = (),
    ) -> None:
        self._job, self._console, self._shipper, self._follower = job, console, shipper, follower
        self._masks = masks or JobMasks()
        self._secrets, self._clock = {*secrets, *self._masks.load()}, clock
        self._reports, self._encoding = reports or Reports(), encoding
        self._command = command
        self._transcript: Transcript | None = None  # None after a failure: only lifecycle events go on
        self._files: dict[int, Stream] = {}
        self._unread_since: dict[int, float] = {}  # for each output that is still being passed on
        self._warning: str | None = None
        self._last_output = self._last_beat = self._next_tick = self._next_scan = clock()

    def record(self, frames: Frames, started_at: float) -> str | None:
        """Return once the command has ended, with what the user should be warned of."""
        self._shipper.send([CommandStarted(at=started_at, job=self._job, stream=self._console)])
        with self._guarded():
            self._transcript = Transcript(self._job, self._console, self._secrets, self._encoding)
        while not frames.closed:
            behind = False
            for frame in frames.read(max(self._next_tick - self._clock(), 0)):
                if frame.channel in (EXITED, CANCELLED):
                    return self._end(frame)
                if frame.data == CAUGHT_UP:
                    self._unread_since.pop(frame.channel, None)
                else:
                    self._unread_since[frame.channel] = frame.at
                    self._add(self._console, frame.channel, frame.data, frame.at)
                behind = time.time() - frame.at > _BEHIND_SECONDS
            if self._clock() >= self._next_tick:
                self._tick(behind)
        # The wrapper was killed. The log goes out, but the command's end is not ours to make up.
        return self._end(None)

    def _tick(self, behind: bool) -> None:
        # Files wait while the console is behind, since it may yet name a secret that they hold.
        most = 0
        behind |= bool(self._transcript and self._transcript.held_bytes > MAX_HELD_BYTES / 4)
        if not behind and (start := self._clock()) >= self._next_scan:
            most = self._read_files()
            self._next_scan = start if most else start + (self._clock() - start) / _SCAN_SHARE
        self._release()
        now = self._clock()
        self._next_tick = now if most == READ_BYTES else now + TICK_SECONDS
        if now >= self._last_beat + HEARTBEAT_SECONDS:
            self._last_beat, quiet_for = now, now - self._last_output
            self._shipper.beat(
                Heartbeat(at=time.time(), job=self._job, stream=self._console, quiet_for=quiet_for)
            )

    def _read_files(self) -> int:
        """Return the most that any one file gave."""
        most = 0
        with self._guarded():
            for serial, path, data in self._follower.poll():
                most = max(most, len(data))
                if stream := self._stream_of(serial, path):
                    self._add(stream, 0, data, time.time())
        return most

    def _stream_of(self, serial: int, path: str) -> Stream | None:
        if serial not in self._files:
            if len(self._files) == MAX_FILE_STREAMS:
                self._warning = f"--follow matched over {MAX_FILE_STREAMS} files; the others were not sent"
                return None
            self._files[serial] = replace(
                self._console,
                id=f"{self._console.id}-{len(self._files) + 1}",
                kind="rank",
                source=encodable(path),
                rank=rank_of(path),
            )
        return self._files[serial]

    def _add(self, stream: Stream, channel: int, data: bytes, at: float) -> None:
        self._last_output = self._clock()
        if transcript := self._transcript:
            with self._guarded():
                transcript.add(stream, channel, data, at)
            if transcript.fresh_bytes >= RELEASE_BYTES:
                self._release()
            if transcript.held_bytes > MAX_HELD_BYTES:
                self._warning = "one output was not being read, so the rest of the log was not sent"
                self._transcript = None

    @property
    def _all_read_until(self) -> float:
        return min(self._unread_since.values(), default=math.inf)

    def _release(self) -> None:
        if self._transcript:
            with self._guarded():
                self._shipper.send(self._transcript.release(self._all_read_until))

    def _end(self, end: Frame | None) -> str | None:
        at = end.at if end else time.time()
        deadline = self._clock() + LAST_FILES_SECONDS
        while self._read_files() == READ_BYTES:
            if self._clock() > deadline:
                self._warning = "the followed files grew faster than they could be read; their end is missing"
                break
        files: tuple[str, ...] = ()
        paths = None
        if self._transcript:
            self._masks.save(self._transcript.secrets - self._secrets)
            with self._guarded():
                self._shipper.send(self._transcript.close(at, self._all_read_until))
                files = tuple(stream.id for stream in self._files.values())
                tests = self._reports.collect(self._job, self._console, list(self._transcript.secrets), at)
                self._shipper.send(tests.events)
                files, self._warning = files + tests.streams, self._warning or tests.warning
                paths = self._paths(self._transcript.secrets) if end and end.data[0] else None
        if end:
            finished = CommandFinished(
                at=at,
                job=self._job,
                stream=self._console,
                exit_code=end.data[0],
                cancelled=end.channel == CANCELLED,
                streams=files,
                paths=paths,
            )
            self._shipper.send(
                [finished] if self._console.step else [finished, JobFinished(at=at, job=self._job)]
            )
        seconds = min(max(at + FINISH_SECONDS - time.time(), LEAST_DELIVERY_SECONDS), FINISH_SECONDS)
        return self._shipper.finish(seconds) or self._warning

    def _paths(self, secrets: Iterable[str]) -> CommandPaths:
        line = " ".join(self._command).encode(errors="replace") + b"\n"
        return command_paths(Redactor(secrets).redact(line).decode(errors="replace"))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A failure with the text must not silence the heartbeats, or the runner would count as lost."""
        try:
            yield
        except Exception as error:
            # Not its message, which could quote text that still holds secrets.
            self._warning = (
                f"the rest of the output was not sent, after a {type(error).__name__} in the agent"
            )
            self._transcript = None
