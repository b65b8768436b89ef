"""One invocation's undelivered events, in order, as numbered segment files in a folder of its own.

Invariants:
- Only the holder of the folder's lock adds or delivers segments. A crash frees the lock.
- A segment holds either log text or other events, so anyone may make room by deleting text.
- Each record has a checksum, so a torn write costs only that record.
- What the disk will not take waits in memory instead.
"""

import fcntl
import os
import struct
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from firstfault.core.errors import InputError
from firstfault.core.events import codec
from firstfault.core.events.jobs import SPOOL_SECONDS, LogChunk
from firstfault.core.events.test_results import JUnitResults
from firstfault.core.messages import Event

TEXT, LIFECYCLE = ".text", ".life"
SEGMENT_BYTES = 256 * 1024  # a segment ends with the record that takes it past this
MEMORY_BYTES = 16 * 1024 * 1024
BATCH_BYTES = 2 * 1024 * 1024
BATCH_SEGMENTS = 64

_RECORD = struct.Struct("<II")  # length, CRC-32
_LOCK = "lock"


@dataclass(eq=False)
class SpoolSegment:
    kind: str
    path: Path | None  # None: it is `held` in memory
    size: int = 0
    held: bytearray = field(default_factory=bytearray)
    sealed: bool = False


class Backlog:
    """One thread may append while another delivers."""

    def __init__(self, folder: Path | None = None, lock: int | None = None) -> None:
        self._folder, self._lock = folder, lock
        self._segments: deque[SpoolSegment] = deque()
        self._guard = threading.Lock()
        self._count = self._held = 0
        self.overflowed = False  # some text was dropped for want of room

    @classmethod
    def create(cls, folder: Path) -> "Backlog":
        # Hidden until it is locked, or another agent would take it for a leftover.
        hidden = folder.with_name(f".{folder.name}")
        hidden.mkdir(mode=0o700)
        lock = _take_lock(hidden)
        return cls(hidden.rename(folder), lock)

    @classmethod
    def adopt(cls, folder: Path) -> "Backlog | None":
        """Take over what an agent left behind. Return None if it is gone or still in use."""
        try:
            backlog = cls(folder, _take_lock(folder))
        except OSError:
            return None
        backlog._segments += (
            SpoolSegment(p.suffix, p, s.st_size, sealed=True) for p, s in segment_files(folder)
        )
        return backlog

    def __bool__(self) -> bool:
        return bool(self._segments)

    @property
    def size(self) -> int:
        with self._guard:
            return sum(segment.size for segment in self._segments)

    @property
    def on_disk(self) -> bool:
        """Whether all that waits would outlive this process."""
        return not self._held

    def append(self, events: Iterable[Event]) -> int:
        """Return the bytes that it took."""
        size = 0
        for event in events:
            payload = codec.encode(event)
            record = _RECORD.pack(len(payload), zlib.crc32(payload)) + payload
            kind = TEXT if isinstance(event, LogChunk | JUnitResults) else LIFECYCLE
            with self._guard:
                if not self._write(kind, record):
                    self._hold(kind, record)
            size += len(record)
        return size

    def peek(self) -> tuple[list[SpoolSegment], list[Event]]:
        """Return the oldest segments and their events, which stay here until `remove`."""
        segments: list[SpoolSegment] = []
        with self._guard:
            for segment in self._segments:
                if len(segments) == BATCH_SEGMENTS or sum(s.size for s in segments) >= BATCH_BYTES:
                    break
                segment.sealed = True
                segments.append(segment)
        oldest = time.time() - SPOOL_SECONDS
        return segments, [e for s in segments for e in _events(self._read(s)) if e.at >= oldest]

    def remove(self, segments: list[SpoolSegment]) -> None:
        for segment in segments:
            with self._guard, suppress(ValueError):  # it may have been dropped meanwhile
                self._forget(segment)
        for segment in segments:
            if segment.path:
                segment.path.unlink(missing_ok=True)

    def close(self) -> None:
        """Leave what is undelivered to whoever comes next."""
        with self._guard:
            folder, lock, self._folder, self._lock = self._folder, self._lock, None, None
        if folder and lock is not None:
            if not segment_files(folder):
                with suppress(OSError):
                    (folder / _LOCK).unlink()
            os.close(lock)
            with suppress(OSError):
                folder.rmdir()

    def _open_segment(self, kind: str) -> SpoolSegment | None:
        last = self._segments[-1] if self._segments else None
        return last if last and last.kind == kind and not last.sealed and last.size < SEGMENT_BYTES else None

    def _write(self, kind: str, record: bytes) -> bool:
        if not self._folder:
            return False
        segment = self._open_segment(kind)
        if segment and segment.path:
            if _append_to(segment.path, record, 0):
                segment.size += len(record)
                return True
            segment.sealed = True
        self._count += 1
        path = self._folder / f"{self._count:012d}{kind}"
        if _append_to(path, record, os.O_CREAT):
            self._segments.append(SpoolSegment(kind, path, len(record)))
            return True
        with suppress(OSError):
            path.unlink()
        return False

    def _hold(self, kind: str, record: bytes) -> None:
        segment = self._open_segment(kind)
        if not segment or segment.path:
            self._segments.append(segment := SpoolSegment(kind, None))
        segment.held += record
        segment.size += len(record)
        self._held += len(record)
        if self._held > MEMORY_BYTES:
            for old in [s for s in self._segments if s.kind == TEXT and not s.path]:
                if self._held > MEMORY_BYTES:
                    self._forget(old)
                    self.overflowed = True

    def _forget(self, segment: SpoolSegment) -> None:
        self._segments.remove(segment)
        self._held -= len(segment.held)

    def _read(self, segment: SpoolSegment) -> bytes:
        try:
            return segment.path.read_bytes() if segment.path else bytes(segment.held)
        except OSError:  # as a rule, it was deleted to make room
            self.overflowed = True
            return b""


def segment_files(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """List a folder's segments in order. Other agents may be deleting them."""
    files = []
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            if path.suffix in (TEXT, LIFECYCLE):
                with suppress(FileNotFoundError):
                    files.append((path, path.stat()))
    return files


def _take_lock(folder: Path) -> int:
    lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock)
        raise
    return lock


def _append_to(path: Path, record: bytes, flags: int) -> bool:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o600), "wb") as file:
            file.write(record)
    except OSError:
        return False
    return True


def _events(data: bytes) -> Iterator[Event]:
    start = 0
    while (body := start + _RECORD.size) <= len(data):
        size, checksum = _RECORD.unpack_from(data, start)
        start = body + size
        payload = data[body:start]
        if zlib.crc32(payload) == checksum:
            with suppress(InputError):
                yield codec.decode(payload)
