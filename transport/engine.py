"""Applies a batch of one partition's records to a stage. Every host shares this; none of it does I/O.

Invariants:
- A record takes effect whole or not at all. One that raises becomes a dead letter.
- Each row remembers the last offset it saw, so a replayed record does not reach it twice.
- A host confirms `Batch.outputs`, then each of `Batch.writes` in turn, then the offsets. Writes run
  from the last processor to the first, so a row never gets ahead of what it handed on.
"""

import logging
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import msgspec

from firstfault.core.errors import Unavailable
from firstfault.core.events import codec
from firstfault.core.events.base import Event, Message
from firstfault.core.events.system import Tick
from firstfault.core.processing import Context, Processor, Stage
from firstfault.core.tables import Facts
from firstfault.transport.records import MAX_KEY_BYTES, MAX_VALUE_BYTES, dead_letter, encode_for_log
from firstfault.transport.records import Record as Record

FAILED_DEADLINE_DELAY = 300.0

log = logging.getLogger(__name__)


class Row(msgspec.Struct, frozen=True):
    offset: int
    deadline: float | None
    state: bytes  # empty: the key was forgotten at this offset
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
    handled: int = 0  # how many of the records it covers, from the first
    failed: int = 0  # how many of those became dead letters


class Cause(NamedTuple):
    """What to leave out after a failure: a whole record, or one key's share of a tick."""

    offset: int
    deadline_of: tuple[str, str] | None = None


class ProcessingError(Exception):
    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
        self.others: list[Cause] = []  # more deadlines that failed on the same tick


@dataclass(slots=True)
class _Slot:
    state: Any
    deadline: float | None
    confirmed: int  # the offset of the stored row
    stored: bool = True
    changed_by: Cause | None = None


class _StateError(ProcessingError):
    """A state cannot be stored. The record that changed it last need not be the one at fault."""


class Workspace:
    """Decoded copies of the states that a batch touches. Dropping it undoes the batch."""

    def __init__(self, stage: Stage, rows: Rows, facts: Facts, *, check_outputs: bool = False) -> None:
        self._check_outputs = check_outputs
        self._processors = stage.processors
        self._rows = rows
        self._facts = facts
        self._slots: dict[str, dict[str, _Slot]] = {p.name: {} for p in stage.processors}

    def apply(self, event: Event, offset: int, now: float, skip: Container[Cause] = ()) -> list[Message]:
        """Return all that the processors emit for one input."""
        if not isinstance(event, Tick):
            return self._pass_down([event], 0, Cause(offset), now)
        emitted: list[Message] = []
        failure = None
        for position, processor in enumerate(self._processors):
            for key in self._due(processor, now):
                cause = Cause(offset, (processor.name, key))
                if cause in skip:
                    self._postpone(processor, key, cause, now)
                    continue
                try:
                    first = self._handle(processor, key, event, cause, now)
                    emitted += [*first, *self._pass_down(_unstored(first), position + 1, cause, now)]
                except ProcessingError as error:
                    # Starting again for each one would take quadratic time.
                    if failure:
                        failure.others.append(cause)
                    failure = failure or error
            if failure:
                raise failure
        return emitted

    def writes(self, limit: int, since: int = 0) -> list[list[Write]]:
        """Encode the states that records from offset `since` on have changed."""
        waves = [
            [
                _write(name, key, slot, slot.changed_by, limit)
                for key, slot in slots.items()
                if slot.changed_by
                and slot.changed_by.offset >= since
                and (slot.stored or slot.state is not None)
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
            if self._check_outputs:
                # An output that the log would refuse would otherwise block its partition for ever.
                for output in outcome.emit:
                    if isinstance(output, Event):
                        encode_for_log(output)
        except Unavailable:
            raise  # the host cannot read its state just now, which is not the record's fault
        except Exception as error:
            raise ProcessingError(cause, f"{processor.name}: {error!r}") from error
        slot.state, slot.changed_by = outcome.state, cause
        slot.deadline = None if outcome.state is None else outcome.deadline
        return outcome.emit

    def _slot(self, processor: Processor[Any], key: str) -> _Slot:
        slots = self._slots[processor.name]
        if key not in slots:
            row = self._rows.get(processor.name, key)
            if row is None or not row.state:
                slots[key] = _Slot(None, None, row.offset if row else -1, stored=False)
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
        if cause.offset > slot.confirmed:
            slot.deadline, slot.changed_by = now + FAILED_DEADLINE_DELAY, cause


def run_batch(
    stage: Stage,
    partition: int,
    records: Sequence[Record],
    rows: Rows,
    facts: Facts,
    state_limit: int = MAX_VALUE_BYTES,
    allowance: int | None = None,
) -> Batch:
    """Process records, starting again without each one that fails.

    The batch ends early, before the record that would be dead letter number `allowance + 1`.
    """
    failed: set[Cause] = set()
    reasons: dict[int, str] = {}
    careful = False
    while True:
        workspace = Workspace(stage, rows, facts, check_outputs=True)
        try:
            batch = _attempt(stage, records, workspace, failed, state_limit, careful)
            break
        except ProcessingError as error:
            offset = error.cause.offset
            if isinstance(error, _StateError) and not careful:
                careful = True
            elif error.cause in failed:
                raise
            elif offset not in reasons and allowance is not None and len(reasons) >= allowance:
                records = [record for record in records if record.offset < offset]
            else:
                log.exception("%s could not process offset %d", stage.role, offset)
                failed.update([error.cause, *error.others])
                reasons.setdefault(offset, str(error))
    letters = [dead_letter(stage, partition, r, reasons[r.offset]) for r in records if r.offset in reasons]
    batch.outputs += letters
    batch.handled, batch.failed = len(records), len(letters)
    return batch


def _attempt(
    stage: Stage,
    records: Sequence[Record],
    workspace: Workspace,
    failed: set[Cause],
    limit: int,
    careful: bool,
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
                batch.outputs.append(message)
            elif stage.dispatch:
                batch.handed_on.append(message)
        if careful:
            workspace.writes(limit, since=record.offset)
    batch.writes = workspace.writes(limit)
    return batch


def _unstored(messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if not isinstance(message, Event)]


def _write(processor: str, key: str, slot: _Slot, cause: Cause, limit: int) -> Write:
    if slot.state is None:
        return Write(processor, key, None)
    try:
        state = msgspec.msgpack.encode(slot.state)
    except Exception as error:
        raise _StateError(cause, f"{processor}: its state cannot be stored: {error!r}") from error
    if len(key) > MAX_KEY_BYTES:
        raise _StateError(cause, f"{processor}: a key has {len(key)} characters, over {MAX_KEY_BYTES}")
    if len(state) > limit:
        raise _StateError(cause, f"{processor}: the state of {key} has {len(state)} bytes, over {limit}")
    return Write(processor, key, Row(cause.offset, slot.deadline, state))
