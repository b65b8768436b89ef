"""Makes up for chdb ignoring a write that fails, as on a full disk, where a server reports an error.

It counts the failure and takes the truncated file for whole. So an insert succeeds though its rows are
lost, a merge replaces good parts with a broken one, and an ALTER leaves a table with no definition.
Only loading a table finds a broken part. That sets it aside, and goes back to the parts that it replaced.
"""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from firstfault.core.errors import Unavailable

CHECK_SECONDS = 5.0
ENGINE_OPTIONS = {
    "merge_tree.old_parts_lifetime": 60,  # a merge's sources must outlast the check; the default is 0
    "merge_tree.max_suspicious_broken_parts_bytes": 1 << 50,  # a large broken part would stop the loading
    "memory_worker_period_ms": 1000,  # the default has it read the system's figures 20 times a second
}
_ROOM_BYTES = 1 << 20
_FAILED_WRITES = (
    "SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'"
)
_NAMES = "SELECT format('`{}`.`{}`', database, table) FROM system."

log = logging.getLogger(__name__)


class WriteGuard:
    """`query` runs SQL and returns the lines of its answer, or raises `Unavailable`."""

    def __init__(self, query: Callable[[str], list[str]]) -> None:
        self._query = query
        self._checking = threading.Lock()
        self._repaired = 0  # the count of failed writes when the tables were last loaded
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="store-guard", daemon=True)

    def start(self) -> None:
        """Merges also run while nothing is inserted."""
        if self._watcher.ident is None:
            self._watcher.start()

    def close(self) -> None:
        self._closed.set()

    @contextmanager
    def confirmed(self) -> Iterator[None]:
        """Raise `Unavailable` if any write failed meanwhile, even one that another thread has dealt with."""
        before = self._repaired
        yield
        if self.check() != before:
            raise Unavailable("ClickHouse: a write to its disk failed, which may be full")

    def check(self) -> int:
        """Load the tables again if a write has failed since the last time. Return the count of failures."""
        with self._checking:
            if self._failed_writes() != self._repaired:
                log.warning("a write to the store's disk failed, so its tables are loaded again")
                for table in self._query(f"{_NAMES}tables WHERE engine LIKE '%MergeTree'"):
                    self._query(f"DETACH TABLE {table} SYNC")
                failed = self._failed_writes()  # now, since no merge is running
                for table in self._query(f"{_NAMES}detached_tables"):
                    self._query(f"ATTACH TABLE {table}")
                self._repaired = failed
            return self._repaired

    def _failed_writes(self) -> int:
        return int(self._query(_FAILED_WRITES)[0])

    def _watch(self) -> None:
        while not self._closed.wait(CHECK_SECONDS):
            try:
                self.check()
            except Unavailable as error:
                log.warning("%s", error)


def require_room(folder: Path) -> None:
    """Raise `OSError` unless the disk takes a write. A table's definition has no older copy to go back to."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(_ROOM_BYTES))
