"""Rows and facts held in memory, and a host without a log for `firstfault analyze`."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from firstfault.core.events.base import Event
from firstfault.core.events.system import Fact
from firstfault.core.processing import Stage
from firstfault.transport.engine import Row, Workspace, Write


class MemoryRows:
    def __init__(self) -> None:
        self._rows: defaultdict[str, dict[str, Row]] = defaultdict(dict)

    def get(self, processor: str, key: str) -> Row | None:
        return self._rows[processor].get(key)

    def due(self, processor: str, now: float) -> list[str]:
        rows = self._rows[processor]
        return [key for key, row in rows.items() if row.deadline is not None and row.deadline <= now]

    def apply(self, writes: Iterable[Write]) -> None:
        for processor, key, row in writes:
            if row is None:
                self._rows[processor].pop(key, None)
            else:
                self._rows[processor][key] = row


class MemoryFacts:
    """One thread may apply facts while others read."""

    def __init__(self) -> None:
        self._tables: defaultdict[str, dict[str, Fact]] = defaultdict(dict)

    def apply(self, fact: Fact) -> None:
        table = self._tables[fact.table]
        if fact.key not in table or table[fact.key].version <= fact.version:
            table[fact.key] = fact

    def get(self, table: str, key: str) -> bytes | None:
        fact = self._tables[table].get(key)
        return None if fact is None else fact.value

    def scan(self, table: str, prefix: str) -> Iterator[tuple[str, bytes]]:
        rows = self._tables[table].copy()
        for key in sorted(key for key in rows if key.startswith(prefix)):
            if (value := rows[key].value) is not None:
                yield key, value


class InlineHost:
    """Runs stages in the caller's thread. State is never serialised, and a processor's error is raised."""

    def __init__(self, stages: Sequence[Stage], facts: MemoryFacts | None = None) -> None:
        self.facts = facts or MemoryFacts()
        self._workspaces = [(stage.topic, Workspace(stage, MemoryRows(), self.facts)) for stage in stages]
        self._offset = 0

    def process(self, event: Event) -> Iterator[Event]:
        """Yield every event that follows from this one."""
        waiting = deque([event])
        while waiting:
            event = waiting.popleft()
            self._offset += 1
            if isinstance(event, Fact):
                self.facts.apply(event)
            for topic, workspace in self._workspaces:
                if topic is event.topic:
                    emitted = workspace.apply(event, self._offset, event.at)
                    outputs = [message for message in emitted if isinstance(message, Event)]
                    waiting += outputs
                    yield from outputs
