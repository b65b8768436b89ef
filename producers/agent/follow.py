"""Tails the files that match some patterns.

No file is held open between reads: on NFS that would make the job's own `rm -r` fail.
"""

import glob
import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

READ_BYTES = 1024 * 1024
_CHECKED_BYTES = 1024
_WRITE_SECONDS = 0.02  # a write changes a file's time a moment before its size
_ANY_DEPTH = re.compile(r"(?<![^/])\*\*(/+|$)")

_FileId = tuple[int, int]  # a file keeps its device and inode when it is renamed


class Addition(NamedTuple):
    serial: int  # a new one when the file is truncated or replaced
    path: str
    data: bytes


class _Cursor:
    def __init__(self, serial: int) -> None:
        self.serial = serial
        self.offset = 0
        self.before = b""  # the bytes before `offset`; if they change, the file was rewritten
        self.seen = (-1, -1)  # its size and time when it was last read to the end
        self.missing = False
        self.is_old = False  # all that it holds was there before the command


class Follower:
    """Make it before the command starts: what the files hold by then belongs to earlier runs."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._serials = count(1)
        self._cursors: dict[_FileId, _Cursor] = {}
        for file_id, (path, status) in matching_files(self._patterns).items():
            cursor = self._cursors[file_id] = _Cursor(next(self._serials))
            cursor.offset, cursor.seen, cursor.is_old = status.st_size, _version(status), True
            with suppress(OSError), _open(path) as file:
                cursor.before = _preceding(file, cursor.offset, min(cursor.offset, _CHECKED_BYTES))
        if self._cursors:  # a write in the same tick of the clock as our read would pass for a `touch`
            time.sleep(_WRITE_SECONDS)

    def poll(self) -> Iterator[Addition]:
        """Yield what is new, up to READ_BYTES of each file."""
        matches = matching_files(self._patterns)
        for file_id, cursor in list(self._cursors.items()):
            # A file that is being renamed can slip through one scan.
            if cursor.missing and file_id not in matches:
                del self._cursors[file_id]
            cursor.missing = file_id not in matches
        for file_id, (path, status) in matches.items():
            if file_id not in self._cursors:
                self._cursors[file_id] = _Cursor(next(self._serials))
            if self._cursors[file_id].seen != _version(status):
                with suppress(OSError):
                    if data := self._read(file_id, path):
                        yield Addition(self._cursors[file_id].serial, path, data)

    def _read(self, file_id: _FileId, path: str) -> bytes:
        cursor = self._cursors[file_id]
        with _open(path) as file:
            status = os.fstat(file.fileno())
            if (status.st_dev, status.st_ino) != file_id:
                return b""
            is_repeat = cursor.is_old and _was_written_again(file, path, cursor.offset)
            if is_repeat or _preceding(file, cursor.offset, len(cursor.before)) != cursor.before:
                cursor = self._cursors[file_id] = _Cursor(next(self._serials))
            data = os.pread(file.fileno(), READ_BYTES, cursor.offset)
        cursor.offset += len(data)
        cursor.is_old &= not data
        cursor.before = (cursor.before + data[-_CHECKED_BYTES:])[-_CHECKED_BYTES:]
        if cursor.offset >= status.st_size:
            cursor.seen = _version(status)
        return data


def matching_files(patterns: Sequence[str]) -> dict[_FileId, tuple[str, os.stat_result]]:
    found: dict[_FileId, tuple[str, os.stat_result]] = {}
    for pattern in patterns:
        for path in sorted(_paths(pattern)):
            with suppress(OSError):
                status = Path(path).stat()
                if stat.S_ISREG(status.st_mode):  # reading a named pipe would steal from the job
                    found.setdefault((status.st_dev, status.st_ino), (path, status))
    return found


def _paths(pattern: str) -> Iterator[str]:
    """glob's own `**` would go round and round in folders that link to each other."""
    # Unlike pathlib's, glob takes absolute patterns and keeps paths as they were given.
    if not (deep := _ANY_DEPTH.search(pattern)):
        yield from glob.iglob(pattern)  # noqa: PTH207
        return
    start, rest = pattern[: deep.start()], pattern[deep.end() :] or "*"
    folders = deque(sorted(glob.iglob(start)) if start else [""])  # noqa: PTH207
    seen: set[_FileId] = set()
    while folders:
        folder = folders.popleft()
        with suppress(OSError):
            status = Path(folder).stat()
            if (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                yield from _paths(glob.escape(folder) + rest)
                with os.scandir(folder or ".") as entries:
                    folders += sorted(f"{folder}{one.name}/" for one in entries if _is_visible_folder(one))


def _is_visible_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # a link to itself
        return entry.is_dir() and not entry.name.startswith(".")
    return False


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _was_written_again(file: BinaryIO, path: str, size: int) -> bool:
    """Of a file with a new time: a deterministic run writes the very bytes that the last one left."""
    status = os.fstat(file.fileno())
    # `touch` sets both of a file's times. So does making a file, but that changes its folder too.
    is_touched = status.st_atime_ns == status.st_mtime_ns > Path(path).parent.stat().st_mtime_ns
    if is_touched or status.st_size != size:
        return False
    time.sleep(min(max(status.st_mtime + _WRITE_SECONDS - time.time(), 0), _WRITE_SECONDS))
    return os.fstat(file.fileno()).st_size == size


def _preceding(file: BinaryIO, offset: int, size: int) -> bytes:
    return os.pread(file.fileno(), size, offset - size)


def _open(path: str) -> BinaryIO:
    return Path(path).open("rb", buffering=0)
