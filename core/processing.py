"""The contract between processors, sinks and the hosts that run them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, Generic, Protocol, TypeVar, get_args

from firstfault.core.events.system import Tick
from firstfault.core.global_tables import GlobalTables
from firstfault.core.messages import Event, Message, Topic

S = TypeVar("S")
M = TypeVar("M", bound=Message)

MAX_STATE_BYTES = 768 * 1024


@dataclass(frozen=True, slots=True)
class Context:
    key: str
    now: float  # when the log received the input, so a replay sees the same time
    tables: GlobalTables

    def version(self, last: int = 0) -> int:
        """The next after `last`. It follows the clock, so it goes on rising after a key was forgotten."""
        return max(last + 1, int(self.now * 1000))


@dataclass(frozen=True, slots=True)
class Outcome(Generic[S]):
    state: S | None  # None forgets the key
    emit: Sequence[Message] = ()
    deadline: float | None = None  # replaces the key's last one


class Processor(ABC, Generic[S, M]):
    """A pure function of one key's state and one message. It reads no clock, file or network.

    `Processor[State, A | B]` keeps a `State` for each key, and takes the messages `A` and `B`.

    State is a msgspec Struct and a released format: only add fields, with defaults. Whatever the input,
    `core/bounds.py` keeps it under MAX_STATE_BYTES, and a deadline should end it some day. Producers repeat
    events, so handling one twice must change nothing.
    """

    name: ClassVar[str]  # part of the stored keys: never change it
    emits: ClassVar[tuple[type[Message], ...]]
    state_type: ClassVar[Any]
    takes: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.state_type, cls.takes = get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]

    @abstractmethod
    def keys(self, message: M) -> Iterable[str]:
        """Name the states that this message concerns, if any. A key must keep to one partition."""

    @abstractmethod
    def handle(self, state: S | None, message: M, context: Context) -> Outcome[S]:
        """The state is the processor's own copy, and may be changed in place."""

    def on_deadline(self, state: S, tick: Tick, context: Context) -> Outcome[S]:
        """Called by the first tick at or after the key's deadline. By default the key is forgotten."""
        return Outcome(None)


@dataclass(frozen=True)
class Stage:
    """Processors that read one topic together, each seeing what the earlier ones hand on."""

    role: str
    topic: Topic
    processors: Sequence[Processor[Any, Any]]
    # Gets the unstored messages of a batch once its state is durable. It must not block.
    # A crash can skip the call, so whoever emits them also sets a deadline.
    dispatch: Callable[[Message], None] | None = None

    @cached_property
    def takers(self) -> Callable[[type[Message]], list[int]]:
        """The positions of the processors that take a kind of message."""
        return cache(lambda kind: [n for n, p in enumerate(self.processors) if issubclass(kind, p.takes)])


@dataclass(frozen=True)
class Sink:
    """Writes a topic's events elsewhere, at least once.

    `write` may block. After `Unavailable` the host repeats the batch until it succeeds; after any
    other error it finds the events at fault and sends them to the dead letters.
    """

    role: str
    topic: Topic
    write: Callable[[Sequence[Event]], None]


@dataclass(frozen=True)
class Progress:
    """How one stage or sink is doing. Counts run from the start of this process."""

    role: str
    topic: Topic
    events: int = 0
    bytes: int = 0
    dead_letters: int = 0
    errors: int = 0
    lag: int = 0  # events that wait
    problem: str | None = None  # why it has stalled, if it has


class Publisher(Protocol):
    def publish(self, events: Sequence[Event]) -> float | None:
        """Return once all are durable, in order. Raise `Unavailable` or `Refused`. Safe in any thread.

        A busy server answers with the seconds for which to gather the next routine text.
        """
        ...

    def close(self) -> None: ...


class Host(Publisher, Protocol):
    """An event log, and the threads that run stages and sinks on it."""

    @property
    def tables(self) -> GlobalTables: ...

    def start(self, consumers: Sequence[Stage | Sink]) -> None:
        """Return once the global tables are loaded and events can be published. `close` drains and stops."""
        ...

    def progress(self) -> Sequence[Progress]: ...

    def read(self, topic: Topic) -> Iterable[Event]:
        """Yield what the topic holds now, without moving any consumer."""
        ...
