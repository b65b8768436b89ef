"""State and global tables held in memory, and a host without a log for `firstfault analyze`."""

import math
import threading
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from firstfault.core.global_tables import TableUpdate
from firstfault.core.messages import Event
from firstfault.core.processing import Stage
from firstfault.transport.workspace import StateRow, Workspace, Write

DELETION_SECONDS = 7 * 86400.0
HORIZONS = "horizons"  # a table whose keys name tables, and whose versions are times in milliseconds


class MemoryRows:
    def __init__(self) -> None:
        self._rows: defaultdict[str, dict[str, StateRow]] = defaultdict(dict)
        # No deadline is earlier than this, which spares most ticks a look at every row.
        self._earliest: defaultdict[str, float] = defaultdict(lambda: math.inf)

    def get(self, processor: str, key: str) -> StateRow | None:
        return self._rows[processor].get(key)

    def due(self, processor: str, now: float) -> list[str]:
        if now < self._earliest[processor]:
            return []
        rows = self._rows[processor]
        deadlines = {key: row.deadline for key, row in rows.items() if row.deadline is not None}
        self._earliest[processor] = min(deadlines.values(), default=math.inf)
        return [key for key, deadline in deadlines.items() if deadline <= now]

    def last_offset(self) -> int:
        return max((row.offset for rows in self._rows.values() for row in rows.values()), default=-1)

    def apply(self, writes: Iterable[Write]) -> None:
        for processor, key, row in writes:
            if row is None:
                self._rows[processor].pop(key, None)
            else:
                self._rows[processor][key] = row
                if row.deadline is not None:
                    self._earliest[processor] = min(self._earliest[processor], row.deadline)


class MemoryTables:
    """Safe in any thread.

    A deletion is kept for a week, so that an older version which comes late cannot bring its row back. Then
    it gives way to its table's horizon: an update from before that time may change a row, but add none.
    """

    def __init__(self) -> None:
        self._rows: defaultdict[str, dict[str, TableUpdate]] = defaultdict(dict)
        self._deletions: defaultdict[str, dict[str, TableUpdate]] = defaultdict(dict)
        self._keys: defaultdict[str, list[str]] = defaultdict(list)  # of the rows, sorted
        self._lock = threading.RLock()

    def apply(self, update: TableUpdate) -> TableUpdate | None:
        """Return the one that now holds: this, a higher version, or none if it came too late."""
        with self._lock:
            held = self.held(update.table, update.key)
            if self.is_too_late(update) or (held and held.version > update.version):
                return held
            for deletion in self.outdated_by(update):
                del self._deletions[deletion.table][deletion.key]
            if update.value is None:
                self.forget(update.table, update.key)
                self._deletions[update.table][update.key] = update
            else:
                if held is None or self._deletions[update.table].pop(update.key, None) is not None:
                    insort(self._keys[update.table], update.key)
                self._rows[update.table][update.key] = update
            return update

    def forget(self, table: str, key: str) -> None:
        with self._lock:
            self._deletions[table].pop(key, None)
            if self._rows[table].pop(key, None):
                del self._keys[table][bisect_left(self._keys[table], key)]

    def held(self, table: str, key: str) -> TableUpdate | None:
        with self._lock:
            return self._rows[table].get(key) or self._deletions[table].get(key)

    def every(self) -> list[TableUpdate]:
        """Horizons come last, so that another copy can be made from these in order."""
        with self._lock:
            tables = (*self._rows.values(), *self._deletions.values())
            return sorted((update for table in tables for update in table.values()), key=is_horizon)

    def is_before_horizon(self, update: TableUpdate) -> bool:
        horizon = self.held(HORIZONS, update.table)
        return horizon is not None and update.at * 1000 <= horizon.version

    def is_too_late(self, update: TableUpdate) -> bool:
        return self.is_before_horizon(update) and self.held(update.table, update.key) is None

    def new_horizons(self, now: float) -> list[TableUpdate]:
        """Return the updates that end all deletions which are old enough."""
        with self._lock:
            ends = {
                table: max((f.at for f in rows.values() if f.at < now - DELETION_SECONDS), default=None)
                for table, rows in self._deletions.items()
            }
            known = {table: horizon.version for table, horizon in self._rows[HORIZONS].items()}
        return [
            TableUpdate(
                at=now,
                table=HORIZONS,
                key=table,
                version=max(math.ceil(at * 1000), known.get(table, 0)),
                value=b"",
            )
            for table, at in ends.items()
            if at is not None
        ]

    def outdated_by(self, update: TableUpdate) -> list[TableUpdate]:
        """If this is a horizon, return the deletions that it replaces."""
        with self._lock:
            deletions = self._deletions[update.key].values() if is_horizon(update) else ()
            return [deletion for deletion in deletions if deletion.at * 1000 <= update.version]

    def get(self, table: str, key: str) -> bytes | None:
        update = self._rows.get(table, {}).get(key)
        return None if update is None else update.value

    def scan(self, table: str, prefix: str) -> Iterator[tuple[str, bytes]]:
        with self._lock:
            keys, rows = self._keys[table], self._rows[table]
            end = bisect_right(keys, prefix, key=lambda key: key[: len(prefix)])
            return iter([(key, rows[key].value or b"") for key in keys[bisect_left(keys, prefix) : end]])


def is_horizon(update: TableUpdate) -> bool:
    return update.table == HORIZONS


def tables_from(events: Iterable[Event]) -> MemoryTables:
    tables = MemoryTables()
    for event in events:
        if isinstance(event, TableUpdate):
            tables.apply(event)
    return tables


class InlineHost:
    """Runs stages in the caller's thread. State is never serialised, and a processor's error is raised."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.tables = MemoryTables()
        self._workspaces = [(stage.topic, Workspace(stage, MemoryRows(), self.tables)) for stage in stages]
        self._offset = 0

    def process(self, event: Event) -> Iterator[Event]:
        """Yield every event that follows from this one."""
        waiting = deque([event])
        while waiting:
            event = waiting.popleft()
            self._offset += 1
            if isinstance(event, TableUpdate):
                self.tables.apply(event)
            for topic, workspace in self._workspaces:
                if topic is event.topic:
                    emitted = workspace.apply(event, self._offset, event.at)
                    outputs = [message for message in emitted if isinstance(message, Event)]
                    waiting += outputs
                    yield from outputs
