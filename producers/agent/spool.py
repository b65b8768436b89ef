"""The folder where a user's agents keep undelivered events: ROOT/destination/repository/invocation.

The path ties each backlog to where it was meant to go. It holds only hashes, and no token is ever stored.
"""

import math
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firstfault.core.errors import InputError
from firstfault.core.events.jobs import SPOOL_SECONDS
from firstfault.core.identity import Repo, Run, short_hash
from firstfault.producers.agent.backlog import TEXT, Backlog, segment_files

DEFAULT_MEGABYTES = 512
_BLOCK_BYTES = 4096
# Exact, since FIRSTFAULT_SPOOL may name a folder that holds other things.
_HASH = "[0-9a-f]" * 16
_INVOCATION = f"[0-9]*-{_HASH}-{_HASH}"


@dataclass(frozen=True)
class Spool:
    root: Path | None  # None if there is no safe place on disk
    destination: str
    limit: int = DEFAULT_MEGABYTES * 1024 * 1024

    @classmethod
    def open(cls, destination: str, environ: Mapping[str, str]) -> "Spool":
        megabytes = environ.get("FIRSTFAULT_SPOOL_MB", "").strip() or str(DEFAULT_MEGABYTES)
        if not megabytes.isdecimal() or int(megabytes) < 1:
            raise InputError(f"FIRSTFAULT_SPOOL_MB must be a whole number from 1, not {megabytes!r}")
        root = next((place for place in _places(environ) if _prepare(place)), None)
        return cls(root, destination, int(megabytes) * 1024 * 1024)

    @property
    def slack(self) -> int:
        """How much an agent may write between two calls of `trim`."""
        return self.limit // 16

    def begin(self, run: Run) -> Backlog:
        if self.root:
            route = self.root / short_hash(self.destination)
            shelf = route / short_hash(run.repo.key)
            name = f"{time.time_ns():020d}-{short_hash(run.key)}-{os.urandom(8).hex()}"
            with suppress(OSError):
                route.mkdir(mode=0o700, exist_ok=True)
                shelf.mkdir(mode=0o700, exist_ok=True)
                return Backlog.create(shelf / name)
        return Backlog()

    def leftovers(self, repo: Repo | None) -> list[Path]:
        """List this destination's backlogs, oldest first, those still in use included."""
        shelf = short_hash(repo.key) if repo else _HASH
        return self._folders(f"{short_hash(self.destination)}/{shelf}/{_INVOCATION}")

    def trim(self) -> None:
        """Drop what is too old, then make room: the start of the longest log goes first, lifecycle last."""
        oldest = time.time() - SPOOL_SECONDS
        backlogs = [_sweep(folder, oldest) for folder in self._folders(f"{_HASH}/{_HASH}/{_INVOCATION}")]
        excess = sum(size for files in backlogs for _, size in files) - (self.limit - self.slack)
        if excess > 0:
            for path, size in _least_valuable_first(backlogs):
                _delete(path)
                if (excess := excess - size) <= 0:
                    break

    def _folders(self, pattern: str) -> list[Path]:
        return sorted(self.root.glob(pattern), key=lambda folder: folder.name) if self.root else []


def belongs_to(folder: Path, run: Run) -> bool:
    return folder.name.split("-")[1] == short_hash(run.key)


def _places(environ: Mapping[str, str]) -> Iterator[Path]:
    if chosen := environ.get("FIRSTFAULT_SPOOL"):
        yield Path(chosen)
        return
    if state := environ.get("XDG_STATE_HOME"):
        yield Path(state, "firstfault", "spool")
    elif home := environ.get("HOME"):
        yield Path(home, ".local", "state", "firstfault", "spool")
    yield Path(environ.get("TMPDIR") or "/tmp", f"firstfault-spool-{os.geteuid()}")


def _prepare(root: Path) -> bool:
    """Refuse a folder where another user could plant events for us to send with our token."""
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        owners, mode = {root.lstat().st_uid, root.stat().st_uid}, root.stat().st_mode
    except OSError:
        return False
    return owners == {os.geteuid()} and not mode & stat.S_IWOTH and os.access(root, os.W_OK)


def _sweep(folder: Path, oldest: float) -> list[tuple[Path, int]]:
    """Delete a backlog's expired segments. Return the others, with the room that each takes."""
    kept = []
    for path, status in segment_files(folder):
        if status.st_mtime < oldest:
            _delete(path)
        else:
            kept.append((path, math.ceil(status.st_size / _BLOCK_BYTES) * _BLOCK_BYTES))
    if not kept and (empty := Backlog.adopt(folder)) is not None:
        empty.close()
    return kept


def _delete(path: Path) -> None:
    with suppress(OSError):  # another agent was first, or the disk has become read-only
        path.unlink()


def _least_valuable_first(backlogs: list[list[tuple[Path, int]]]) -> Iterator[tuple[Path, int]]:
    by_distance_from_end = []
    for files in backlogs:
        distance = 0
        for path, size in reversed(files):
            if path.suffix == TEXT:
                by_distance_from_end.append((-distance, path, size))
                distance += size
    yield from ((path, size) for _, path, size in sorted(by_distance_from_end))
    yield from (file for files in backlogs for file in files if file[0].suffix != TEXT)
