"""Applies a batch of one partition's records to a stage. Every host shares this; none of it does I/O.

Invariants:
- A record takes effect whole or not at all, and so does each key's deadline. One that fails becomes a dead
  letter. Only `Unavailable` leaves `run_batch`, so no key's trouble holds up another.
- Each row remembers the last offset it saw, so a replayed record does not reach it twice.
- A host confirms `Batch.outputs`, then each of `Batch.writes` in turn, then the offsets. So a row never
  gets ahead of what it handed on.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from firstfault.core.events import codec
from firstfault.core.global_tables import GlobalTables
from firstfault.core.messages import Event, Message
from firstfault.core.processing import Stage
from firstfault.transport.records import (
    MAX_VALUE_BYTES,
    Allowance,
    Record,
    dead_letter,
)
from firstfault.transport.workspace import ProcessingError, StateRows, Workspace, Write

log = logging.getLogger(__name__)


@dataclass
class Batch:
    outputs: list[Event] = field(default_factory=list)  # dead letters included
    writes: list[list[Write]] = field(default_factory=list)
    handed_on: list[Message] = field(default_factory=list)  # for `Stage.dispatch`
    handled: int = 0  # how many of the records it covers, from the first
    failed: int = 0  # how many of those became dead letters


def run_batch(
    stage: Stage,
    partition: int,
    records: Sequence[Record],
    rows: StateRows,
    tables: GlobalTables,
    state_limit: int = MAX_VALUE_BYTES,
    allowance: Allowance | None = None,
) -> Batch:
    """Process records. The batch ends early, before a dead letter that the allowance does not cover."""
    batch, workspace = Batch(handled=len(records)), Workspace(stage, rows, tables, check_outputs=True)
    try:
        for record in records:
            _collect(stage, batch, workspace.apply(_decode(record), record.offset, record.received_at))
        workspace.save(state_limit)
    except ProcessingError:
        # Only saving after every step shows which one is at fault, and that is too slow to do always.
        batch, workspace = Batch(), Workspace(stage, rows, tables, check_outputs=True)
        for record in records:
            if error := _apply_in_steps(stage, record, workspace, batch, state_limit):
                if allowance and not allowance.spend(partition, record):
                    break
                log.error("%s could not process offset %d", stage.role, record.offset, exc_info=error)
                batch.outputs.append(dead_letter(stage, partition, record, str(error)))
                batch.failed += 1
            batch.handled += 1
    batch.writes = workspace.writes()
    return batch


def _apply_in_steps(
    stage: Stage, record: Record, workspace: Workspace, batch: Batch, limit: int
) -> ProcessingError | None:
    """Leave out each step that fails, and return the first one's error."""
    try:
        event = _decode(record)
    except ProcessingError as error:
        return error
    first = None
    for step in workspace.steps(event, record.offset, record.received_at):
        try:
            emitted = step.run()
            workspace.save(limit)
        except ProcessingError as error:
            first = first or error
            workspace.undo()
            if step.deadline_of:
                workspace.postpone(*step.deadline_of, record.offset, record.received_at)
        else:
            _collect(stage, batch, emitted)
    return first


def _decode(record: Record) -> Event:
    try:
        return codec.decode(record.payload)
    except Exception as error:
        raise ProcessingError(str(error)) from error


def _collect(stage: Stage, batch: Batch, emitted: Iterable[Message]) -> None:
    for message in emitted:
        if isinstance(message, Event):
            batch.outputs.append(message)
        elif stage.dispatch:
            batch.handed_on.append(message)
