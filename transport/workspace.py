"""The states that one batch touches, and the way of its messages through a stage's processors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from firstfault.core.errors import Unavailable
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import GlobalTables
from firstfault.core.messages import Event, Message
from firstfault.core.processing import Context, Processor, Stage
from firstfault.transport.records import MAX_KEY_BYTES, encode_for_log

FAILED_DEADLINE_DELAY = 300.0
_LOG = -1  # the position that a record comes from
_COMES_LAST = attrgetter("comes_last")


class StateRow(msgspec.Struct, frozen=True):
    offset: int
    deadline: float | None
    state: bytes  # empty: the key was forgotten at this offset
    format: int = 1


class StateRows(Protocol):
    """One partition's confirmed state."""

    def get(self, processor: str, key: str) -> StateRow | None: ...

    def due(self, processor: str, now: float) -> Iterable[str]:
        """Name the keys whose deadline is at or before `now`."""
        ...


class Write(NamedTuple):
    processor: str
    key: str
    row: StateRow | None  # None deletes


class ProcessingError(Exception):
    """The fault of one record, or of one key's deadline."""


class _Step(NamedTuple):
    """What takes effect whole or not at all."""

    run: Callable[[], list[Message]]
    deadline_of: tuple[str, str] | None = None  # the processor and key, for a share of a tick


@dataclass(slots=True)
class _Slot:
    stored: StateRow | None  # as the batch found it
    row: StateRow | None  # as last saved
    state: Any = None  # `row`, decoded on first use and changed since
    deadline: float | None = None
    decoded: bool = False

    def has_seen(self, offset: int) -> bool:
        return self.stored is not None and offset <= self.stored.offset

    def reset(self) -> None:
        self.state, self.decoded, self.deadline = None, False, self.row.deadline if self.row else None


