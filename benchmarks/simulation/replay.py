"""Runs a stage over a world's events, on the world's clock."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count

from benchmarks.simulation.assumptions import DAY
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import TableUpdate
from firstfault.core.messages import Event
from firstfault.core.processing import MAX_STATE_BYTES, Stage
from firstfault.transport.memory import MemoryRows, MemoryTables
from firstfault.transport.workspace import Workspace


def replay(stage: Stage, events: Iterable[Event]) -> Iterator[Event]:
    """Yield each event and all that follow from it. Once a day, states are stored as a host would."""
    tables, rows, offsets = MemoryTables(), MemoryRows(), count()
    workspace = Workspace(stage, rows, tables)
    for cause in events:
        waiting = deque([cause])
        while waiting:
            yield (event := waiting.popleft())
            if isinstance(event, TableUpdate):
                tables.apply(event)
            elif isinstance(event, Tick) or event.topic is stage.topic:
                emitted = workspace.apply(event, next(offsets), cause.at)
                waiting += [message for message in emitted if isinstance(message, Event)]
        if isinstance(cause, Tick) and cause.at % DAY == 0:
            workspace.save(MAX_STATE_BYTES)
            for wave in workspace.writes():
                rows.apply(wave)
            workspace = Workspace(stage, rows, tables)
