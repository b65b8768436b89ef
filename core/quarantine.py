"""Quarantine entries, and the errors that tests are known to have failed with."""

from typing import Literal

from msgspec import Struct

from firstfault.core.global_tables import GlobalTable
from firstfault.core.identity import Run, join_key

Source = Literal["person", "automatic", "settings"]
Status = Literal["active", "removed", "expired", "recovered"]


class KnownError(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One failure of a test."""

    error: str  # a hash of the error without its numbers
    values: tuple[float, ...] = ()
    text: str
    flaked: bool = False  # the same commit passed as well
    on_base: bool = False  # on the default branch
    pr: int | None = None
    job_id: str
    history_key: str  # the same for its job in every run
    url: str = ""
    at: float

    @property
    def proven(self) -> bool:
        """Only these widen an entry by themselves, since no pull request has a part in them."""
        return self.flaked and self.on_base


class KnownErrors(Struct, frozen=True):
    test: str
    errors: tuple[KnownError, ...] = ()  # oldest first


class EntryChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str  # equal in a request and its repeats
    at: float
    status: Status  # after it
    by: str
    reason: str = ""
    owner: str
    expires_at: float


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    test: str = ""
    signature: str = ""  # in place of a test; only the settings can name one
    source: Source
    status: Status = "active"
    owner: str
    expires_at: float
    url: str = ""  # where the fix is tracked
    errors: tuple[KnownError, ...] = ()  # those that it covers
    history: tuple[EntryChange, ...] = ()  # oldest first

    @property
    def name(self) -> str:
        return self.test or self.signature

    def holds(self, at: float) -> bool:
        return self.status == "active" and at <= self.expires_at


class Cover(Struct, frozen=True):
    """Whether one failed command may exit with 0. It is the API's answer too."""

    stream: str  # the command's console
    covered: bool
    reason: str


COVERS = GlobalTable("quarantine-covers", Cover)  # by `cover_key`, for some minutes


def cover_key(run: Run, stream: str) -> str:
    return f"{run.attempt_key}/{join_key(stream)}"


# Both by repository and test. Read them through `streams/history/quarantine.py`.
ENTRIES = GlobalTable("quarantine", Entry)
KNOWN_ERRORS = GlobalTable("test-errors", KnownErrors)