class Workspace:
    """Decoded copies of the states that a batch touches. Dropping it undoes the batch."""

    def __init__(
        self, stage: Stage, rows: StateRows, tables: GlobalTables, *, check_outputs: bool = False
    ) -> None:
        self._check_outputs = check_outputs
        self._processors, self._takers = stage.processors, stage.takers
        self._rows = rows
        self._tables = tables
        self._slots: defaultdict[str, dict[str, _Slot]] = defaultdict(dict)
        self._unsaved: dict[tuple[str, str], int] = {}  # the offset that last reached each
        self._handed_to: defaultdict[int, set[int]] = defaultdict(set)  # by position

    def apply(self, event: Event, offset: int, now: float) -> list[Message]:
        """Return all that the processors emit for one input."""
        return [message for step in self.steps(event, offset, now) for message in step.run()]

    def steps(self, event: Event, offset: int, now: float) -> Iterator[_Step]:
        """Run each before asking for the next."""
        if not isinstance(event, Tick):
            yield _Step(partial(self._pass_down, [event], _LOG, offset, now))
            return
        for position, processor in enumerate(self._processors):
            for key in self._due(processor, now):
                yield _Step(partial(self._wake, position, key, event, offset, now), (processor.name, key))

    def save(self, limit: int) -> None:
        """Encode the states that have changed: all of them, or none if one cannot be stored."""
        rows = {
            (name, key): _row(name, key, self._slots[name][key], offset, limit)
            for (name, key), offset in self._unsaved.items()
        }
        for (name, key), row in rows.items():
            self._slots[name][key].row = row
        self._unsaved.clear()

    def undo(self) -> None:
        """Go back to the last `save`."""
        for name, key in self._unsaved:
            self._slots[name][key].reset()
        self._unsaved.clear()

    def postpone(self, name: str, key: str, offset: int, now: float) -> None:
        """Keep a deadline that fails from failing on every tick. The state's bytes stay as they are."""
        slot = self._slot(name, key)
        if slot.row and not slot.has_seen(offset):
            slot.row = replace(slot.row, offset=offset, deadline=now + FAILED_DEADLINE_DELAY)
            slot.reset()

    def writes(self) -> list[list[Write]]:
        """Return what has been saved, in waves. A processor comes after all that it handed something to."""
        depths: dict[int, int] = {}
        waves: defaultdict[int, list[Write]] = defaultdict(list)
        for position, processor in reversed(list(enumerate(self._processors))):
            depths[position] = max((depths[to] + 1 for to in self._handed_to.get(position, ())), default=0)
            for key, slot in self._slots.get(processor.name, {}).items():
                if slot.row is not slot.stored and (slot.row or (slot.stored and slot.stored.state)):
                    waves[depths[position]].append(Write(processor.name, key, slot.row))
        return [waves[depth] for depth in sorted(waves)]

    def _wake(self, position: int, key: str, tick: Tick, offset: int, now: float) -> list[Message]:
        first = self._handle(self._processors[position], key, tick, offset, now)
        return [*first, *self._pass_down(_unstored(first), position, offset, now)]

    def _pass_down(self, messages: list[Message], sender: int, offset: int, now: float) -> list[Message]:
        emitted: list[Message] = []
        inboxes: defaultdict[int, list[Message]] = defaultdict(list)  # by the processor's position
        self._address(messages, sender, inboxes)
        while inboxes:
            position = min(inboxes)
            processor = self._processors[position]
            for message in sorted(inboxes.pop(position), key=_COMES_LAST):
                try:
                    keys = tuple(processor.keys(message))
                except Exception as error:
                    raise ProcessingError(f"{processor.name}: {error!r}") from error
                for key in keys:
                    if output := self._handle(processor, key, message, offset, now):
                        emitted += output
                        self._address(_unstored(output), position, inboxes)
        return emitted

    def _address(self, messages: list[Message], sender: int, inboxes: dict[int, list[Message]]) -> None:
        for message in messages:
            for position in self._takers(type(message)):
                if position > sender:
                    inboxes[position].append(message)
                    self._handed_to[sender].add(position)

    def _handle(
        self, processor: Processor[Any, Any], key: str, message: Message, offset: int, now: float
    ) -> Sequence[Message]:
        slot = self._slot(processor.name, key)
        if slot.has_seen(offset):
            return ()
        self._unsaved[processor.name, key] = offset
        try:
            if not slot.decoded and slot.row and slot.row.state:
                slot.state = msgspec.msgpack.decode(slot.row.state, type=processor.state_type)
            slot.decoded = True
            context = Context(key, now, self._tables)
            if isinstance(message, Tick):
                outcome = processor.on_deadline(slot.state, message, context)
            else:
                outcome = processor.handle(slot.state, message, context)
            if self._check_outputs:
                # An output that the log would refuse would otherwise block its partition for ever.
                for output in outcome.emit:
                    if isinstance(output, Event):
                        encode_for_log(output)
        except Unavailable:
            raise  # the host cannot read its state just now, which is not the record's fault
        except Exception as error:
            raise ProcessingError(f"{processor.name}: {error!r}") from error
        slot.state, slot.deadline = outcome.state, None if outcome.state is None else outcome.deadline
        return outcome.emit

    def _slot(self, name: str, key: str) -> _Slot:
        slots = self._slots[name]
        if key not in slots:
            row = self._rows.get(name, key)
            slots[key] = _Slot(row, row, deadline=row.deadline if row else None)
        return slots[key]

    def _due(self, processor: Processor[Any, Any], now: float) -> list[str]:
        slots = self._slots[processor.name]
        stored = (key for key in self._rows.due(processor.name, now) if key not in slots)
        loaded = (key for key, slot in slots.items() if slot.deadline is not None and slot.deadline <= now)
        return sorted([*stored, *loaded])


def _unstored(messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if not isinstance(message, Event)]


def _row(processor: str, key: str, slot: _Slot, offset: int, limit: int) -> StateRow | None:
    if slot.state is None:
        return None
    try:
        state = msgspec.msgpack.encode(slot.state)
    except Exception as error:
        raise ProcessingError(f"{processor}: its state cannot be stored: {error!r}") from error
    if len(key) > MAX_KEY_BYTES:
        raise ProcessingError(f"{processor}: a key has {len(key)} characters, over {MAX_KEY_BYTES}")
    if len(state) > limit:
        raise ProcessingError(f"{processor}: the state of {key} has {len(state)} bytes, over {limit}")
    return StateRow(offset, slot.deadline, state)
