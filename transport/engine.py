"""Applies a batch of one partition's records to a stage. Every host shares this; none of it does I/O.

Invariants:
- A record takes effect whole or not at all. One that raises becomes a dead letter.
- Each row remembers the last offset it saw, so a replayed record does not reach it twice.
- A host confirms `Batch.outputs`, then each of `Batch.writes` in turn, then the offsets. Writes run
  from the last processor to the first, so a row never gets ahead of what it handed on.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import msgspec

from firstfault.core.events import codec
from firstfault.core.events.base import Event, Message
from firstfault.core.events.system import DeadLetter, Tick
from firstfault.core.processing import Context, Processor, Stage
from firstfault.core.tables import Facts

# Kafka's brokers refuse more than 1 MB by default. Processors aim far lower: see MAX_STATE_BYTES.
MAX_VALUE_BYTES = 900 * 1024
FAILED_DEADLINE_DELAY = 300.0

log = logging.getLogger(__name__)


class Record(NamedTuple):
    offset: int
    received_at: float
    payload: bytes


class Row(msgspec.Struct, frozen=True):
    offset: int
    deadline: float | None
    state: bytes
    format: int = 1


class Rows(Protocol):
    """One partition's confirmed state."""

    def get(self, processor: str, key: str) -> Row | None: ...

    def due(self, processor: str, now: float) -> Iterable[str]:
        """Name the keys whose deadline is at or before `now`."""
        ...


class Write(NamedTuple):
    processor: str
    key: str
    row: Row | None  # None deletes


@dataclass
class Batch:
    outputs: list[Event] = field(default_factory=list)  # dead letters included
    writes: list[list[Write]] = field(default_factory=list)
    handed_on: list[Message] = field(default_factory=list)  # for `Stage.dispatch`


class Cause(NamedTuple):
    """What to leave out after a failure: a whole record, or one key's share of a tick."""

    offset: int
    deadline_of: tuple[str, str] | None = None


class ProcessingError(Exception):
    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


@dataclass(slots=True)
class _Slot:
    state: Any
    deadline: float | None
    confirmed: int  # the offset of the stored row
    changed_by: Cause | None = None


class Workspace:
    """Decoded copies of the states that a batch touches. Dropping it undoes the batch."""

    def __init__(self, stage: Stage, rows: Rows, facts: Facts) -> None:
        self._processors = stage.processors
        self._rows = rows
        self._facts = facts
        self._slots: dict[str, dict[str, _Slot]] = {p.name: {} for p in stage.processors}

    def apply(self, event: Event, offset: int, now: float, skip: Iterable[Cause] = ()) -> list[Message]:
        """Return all that the processors emit for one input."""
        if not isinstance(event, Tick):
            return self._pass_down([event], 0, Cause(offset), now)
        emitted: list[Message] = []
        for position, processor in enumerate(self._processors):
            for key in self._due(processor, now):
                cause = Cause(offset, (processor.name, key))
                if cause in skip:
                    self._postpone(processor, key, cause, now)
                    continue
                first = self._handle(processor, key, event, cause, now)
                emitted += first
                emitted += self._pass_down(_unstored(first), position + 1, cause, now)
        return emitted

    def writes(self, limit: int) -> list[list[Write]]:
        waves = [
            [
                _write(name, key, slot, slot.changed_by, limit)
                for key, slot in slots.items()
                if slot.changed_by
            ]
            for name, slots in reversed(self._slots.items())
        ]
        return [wave for wave in waves if wave]

    def _pass_down(self, inbox: list[Message], start: int, cause: Cause, now: float) -> list[Message]:
        emitted: list[Message] = []
        for processor in self._processors[start:]:
            for message in tuple(inbox):
                try:
                    keys = tuple(processor.keys(message))
                except Exception as error:
                    raise ProcessingError(cause, f"{processor.name}: {error!r}") from error
                for key in keys:
                    output = self._handle(processor, key, message, cause, now)
                    emitted += output
                    inbox += _unstored(output)
        return emitted

    def _handle(
        self, processor: Processor[Any], key: str, message: Message, cause: Cause, now: float
    ) -> Sequence[Message]:
        try:
            slot = self._slot(processor, key)
            if cause.offset <= slot.confirmed:
                return ()
            outcome = processor.handle(slot.state, message, Context(key, now, self._facts))
        except Exception as error:
            raise ProcessingError(cause, f"{processor.name}: {error!r}") from error
        slot.state, slot.changed_by = outcome.state, cause
        slot.deadline = None if outcome.state is None else outcome.deadline
        return outcome.emit

    def _slot(self, processor: Processor[Any], key: str) -> _Slot:
        slots = self._slots[processor.name]
        if key not in slots:
            row = self._rows.get(processor.name, key)
            if row is None:
                slots[key] = _Slot(None, None, -1)
            else:
                state = msgspec.msgpack.decode(row.state, type=processor.state_type)
                slots[key] = _Slot(state, row.deadline, row.offset)
        return slots[key]

    def _due(self, processor: Processor[Any], now: float) -> list[str]:
        slots = self._slots[processor.name]
        stored = (key for key in self._rows.due(processor.name, now) if key not in slots)
        loaded = (key for key, slot in slots.items() if slot.deadline is not None and slot.deadline <= now)
        return sorted([*stored, *loaded])

    def _postpone(self, processor: Processor[Any], key: str, cause: Cause, now: float) -> None:
        """Keep a deadline that fails from failing again on every tick."""
        try:
            slot = self._slot(processor, key)
        except msgspec.DecodeError:
            row = self._rows.get(processor.name, key)
            assert row is not None
            slot = self._slots[processor.name][key] = _Slot(msgspec.Raw(row.state), None, row.offset)
        slot.deadline, slot.changed_by = now + FAILED_DEADLINE_DELAY, cause


