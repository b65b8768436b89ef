"""A search for the commit that made a difference: what its runs showed, and what it concludes."""

from typing import Literal

from msgspec import Struct

from firstfault.core.rounding import Rounding

Place = tuple[int, int]  # which of a run's trainings, and a step of it

Ending = Literal[
    "confirmed",
    "unconfirmed",  # the budget ran out, or the likeliest commit's parent is not clearly good
    "ambiguous",  # the commits that would tell fail in other ways
    "not_in_code",  # the good end shows the difference too
    "no_difference",
    "cannot_run",  # an end never got far enough to tell
]


class Commit(Struct, frozen=True, array_like=True):
    sha: str
    parents: tuple[str, ...]


class ProbeFault(Struct, frozen=True, array_like=True):
    """One of the ways in which a run failed."""

    key: str
    text: str
    values: tuple[float, ...] = ()  # the numbers in its message


class Drift(Struct, frozen=True, array_like=True):
    """Where a run's losses first leave those that all runs are held against."""

    place: Place
    value: str  # equal in runs that drift alike


class ProbeLosses(Struct):
    values: dict[Place, float] = {}
    roundings: dict[int, Rounding] = {}  # by training


class Probe(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One run of one commit."""

    sha: str
    passed: bool = False  # false too if it was stopped early, or never ran
    faults: tuple[ProbeFault, ...] = ()  # the most important first
    whole: bool = True  # it failed in no other way
    drift: Drift | None = None
    reached: Place | None = None  # its last loss that was compared
    kpis: dict[str, float] = {}
    url: str = ""


class Difference(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the bad end shows. One field is set."""

    fault: ProbeFault | None = None
    drift: Drift | None = None
    kpi: str = ""


class Tested(Struct, frozen=True, kw_only=True):
    """The evidence from one commit."""

    sha: str
    runs: int  # that could tell
    showed: int
    skipped: int
    value: float | None = None  # the KPI's median
    url: str = ""


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    ending: Ending
    difference: Difference | None = None
    suspects: tuple[str, ...] = ()  # the commits that are left, oldest first
    evidence: tuple[Tested, ...] = ()  # oldest first
    probes: int = 0
    noisy_losses: bool = False  # they differ between runs of one commit
    unread_losses: bool = False  # the ends' losses were not compared
    moved_again: str = ""  # a later commit that gave the losses the bad end's values

    @property
    def culprit(self) -> str | None:
        return self.suspects[0] if len(self.suspects) == 1 else None


class Bisection(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where an incident's search stands."""

    id: str
    probes: int = 0  # that were dispatched
    is_over: bool = False
    answer: Answer | None = None
    pr: int | None = None  # that merged the culprit
    stopped: str = ""  # why it ended with no answer