def run_batch(
    stage: Stage,
    partition: int,
    records: Sequence[Record],
    rows: Rows,
    facts: Facts,
    state_limit: int = MAX_VALUE_BYTES,
) -> Batch:
    """Process records, starting again without each one that fails."""
    failed: dict[Cause, str] = {}
    while True:
        try:
            batch = _attempt(stage, records, Workspace(stage, rows, facts), failed, state_limit)
            break
        except ProcessingError as error:
            if error.cause in failed:
                raise
            log.exception("%s could not process offset %d", stage.role, error.cause.offset)
            failed[error.cause] = str(error)
    by_offset = {record.offset: record for record in records}
    for cause, reason in failed.items():
        record = by_offset[cause.offset]
        batch.outputs.append(
            DeadLetter(
                at=record.received_at,
                role=stage.role,
                source=stage.topic,
                partition=partition,
                offset=record.offset,
                reason=reason[:2_000],
                payload=record.payload,
            )
        )
    return batch


def _attempt(
    stage: Stage, records: Sequence[Record], workspace: Workspace, failed: dict[Cause, str], limit: int
) -> Batch:
    batch = Batch()
    for record in records:
        cause = Cause(record.offset)
        if cause in failed:
            continue
        try:
            event = codec.decode(record.payload)
        except Exception as error:
            raise ProcessingError(cause, str(error)) from error
        for message in workspace.apply(event, record.offset, record.received_at, failed):
            if isinstance(message, Event):
                _check_size(message, cause)
                batch.outputs.append(message)
            elif stage.dispatch:
                batch.handed_on.append(message)
    batch.writes = workspace.writes(limit)
    return batch


def _unstored(messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if not isinstance(message, Event)]


def _check_size(event: Event, cause: Cause) -> None:
    """An output that the log would refuse would otherwise block its partition for ever."""
    try:
        size = len(codec.encode(event))
    except Exception as error:
        raise ProcessingError(cause, f"{type(event).__name__} cannot be stored: {error!r}") from error
    if size > MAX_VALUE_BYTES:
        raise ProcessingError(cause, f"{type(event).__name__} has {size} bytes, over {MAX_VALUE_BYTES}")


def _write(processor: str, key: str, slot: _Slot, cause: Cause, limit: int) -> Write:
    if slot.state is None:
        return Write(processor, key, None)
    try:
        state = msgspec.msgpack.encode(slot.state)
    except Exception as error:
        raise ProcessingError(cause, f"{processor}: its state cannot be stored: {error!r}") from error
    if len(state) > limit:
        raise ProcessingError(cause, f"{processor}: the state of {key} has {len(state)} bytes, over {limit}")
    return Write(processor, key, Row(cause.offset, slot.deadline, state))
